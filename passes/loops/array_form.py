"""A parallel loop with a straight body, as operations on arrays that have an axis for its steps."""

from collections.abc import Sequence

import numpy as np

from fusecl.ir import build
from fusecl.ir.batching import RULES, Lanes
from fusecl.ir.graph import Node
from fusecl.ir.primitives import Kind, kind_of, shown_name
from fusecl.ir.primitives.control import Loop
from fusecl.ir.primitives.reduction import identity
from fusecl.ir.spans import is_masked
from fusecl.ir.surgery import applied, dependents
from fusecl.passes.loops.accesses import accesses_of, follows_a_gather
from fusecl.passes.loops.regions import by_region
from fusecl.passes.loops.rewriting import Results

_MOST_STORED = 2**25
_MOST_COMPUTED = 2**32
"""Elements of one value, for all steps together."""


def _has_length_from_data(index: Node) -> bool:
    """Such a slice is usually far shorter than its bound, as a sparse row is."""
    return is_masked(index) and follows_a_gather(index.inputs[:1])


class ArrayForm:
    def __init__(self, node: Node, count: int, reductions: Sequence[tuple[int, str]], is_exact: bool) -> None:
        """Unless it `is_exact`, `count` is the most steps, and the spare ones are masked."""
        self._is_exact = is_exact
        self._node, self._loop, self._body, self._count = node, Loop.of(node), node.attrs["body"], count
        self._previous: dict[Node, Node] = {}
        """For each later version of a carry, the one before it."""
        self._merging: set[Node] = set()
        for position, version in enumerate(self._loop.carries):
            accesses = accesses_of(self._body, version, self._loop.following[position]) or []
            for write in (access.node for access in accesses if access.is_write):
                self._previous[write], version = version, write
                self._merging.update([write] * (position in dict(reductions)))

    def fits(self) -> bool:
        """A value that is used once is computed where it is used, but any other may need a buffer."""
        users, varying = self._body.users(), dependents(self._loop.counters, self._body.nodes)
        for x in (x for x in self._body.nodes if x in varying and x not in self._previous):
            is_fused = len(users[x]) < 2 and (kind_of(x) in (Kind.ELEMENTWISE, Kind.VIEW) or x.op == "gather")
            if shown_name(x) not in RULES or self._count * x.size > (
                _MOST_COMPUTED if is_fused else _MOST_STORED
            ):
                return False
            if x.op == "gather" and any(_has_length_from_data(index) for index in x.inputs[1:]):
                return False
        return self._count <= _MOST_COMPUTED

    def results(self) -> Results:
        (lower, upper), step = self._loop.bounds, self._node.attrs["step"]
        turns, mask = build.iota((self._count,), 0), None
        if not self._is_exact:
            mask = Lanes(build.make("less", turns, build.make("subtract", *(upper, lower)[::step])), True)
        counter = build.make("add", lower, build.make("multiply", turns, build.constant(step, np.int64)))
        operands = [Lanes(counter, True), *(Lanes(x, False) for x in self._node.inputs[2:])]
        value = dict(zip(self._body.inputs, operands, strict=True))
        for x in self._body.nodes:
            given = [value[operand] for operand in x.inputs]
            with build.at(x.source):
                if x in self._previous:
                    value[x] = Lanes(self._written(x, given, mask), False)
                elif any(operand.is_batched for operand in given):
                    value[x] = Lanes(by_region(RULES[shown_name(x)](x, self._count, *given)), True)
                else:
                    value[x] = Lanes(applied(x, [operand.node for operand in given]), False)
        return {k: value[x].node for k, x in enumerate(self._loop.following)}

    def _written(self, node: Node, operands: list[Lanes], mask: Lanes | None) -> Node:
        """One write for all steps, to the array that they share."""
        shared, terms, *indices = operands if node.inputs[0] is self._previous[node] else operands[::-1]
        rank = node.inputs[1].ndim if indices else node.ndim

        def masked(x: Node, other: object) -> Node:
            return (
                build.make("select", mask.aligned(rank), x, build.constant(np.asarray(other), x.dtype))
                if mask
                else x
            )

        values = Lanes(terms.spread(self._count), True).aligned(rank)
        if any(index.is_batched for index in indices):
            where = [masked(index.aligned(rank), -1) if index.is_batched else index.node for index in indices]
            unique = node.attrs["unique"] and node not in self._merging
            return by_region(
                build.make("scatter", shared.node, values, *where, **{**node.attrs, "unique": unique})
            )
        op = node.attrs["combine"] if indices else node.op
        combine = "add" if op == "subtract" else op
        total = build.reduce(masked(values, identity(combine, node.dtype)), combine, [0])
        if not indices:
            return build.make(op, shared.node, total)
        return by_region(applied(node, [shared.node, total, *(index.node for index in indices)]))
