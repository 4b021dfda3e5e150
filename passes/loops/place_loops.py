"""Chooses where each loop and branch runs: in work-items, in work-groups, or on the host."""

import dataclasses

from fusecl.ir.costs import (
    BEYOND_A_CORE_BYTES,
    CORE_CACHE_BYTES,
    LAUNCH_SERIAL_WORK,
    LAUNCH_WORK,
    NEAREST_CACHE_BYTES,
)
from fusecl.ir.graph import Graph, Node, all_nodes, is_literal, subgraphs
from fusecl.ir.loop_schedule import LoopSchedule, Place, schedule_of
from fusecl.ir.primitives import primitive_of
from fusecl.ir.target import Target
from fusecl.ir.work import most_steps
from fusecl.passes.algorithms.expand_thin_products import as_sum, as_sum_over_panels, panel_of
from fusecl.passes.loops.interchange import OverRows, collapsed
from fusecl.passes.loops.rewriting import Results, is_control, results_of, rewrite_control
from fusecl.passes.loops.speculate_branches import speculate_branches
from fusecl.passes.loops.workload import Workload, lanewise_work
from fusecl.passes.merge_common import merge_common
from fusecl.passes.simplify import simplify

_SMALL_ARRAY = 64
_FEWEST_ROWS = 32
_FEW_STEPS = 16
_TILED_PRODUCT = 2**15
"""A product of this much work fills the tiles of the matmul kernel."""
_LAUNCHES_WITH_A_PRODUCT = 4
_LAUNCHES_REPAID_BY_TILES = 16
"""With so many launches' worth of work for each core, the matmul kernel wins in spite of its launch."""
_SPARE_ARGUMENTS = 16
_LANEWISE_SHARE = 4


def place_loops(graph: Graph, target: Target) -> Graph:
    def place(node: Node, _: set[int]) -> Results:
        if schedule_of(node).is_parallel:
            node = collapsed(node)
        elif node.op != "cond" and (results := _over_blocks(node, target) or _over_rows(node, target)):
            return results
        if (schedule := _placed(node, target)).place is not Place.HOST:
            return results_of(_enclosing(node, schedule, target))
        bodies = {role: place_loops(body, target) for role, body in subgraphs(node).items()}
        return results_of(node.with_attrs(**bodies, schedule=schedule))

    return rewrite_control(graph, place)


def _over_blocks(node: Node, target: Target) -> Results | None:
    """Each core of a CPU takes a block of a recurrent layer's batch, whose rows share the weights' loads."""
    if not target.is_cpu or most_steps(node) <= _FEW_STEPS or _unfit(node, target):
        return None
    layers = [x for x in _inside(node) if x.op == "matmul" and x.inputs[1].ndim == 2]
    # Weights that are read down their columns must stay in the core's own cache.
    room = BEYOND_A_CORE_BYTES if all(panel_of(x, target) for x in layers) else CORE_CACHE_BYTES
    if not NEAREST_CACHE_BYTES < sum(x.inputs[1].nbytes for x in layers) <= room:
        return None
    before, most = Workload(node), _LAUNCHES_REPAID_BY_TILES * LAUNCH_WORK["cpu"] * target.compute_units
    if before.largest_matmul > most or (rows := OverRows(node, target.compute_units)).count < 2:
        return None
    if Workload(loop := rows.loop()).total > 2 * before.total:
        return None
    schedule = dataclasses.replace(schedule_of(loop), place=Place.WORK_ITEM)
    return rows.results(_enclosing(loop, schedule, target))


def _over_rows(node: Node, target: Target) -> Results | None:
    before = Workload(node)
    # A matmul of all rows at once reads its other factor far less often.
    most = LAUNCH_WORK[target.kind] * (1 if target.is_cpu else target.compute_units)
    if before.largest_matmul > most:
        return None
    if _own_kernel(node) or most_steps(node) < 2 or (rows := OverRows(node)).count < _FEWEST_ROWS:
        return None
    loop = rows.loop()
    schedule, allowed = _placed(loop, target), 4 * before.total + _SMALL_ARRAY * rows.count * before.steps
    if schedule.place is Place.HOST or Workload(loop).total > allowed:
        return None
    if target.is_cpu and schedule.lanes == 1 and rows.are_interleaved:
        return None  # Each would use one element of every cache line.
    return rows.results(_enclosing(loop, schedule, target))


