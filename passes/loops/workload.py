"""What a loop or a branch does, in the figures that decide where it runs."""

import math
from collections import Counter

from fusecl.ir.access import reduced_shape
from fusecl.ir.graph import Graph, Node, is_literal, subgraphs
from fusecl.ir.in_place import continued, first_version, previous_version
from fusecl.ir.loop_schedule import schedule_of
from fusecl.ir.primitives import Kind, kind_of, primitive_of
from fusecl.ir.primitives.control import Loop, fixed_steps, passed
from fusecl.ir.work import most_steps, work
from fusecl.passes.loops.accesses import follows_a_gather

_LIKELY_STEPS = 64
_DIVISION, _SCATTERED_SUM = 24, 8
_FEW_BINS = 256
"""A copy of these for each lane still fits the nearest cache."""
_HUGE = 2**31
_MANY_COLUMNS, _LONGEST_OWN_COLUMN, _LONGEST_OWN_ROW = 32, 256, 15
"""A work-item adds up so many terms sooner by itself than with a team."""
_LOADS_IN_FLIGHT = 4


def _has_bounds_from_data(node: Node) -> bool:
    """As the loop over a sparse row has. It is far shorter than the range of its bounds."""
    return node.op == "for" and all(follows_a_gather([bound]) for bound in node.inputs[:2])


def likely_steps(node: Node) -> int:
    if _has_bounds_from_data(node):
        return min(int(most_steps(node)), _LIKELY_STEPS)
    return int(steps) if (steps := most_steps(node)) < _HUGE or fixed_steps(node) else _LIKELY_STEPS


class Workload:
    def __init__(self, node: Node) -> None:
        self.per_launch = 0
        """The most work that the host would spread over the device with one launch."""
        self.inner_parallel = 0
        """The most work of a parallel loop inside, which one worker would do step by step."""
        self.largest_matmul = 0
        """The most work of one matmul."""
        self.widest, self.itemsize = 1, 4
        """The most elements that one operation computes, and the bytes of the widest float."""
        self.widths = Counter[int]()
        """How often operations compute each number of elements."""
        self.has_ragged_loops = False
        """Whether a counted loop inside may run any number of steps, as one over a sparse row does."""
        self.steps = likely_steps(node)
        self.total = self._of_control(node, 1)

    def _of_control(self, node: Node, times: int) -> int:
        steps = likely_steps(node)
        return steps * max(self._of_graph(body, node, times * steps) for body in subgraphs(node).values())

    def _of_graph(self, graph: Graph, owner: Node, times: int) -> int:
        copied = [x.size for x in _copied(graph, owner)]
        straight, nested, launches = sum(copied), 0, 1
        for node in graph.nodes:
            if kind_of(node) is Kind.CONTROL:
                nested += (inner := self._of_control(node, times))
                self.has_ragged_loops |= (
                    _has_bounds_from_data(node) and most_steps(node) > _LIKELY_STEPS
                ) or (node.op == "for" and most_steps(node) >= _HUGE and not is_literal(node.inputs[0]))
                if schedule_of(node).is_parallel:
                    self.inner_parallel = max(self.inner_parallel, inner)
                    self.per_launch = max(self.per_launch, inner // 4)
            elif own := work(node):
                is_write = primitive_of(node).overwrites is not None
                straight += own
                launches += kind_of(node) is Kind.REDUCTION or node.op == "scatter"
                self.largest_matmul = max(self.largest_matmul, own * (node.op == "matmul"))
                read = node.inputs[0].size if node.op == "reduce" else 1
                width = max(node.inputs[1].size if is_write else node.size, read)
                self.widest = max(self.widest, width)
                shared, passes = _spread(node) or (width, 1)
                self.widths[shared] += times * passes
                self.itemsize = max(self.itemsize, node.dtype.itemsize * (node.dtype.kind == "f"))
        self.per_launch = max(self.per_launch, straight // max(min(launches, 4), launches // 2))
        self.widest = max([self.widest, *copied])
        for size in copied:
            self.widths[size] += times
        return 1 + straight + nested


def _spread(node: Node) -> tuple[int, int] | None:
    """For sums: how many pieces a work-group can share, and how often each waits for its loads."""
    if node.op == "matmul":
        terms, columns = node.inputs[0].shape[-1], node.shape[-1]
    elif node.op == "reduce":
        terms = math.prod(reduced_shape(node))
        columns = math.prod(node.inputs[0].shape[node.attrs["axes"][-1] + 1 :])
    else:
        return None
    if terms <= (_LONGEST_OWN_COLUMN if columns >= _MANY_COLUMNS else _LONGEST_OWN_ROW):
        return node.size, -(-terms // _LOADS_IN_FLIGHT)
    return node.size * terms, 1


def lanewise_work(node: Node) -> int:
    """What vector lanes would do one after the other: dividing integers, and adding to scattered places."""
    if kind_of(node) is Kind.CONTROL:
        inside = (x for body in subgraphs(node).values() for x in body.nodes)
        return likely_steps(node) * sum(map(lanewise_work, inside))
    if node.op in ("floor_divide", "remainder") and not is_literal(node.inputs[1]):
        return _DIVISION * node.size
    if node.op != "scatter" or not node.attrs["combine"] or node.size <= _FEW_BINS:
        return 0
    is_scattered = follows_a_gather(node.inputs[2:])
    return max(work(node), _SCATTERED_SUM) if is_scattered else 0


def _copied(graph: Graph, owner: Node) -> set[Node]:
    """The arrays that each step fills or copies, beside those that it computes or updates in place."""
    outputs = list(graph.outputs.values())
    starts = {first_version(x) for x in (*outputs, *filter(previous_version, graph.nodes))}
    filled = {x for x in starts if kind_of(x) is Kind.VIEW or x.op == "constant"}
    if owner.op == "cond":
        parameters, kept = dict(zip(passed(owner), graph.inputs, strict=True)), continued(owner)
        in_place = [parameters.get(kept[k]) if k in kept else None for k in range(len(outputs))]
    else:
        in_place = list(Loop.of(owner).carries)
    origins = zip(outputs, map(first_version, outputs), in_place, strict=True)
    return filled | {
        x for end, x, own in origins if x.op == "input" and (x is not own or x.shape != end.shape)
    }
