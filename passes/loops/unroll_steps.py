"""A step that reads its neighbours writes to another buffer. Two such steps end where they began."""

import dataclasses

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node
from fusecl.ir.in_place import first_version
from fusecl.ir.loop_schedule import Place, schedule_of
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.primitives.control import Loop, fixed_steps
from fusecl.ir.surgery import inline
from fusecl.ir.work import graph_work, most_steps
from fusecl.passes.loops.rewriting import Results, is_straight, results_of, rewrite_control, with_body

_FEWEST_STEPS = 32
_SMALLEST_COPY = 256
_LONGEST_BODY = 100
_COPY_COST = 32
"""A copy matters beside a step that has no more than this many operations for each element."""


def unroll_steps(graph: Graph) -> Graph:
    """Take several steps in each turn of a loop that would otherwise copy an array back in every step."""
    return rewrite_control(graph, _unrolled)


def _is_copied_back(carry: Node, following: Node, users: list[Node]) -> bool:
    is_rewritten = first_version(following) is not carry or (
        following.op == "update" and 2 * following.inputs[1].size > carry.size
    )
    reads_around = any(kind_of(x) is not Kind.ELEMENTWISE and x is not following for x in users)
    return carry.size >= _SMALLEST_COPY and is_rewritten and reads_around


def _unrolled(node: Node, _: set[int]) -> Results:
    steps = fixed_steps(node)
    if not steps or not steps[_FEWEST_STEPS - 1 :] or schedule_of(node).is_parallel:
        return results_of(node)
    loop, body = Loop.of(node), node.attrs["body"]
    users = body.users()
    pairs = zip(loop.carries, loop.following, strict=True)
    copied = sum(x.size for x, following in pairs if _is_copied_back(x, following, users[x]))
    is_on_host = schedule_of(node).place is Place.HOST
    # On the host a copy also costs a launch.
    copies = copied and (is_on_host or _COPY_COST * copied >= graph_work(body))
    if not copies or not is_straight(body) or len(body.nodes) > _LONGEST_BODY * (1 + is_on_host):
        return results_of(node)
    fuses_in_pairs = is_on_host and all(kind_of(x) is not Kind.REDUCTION for x in body.nodes)
    factor, count = 4 if fuses_in_pairs else 2, int(most_steps(node))
    initial, following = list(loop.initial), list(loop.following)
    for counter in steps[: count % factor]:
        initial = inline(body, [build.constant(counter, np.int64), *initial, *loop.captured])
    for later in range(1, factor):
        ahead = build.make("add", loop.counters[0], build.constant(later * steps.step, np.int64))
        following = inline(body, [ahead, *following, *loop.invariants])
    turns = steps[count % factor :: factor]
    bounds = [build.constant(bound, np.int64) for bound in (turns[0], steps[-1])]
    schedule = dataclasses.replace(
        schedule_of(node), counter=(min(turns[0], turns[-1]), max(turns[0], turns[-1]))
    )
    unrolled = node.with_attrs(step=turns.step, schedule=schedule)
    return results_of(with_body(unrolled, [*bounds, *initial, *loop.captured], body.inputs, following))
