"""Convolutions and pooling."""

import math
from typing import Annotated, Any, Literal

import numpy as np

from fusecl.importers import arrays, slicing
from fusecl.importers.arrays import Tensor, listed
from fusecl.importers.extents import positions
from fusecl.importers.openvino.layers.registry import IndexType, layer
from fusecl.importers.operators import convolution, pooling, regions
from fusecl.importers.windows import Window
from fusecl.ir.errors import UnsupportedError

AutoPad = Literal["explicit", "notset", "valid", "same_upper", "same_lower"]
Rounding = Literal["floor", "ceil", "ceil_torch"]
Widths = Annotated[Any, lambda widths: not any(type(n) is int and n < 0 for n in listed(widths))]


def _window(
    x: Tensor,
    kernel: Any,
    *,
    strides: Any,
    pads_begin: Widths = (),
    pads_end: Widths = (),
    dilations: Any = (),
    auto_pad: AutoPad = "explicit",
) -> Window:
    pads = listed(pads_begin) + listed(pads_end)
    rule = "NOTSET" if auto_pad == "explicit" else auto_pad.upper()
    return Window.over(x, listed(kernel), listed(strides), listed(dilations), pads, rule)


def _spelled_out(window: Window) -> dict[str, Any]:
    """As the attributes of a shared operator."""
    before, after = zip(*window.padding, strict=True)
    lists = {"kernel_shape": window.size, "strides": window.strides, "dilations": window.dilations}
    return {**lists, "pads": [*before, *after]}


def _ungrouped(w: Tensor) -> Tensor:
    return w.reshape((w.shape[0] * w.shape[1], *w.shape[2:]))


@layer("GroupConvolution", options=_window)
def group_convolution(x: Tensor, w: Tensor, **options: Any) -> Tensor:
    return _window(x, w.shape[3:], **options).conv(x, _ungrouped(w), None, w.shape[0])


@layer("Convolution", options=_window)
def plain_convolution(x: Tensor, w: Tensor, **options: Any) -> Tensor:
    return _window(x, w.shape[2:], **options).conv(x, w, None, 1)


