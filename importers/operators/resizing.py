"""Resizing, whose sample positions are worked out while tracing."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fusecl.importers import extents
from fusecl.importers.arrays import Tensor, along, cast, checked_shape, choice, indexable
from fusecl.importers.errors import ModelError
from fusecl.importers.operators.interpolation import cubic, triangle
from fusecl.importers.operators.registry import operator
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.sizes import are_same, formula_of, is_counted, is_size, is_zero, on_device, settled
from fusecl.tracer.arrays.array import as_traced, is_traced

Kernel = Callable[[Tensor], Tensor]
"""The weight of a sample, from its distance."""

_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_REPEATING = {
    ("asymmetric", "floor"),
    ("half_pixel", "round_prefer_floor"),
    ("half_pixel", "round_prefer_ceil"),
}
"""With these, nearest neighbours at a whole factor repeat each element."""


def _positions(
    transform: str, index: Tensor, n: Any, extent: Any, ratio: tuple[Any, Any], crop: tuple[float, float]
) -> Tensor:
    """Where each of `extent` outputs lies among `n` inputs. `ratio` is that of both before rounding."""
    (start, end), (old, new) = crop, ratio
    centres = (index + 0.5) * old / new - 0.5
    spread = index * (n - 1) / np.maximum(extent - 1, 1)
    transforms = {
        "half_pixel": centres,
        "half_pixel_symmetric": centres + (n - extent * old / new) / 2,
        "pytorch_half_pixel": np.where(extent > 1, centres, 0),
        "tf_half_pixel_for_nn": centres + 0.5,
        "asymmetric": index * old / new,
        "align_corners": spread,
        "tf_crop_and_resize": start * (n - 1) + (end - start) * np.where(extent > 1, spread, (n - 1) / 2),
    }
    return choice("coordinate_transformation_mode", transform, transforms)


def _real(n: Any) -> Tensor:
    return as_traced(on_device(n), np.float32)


def _taken(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    return np.take(indexable(x, indices), np.clip(indices, 0, on_device(x.shape[axis] - 1)), axis)


def _filtered(
    x: Tensor, axis: int, positions: Tensor, kernel: Kernel, radius: int, stretch: float, inside_only: bool
) -> Tensor:
    n, reach, floor = on_device(x.shape[axis]), math.ceil(radius * stretch), np.floor(positions)
    taps = [floor + k for k in range(1 - reach, reach + 1)]
    weights = [kernel(np.abs(tap - positions) / stretch) for tap in taps]
    if inside_only:
        weights = [weight * ((tap >= 0) & (tap < n)) for tap, weight in zip(taps, weights, strict=True)]
    total, dtype = functools.reduce(np.add, weights), np.result_type(x.dtype, np.float32)
    terms = (
        _taken(x, axis, tap.astype(np.int64)) * along(cast(weight / total, dtype), axis, x.ndim)
        for tap, weight in zip(taps, weights, strict=True)
        if is_traced(weight) or weight.any()
    )
    return functools.reduce(np.add, terms)


def _scaled(n: Any, scale: float) -> tuple[Any, Any]:
    """The new extent after and before rounding."""
    if is_size(n) and scale % 1 == 0:
        return n * int(scale), n * int(scale)
    if not is_counted(n):
        # The float32 product, so that ten elements scaled by 0.7 are seven.
        return int(np.float32(int(n) * scale)), int(n) * scale
    length, parts = _real(n) * scale, round(1 / scale)
    if parts * scale >= 1 and np.float32(1 / parts) == scale:
        return n // parts, length
    return extents.as_length(cast(length, np.int64), n * math.ceil(scale)), length


def _targets(old: list[int], scales: Any, sizes: Any, policy: str) -> list[tuple[int, float]]:
    """For each axis, the new extent after and before rounding."""
    if bool(scales) == bool(sizes) or len(scales or sizes) != len(old):
        raise ModelError(f"it needs either scales or sizes, one for each of {len(old)} axes")
    if scales:
        return list(map(_scaled, old, scales))
    if any(map(is_traced, sizes)):
        raise UnsupportedError("its operand `sizes` depends on the data, but must follow from shapes alone")
    pick = choice(
        "keep_aspect_ratio_policy", policy, {"stretch": None, "not_larger": min, "not_smaller": max}
    )
    if pick is None:
        return [(size, size) for size in sizes]
    old = list(map(int, old))
    scale = pick(int(size) / n for n, size in zip(old, sizes, strict=True))
    return [(int(n * scale + 0.5), n * scale) for n in old]


def _is_unchanged(n: Any, length: Any) -> bool:
    if is_counted(n) or is_counted(length):
        return not is_traced(length) and are_same([n], [length])
    return bool(length == n)


def _rounding(nearest_mode: str, new: Any, old: Any) -> str:
    """ONNX before opset 11, and OpenVINO's "simple", round up on an axis that shrinks and else down."""
    return nearest_mode if nearest_mode != "simple" else "ceil" if new < old else "floor"


