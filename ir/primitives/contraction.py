"""Sums of products. Operands share a dtype, or are 8-bit integers, whose sums are int32.

A `wide` product of float16 factors gives its sums as float32. A `depth` promises that all terms from there on
are zero, so a kernel stops there, or at the latest at the next multiple of `DEPTH_GRAIN`. Of an `upper`
product, nothing below the diagonal is used.
"""

import functools
import math

import numpy as np

from fusecl.ir.errors import ShapeError
from fusecl.ir.formula import Formula
from fusecl.ir.graph import DType, Node
from fusecl.ir.primitives.elementwise import broadcast_shape
from fusecl.ir.primitives.registry import (
    Kind,
    Layouts,
    Placement,
    ReductionLoops,
    Type,
    Value,
    first_operand,
    primitive,
    require,
)
from fusecl.ir.sizes import agree
from fusecl.ir.window import Window

DEPTH_GRAIN = 256

_product_primitive = functools.partial(
    primitive, kind=Kind.REDUCTION, placement=Placement.TEMPLATE, layouts=Layouts.PACKED, cost=2
)


def is_byte(dtype: DType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 1


def is_depthwise(node: Node) -> bool:
    return node.op == "conv" and node.attrs["groups"] > 1 and node.inputs[1].shape[1] == 1


def _sum_dtype(left: DType, right: DType, wide: bool) -> DType:
    if is_byte(left) and is_byte(right):
        return np.dtype(np.int32)
    require(left == right and left.kind != "b", "a contraction takes numbers of one dtype")
    require(not wide or left == np.float16, "only float16 has wide sums")
    return np.dtype(np.float32) if wide else left


def _product(
    a: Value, b: Value, *, wide: bool = False, depth: Formula | None = None, upper: bool = False
) -> Value:
    dtype = _sum_dtype(a.dtype, b.dtype, wide)
    if is_byte(a.dtype):
        # Exact in float64, and far faster than NumPy's integer loop.
        return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64).astype(dtype)
    exact = np.result_type(dtype, np.float64) if dtype.kind in "fc" else dtype
    return (a.astype(exact) @ b.astype(exact)).astype(dtype)


def _matmul_type(
    a: Node, b: Node, *, wide: bool = False, depth: Formula | None = None, upper: bool = False
) -> Type:
    require(a.ndim >= 2 and b.ndim >= 2, "matmul takes matrices")
    if not agree(a.shape[-1], b.shape[-2]):
        raise ShapeError(
            f"matmul of shapes {a.shape} and {b.shape}: the first has {a.shape[-1]} columns, but the "
            f"second has {b.shape[-2]} rows. They must be equal: is a transpose missing?"
        )
    batch = broadcast_shape([a.shape[:-2], b.shape[:-2]])
    return _sum_dtype(a.dtype, b.dtype, wide), (*batch, a.shape[-2], b.shape[-1])


_product_primitive(
    "matmul",
    infer=_matmul_type,
    random_access=(0, 1),
    evaluations=lambda node: node.size * node.inputs[0].shape[-1],
    title="MatMul",
)(_product)


def _attend_type(scores: Node, values: Node, **_: object) -> Type:
    require(scores.dtype.kind == values.dtype.kind == "f", "attention takes floats")
    require(scores.shape[-1] == values.shape[-2], "there is one value for each key")
    return values.dtype, (*scores.shape[:-1], values.shape[-1])


@primitive(
    "attend",
    Kind.REDUCTION,
    _attend_type,
    loops=ReductionLoops(
        lambda node: node.inputs[0].shape[-1:],
        lambda node, index, inner: ((node.inputs[0], (*index[:-1], *inner)), []),
    ),
    random_access=(1,),
    layouts=Layouts.PACKED,
    cost=2,
    evaluations=lambda node: node.size * node.inputs[0].shape[-1],
    title="Attention",
)
def _attend(scores: Value, values: Value, *, least_peak: float, least_total: float, **_: object) -> Value:
    """`softmax(scores) @ values`, with a floor under each row's largest score and under its total weight."""
    wide = scores.astype(np.float64)
    weights = np.exp(wide - wide.max(-1, keepdims=True, initial=least_peak))
    return (weights / np.maximum(weights.sum(-1, keepdims=True), least_total) @ values).astype(values.dtype)


def _conv_type(x: Node, w: Node, *, window: Window, groups: int, wide: bool = False) -> Type:
    require(x.ndim == w.ndim > 2 and w.shape[2:] == window.size, "the window is the filter's shape")
    if x.shape[1] != w.shape[1] * groups or w.shape[0] % groups:
        raise ShapeError(
            f"an input of shape {x.shape} and weights of shape {w.shape} do not fit with groups={groups}: "
            "weights are (out_channels, in_channels / groups, *kernel), and groups divides out_channels"
        )
    return _sum_dtype(x.dtype, w.dtype, wide), (x.shape[0], w.shape[0], *window.positions(x.shape[2:]))


@_product_primitive(
    "conv",
    infer=_conv_type,
    random_access=(0, 1),
    keeps_axes=first_operand,
    evaluations=lambda node: node.size * math.prod(node.inputs[1].shape[1:]),
    title="Conv",
    needs_host=True,
)
def _conv(x: Value, w: Value, *, window: Window, groups: int, wide: bool = False) -> Value:
    """Cross-correlate `(batch, channel, *spatial)` with `(out, channel / groups, *taps)`, zero padded."""
    positions = window.positions(x.shape[2:])
    patches = np.moveaxis(window.slide(x, 0), range(2, x.ndim), range(-len(positions), 0))
    depth, places = int(np.prod(w.shape[1:])), int(np.prod(positions))
    columns = patches.reshape(len(x), groups, depth, places)
    sums = _product(w.reshape(groups, len(w) // groups, depth), columns, wide=wide)
    return sums.reshape(len(x), len(w), *positions)


def _winograd_type(x: Node, w: Node, transformed: Node, *, window: Window, groups: int) -> Type:
    is_dense = (window.size, window.stride, window.dilation, groups) == ((3, 3), (1, 1), (1, 1), 1)
    require(is_dense and transformed.shape == (*w.shape[:2], 16), "each 3×3 filter has 16 transformed points")
    return _conv_type(x, w, window=window, groups=groups)


@_product_primitive(
    "winograd_conv",
    infer=_winograd_type,
    random_access=(0, 1, 2),
    keeps_axes=first_operand,
    evaluations=lambda node: 4 * node.size * node.inputs[1].shape[1],
    title="Conv",
    needs_host=True,
    shown_as="conv",
)
def _winograd_conv(x: Value, w: Value, transformed: Value, *, window: Window, groups: int) -> Value:
    """`conv(x, w)` by Winograd's F(2×2, 3×3), given the `transformed` filters too."""
    return _conv(x, w, window=window, groups=groups)