@layer("GroupConvolutionBackpropData", sizes=["extents"], widen=True, options=_window)
def group_transposed(
    x: Tensor,
    w: Tensor,
    extents: Any = None,
    *,
    output_padding: Any = (),
    auto_pad: AutoPad = "explicit",
    **options: Any,
) -> Tensor:
    """Automatic padding is none, unless `extents` ask for a smaller result."""
    is_automatic = auto_pad not in ("explicit", "notset")
    window = _window(x, w.shape[3:], auto_pad="valid" if is_automatic else "explicit", **options)
    extra = listed(output_padding) or [0] * len(window.size)
    if extents is not None:
        axes = zip(x.shape[2:], window.strides, window.size, window.dilations, extra, extents, strict=True)
        totals = [(n - 1) * step + (taps - 1) * gap + 1 + more - to for n, step, taps, gap, more, to in axes]
        firsts = {
            "same_lower": [max(total, 0) // 2 for total in totals],
            "same_upper": [max(total, 0) - max(total, 0) // 2 for total in totals],
        }.get(auto_pad, [before for before, _ in window.padding])
        padding = [(before, total - before) for before, total in zip(firsts, totals, strict=True)]
        window = Window(window.size, window.strides, window.dilations, padding)
    return convolution.conv_transpose(
        x, _ungrouped(w), group=w.shape[0], output_padding=extra, **_spelled_out(window)
    )


@layer("ConvolutionBackpropData", sizes=["extents"], widen=True, options=_window)
def transposed(
    x: Tensor, w: Tensor, extents: Any = None, *, output_padding: Any = (), **options: Any
) -> Tensor:
    return group_transposed(x, w[None], extents, output_padding=output_padding, **options)


@layer("DeformableConvolution", since=8, widen=True, options=_window)
def deformable_convolution(
    x: Tensor,
    offsets: Tensor,
    w: Tensor,
    mask: Tensor = None,
    *,
    bilinear_interpolation_pad: Literal[True],
    group: int = 1,
    deformable_group: int = 1,
    **options: Any,
) -> Tensor:
    window = _spelled_out(_window(x, w.shape[2:], **options))
    return regions.deform_conv(
        x, w, offsets, None, mask, group=group, offset_group=deformable_group, **window
    )


@layer("Col2Im", static=["kernel"], sizes=["extents"], widen=True)
def col2im(
    columns: Tensor,
    extents: list[int],
    kernel: list[int],
    *,
    strides: Any,
    dilations: Any,
    pads_begin: Widths,
    pads_end: Widths,
) -> Tensor:
    options = {"strides": strides, "dilations": dilations, "pads": pads_begin + pads_end}
    image = regions.col2im(columns if columns.ndim == 3 else columns[None], extents, kernel, **options)
    return image if columns.ndim == 3 else image[0]


def _rounds_up(x: Tensor, window: Window, rounding_type: str) -> bool:
    if rounding_type == "ceil":
        axes = zip(x.shape[2:], window.size, window.dilations, window.strides, window.padding, strict=True)
        for n, taps, gap, step, (before, after) in axes:
            if (before + n + after - (taps - 1) * gap + step - 2) // step * step >= before + n:
                raise UnsupportedError("its last window lies outside the input. Use rounding_type ceil_torch")
    return rounding_type != "floor"


@layer("MaxPool", options=_window)
def max_pool(
    x: Tensor,
    *,
    kernel: Any,
    rounding_type: Rounding = "floor",
    index_element_type: IndexType = "i64",
    axis: int = 0,
    outputs: int,
    **options: Any,
) -> Any:
    window = _window(x, kernel, **options)
    ceil_mode = _rounds_up(x, window, rounding_type)
    found = pooling.max_pool(x, ceil_mode=ceil_mode, outputs=outputs, **_spelled_out(window))
    # Indices start again from 0 at each step along an axis before `axis`.
    return found if outputs == 1 else (found[0], found[1] % math.prod(x.shape[axis:]))


@layer("AvgPool", options=_window)
def avg_pool(
    x: Tensor, *, kernel: Any, exclude_pad: bool, rounding_type: Rounding = "floor", **options: Any
) -> Tensor:
    window = _window(x, kernel, **options)
    # Unlike PyTorch, OpenVINO counts the overhang of a last window too, but only if there is any padding.
    is_padded = any(map(any, window.padding))
    divisor = math.prod(window.size) if is_padded and not exclude_pad else None
    return window.avg_pool(x, _rounds_up(x, window, rounding_type), False, divisor)


def _bins(x: Tensor, axis: int, count: int) -> list[Tensor]:
    n = x.shape[axis]
    return [slicing.sliced(x, k * n // count, ((k + 1) * n + count - 1) // count, axis) for k in range(count)]


@layer("AdaptiveAvgPool", static=["extents"], widen=True)
def adaptive_avg_pool(x: Tensor, extents: list[int]) -> Tensor:
    arrays.checked_shape([*x.shape[:2], *extents], x.dtype)
    for axis, count in zip(range(2, x.ndim), extents, strict=True):
        x = np.stack([part.mean(axis=axis) for part in _bins(x, axis, count)], axis)
    return x


@layer("AdaptiveMaxPool", static=["extents"])
def adaptive_max_pool(
    x: Tensor, extents: list[int], *, index_element_type: IndexType = "i64"
) -> tuple[Tensor, Tensor]:
    """An index counts within one channel. The last axis goes first, so that the first of equals wins."""
    arrays.checked_shape([*x.shape[:2], *extents], x.dtype)
    places = arrays.filled(x.shape, positions(math.prod(x.shape[2:])).reshape(x.shape[2:]))
    for axis, count in reversed(list(zip(range(2, x.ndim), extents, strict=True))):
        parts = _bins(x, axis, count)
        winners = [
            np.take_along_axis(arrays.indexable(own, part), part.argmax(axis, keepdims=True), axis)
            for own, part in zip(_bins(places, axis, count), parts, strict=True)
        ]
        x, places = np.stack([part.max(axis=axis) for part in parts], axis), np.concatenate(winners, axis)
    return x, places
