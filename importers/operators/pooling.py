"""Pooling over windows, and over whole images."""

import math
from typing import Any

import numpy as np

from fusecl.importers.arrays import Tensor, choice
from fusecl.importers.extents import positions
from fusecl.importers.operators.registry import operator
from fusecl.importers.windows import Ints, Window
from fusecl.ir.errors import UnsupportedError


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