def _inside(node: Node) -> list[Node]:
    return [x for body in subgraphs(node).values() for x in all_nodes(body)]


def _own_kernel(node: Node) -> str | None:
    """An operation inside that only the host can launch."""
    return next((x.op for x in _inside(node) if primitive_of(x).needs_host), None)


def _unfit(node: Node, target: Target) -> str | None:
    """Why no kernel can hold it."""
    buffers = len(node.inputs) + sum(x.op == "constant" and not is_literal(x) for x in _inside(node))
    if op := _own_kernel(node):
        return f"`{op}` has a kernel of its own"
    if buffers + _SPARE_ARGUMENTS > target.max_parameter_bytes // 8:
        return "its kernel would have too many arguments"
    return None


def _obstacle(node: Node, load: Workload, is_parallel: bool, target: Target) -> str | None:
    steps, most = most_steps(node), LAUNCH_WORK[target.kind]
    if reason := _unfit(node, target):
        return reason
    # With enough steps, the host would gain less by spreading each than it loses by taking them in turn.
    has_steps = steps >= target.compute_units or (not target.is_cpu and load.per_launch <= most * steps)
    # A GPU's work-groups multiply without tiles, but all at once, and they save each step's launches.
    saved = 1 if target.is_cpu else _LAUNCHES_WITH_A_PRODUCT * min(steps, target.compute_units)
    if load.per_launch > most and not (is_parallel and has_steps and load.largest_matmul <= most * saved):
        return "a step has work for the whole device"
    if not is_parallel and steps <= _FEW_STEPS and load.largest_matmul >= _TILED_PRODUCT:
        return "so few steps gain more from the matmul kernel than their launches cost"
    if not (is_parallel or target.is_cpu) and load.inner_parallel > LAUNCH_SERIAL_WORK:
        return "a loop inside has work for many work-items"
    return None


def _placed(node: Node, target: Target) -> LoopSchedule:
    load, found, steps = Workload(node), schedule_of(node), most_steps(node)
    if obstacle := _obstacle(node, load, found.is_parallel, target):
        return dataclasses.replace(found, obstacle=obstacle)
    is_small = load.widest <= _SMALL_ARRAY
    if target.is_cpu:
        lanes = target.loop_lanes(load.itemsize)
        has_lanes = found.is_parallel and is_small and steps >= lanes and not load.has_ragged_loops
        has_lanes = has_lanes and _LANEWISE_SHARE * lanewise_work(node) < load.total
        return dataclasses.replace(found, place=Place.WORK_ITEM, width=lanes if has_lanes else 1)
    is_crowd = found.is_parallel and steps * load.widest >= target.busy_items // 4
    if load.widest <= 4 or (is_small and (is_crowd or load.per_launch <= _SMALL_ARRAY)):
        return dataclasses.replace(found, place=Place.WORK_ITEM)
    size = target.group_size(load.widths, load.steps if found.is_parallel else 1)
    return dataclasses.replace(found, place=Place.WORK_GROUP, width=size)


def _enclosing(
    node: Node, schedule: LoopSchedule, target: Target, has_lanes: bool = False, is_team: bool = False
) -> Node:
    """`node` with all that is inside it in its kernel, where there is no matmul template."""
    is_team = is_team or schedule.place is Place.WORK_GROUP
    if has_lanes := has_lanes or schedule.lanes > 1:
        # Some lane takes each side anyway.
        node = node.with_attrs(**{role: speculate_branches(x) for role, x in subgraphs(node).items()})

    def enclose(_: Node, inner: Node) -> Node:
        if is_control(inner):
            inside = dataclasses.replace(schedule_of(inner), place=Place.ENCLOSING)
            return _enclosing(inner, inside, target, has_lanes, is_team)
        if inner.op != "matmul":
            return inner
        return as_sum(inner) if is_team else as_sum_over_panels(inner, target)

    bodies = {role: merge_common(simplify(body.rewrite(enclose))) for role, body in subgraphs(node).items()}
    return node.with_attrs(**bodies, schedule=schedule)
