"""Constructors of typed nodes, for the tracer and the passes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fusecl.ir.formula import Formula, Symbol
from fusecl.ir.graph import Graph, Node, Source
from fusecl.ir.layout import BlockingDesc
from fusecl.ir.primitives import PRIMITIVES
from fusecl.ir.primitives.control import result_nodes
from fusecl.ir.region import Region, Shape
from fusecl.ir.sizes import are_same, formula_of, is_one, is_size

_ON_SIZES = {
    "+": "add",
    "*": "multiply",
    "//": "floor_divide",
    "%": "remainder",
    "min": "minimum",
    "max": "maximum",
}
_source: ContextVar[Source | None] = ContextVar("source", default=None)


@contextmanager
def at(source: Source | None) -> Iterator[None]:
    """Give `source` to every node made inside."""
    token = _source.set(source)
    try:
        yield
    finally:
        _source.reset(token)


def make(op: str, *inputs: Node, **attrs: Any) -> Node:
    dtype, shape = PRIMITIVES[op].infer(*inputs, **attrs)
    return Node(op, inputs, attrs, dtype, shape, _source.get())


def parameter(name: str, dtype: DTypeLike, shape: Shape, by_value: bool = False) -> Node:
    return make("input", name=name, dtype=np.dtype(dtype), shape=shape, by_value=by_value)


def constant(value: ArrayLike, dtype: DTypeLike | None = None) -> Node:
    """The node keeps `value` itself, so the caller copies an array that may change."""
    if is_size(value):
        return cast(size(value), dtype or np.int64)
    return make("constant", value=np.asarray(value, dtype))


def size(n: Any) -> Node:
    """An int64 scalar for a number, a `Size` or a `Formula`."""
    formula = n if isinstance(n, Formula) else formula_of(n)
    return make("size", formula=formula) if formula.constant is None else constant(formula.constant, np.int64)


def scalar(formula: Formula, count: Callable[[Symbol], Node]) -> Node:
    """As `size`, where `count` gives the node of each symbol that the data decide."""
    if not formula.is_counted:
        return size(formula)
    return formula.folded(
        lambda x: size(x) if isinstance(x, int) else count(x) if x.most else size(x.formula),
        lambda function, a, b: make(_ON_SIZES[function], a, b),
    )


def full(shape: Shape, value: Any, dtype: DTypeLike) -> Node:
    return broadcast(constant(value, dtype), shape)


def iota(shape: Shape, axis: int) -> Node:
    """The index along `axis`, with extent 1 on the other axes of `shape`."""
    return reshape(make("iota", size=shape[axis]), tuple(n if k == axis else 1 for k, n in enumerate(shape)))


def cast(x: Node, dtype: DTypeLike) -> Node:
    return x if x.dtype == dtype else make("cast", x, dtype=np.dtype(dtype))


def view(x: Node, region: Region) -> Node:
    if x.op == "view":
        x, region = x.inputs[0], x.attrs["region"].then(region)
    return x if region.is_whole(x.shape) else make("view", x, region=region)


def broadcast(x: Node, shape: Shape) -> Node:
    return x if are_same(x.shape, shape) else view(x, Region.broadcast(x.shape, shape))


def transpose(x: Node, axes: Sequence[int]) -> Node:
    return view(x, Region.of_axes(x.ndim, [x.shape[axis] for axis in axes], axes))


def slice_axis(x: Node, axis: int, start: int, count: int, step: int = 1) -> Node:
    def only(value: int, others: Sequence[int]) -> list[int]:
        return [value if k == axis else other for k, other in enumerate(others)]

    return view(x, Region.box(only(start, [0] * x.ndim), only(count, x.shape), only(step, [1] * x.ndim)))


def reshape(x: Node, shape: Shape) -> Node:
    if x.op == "reshape":
        x = x.inputs[0]
    axes = [axis for axis, n in enumerate(x.shape) if not is_one(n)]
    if not are_same([x.shape[axis] for axis in axes], [n for n in shape if not is_one(n)]):
        return make("reshape", x, shape=shape)
    # Adding or dropping axes of extent 1 is a view, and views compose.
    return view(x, Region.of_axes(x.ndim, shape, [None if is_one(n) else axes.pop(0) for n in shape]))


def reduce(x: Node, combine: str, axes: Sequence[int], keepdims: bool = False) -> Node:
    result = make("reduce", x, combine=combine, axes=tuple(sorted(axes))) if axes else x
    kept = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
    return reshape(result, kept) if keepdims else result


def update(base: Node, value: Node, region: Region) -> Node:
    if not region.size:
        return base
    value = broadcast(value, region.shape)
    if region.has_sizes and base.op == "update" and region.is_same(base.attrs["region"]):
        base = base.inputs[0]  # Once they are padded, no pass could tell that the one hides the other.
    return value if region.is_whole(base.shape) else make("update", base, value, region=region)


def pad(x: Node, padding: Sequence[tuple[int, int]], value: Any) -> Node:
    shape = tuple(n + before + after for n, (before, after) in zip(x.shape, padding, strict=True))
    return update(full(shape, value, x.dtype), x, Region.box([before for before, _ in padding], x.shape))


def concatenate(pieces: Sequence[Node], axis: int) -> Node:
    """Pieces share a dtype, and a shape apart from `axis`."""
    first, length = pieces[0], sum(piece.shape[axis] for piece in pieces)
    result = make("empty", dtype=first.dtype, shape=(*first.shape[:axis], length, *first.shape[axis + 1 :]))
    start = [0] * first.ndim
    for piece in pieces:
        result = update(result, piece, Region.box(start, piece.shape))
        start[axis] += piece.shape[axis]
    return result


def reorder(x: Node, to: BlockingDesc, **flags: bool) -> Node:
    return make("reorder", x, to=to, **flags).with_layout(to)


def counted_loop(steps: range, operands: Sequence[Node], body: Graph) -> Node:
    """A `for` whose bounds are known."""
    bounds = (constant(bound, np.int64) for bound in (steps.start, steps.stop))
    return make("for", *bounds, *operands, body=body, step=steps.step)


def results(node: Node) -> list[Node]:
    """One node for each result of a loop, a branch or a kernel with several outputs."""
    return [make("result", node, position=position) for position in range(len(result_nodes(node)))]
