"""The lengths of run-time slices as formulas, where they follow from the counters of loops."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping

from fusecl.ir.formula import Formula, counter_symbol
from fusecl.ir.graph import Graph, Limits, Node, is_literal
from fusecl.ir.loop_schedule import Place, schedule_of
from fusecl.ir.primitives.control import passed
from fusecl.ir.spans import is_masked, masked_length, summed_length

_ARITHMETIC: dict[str, Callable[[Formula, Formula], Formula]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "minimum": Formula.minimum,
    "maximum": Formula.maximum,
}
_LARGEST = 2**60
_SHORT = 16
"""An axis of so few elements is better unrolled than limited."""


def lesser(first: Limits, second: Limits) -> Limits:
    """Of the first's rank, against which the second broadcasts."""
    second = ((None,) * len(first) + second)[len(second) :]
    return tuple(a.minimum(b) if a and b else a or b for a, b in zip(first, second, strict=True))


class Masks:
    """For one graph, inside so many counted `loops`."""

    def __init__(
        self, graph: Graph, given: Mapping[Node, Formula], loops: int, has_lanes: bool = False
    ) -> None:
        self._known, self.loops, self._has_lanes = dict(given), loops, has_lanes
        for node in graph.nodes:
            if (node.dtype, node.shape) == ("int64", ()) and (formula := self._formula(node)):
                self._known[node] = formula

    def _formula(self, node: Node) -> Formula | None:
        if is_literal(node):
            return Formula.of(int(node.attrs["value"]))
        if node.op == "size":
            return node.attrs["formula"]
        if node.op not in _ARITHMETIC or not all(x in self._known for x in node.inputs):
            return None
        formula = _ARITHMETIC[node.op](*(self._known[x] for x in node.inputs))
        return formula if max(map(abs, formula.range())) < _LARGEST else None

    def inside(self, node: Node, body: Graph) -> Masks:
        """For a body of a loop or a branch. The lanes of a vector would each need a limit of their own."""
        schedule, loops = schedule_of(node), self.loops + (node.op == "for")
        if self._has_lanes or schedule.lanes > 1:
            return Masks(body, {}, loops, has_lanes=True)
        first = len(body.outputs) if node.op != "cond" else 0
        pairs = zip(body.inputs[(node.op == "for") + first :], passed(node)[first:], strict=True)
        given = {inner: self._known[outer] for inner, outer in pairs if outer in self._known}
        is_shared = schedule.is_parallel and schedule.place in (Place.WORK_ITEM, Place.WORK_GROUP)
        if node.op == "for" and schedule.counter and not is_shared:
            given[body.inputs[0]] = counter_symbol(self.loops, *schedule.counter).formula
        return Masks(body, given, loops)

    def _end(self, length: Node | None) -> Formula | None:
        end = self._known.get(length) if length else None
        return end.maximum(0) if end and any(x.is_counter for x in end.symbols) else None

    def ends(self, mask: Node) -> Limits:
        """For each axis, where the mask turns false for good."""
        if mask.op == "bitwise_and":
            return lesser(lesser((None,) * mask.ndim, self.ends(mask.inputs[0])), self.ends(mask.inputs[1]))
        lengths = (
            masked_length(mask, k - mask.ndim) if n > _SHORT else None for k, n in enumerate(mask.shape)
        )
        return tuple(map(self._end, lengths))

    def written(self, scatter: Node) -> Limits:
        """How much of its value a scatter writes."""
        ends: Limits = (None,) * scatter.inputs[1].ndim
        for index in filter(is_masked, scatter.inputs[2:]):
            ends = lesser(ends, self.ends(index.inputs[0]))
        return ends

    def depth(self, product: Node) -> Formula | None:
        """From where on both factors of a matmul are zero."""
        return self._end(summed_length(product))
