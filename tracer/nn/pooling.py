"""Max and average pooling, over a window or over all spatial axes."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, DTypeError, ShapeError
from fusecl.ir.graph import Node
from fusecl.ir.primitives.contraction import is_byte
from fusecl.ir.region import Shape
from fusecl.ir.window import Window
from fusecl.tracer.arrays.array import as_node, as_traced, holds_traced, is_traced, wrap
from fusecl.tracer.nn import reference
from fusecl.tracer.nn.operands import (
    Tensor,
    cast,
    counting,
    integer,
    one_operation,
    require_channels,
    tensor,
    widened,
)
from fusecl.tracer.nn.windows import Padding, PerAxis, batched, batched_like, make_window, per_axis, spans


def _window(
    spatial: Shape, size: PerAxis, stride: PerAxis | None, padding: Padding, dilation: PerAxis
) -> Window:
    sizes = per_axis(size, "kernel_size", len(spatial))
    window = make_window(spatial, sizes, sizes if stride is None else stride, padding, dilation)
    if any(
        max(pair) >= span for pair, span in zip(window.padding, spans(sizes, window.dilation), strict=True)
    ):
        raise ArgumentError(f"padding={padding} would put whole windows of {sizes} on padding. Use less")
    return window


def _rounded_up(window: Window, spatial: Shape) -> Window:
    """With padding for one more, partial, window, on the axes where that would start inside the input."""
    padding = []
    axes = zip(spatial, spans(window.size, window.dilation), window.stride, window.padding, strict=True)
    for n, span, step, (before, after) in axes:
        missing = (span - before - n - after) % step
        last_start = n + after + missing - span
        padding.append((before, after + missing if last_start < n else after))
    return dataclasses.replace(window, padding=tuple(padding))


def _pool(x: Tensor, combine: str, window: Window) -> Tensor:
    window.positions(x.shape[2:])  # Raises if the window does not fit.
    if is_traced(x):
        return wrap(build.make("pool", as_node(x), combine=combine, window=window))
    return reference.pool(x, combine, *dataclasses.astuple(window))


def _indices(x: Tensor, peaks: Tensor, window: Window) -> Tensor:
    """Where each peak lies in its plane: the first of equals, or the last NaN."""
    if not is_traced(x):
        return reference.max_pool_indices(x, *dataclasses.astuple(window))

    def windows(node: Node, fill: int) -> Tensor:
        padded = build.pad(node, ((0, 0), (0, 0), *window.padding), fill)
        return wrap(build.view(padded, window.region(node.shape)))

    plane, rank = math.prod(x.shape[2:]), len(window.size)
    values = windows(as_node(x), 0)
    places = windows(build.reshape(build.make("iota", size=plane), (1, 1, *x.shape[2:])), plane)
    keys = np.where(values == peaks.reshape(peaks.shape + (1,) * rank), places, plane)
    # Inverted places are negative and in reverse order, so one minimum also finds the last NaN.
    least = np.where(np.isnan(values), ~places, keys).min(axis=tuple(range(-rank, 0)))
    return np.maximum(least, ~least)


@one_operation
def _max_pool(
    rank: int,
    x: Any,
    size: PerAxis,
    stride: PerAxis | None,
    padding: Padding,
    dilation: PerAxis,
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    x = tensor(x, "x")
    images, spatial = batched(x, rank), x.shape[-rank:]
    window = _window(spatial, size, stride, padding, dilation)
    window = _rounded_up(window, spatial) if ceil_mode else window
    peaks = _pool(images, "maximum", window)
    if return_indices:
        return batched_like(peaks, x), batched_like(_indices(images, peaks, window), x)
    return batched_like(peaks, x)


def _summable(x: Tensor, count: int) -> Tensor:
    """`x` in the dtype in which `count` of its elements are added."""
    if x.dtype.kind in "fc":
        return widened(x)
    if not is_byte(x.dtype):
        raise DTypeError(f"average pooling takes floats, int8 or uint8, not {x.dtype}. Convert x with astype")
    return cast(x, np.int32 if count < 2**23 else np.int64)


def _quotient(sums: Tensor, counts: Any) -> Tensor:
    """Integers round to the nearest, and ties to even."""
    dtype = np.finfo(sums.dtype).dtype if sums.dtype.kind in "fc" else sums.dtype
    counts = as_traced(counts, dtype) if holds_traced(counts) else np.asarray(counts, dtype)
    if sums.dtype.kind in "fc":
        return sums / counts
    floor = sums // counts
    return floor + (2 * (sums - floor * counts) + (floor & 1) > counts)


def _counts(window: Window, spatial: Shape, positions: Shape, with_padding: bool) -> Any:
    """How many taps count at each position, and at least one. Axes along which that is constant broadcast."""
    along = []
    for axis, (before, after) in enumerate(window.padding):
        starts = counting(positions[axis])[:, None] * window.stride[axis] - before
        taps = starts + np.arange(window.size[axis]) * window.dilation[axis]
        inside = taps < spatial[axis] + after if with_padding else (taps >= 0) & (taps < spatial[axis])
        counts = np.maximum(inside.sum(axis=1), 1)
        along.append(counts if is_traced(counts) or np.ptp(counts) else counts[:1])
    return functools.reduce(np.multiply.outer, along)


@one_operation
def _avg_pool(
    rank: int,
    x: Any,
    size: PerAxis,
    stride: PerAxis | None,
    padding: Padding,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None,
    dilation: PerAxis,
) -> Tensor:
    x = tensor(x, "x", "iufc")
    images, spatial = batched(x, rank), x.shape[-rank:]
    window = _window(spatial, size, stride, padding, dilation)
    terms = _summable(images, math.prod(window.size))
    sums = _pool(terms, "add", _rounded_up(window, spatial) if ceil_mode else window)
    if divisor is None:
        means = _quotient(sums, _counts(window, spatial, sums.shape[2:], count_include_pad))
    else:
        means = _quotient(sums, integer(divisor, "divisor_override", 1))
        if is_byte(x.dtype):
            means = np.clip(means, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return batched_like(cast(means, x.dtype), x)


def _spatial_axes(x: Tensor) -> tuple[int, ...]:
    require_channels(x, 3)
    if 0 in x.shape[2:]:
        raise ShapeError(f"x has shape {x.shape}, and an empty spatial axis cannot be pooled")
    return tuple(range(2, x.ndim))


@one_operation
def global_max_pool(x: Any, keepdims: bool = True) -> Tensor:
    """The largest value of each channel of `(batch, channel, *spatial)`. Spatial axes keep extent 1."""
    x = tensor(x, "x")
    return x.max(axis=_spatial_axes(x), keepdims=keepdims)


@one_operation
def global_avg_pool(x: Any, keepdims: bool = True) -> Tensor:
    """The mean of each channel of `(batch, channel, *spatial)`. Spatial axes keep extent 1."""
    x = tensor(x, "x", "iufc")
    axes, count = _spatial_axes(x), math.prod(x.shape[2:])
    terms = _summable(x, count)
    return cast(_quotient(terms.sum(axis=axes, dtype=terms.dtype, keepdims=keepdims), count), x.dtype)


def max_pool1d(
    x: Any,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value in each window of `(batch, channel, length)`. Padding never wins."""
    return _max_pool(1, x, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool2d(
    x: Any,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value in each window of `(batch, channel, height, width)`. Padding never wins."""
    return _max_pool(2, x, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool3d(
    x: Any,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value in each window of `(batch, channel, depth, height, width)`. Padding never wins."""
    return _max_pool(3, x, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def avg_pool1d(
    x: Any,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    dilation: PerAxis = 1,
) -> Tensor:
    """The mean of each window of `(batch, channel, length)`. 8-bit ties round to even."""
    return _avg_pool(
        1, x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, dilation
    )


def avg_pool2d(
    x: Any,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    dilation: PerAxis = 1,
) -> Tensor:
    """The mean of each window of `(batch, channel, height, width)`. 8-bit ties round to even."""
    return _avg_pool(
        2, x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, dilation
    )


def avg_pool3d(
    x: Any,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    dilation: PerAxis = 1,
) -> Tensor:
    """The mean of each window of `(batch, channel, depth, height, width)`. 8-bit ties round to even."""
    return _avg_pool(
        3, x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, dilation
    )
