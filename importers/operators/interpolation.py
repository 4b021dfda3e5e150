"""Reads an image between its pixels, as a weighted sum of the neighbours of each point."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fusecl.importers.arrays import Tensor, along, cast, choice, indexable
from fusecl.importers.extents import positions
from fusecl.importers.operators.registry import operator
from fusecl.ir.sizes import on_device

Taps = list[tuple[Tensor, Tensor]]
"""Along one axis: the index and the weight of each neighbour of a point."""


def triangle(distance: Tensor) -> Tensor:
    return np.maximum(1 - distance, 0)


def cubic(d: Tensor, a: float = -0.75) -> Tensor:
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
    return np.where(d <= 1, near, np.where(d < 2, far, 0))


def _inside(neighbours: Taps, last: Any) -> Taps:
    """A neighbour outside the image has no weight."""
    return [
        (cast(np.fmin(np.fmax(at, 0), last), np.int64), np.where((at >= 0) & (at <= last), weight, 0))
        for at, weight in neighbours
    ]


def linear_taps(position: Tensor, n: int) -> Taps:
    floor = np.floor(position)
    return _inside([(floor, 1 - (position - floor)), (floor + 1, position - floor)], on_device(n - 1))


def weighted_corners(pixels: Tensor, leading: Sequence[Tensor], axes: Sequence[Taps]) -> Iterator[Tensor]:
    """`pixels` has the axes that `leading` indexes, then the spatial ones, and the channels last."""
    for corner in itertools.product(*axes):
        indices, weights = zip(*corner, strict=True)
        yield pixels[(*leading, *indices)] * functools.reduce(np.multiply, weights)[..., None]


def _reflected(position: Tensor, low: float, high: float) -> Tensor:
    span = high - low
    return high - np.abs((position - low) % (2 * span) - span) if span else 0 * position


def _grid_taps(grid: Tensor, n: int, mode: str, padding: str, align: bool) -> Taps:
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
        kernels = {"linear": (triangle, range(2)), "cubic": (cubic, range(-1, 3))}
        kernel, offsets = choice("mode", mode.removeprefix("bi"), kernels)
        floor = np.floor(position)
        taps = [(border(floor + k), kernel(np.abs(position - floor - k))) for k in offsets]
    return _inside(taps, n - 1)


@operator("GridSample", widen=True)
def grid_sample(
    x: Tensor, grid: Tensor, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Tensor:
    coordinates = np.unstack(grid, axis=-1)[::-1]
    axes = [
        _grid_taps(coordinate, n, mode, padding_mode, bool(align_corners))
        for coordinate, n in zip(coordinates, x.shape[2:], strict=True)
    ]
    pixels, batch = np.moveaxis(indexable(x, grid), 1, -1), along(positions(x.shape[0]), 0, grid.ndim - 1)
    return np.moveaxis(functools.reduce(np.add, weighted_corners(pixels, [batch], axes)), -1, 1)
