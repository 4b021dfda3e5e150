"""What the graph alone tells about where a value can be exactly zero, and where it can be infinite."""

import functools
import operator
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fusecl.ir.graph import Node, all_nodes, subgraphs, unseen_ancestors
from fusecl.tracer.transforms.algebra import is_inexact

_SINGULAR = frozenset(
    [
        *(
            "divide",
            "power",
            "sqrt",
            "cbrt",
            "exp",
            "exp2",
            "expm1",
            "log",
            "log2",
            "log10",
            "log1p",
            "ldexp",
            "with_slopes",
        ),
        *("tan", "arcsin", "arccos", "arctan2", "sinh", "cosh", "arccosh", "arctanh", "remainder", "fmod"),
    ]
)
"""At a finite operand, the value or the slope may not be finite."""
_GATES = frozenset(["select", "maximum", "minimum", "update", "scatter", "floor", "ceil", "rint", "trunc"])


class Trait(NamedTuple):
    origins: int = 0
    """A bit for each differentiated argument that the value depends on."""
    is_gated: bool = False
    """Elements may stay the same, as masked ones do, when the arguments change."""
    is_singular: bool = False
    """Elements or their slopes may be infinite or NaN though the arguments are finite."""
    is_variable: bool = False
    """It is not known when compiling."""


def _joined(traits: Iterable[Trait]) -> Trait:
    return Trait(*(functools.reduce(operator.or_, column) for column in zip(Trait(), *traits, strict=True)))


def unmoved(node: Node) -> Node:
    while node.op in ("view", "reshape", "negative"):
        node = node.inputs[0]
    return node


def is_finite(node: Node) -> bool:
    """Whether a value is made of finite numbers in the program, or of integers."""
    node = unmoved(node)
    if node.op == "select":
        return all(unmoved(x).op == "constant" and is_finite(x) for x in node.inputs[1:])
    if node.op == "constant":
        return bool(np.isfinite(node.attrs["value"]).all())
    return node.op == "cast" and not is_inexact(node.inputs[0])


def is_nonzero(node: Node) -> bool:
    node = unmoved(node)
    return node.op == "constant" and bool(node.attrs["value"].all())


def _is_singular(node: Node) -> bool:
    return node.op in _SINGULAR and not (node.op == "divide" and is_nonzero(node.inputs[1]))


class Traits:
    """The trait of each node, found when it is first asked for."""

    def __init__(self) -> None:
        self._found: dict[Node, Trait] = {}
        self._seen: set[Node] = set()

    def __getitem__(self, node: Node) -> Trait:
        for ancestor in unseen_ancestors([node], self._seen):
            self._found[ancestor] = self._derived(ancestor)
        return self._found[node]

    def __setitem__(self, node: Node, trait: Trait) -> None:
        self._seen.add(node)
        self._found[node] = trait._replace(is_variable=True)

    def add_slopes(self, share: Node, tangent: Node, node: Node) -> None:
        """The factors between `tangent` and `share` are as smooth as `node`, however they are computed."""
        while share is not tangent and share.op in ("multiply", "divide"):
            share, slope = share.inputs
            if slope not in node.inputs and slope is not node:
                self[slope] = self[node]

    def _derived(self, node: Node) -> Trait:
        operands = [self._found[x] for x in node.inputs]
        trait = _joined(operands)
        inside = [node, *(x for body in subgraphs(node).values() for x in all_nodes(body))]
        is_gated = (
            (operands[0] if node.op == "gather" else trait).is_gated
            or any(x.op in _GATES for x in inside)
            or (node.op == "cast" and not is_inexact(node.inputs[0]))
            or (node.op == "multiply" and any(not self[x].origins and not is_nonzero(x) for x in node.inputs))
        )
        is_singular = trait.is_singular or any(map(_is_singular, inside))
        return Trait(trait.origins, is_gated, is_singular, trait.is_variable or node.op == "input")

    def can_drop(self, factor: Node, other: Node) -> bool:
        """Whether a zero in `factor` means that the product does not use `other` there.

        In `sqrt(x) * sqrt(x)` it does not: the factor leaves zero as soon as the other one moves.
        """
        if is_nonzero(factor):
            return False
        trait = self[factor]
        underflows = trait.is_singular and unmoved(factor).op in ("divide", "exp")
        return underflows or trait.is_gated or not trait.origins & self[other].origins
