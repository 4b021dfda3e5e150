"""How many workers a loop's kernel has, which steps they share, and how much each may do in one launch."""

import dataclasses
from collections.abc import Iterator

from fusecl.codegen.kernels.loop.slots import temporaries
from fusecl.ir.graph import Node, all_nodes, subgraphs
from fusecl.ir.loop_schedule import LoopSchedule, Place, schedule_of
from fusecl.ir.primitives.control import fixed_steps, passed
from fusecl.ir.target import Target
from fusecl.ir.work import graph_work, most_steps, most_work

_WORK_OF_ONE_LAUNCH = {"cpu": 2**23, "gpu": 2**20}
"""For one thread of the hardware. It takes a fraction of a second even if each load misses the caches."""
_WORKERS_PER_CORE = 16
_MEMBERS_PER_UNIT, _MOST_GROUPS_PER_UNIT = 2048, 32
_MOST_SCRATCH_BYTES, _SCRATCH_BYTES_PER_UNIT = 2**27, 2**22
_MOST_PARTIAL_RESULTS = 2**16
_COUNTLESS = 2**62


@dataclasses.dataclass(frozen=True)
class Crew:
    schedule: LoopSchedule
    units: int
    """The most that there are to share. A unit is one step of a parallel loop for each lane."""
    is_rest: bool
    """Whether these are the last steps, which do not fill a vector."""
    workers: int
    local_size: int
    first_budget: int
    """The work of each in a first launch, or 0 if the whole kernel is sure to be short."""
    work: int
    """Of all together, or 0 if only the call decides how many steps there are."""

    @property
    def global_size(self) -> int:
        return self.workers * (self.local_size if self.schedule.place is Place.WORK_GROUP else 1)


def crews(node: Node, target: Target) -> Iterator[Crew]:
    """One for each kernel. The last few steps have their own, so that the others need no mask."""
    schedule = schedule_of(node)
    steps = int(min(most_steps(node), _COUNTLESS)) if schedule.is_parallel else 1
    if units := steps // schedule.lanes:
        yield _crew(node, target, schedule, units, is_rest=False)
    if rest := schedule.lanes - 1 if fixed_steps(node) is None else steps % schedule.lanes:
        yield _crew(node, target, dataclasses.replace(schedule, width=1), rest, is_rest=True)


def _has_fixed_steps(node: Node) -> bool:
    inside = (x for body in subgraphs(node).values() for x in all_nodes(body))
    return all(fixed_steps(x) is not None for x in (node, *inside) if x.op in ("for", "while"))


def _crew(node: Node, target: Target, schedule: LoopSchedule, units: int, is_rest: bool) -> Crew:
    is_group = schedule.place is Place.WORK_GROUP
    threads = target.compute_units if target.is_cpu or is_group else target.busy_items
    partials = [passed(node)[position] for position, _ in schedule.reductions]
    own_bytes = schedule.lanes * sum(x.nbytes for x in (*temporaries(node).values(), *partials))
    groups = min(_MOST_GROUPS_PER_UNIT, max(_MEMBERS_PER_UNIT // schedule.width, 1))
    room = max(_MOST_SCRATCH_BYTES, _SCRATCH_BYTES_PER_UNIT * target.compute_units)
    workers = min(
        units,
        threads * (_WORKERS_PER_CORE if target.is_cpu else groups if is_group else 2),
        max(1, room // max(own_bytes, 1)),
        *(max(_MOST_PARTIAL_RESULTS // max(x.size, 1), target.compute_units) for x in partials),
    )
    local_size = schedule.width if is_group else 1
    if not (is_group or target.is_cpu or workers == 1):
        local_size = min(64 if workers >= 64 * target.compute_units else 32, target.max_work_group)
        workers = -(-workers // local_size) * local_size
    unit_work = graph_work(node.attrs["body"]) if schedule.is_parallel else most_work(node)
    speed = schedule.width // 4 if is_group else 1
    budget = max(1, _WORK_OF_ONE_LAUNCH[target.kind] * speed * min(threads, workers) // workers)
    is_long, total = -(-units // workers) * unit_work > budget, unit_work * units * schedule.lanes
    return Crew(
        schedule,
        units,
        is_rest,
        workers,
        local_size,
        budget * is_long,
        int(total) if _has_fixed_steps(node) else 0,
    )
