"""OpenVINO's convolutions and pooling."""

import math
from typing import Any

from fusecl.importers.arrays import Tensor, cast, choice, listed
from fusecl.importers.extents import positions
from fusecl.importers.windows import Window
from fusecl.ir.errors import UnsupportedError

_AUTO_PADS = {"explicit": "NOTSET", **{x: x.upper() for x in ("notset", "valid", "same_upper", "same_lower")}}


def _window(
    x: Tensor,
    kernel: Any,
    *,
    strides: Any,
    pads_begin: Any,
    pads_end: Any,
    dilations: Any = (),
    auto_pad: str = "explicit",
) -> Window:
    pads, rule = listed(pads_begin) + listed(pads_end), choice("auto_pad", auto_pad, _AUTO_PADS)
    return Window.over(x, listed(kernel), listed(strides), listed(dilations), pads, rule)


def convolution(x: Tensor, w: Tensor, **options: Any) -> Tensor:
    return group_convolution(x, w[None], **options)


def group_convolution(x: Tensor, w: Tensor, **options: Any) -> Tensor:
    return cast(
        _window(x, w.shape[3:], **options).conv(x, w.reshape((-1, *w.shape[2:])), None, len(w)), x.dtype
    )


def _rounds_up(x: Tensor, window: Window, rounding_type: str) -> bool:
    if rounding_type == "ceil":
        axes = zip(x.shape[2:], window.size, window.dilations, window.strides, window.padding, strict=True)
        for n, taps, gap, step, (before, after) in axes:
            if math.ceil((before + n + after - (taps - 1) * gap - 1) / step) * step >= before + n:
                raise UnsupportedError("its last window lies outside the input. Use rounding_type ceil_torch")
    return choice("rounding_type", rounding_type, {"floor": False, "ceil": True, "ceil_torch": True})


def max_pool(
    x: Tensor,
    *,
    kernel: Any,
    rounding_type: str = "floor",
    index_element_type: str = "i64",
    axis: int = 0,
    outputs: int,
    **options: Any,
) -> Any:
    window = _window(x, kernel, **options)
    ceil_mode = _rounds_up(x, window, rounding_type)
    if outputs == 1:
        return window.max_pool(x, ceil_mode)
    peaks, places = window.max_pool(x, ceil_mode, with_indices=True)
    # Indices start again from 0 at each step along an axis before `axis`.
    planes = positions(math.prod(x.shape[:2])).reshape(x.shape[:2] + (1,) * (x.ndim - 2))
    indices = (places + planes * math.prod(x.shape[2:])) % math.prod(x.shape[axis:])
    return peaks, cast(indices, choice("index_element_type", index_element_type, {"i32": "i4", "i64": "i8"}))


def avg_pool(
    x: Tensor, *, kernel: Any, exclude_pad: bool, rounding_type: str = "floor", **options: Any
) -> Tensor:
    window = _window(x, kernel, **options)
    # Unlike PyTorch, OpenVINO counts the overhang of a last window too, but only if there is any padding.
    is_padded = any(map(any, window.padding))
    divisor = math.prod(window.size) if is_padded and not exclude_pad else None
    return window.avg_pool(x, _rounds_up(x, window, rounding_type), False, divisor)
