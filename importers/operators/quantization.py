"""Quantised operators. Zero points become corrections to the sums, so that the products stay 8-bit."""

import dataclasses
import math
from typing import Any

import numpy as np

from fusecl import nn
from fusecl.importers import slicing
from fusecl.importers.arrays import Tensor, along, cast, indexable, is_known, widened
from fusecl.importers.narrow import carried, converted, is_narrow_float, limits_of
from fusecl.importers.operators.convolution import conv_window
from fusecl.importers.operators.registry import operator


def _is_zero(zero_point: Tensor) -> bool:
    return zero_point is None or (is_known(zero_point) and not zero_point.any())


def _spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or zero point, to broadcast against `x`: one in all, along an axis, or for each block."""
    if parameter.size == 1:
        return parameter.reshape(())
    if block_size:
        return np.take(indexable(parameter, x), np.arange(x.shape[axis]) // block_size, axis)
    return along(parameter, axis, x.ndim)


def _saturated(steps: Tensor, zero_point: Tensor, dtype: np.dtype[Any]) -> Tensor:
    (low, high), steps = limits_of(dtype), widened(np.rint(steps))
    steps = steps if _is_zero(zero_point) else steps + cast(zero_point, steps.dtype)
    # fmax also gives NaN a value, which a cast would leave to the device.
    return converted(np.fmin(np.fmax(steps, low), high), dtype)


@operator("QuantizeLinear", narrow=["scale", "zero_point"])
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Any = None,
    precision: Any = None,
    saturate: int = 1,
) -> Tensor:
    real = scale.dtype if precision is None else precision
    real = real if is_narrow_float(real) else np.result_type(real, np.float16)
    x, scale = (carried(converted(operand, real)) for operand in (x, scale))
    steps = carried(converted(x / _spread(scale, x, axis, block_size), real))
    dtype = output_dtype or np.dtype(np.uint8)
    if zero_point is not None:
        dtype, zero_point = zero_point.dtype, _spread(carried(zero_point), x, axis, block_size)
    if is_narrow_float(dtype):
        return converted(steps if zero_point is None else steps + zero_point, dtype, bool(saturate))
    return _saturated(steps, zero_point, dtype)


@operator("DequantizeLinear", narrow=["scale"])
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Any = None,
) -> Tensor:
    if not _is_zero(zero_point):
        x = (x if x.dtype.kind == "f" else cast(x, np.int32)) - _spread(zero_point, x, axis, block_size)
    values = cast(x, np.float32) * _spread(carried(scale), x, axis, block_size)
    return converted(values, scale.dtype if output_dtype is None else output_dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high, byte = x.min(initial=0), x.max(initial=0), np.dtype(np.uint8)
    scale = np.where(high == low, 1, (high - low) / 255)
    zero_point = _saturated(-low / scale, None, byte)
    return _saturated(x / scale, zero_point, byte), scale, zero_point


def _per_row(parameter: Tensor) -> Tensor:
    return parameter[:, None] if parameter.ndim == 1 and parameter.size > 1 else parameter


@operator("MatMulInteger")
def matmul_integer(a: Tensor, b: Tensor, a_zero: Tensor = None, b_zero: Tensor = None) -> Tensor:
    if b.ndim == 1:
        return matmul_integer(a, b[:, None], a_zero, b_zero)[..., 0]
    if a.ndim == 1:
        return matmul_integer(a[None], b, a_zero, b_zero)[..., 0, :]
    if b.ndim == 2:
        sums = nn.linear(a, b.T)
    else:
        sums = cast(indexable(a, b), np.int32) @ cast(indexable(b, a), np.int32)
    if not _is_zero(b_zero):
        sums = sums - a.sum(axis=-1, dtype=np.int32, keepdims=True) * b_zero
    if not _is_zero(a_zero):
        columns = b.sum(axis=-2, dtype=np.int32, keepdims=True)
        columns = columns if _is_zero(b_zero) else columns - b.shape[-2] * cast(b_zero, np.int32)
        sums = sums - _per_row(a_zero) * columns
    return sums


@operator("ConvInteger")
def conv_integer(
    x: Tensor, w: Tensor, x_zero: Tensor = None, w_zero: Tensor = None, *, group: int = 1, **options: Any
) -> Tensor:
    window = conv_window(x, w, **options)
    if not _is_zero(x_zero):
        # Padding stands for the real number 0, and then one correction is right at the borders too.
        x = slicing.pad(x, [(0, 0), (0, 0), *window.padding], value=x_zero)
        window = dataclasses.replace(window, padding=[(0, 0)] * len(window.size))
    sums = window.conv(x, w, None, group)
    filters = w.sum(axis=tuple(range(1, w.ndim)), dtype=np.int32)
    if not _is_zero(w_zero):
        patches = window.conv(x, np.ones((group, *w.shape[1:]), w.dtype), None, group)
        patches = patches if group == 1 else np.repeat(patches, w.shape[0] // group, axis=1)
        sums = sums - patches * _spread(w_zero, x, 1)
        filters = filters - math.prod(w.shape[1:]) * cast(w_zero, np.int32)
    return sums if _is_zero(x_zero) else sums - x_zero.reshape(()) * along(filters, 1, x.ndim)


@operator("QLinearMatMul", widen=True)
def qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero_point: Tensor,
) -> Tensor:
    sums = cast(matmul_integer(a, b, a_zero, b_zero), np.float32)
    return _saturated(sums * (_per_row(a_scale) * b_scale / scale), zero_point, zero_point.dtype)


@operator("QLinearConv")
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    bias: Tensor = None,
    **options: Any,
) -> Tensor:
    sums = conv_integer(x, w, x_zero, w_zero, **options)
    sums = sums if bias is None else sums + along(bias, 1, x.ndim)
    steps = cast(sums, np.float32) * _spread(x_scale * w_scale / scale, x, 1)
    return _saturated(steps, zero_point, zero_point.dtype)