def _whole_factor(n: Any, length: Any) -> int | None:
    if not isinstance(length, int):
        return None
    terms, own = formula_of(length).terms, formula_of(n).terms
    times = terms[0][1] // own[0][1] if terms else 0
    return times if times > 0 and are_same([n * times], [length]) else None


@operator("Resize", since=11, static=["roi", "scales"], sizes=["sizes"], widen=True)
def resize(
    x: Tensor,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    antialias: int = 0,
    axes: Any = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    axes = normalize_axis_tuple(range(x.ndim) if axes is None else axes, x.ndim)
    targets = _targets([x.shape[axis] for axis in axes], scales, sizes, keep_aspect_ratio_policy)
    kernels = {
        "nearest": None,
        "linear": (triangle, 1),
        "cubic": (functools.partial(cubic, a=cubic_coeff_a), 2),
    }
    kernel, dtype = choice("mode", mode, kernels), x.dtype
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    # ONNX Runtime and PyTorch copy a tensor that keeps its shape, whatever the scales.
    if not crops and all(_is_unchanged(x.shape[k], new) for k, (new, _) in zip(axes, targets, strict=True)):
        return x
    outside: Tensor = np.False_
    for k, (axis, (extent, length)) in enumerate(zip(axes, targets, strict=True)):
        n, crop = x.shape[axis], (roi[k], roi[k + len(axes)]) if crops else (0, 1)
        if crop == (0, 1) and _is_unchanged(n, length):
            continue
        checked_shape([*x.shape[:axis], extent, *x.shape[axis + 1 :]], np.float64)
        change = (scales[k], 1) if scales else (extent, n)
        rounding = "floor" if kernel else _rounding(nearest_mode, *change)
        repeats = not kernel and (coordinate_transformation_mode, rounding) in _REPEATING
        if is_size(n) and repeats and (times := _whole_factor(n, length)):
            x = np.take(x, extents.positions(extent) // times, axis)
            continue
        if is_counted(n) or is_counted(extent):
            ratio = (1, scales[k]) if scales else (_real(n), _real(extent))
            index, lengths = cast(extents.positions(extent), np.float32), (_real(n), _real(extent))
        else:
            # Positions are rounded here, so the trace holds for one length.
            lengths = int(n), int(extent)
            index, ratio = np.arange(lengths[1]), (lengths[0], int(length) if is_size(length) else length)
        positions = _positions(coordinate_transformation_mode, index, *lengths, ratio, crop)
        if crops:
            outside = outside | along((positions < 0) | (positions > lengths[0] - 1), axis, x.ndim)
        if kernel and not is_zero(settled(extent)):
            stretch = max(ratio[0] / ratio[1], 1) if antialias else 1
            x = _filtered(x, axis, positions, kernel[0], kernel[1], stretch, bool(exclude_outside))
        else:
            # In float32 like the scales, so that a position on the border of two pixels stays on it.
            nearest = choice("nearest_mode", rounding, _ROUNDINGS)(positions.astype(np.float32))
            x = _taken(x, axis, nearest.astype(np.int64))
    x = np.where(outside, extrapolation_value, x) if is_traced(outside) or outside.any() else x
    if dtype.kind in "iu" and x.dtype != dtype:
        return np.clip(np.rint(x), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return x


@operator("Upsample", "Resize", since=7, static=["scales"], widen=True)
def upsample(x: Tensor, scales: list[float], *, mode: str = "nearest") -> Tensor:
    return resize(
        x, scales=scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode="simple"
    )
