"""Which elements of its operands a node reads for one element of its result.

Fusion, loop planning and code generation all follow indices through the graph with these.
"""

import math
from collections.abc import Sequence

from fusecl.ir.graph import Node
from fusecl.ir.index import ZERO, Expr, Index, flatten, unflatten
from fusecl.ir.region import Shape

Read = tuple[Node, Index]
Bound = tuple[Expr, int]
"""The condition `0 <= expr < limit`."""


def broadcast_index(shape: Shape, index: Index) -> Index:
    """The index into an operand of `shape` that broadcasts to `index`."""
    index = index[len(index) - len(shape) :]
    return tuple(ZERO if n == 1 else i for n, i in zip(shape, index, strict=True)) if 1 in shape else index


def reads(node: Node, index: Index) -> list[Read]:
    """For a view, an update or an elementwise node; for a gather or a scatter, the index operands."""
    if node.op == "view":
        return [(node.inputs[0], node.attrs["region"].locate(index))]
    if node.op == "reshape":
        return [(node.inputs[0], _reshaped(index, node.shape, node.inputs[0].shape))]
    if node.op == "update":
        base, value = node.inputs
        return [(base, index), (value, node.attrs["region"].invert(index)[0])]
    first = {"gather": 1, "scatter": 2}.get(node.op, 0)
    return [(operand, broadcast_index(operand.shape, index)) for operand in node.inputs[first:]]


def _reshaped(index: Index, shape: Shape, other: Shape) -> Index:
    """Axes that a reshape does not mix keep separate indices, in which divisions cancel more often."""
    for axis in range(1, len(shape)):
        for split in range(1, len(other)):
            if 1 < math.prod(shape[:axis]) == math.prod(other[:split]) < math.prod(shape):
                outer = unflatten(flatten(index[:axis], shape[:axis]), other[:split])
                return (*outer, *_reshaped(index[axis:], shape[axis:], other[split:]))
    return unflatten(flatten(index, shape), other)


def reduced_shape(node: Node) -> Shape:
    """The loops that a `reduce`, a `pool` or an `attend` runs for each element."""
    if node.op == "pool":
        return node.attrs["window"].size
    if node.op == "attend":
        return node.inputs[0].shape[-1:]
    return tuple(node.inputs[0].shape[axis] for axis in node.attrs["axes"])


def term(node: Node, index: Index, inner: Sequence[Expr]) -> tuple[Read, list[Bound]]:
    """What a `reduce`, a `pool` or an `attend` reads at `inner` in its loops, and when that counts."""
    x = node.inputs[0]
    if node.op == "attend":
        return (x, (*index[:-1], *inner)), []
    if node.op == "pool":
        place = node.attrs["window"].locate(index[2:], inner)
        return (x, (*index[:2], *place)), undecided(list(zip(place, x.shape[2:], strict=True)))
    kept, looped = iter(index), iter(inner)
    return (x, tuple(next(looped if axis in node.attrs["axes"] else kept) for axis in range(x.ndim))), []


def undecided(bounds: Sequence[Bound]) -> list[Bound]:
    """Without the bounds that always hold."""
    return [(expr, limit) for expr, limit in bounds if expr.low < 0 or expr.high >= limit]


def never_holds(bounds: Sequence[Bound]) -> bool:
    return any(expr.high < 0 or expr.low >= limit for expr, limit in bounds)


def as_index(node: Node, index: Index) -> Expr | None:
    """The value of `node` at `index`, if it is an iota or an int64 scalar constant behind views."""
    while node.op in ("view", "reshape"):
        ((node, index),) = reads(node, index)
    if node.op == "constant" and not node.shape:
        return ZERO + int(node.attrs["value"])
    return index[0] if node.op == "iota" else None
