"""Which part of an array a gather, a scatter or a view can touch, in terms of run-time scalars."""

from collections.abc import Sequence
from typing import NamedTuple

from fusecl.ir.graph import Node, is_literal
from fusecl.ir.primitives import primitive_of
from fusecl.ir.ranges import Affine, Facts, affine_form, affine_range, exact_form, value_range

_DEPTH = 8


class Span(NamedTuple):
    """The least and the greatest index along one axis."""

    low: Affine
    high: Affine

    def __mul__(self, factor: int) -> "Span":  # type: ignore[override]
        return Span(*(end * factor for end in self[:: 1 if factor >= 0 else -1]))

    def plus(self, other: "Span") -> "Span":
        return Span(self.low + other.low, self.high + other.high)


def spans_of(access: Node, facts: Facts) -> list[Span]:
    """For each axis of the base. Elements that are masked out do not count."""
    if "region" in access.attrs:
        return [Span(Affine(x.low), Affine(x.high)) for x in access.attrs["region"].symbolic()]
    return [_span(index, {}, facts, _DEPTH) for index in access.inputs[primitive_of(access).first_index :]]


def are_apart(first: Sequence[Span], second: Sequence[Span], facts: Facts) -> bool:
    gaps = (gap for a, b in zip(first, second, strict=True) for gap in (b.low - a.high, a.low - b.high))
    return any(affine_range(gap, facts)[0] > 0 for gap in gaps)


def is_masked(index: Node) -> bool:
    """Whether some of these indices point nowhere, as those beyond a run-time length do."""
    return index.op == "select" and is_literal(index.inputs[2]) and bool(index.inputs[2].attrs["value"] < 0)


def masked_length(mask: Node, axis: int) -> Node | None:
    """If a mask is true for the first places along `axis`, which counts from the end: for how many."""
    if mask.op != "less" or mask.inputs[1].shape or mask.ndim < -axis or mask.shape[axis] == 1:
        return None
    place, length = mask.inputs
    if place.op == "view" and place.attrs["region"].start == (0,):
        steps = tuple((int(k == axis),) for k in range(-mask.ndim, 0))
        place = place.inputs[0] if place.attrs["region"].steps == steps else place
    return length if place.op == "iota" else None


def summed_length(product: Node) -> Node | None:
    """The run-time length from which on both factors of a matmul have been made zero."""
    lengths = []
    for x, axis in zip(product.inputs, (-1, -2), strict=True):
        x = x.inputs[0] if x.op == "reorder" else x
        is_zeroed = x.op == "select" and is_literal(x.inputs[2]) and not x.inputs[2].attrs["value"]
        lengths.append(masked_length(x.inputs[0], axis) if is_zeroed else None)
    return lengths[0] if lengths[0] is lengths[1] else None


def _span(node: Node, below: dict[Node, Node], facts: Facts, depth: int) -> Span:
    """`below` has the scalar that each of some arrays is less than, wherever the element counts."""
    if not node.shape:
        return Span(*[affine_form(node, facts)] * 2)
    op, operands = node.op, node.inputs
    if node in below:
        return Span(_span(node, {}, facts, depth).low, exact_form(below[node], facts) - Affine(1))
    if depth and op in ("view", "reshape"):
        # A mask and its array line up only on this side of the view.
        return _span(operands[0], {}, facts, depth - 1)
    if depth and is_masked(node):
        mask = operands[0]
        if mask.op == "less" and not mask.inputs[1].shape:
            below = below | {mask.inputs[0]: mask.inputs[1]}
        return _span(operands[1], below, facts, depth - 1)
    if depth and op in ("add", "subtract", "multiply"):
        a, b = (_span(x, below, facts, depth - 1) for x in operands)
        if op != "multiply":
            return a.plus(b * (1 if op == "add" else -1))
        for factor, other in zip(operands, (b, a), strict=True):
            if is_literal(factor):
                return other * int(factor.attrs["value"])
    return Span(*map(Affine, value_range(node, facts)))
