"""Finds the arrays, such as an outer product of counts, that would be vast if each count had its limit."""

import math
from collections.abc import Iterable, Iterator

from fusecl.ir.graph import Node, all_nodes, subgraphs
from fusecl.ir.guards import Guards
from fusecl.ir.sizes import formula_of, is_counted, typical

_LATER_LENGTH = 2**14
"""What a run-time size that limits a count may be in a later call."""
_LONG_AXIS = 2**10
_VAST = 2**22
_GROWTH = 64
"""A vast array has so many times the elements of the largest whose shape has no count."""


def _with_bodies(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from (x for body in subgraphs(node).values() for x in all_nodes(body))


def multiplied_counts(nodes: Iterable[Node], guards: Guards) -> dict[int, bool]:
    """By symbol, the counts in their shapes, and whether those arrays are still small in this call."""
    counts = [x for x in guards.symbols if x.most]
    if not counts:
        return {}
    values = dict(guards.examples)
    for count in counts:
        most = guards.resolved(count.most or count.formula)
        values |= {x.number: max(values[x.number], _LATER_LENGTH) for x in most.symbols if x.low > 0}
        values[count.number] = most.value(values)
    shapes = [(x.shape, [formula_of(n).value(values) for n in x.shape]) for x in _with_bodies(nodes)]
    plain = (math.prod(limits) for shape, limits in shapes if not any(map(is_counted, shape)))
    vast, found = max(_VAST, _GROWTH * max(plain, default=0)), dict[int, bool]()
    for shape, limits in shapes:
        factors = max(sum(n >= _LONG_AXIS for n in limits), sum(map(is_counted, shape)))
        if math.prod(limits) > vast and factors > 1:
            is_small = math.prod(map(typical, shape)) <= _VAST // _GROWTH
            for symbol in (x for n in shape for x in formula_of(n).symbols if x.most):
                found[symbol.number] = found.get(symbol.number, True) and is_small
    return found
