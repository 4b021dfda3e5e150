"""Resizing, whose sample positions are worked out while tracing, and sampling at computed positions."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fusecl.importers import extents
from fusecl.importers.arrays import Tensor, along, cast, checked_shape, choice, indexable
from fusecl.importers.errors import ModelError
from fusecl.importers.operators.registry import operator
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.sizes import is_size
from fusecl.tracer.arrays.array import is_traced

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


def _triangle(distance: Tensor) -> Tensor:
    return np.maximum(1 - distance, 0)


def _cubic(d: Tensor, a: float = -0.75) -> Tensor:
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
    return np.where(d <= 1, near, np.where(d < 2, far, 0))


def _positions(transform: str, n: int, extent: int, length: float, crop: tuple[float, float]) -> Tensor:
    """Where each of `extent` outputs lies among `n` inputs. `length` is the extent before rounding."""
    index, (start, end) = np.arange(extent), crop
    centres = (index + 0.5) * n / length - 0.5
    spread = index * (n - 1) / (extent - 1) if extent > 1 else None
    transforms = {
        "half_pixel": centres,
        "half_pixel_symmetric": centres + n / 2 * (1 - extent / length),
        "pytorch_half_pixel": centres if extent > 1 else 0.0 * index,
        "tf_half_pixel_for_nn": centres + 0.5,
        "asymmetric": index * n / length,
        "align_corners": 0.0 * index if spread is None else spread,
        "tf_crop_and_resize": start * (n - 1)
        + (end - start) * (index + (n - 1) / 2 if spread is None else spread),
    }
    return choice("coordinate_transformation_mode", transform, transforms)


def _filtered(
    x: Tensor, axis: int, positions: Tensor, kernel: Kernel, radius: int, stretch: float, inside_only: bool
) -> Tensor:
    n, reach = x.shape[axis], math.ceil(radius * stretch)
    taps = np.floor(positions).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
    weights = kernel(np.abs(taps - positions) / stretch)
    weights = weights * ((taps >= 0) & (taps < n)) if inside_only else weights
    weights = (weights / weights.sum(axis=0)).astype(np.result_type(x.dtype, np.float32))
    terms = (
        np.take(x, np.clip(tap, 0, n - 1), axis) * along(weight, axis, x.ndim)
        for tap, weight in zip(taps, weights, strict=True)
        if weight.any()
    )
    return functools.reduce(np.add, terms)


def _targets(old: list[int], scales: Any, sizes: Any, policy: str) -> list[tuple[int, float]]:
    """For each axis, the new extent after and before rounding."""
    if bool(scales) == bool(sizes) or len(scales or sizes) != len(old):
        raise ModelError(f"it needs either scales or sizes, one for each of {len(old)} axes")
    if scales:
        # The float32 product, so that ten elements scaled by 0.7 are seven.
        return [
            (n * int(scale),) * 2
            if is_size(n) and scale % 1 == 0
            else (int(np.float32(int(n) * scale)), int(n) * scale)
            for n, scale in zip(old, scales, strict=True)
        ]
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
    cubic = functools.partial(_cubic, a=cubic_coeff_a)
    kernels = {"nearest": None, "linear": (_triangle, 1), "cubic": (cubic, 2)}
    kernel, dtype = choice("mode", mode, kernels), x.dtype
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    repeats = not kernel and (coordinate_transformation_mode, nearest_mode) in _REPEATING
    outside: Tensor = np.False_
    for k, (axis, (extent, length)) in enumerate(zip(axes, targets, strict=True)):
        n, crop = x.shape[axis], (roi[k], roi[k + len(axes)]) if crops else (0, 1)
        if length == n and crop == (0, 1):
            continue
        checked_shape([*x.shape[:axis], extent, *x.shape[axis + 1 :]], np.float64)
        if is_size(n) and repeats and not is_size(times := extent // n) and times * n == length:
            x = np.take(x, extents.positions(extent) // times, axis)
            continue
        # Other positions are rounded here, so the trace holds for one length.
        n, extent, length = int(n), int(extent), int(length) if is_size(length) else length
        positions = _positions(coordinate_transformation_mode, n, extent, length, crop)
        if crops:
            outside = outside | along((positions < 0) | (positions > n - 1), axis, x.ndim)
        if kernel and extent:
            stretch = max(n / length, 1) if antialias else 1
            x = _filtered(x, axis, positions, kernel[0], kernel[1], stretch, bool(exclude_outside))
        else:
            # In float32 like the scales, so that a position on the border of two pixels stays on it.
            nearest = choice("nearest_mode", nearest_mode, _ROUNDINGS)(positions.astype(np.float32))
            x = np.take(x, np.clip(nearest, 0, n - 1).astype(np.int64), axis)
    x = np.where(outside, extrapolation_value, x) if outside.any() else x
    if dtype.kind in "iu" and x.dtype != dtype:
        return np.clip(np.rint(x), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return x


@operator("Upsample", "Resize", since=7, static=["scales"], widen=True)
def upsample(x: Tensor, scales: list[float], *, mode: str = "nearest") -> Tensor:
    for axis, scale in zip(range(x.ndim), scales, strict=True):
        rounding = "floor" if scale >= 1 else "ceil"
        options: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
        x = resize(x, scales=[scale], axes=[axis], mode=mode, **options)
    return x


def _reflected(position: Tensor, low: float, high: float) -> Tensor:
    span = high - low
    return high - np.abs((position - low) % (2 * span) - span) if span else 0 * position


def _grid_taps(grid: Tensor, n: int, mode: str, padding: str, align: bool) -> list[tuple[Tensor, Tensor]]:
    """Along one axis of extent `n`: the index and the weight of each sample."""
    position = (grid + 1) / 2 * (n - 1) if align else ((grid + 1) * n - 1) / 2
    margin = 0.0 if align else 0.5
    borders: dict[str, Callable[[Tensor], Tensor]] = {
        "zeros": lambda at: at,
        "border": lambda at: np.clip(at, 0, n - 1),
        "reflection": lambda at: np.clip(_reflected(at, -margin, int(n) - 1 + margin), 0, n - 1),
    }
    border = choice("padding_mode", padding, borders)
    if mode == "nearest":
        taps = [(np.rint(border(position)), np.ones((), grid.dtype))]
    else:
        kernels = {"linear": (_triangle, range(2)), "cubic": (_cubic, range(-1, 3))}
        kernel, offsets = choice("mode", mode.removeprefix("bi"), kernels)
        floor = np.floor(position)
        taps = [(border(floor + k), kernel(np.abs(position - floor - k))) for k in offsets]
    return [
        (cast(np.fmin(np.fmax(at, 0), n - 1), np.int64), np.where((at >= 0) & (at < n), weight, 0))
        for at, weight in taps
    ]


@operator("GridSample", widen=True)
def grid_sample(
    x: Tensor, grid: Tensor, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Tensor:
    coordinates = np.unstack(grid, axis=-1)[::-1]
    axes = [
        _grid_taps(coordinate, n, mode, padding_mode, bool(align_corners))
        for coordinate, n in zip(coordinates, x.shape[2:], strict=True)
    ]
    pixels, batch = (
        np.moveaxis(indexable(x, grid), 1, -1),
        along(extents.positions(x.shape[0]), 0, grid.ndim - 1),
    )
    terms = []
    for corner in itertools.product(*axes):
        indices, weights = zip(*corner, strict=True)
        terms.append(pixels[(batch, *indices)] * functools.reduce(np.multiply, weights)[..., None])
    return np.moveaxis(functools.reduce(np.add, terms), -1, 1)
