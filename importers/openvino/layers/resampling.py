"""Resizing, and sampling at computed positions."""

from typing import Any, Literal

import numpy as np

from fusecl.importers import slicing
from fusecl.importers.arrays import Tensor, cast, listed
from fusecl.importers.openvino.layers.registry import layer
from fusecl.importers.operators import interpolation, regions, resizing
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.sizes import is_counted
from fusecl.tracer.arrays.array import is_traced

_PILLOW = {"antialias": True, "coordinate_transformation_mode": "half_pixel", "exclude_outside": True}
_MODES: dict[str, dict[str, Any]] = {
    "nearest": {"mode": "nearest"},
    "linear": {"mode": "linear", "exclude_outside": True},
    "linear_onnx": {"mode": "linear"},
    "cubic": {"mode": "cubic"},
    "bilinear_pillow": {"mode": "linear", **_PILLOW},
    "bicubic_pillow": {"mode": "cubic", "cubic_coeff_a": -0.5, **_PILLOW},
}


def _scaled(n: int, scale: float) -> int:
    """OpenVINO allows for a scale that was rounded down."""
    return int(np.float32(int(n) * scale) + np.float32(1e-6))


def _shared_scale(n: Any, scale: float) -> float:
    """OpenVINO copies an axis that keeps its extent, whatever its scale."""
    if scale % 1 == 0 or is_counted(n):
        return scale
    extent = _scaled(n, scale)
    return 1.0 if extent == int(n) else max(scale, extent / int(n))


def _target(old: list[int], given: str, values: list[Any], mode: str) -> tuple[str, list[Any]]:
    """The sizes or scales with which the shared operator gives OpenVINO's extents and positions."""
    if any(map(is_traced, values)):
        raise UnsupportedError(f"its {given} depend on the data, but must follow from shapes alone")
    if given == "sizes":
        return given, values
    pairs = list(zip(old, values, strict=True))
    if "pillow" in mode:
        return "sizes", [_scaled(n, scale) for n, scale in pairs]
    return given, [_shared_scale(n, scale) for n, scale in pairs]


def _resized(
    x: Tensor,
    targets: dict[str, Any],
    axes: Any,
    *,
    mode: Literal["nearest", "linear", "linear_onnx", "cubic", "bilinear_pillow", "bicubic_pillow"],
    shape_calculation_mode: Literal["sizes", "scales"],
    coordinate_transformation_mode: Literal[
        "half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners"
    ] = "half_pixel",
    nearest_mode: Literal[
        "round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"
    ] = "round_prefer_floor",
    antialias: bool = False,
    pads_begin: Any = (),
    pads_end: Any = (),
    cube_coeff: float = -0.75,
) -> Tensor:
    before, after = ((listed(widths) + [0] * x.ndim)[: x.ndim] for widths in (pads_begin, pads_end))
    x = slicing.pad(x, list(zip(before, after, strict=True)))
    axes = list(range(x.ndim)) if axes is None else listed(axes)
    old = [x.shape[axis] for axis in axes]
    given, values = _target(old, shape_calculation_mode, listed(targets[shape_calculation_mode]), mode)
    changes = list(zip(values, old if given == "sizes" else [1] * len(old), strict=True))
    # Other modes have no use for `antialias`, and with fewer than five axes OpenVINO drops it.
    filters = antialias and mode == "linear" and x.ndim > 4
    if filters and any(new < kept for new, kept in changes) and any(new > kept for new, kept in changes):
        raise UnsupportedError("antialias=True is not supported if one axis shrinks and another grows")
    options: dict[str, Any] = {
        "antialias": filters,
        "coordinate_transformation_mode": coordinate_transformation_mode,
        "cubic_coeff_a": cube_coeff,
        "nearest_mode": nearest_mode,
        given: values,
        **_MODES[mode],
    }
    return resizing.resize(x, axes=axes, **options)


@layer("Interpolate", since=11, static=["axes"], sizes=["target"], widen=True, options=_resized)
def interpolate(x: Tensor, target: Any, axes: Any = None, **options: Any) -> Tensor:
    return _resized(x, {"sizes": target, "scales": target}, axes, **options)


@layer("Interpolate", since=4, static=["axes"], sizes=["sizes", "scales"], widen=True, options=_resized)
def interpolate_4(x: Tensor, sizes: Any, scales: Any, axes: Any = None, **options: Any) -> Tensor:
    return _resized(x, {"sizes": sizes, "scales": scales}, axes, **options)


@layer("Interpolate", sizes=["sizes"], widen=True)
def interpolate_1(
    x: Tensor,
    sizes: Any,
    *,
    axes: Any,
    mode: Literal["nearest", "linear", "cubic"],
    align_corners: bool = True,
    antialias: Literal[False] = False,
    pads_begin: Any = (),
    pads_end: Any = (),
) -> Tensor:
    return _resized(
        x,
        {"sizes": sizes},
        axes,
        mode="linear_onnx" if mode == "linear" else mode,
        shape_calculation_mode="sizes",
        coordinate_transformation_mode="align_corners" if align_corners else "asymmetric",
        nearest_mode="simple",
        pads_begin=pads_begin,
        pads_end=pads_end,
    )


@layer("GridSample", widen=True)
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: bool = False,
    mode: Literal["bilinear", "bicubic", "nearest"] = "bilinear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Tensor:
    return interpolation.grid_sample(
        x, grid, align_corners=align_corners, mode=mode, padding_mode=padding_mode
    )


@layer("ROIAlign", widen=True)
def roi_align(
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    *,
    pooled_h: int,
    pooled_w: int,
    sampling_ratio: int,
    spatial_scale: float,
    mode: Literal["avg"],
    aligned_mode: Literal["asymmetric", "half_pixel_for_nn", "half_pixel"] = "asymmetric",
) -> Tensor:
    return regions.roi_align(
        x,
        boxes + 0.5 if aligned_mode == "half_pixel" else boxes,
        cast(images, np.int64),
        coordinate_transformation_mode="output_half_pixel" if aligned_mode == "asymmetric" else "half_pixel",
        mode=mode,
        output_height=pooled_h,
        output_width=pooled_w,
        sampling_ratio=sampling_ratio,
        spatial_scale=spatial_scale,
    )
