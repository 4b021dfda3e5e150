"""Operations that fold many elements with a binary primitive, named by their `combine` attribute."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.ir.graph import DType, Node
from fusecl.ir.index import Expr, Index
from fusecl.ir.primitives.registry import (
    Bound,
    Kind,
    Layouts,
    Placement,
    Read,
    ReductionLoops,
    Type,
    Value,
    first_operand,
    primitive,
    require,
)
from fusecl.ir.region import Shape
from fusecl.ir.window import Window

COMBINERS = ("add", "multiply", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor")
ARG_COMBINERS = ("argmax", "argmin")


def identity(combine: str, dtype: DType) -> Any:
    """The scalar that `combine` leaves its other operand unchanged by."""
    if combine in ("maximum", "minimum", *ARG_COMBINERS):
        highest = "min" in combine
        if dtype.kind in "iu":
            return dtype.type(np.iinfo(dtype).max if highest else np.iinfo(dtype).min)
        return dtype.type(highest if dtype.kind == "b" else np.inf if highest else -np.inf)
    return np.array(getattr(np, combine).identity).astype(dtype)[()]


def neutral(combine: str, dtype: DType) -> Any:
    """As `identity`, and it keeps the sign of a zero too."""
    return dtype.type(-0.0) if (combine, dtype.kind) == ("add", "f") else identity(combine, dtype)


def _wide(x: Value) -> Value:
    """The interpreter is an oracle, so it accumulates floats more precisely than kernels do."""
    return x.astype(np.result_type(x, np.float64)) if x.dtype.kind in "fc" else x


def _reduce_type(x: Node, *, combine: str, axes: tuple[int, ...], contracts: bool = False) -> Type:
    require(combine in (*COMBINERS, *ARG_COMBINERS), f"cannot reduce with {combine}")
    require(axes and list(axes) == sorted(set(axes) & set(range(x.ndim))), "axes are sorted and exist")
    dtype = np.dtype(np.int64) if combine in ARG_COMBINERS else x.dtype
    return dtype, tuple(n for axis, n in enumerate(x.shape) if axis not in axes)


def _reduced_shape(node: Node) -> Shape:
    return tuple(node.inputs[0].shape[axis] for axis in node.attrs["axes"])


def _reduce_term(node: Node, index: Index, inner: Sequence[Expr]) -> tuple[Read, list[Bound]]:
    (x,), kept, looped = node.inputs, iter(index), iter(inner)
    return (x, tuple(next(looped if axis in node.attrs["axes"] else kept) for axis in range(x.ndim))), []


@primitive(
    "reduce",
    Kind.REDUCTION,
    _reduce_type,
    loops=ReductionLoops(_reduced_shape, _reduce_term),
    evaluations=lambda node: node.inputs[0].size,
    title="Reduce",
)
def _reduce(x: Value, *, combine: str, axes: tuple[int, ...], contracts: bool = False) -> Value:
    """Drop `axes`. `argmax` and `argmin` give the first extreme's C-order position among those axes.

    A sum that `contracts` stands for a matmul, so its terms need not be rounded before they are added.
    """
    if combine in ARG_COMBINERS:
        rows = np.moveaxis(x, axes, range(-len(axes), 0))
        length = math.prod(x.shape[axis] for axis in axes)
        return getattr(np, combine)(rows.reshape(*rows.shape[: -len(axes)], length), axis=-1)
    wide = _wide(x)
    start = identity(combine, wide.dtype)
    return getattr(np, combine).reduce(wide, axes, dtype=wide.dtype, initial=start).astype(x.dtype)


def _accumulate_type(x: Node, *, combine: str, axis: int) -> Type:
    require(combine in COMBINERS and 0 <= axis < x.ndim, "accumulate takes a combiner and an axis")
    return x.dtype, x.shape


@primitive(
    "accumulate",
    Kind.OTHER,
    _accumulate_type,
    placement=Placement.OWN_KERNEL,
    keeps_axes=first_operand,
    title="Scan",
)
def _accumulate(x: Value, *, combine: str, axis: int) -> Value:
    wide = _wide(x)
    return getattr(np, combine).accumulate(wide, axis, dtype=wide.dtype).astype(x.dtype)


# The same along the last axis that is longer than 1, where a GPU's teams share each row.
primitive(
    "accumulate_rows",
    Kind.OTHER,
    _accumulate_type,
    placement=Placement.OWN_KERNEL,
    writes_anywhere=True,
    needs_host=True,
    title="Scan",
    shown_as="accumulate",
)(_accumulate)


def _pool_type(x: Node, *, combine: str, window: Window) -> Type:
    require(combine in COMBINERS, f"cannot pool with {combine}")
    return x.dtype, (*x.shape[:2], *window.positions(x.shape[2:]))


def _pool_term(node: Node, index: Index, inner: Sequence[Expr]) -> tuple[Read, list[Bound]]:
    (x,), place = node.inputs, node.attrs["window"].locate(index[2:], inner)
    return (x, (*index[:2], *place)), list(zip(place, x.shape[2:], strict=True))


@primitive(
    "pool",
    Kind.REDUCTION,
    _pool_type,
    loops=ReductionLoops(lambda node: node.attrs["window"].size, _pool_term),
    layouts=Layouts.INDIFFERENT,
    keeps_axes=first_operand,
    evaluations=lambda node: node.size * math.prod(node.attrs["window"].size),
    title="Pool",
    needs_host=True,
)
def _pool(x: Value, *, combine: str, window: Window) -> Value:
    """Reduce each window of `(batch, channel, *spatial)`. Padding never counts."""
    wide = _wide(x)
    windows = window.slide(wide, identity(combine, wide.dtype))
    taps = tuple(range(x.ndim, windows.ndim))
    return getattr(np, combine).reduce(windows, taps, dtype=wide.dtype).astype(x.dtype)
