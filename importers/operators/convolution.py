"""Convolutions and their transposes."""

from typing import Any

import numpy as np

from fusecl import nn
from fusecl.importers import arrays, slicing
from fusecl.importers.arrays import Tensor, along
from fusecl.importers.errors import ModelError
from fusecl.importers.operators.registry import operator
from fusecl.importers.windows import Ints, Window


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
    sums = slicing.pad(sums, [(0, 0), (0, 0), *((max(-low, 0), max(-high, 0)) for low, high in crops)])
    return sums if bias is None else sums + along(bias, 1, x.ndim)
