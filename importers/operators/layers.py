"""Matrix products, convolutions and pooling."""

import math
from typing import Any

import numpy as np

from fusecl import nn
from fusecl.importers import arrays
from fusecl.importers.arrays import Tensor, along, choice
from fusecl.importers.errors import ModelError
from fusecl.importers.extents import positions
from fusecl.importers.operators.registry import operator
from fusecl.importers.windows import Window
from fusecl.ir.errors import UnsupportedError

Ints = list[int] | None


@operator("MatMul", widen=True)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return np.matmul(a, b)


def scaled_sum(product: Tensor, c: Tensor, alpha: float, beta: float) -> Tensor:
    """The end of `Gemm`."""
    product = product if alpha == 1 else alpha * product
    if c is None or beta == 0:
        return product
    return product + arrays.filled(product.shape, c if beta == 1 else beta * c)


@operator("Gemm", widen=True)
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    return scaled_sum(np.matmul(a.mT if transA else a, b.mT if transB else b), c, alpha, beta)


@operator("Einsum", widen=True)
def einsum(*operands: Tensor, equation: str) -> Tensor:
    return np.einsum(equation.replace(" ", ""), *operands)


@operator("Det", widen=True)
def det(x: Tensor) -> Tensor:
    return np.linalg.det(x)


def conv_window(
    x: Tensor,
    w: Tensor,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Window:
    if kernel_shape and tuple(kernel_shape) != w.shape[2:]:
        raise ModelError(f"kernel_shape is {kernel_shape}, but the weights have shape {w.shape}")
    return Window.over(x, w.shape[2:], strides, dilations, pads, auto_pad)


@operator("Conv")
def conv(x: Tensor, w: Tensor, bias: Tensor = None, *, group: int = 1, **window: Any) -> Tensor:
    return conv_window(x, w, **window).conv(x, w, bias, group)


@operator("ConvTranspose", widen=True)
def conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor = None,
    *,
    group: int = 1,
    auto_pad: str = "NOTSET",
    output_padding: Ints = None,
    output_shape: Ints = None,
    **options: Any,
) -> Tensor:
    window, rank = conv_window(x, w, auto_pad=auto_pad, **options), x.ndim - 2
    crops, extents = [], []
    for axis, (n, extra) in enumerate(zip(x.shape[2:], output_padding or [0] * rank, strict=True)):
        step, (before, after) = window.strides[axis], window.padding[axis]
        full = (n - 1) * step + (window.size[axis] - 1) * window.dilations[axis] + 1 + extra
        if output_shape or auto_pad.startswith("SAME"):
            total = full - (output_shape[axis - rank] if output_shape else n * step)
            before = max(total // 2 if auto_pad == "SAME_UPPER" else total - total // 2, 0)
            after = total - before
        crops.append((before, after - extra))
        extents.append(full - before - after)
    arrays.checked_shape([x.shape[0], w.shape[1] * group, *extents], x.dtype)
    transposed = window.of_rank(nn.conv_transpose1d, nn.conv_transpose2d, nn.conv_transpose3d)
    sums = transposed(x, w, None, window.strides, np.maximum(crops, 0).tolist(), 0, group, window.dilations)
    sums = arrays.pad(sums, [(0, 0), (0, 0), *((max(-low, 0), max(-high, 0)) for low, high in crops)])
    return sums if bias is None else sums + along(bias, 1, x.ndim)


def _pool_window(
    x: Tensor,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> tuple[Window, bool]:
    """The window, and whether a partial one counts. With automatic padding none does."""
    window = Window.over(x, kernel_shape, strides, dilations, pads, auto_pad)
    return window, bool(ceil_mode) and auto_pad == "NOTSET"


@operator("MaxPool")
def max_pool(x: Tensor, *, storage_order: int = 0, outputs: int, **options: Any) -> Any:
    window, ceil_mode = _pool_window(x, **options)
    if outputs == 1:
        return window.max_pool(x, ceil_mode)
    (peaks, places), spatial = window.max_pool(x, ceil_mode, with_indices=True), x.shape[2:]
    if choice("storage_order", storage_order, {0: False, 1: True}):
        places = sum(
            places // math.prod(spatial[k + 1 :]) % n * math.prod(spatial[:k]) for k, n in enumerate(spatial)
        )
    planes = positions(math.prod(x.shape[:2])).reshape(x.shape[:2] + (1,) * len(spatial))
    return peaks, places + planes * math.prod(spatial)


@operator("AveragePool")
def average_pool(x: Tensor, *, count_include_pad: int = 0, **options: Any) -> Tensor:
    window, ceil_mode = _pool_window(x, **options)
    # ONNX's reference counts the taps that ceil_mode puts past the padding; ONNX Runtime and PyTorch do not.
    # Files mean what their exporter does, but PyTorch has no dilated average to settle it.
    if ceil_mode and count_include_pad and max(window.dilations) > 1:
        raise UnsupportedError(
            "runtimes disagree on the divisor for ceil_mode with count_include_pad and dilations. "
            "Pad explicitly, and set ceil_mode=0"
        )
    return window.avg_pool(x, ceil_mode, bool(count_include_pad))


@operator("LpPool", widen=True)
def lp_pool(x: Tensor, *, p: int = 2, **options: Any) -> Tensor:
    window, ceil_mode = _pool_window(x, **options)
    return window.avg_pool(np.abs(x) ** p, ceil_mode, True, divisor=1) ** (1 / p)


@operator("GlobalAveragePool", widen=True)
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(axis=tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.max(axis=tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalLpPool", widen=True)
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return (np.abs(x) ** p).sum(axis=tuple(range(2, x.ndim)), keepdims=True) ** (1 / p)
