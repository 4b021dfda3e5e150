"""Resizing the spatial axes, and shuffling channels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError, ShapeError
from fusecl.ir.region import Shape
from fusecl.tracer.nn.operands import (
    Tensor,
    cast,
    checked_axis,
    integer,
    one_operation,
    require_channels,
    tensor,
    widened,
)
from fusecl.tracer.nn.windows import PerAxis, per_axis, spread

_NEAREST_OFFSETS = {"nearest": 0.0, "nearest-exact": 0.5}
_LINEAR_RANKS = {"linear": 1, "bilinear": 2, "trilinear": 3}


def _targets(spatial: Shape, size: PerAxis | None, scale_factor: Any) -> list[tuple[int, float]]:
    """For each axis, the new extent and the distance in the input between two outputs."""
    if (size is None) == (scale_factor is None):
        raise ArgumentError("give either size or scale_factor")
    if size is not None:
        return [(new, n / new) for n, new in zip(spatial, per_axis(size, "size", len(spatial)), strict=True)]
    targets = []
    for n, factor in zip(spatial, spread(scale_factor, "scale_factor", len(spatial)), strict=True):
        if not isinstance(factor, int | float | np.integer | np.floating) or not 1 <= n * factor < math.inf:
            raise ArgumentError(
                f"scale_factor must be known when tracing (a float argument needs static_argnames), and "
                f"leave at least one of the {n} elements; got {factor!r}"
            )
        targets.append((math.floor(n * factor), 1 / float(factor)))
    return targets


def _nearest(x: Tensor, axis: int, extent: int, spacing: float, offset: float) -> Tensor:
    # In float32, so that a position on the border of two pixels falls as it does in PyTorch.
    positions = (np.arange(extent, dtype=np.float32) + offset) * spacing
    return np.take(x, np.minimum(positions.astype(np.int64), x.shape[axis] - 1), axis=axis)


def _linear(x: Tensor, axis: int, extent: int, spacing: float, align_corners: bool) -> Tensor:
    last = x.shape[axis] - 1
    positions = np.linspace(0, last, extent) if align_corners else (np.arange(extent) + 0.5) * spacing - 0.5
    fractions, floors = np.modf(np.clip(positions, 0, last))
    left, share = floors.astype(np.int64), fractions.astype(x.dtype).reshape(-1, *(1,) * (x.ndim - axis - 1))
    return (
        np.take(x, left, axis=axis) * (1 - share) + np.take(x, np.minimum(left + 1, last), axis=axis) * share
    )


@one_operation
def interpolate(
    x: Any,
    size: PerAxis | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """Resize the spatial axes of `(batch, channel, *spatial)` to `size`, or by `scale_factor`."""
    if mode not in _NEAREST_OFFSETS and mode not in _LINEAR_RANKS:
        raise ArgumentError(f"mode={mode!r} is unknown. Use one of {[*_NEAREST_OFFSETS, *_LINEAR_RANKS]}")
    x = tensor(x, "x", "f" if mode in _LINEAR_RANKS else "biufc")
    require_channels(x, 3)
    spatial = x.shape[2:]
    if 0 in spatial or _LINEAR_RANKS.get(mode, len(spatial)) != len(spatial):
        rank = _LINEAR_RANKS.get(mode, "only")
        raise ShapeError(f"x has shape {x.shape}, but mode={mode!r} takes {rank} non-empty spatial axes")
    if mode in _NEAREST_OFFSETS and align_corners is not None:
        raise ArgumentError(f"align_corners has no meaning with mode={mode!r}. Leave it out")
    result = widened(x) if mode in _LINEAR_RANKS else x
    for axis, (extent, spacing) in enumerate(_targets(spatial, size, scale_factor), start=2):
        if extent == x.shape[axis]:
            continue
        if mode in _LINEAR_RANKS:
            result = _linear(result, axis, extent, spacing, bool(align_corners))
        else:
            result = _nearest(result, axis, extent, spacing, _NEAREST_OFFSETS[mode])
    return x.copy() if result is x else cast(result, x.dtype)


@one_operation
def channel_shuffle(x: Any, groups: int, axis: int = 1) -> Tensor:
    """Deal the channels of `groups` consecutive groups out in turn: `0 1 2 3 4 5` becomes `0 3 1 4 2 5`."""
    x, groups = tensor(x, "x", "biufc"), integer(groups, "groups", 1)
    axis = checked_axis(axis, x)
    if x.shape[axis] % groups:
        raise ShapeError(f"groups={groups} must divide the {x.shape[axis]} channels along axis {axis}")
    grouped = x.reshape((*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]))
    return np.swapaxes(grouped, axis, axis + 1).copy().reshape(x.shape)
