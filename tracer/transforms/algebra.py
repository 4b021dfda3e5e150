"""Shorthand for the nodes that rules build."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fusecl.ir import build
from fusecl.ir.graph import Node
from fusecl.ir.sizes import is_one


class Term(NDArrayOperatorsMixin):
    """A node with operators, and with the ufuncs that are primitives. Numbers take the node's dtype."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> Term:
        return Term(build.make(ufunc.__name__, *map(self._node_of, operands)))

    def _node_of(self, value: Any) -> Node:
        return value.node if isinstance(value, Term) else build.constant(value, self.node.dtype)

    def where(self, condition: Any, other: Any) -> Term:
        """This term where `condition` holds, and else `other`."""
        return Term(build.make("select", condition.node, self.node, self._node_of(other)))

    def number(self, value: float) -> Term:
        return Term(self._node_of(value))

    def nonzero(self) -> Term:
        """With 1 in place of 0, for a divisor whose numerator vanishes with it."""
        return self.where(self != 0, 1)


def is_inexact(node: Node) -> bool:
    return node.dtype.kind in "fc"


def stopped(node: Node) -> Node:
    return build.make("stop_gradient", node) if is_inexact(node) else node


def zeros_like(node: Node) -> Node:
    return build.full(node.shape, 0, node.dtype)


def or_zeros(value: Node | None, like: Node) -> Node:
    return value or zeros_like(like)


def total(terms: Iterable[Node | None]) -> Node | None:
    """The sum, in which None stands for zero."""
    result = None
    for term in filter(None, terms):
        result = build.make("add", result, term) if result else term
    return result


def sum_to(x: Node, shape: tuple[int, ...]) -> Node:
    """The transpose of broadcasting from `shape`."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    return build.reshape(
        build.reduce(x, "add", [k for k, n in enumerate(x.shape) if is_one(padded[k]) and not is_one(n)]),
        shape,
    )


def padded_axis(x: Node, axis: int, before: int, after: int, value: Any) -> Node:
    return build.pad(x, [(before, after) if k == axis else (0, 0) for k in range(x.ndim)], value)


def step_count(lower: Node, upper: Node, step: int) -> Node:
    """Of a `for` loop. It is negative for some loops that take no step."""
    distance = build.make("subtract", *((upper, lower) if step > 0 else (lower, upper)))
    return distance if abs(step) == 1 else ((Term(distance) + (abs(step) - 1)) // abs(step)).node


def blank_stack(count: int, row: Node) -> Node:
    return build.make("empty", dtype=row.dtype, shape=(count, *row.shape))


def _row_indices(stack: Node, position: Node) -> list[Node]:
    return [position, *(build.iota(stack.shape[1:], axis) for axis in range(stack.ndim - 1))]


def row_of(stack: Node, position: Node) -> Node:
    return build.make("gather", stack, *_row_indices(stack, position))


def with_row(stack: Node, position: Node, row: Node) -> Node:
    return build.make("scatter", stack, row, *_row_indices(stack, position), combine=None, unique=True)
