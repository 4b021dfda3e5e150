"""Operators that read or write patches of an image."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import fusecl
from fusecl.importers import arrays, slicing
from fusecl.importers.arrays import Tensor, along, cast, checked_shape, choice, filled, indexable
from fusecl.importers.errors import ModelError
from fusecl.importers.extents import positions
from fusecl.importers.operators.convolution import conv_window
from fusecl.importers.operators.interpolation import Taps, linear_taps, weighted_corners
from fusecl.importers.operators.registry import operator
from fusecl.importers.windows import Window
from fusecl.ir.sizes import on_device


@operator("RoiAlign", since=16, widen=True)
def roi_align(
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    """Each step of a loop takes one more sample for every bin of every box."""
    shifts = {"half_pixel": 0.5, "output_half_pixel": 0.0}
    shift = choice("coordinate_transformation_mode", coordinate_transformation_mode, shifts)
    combine = choice("mode", mode, {"avg": np.add, "max": np.maximum})
    bins = output_height, output_width
    shape = checked_shape([boxes.shape[0], *bins, x.shape[1]], x.dtype)
    pixels, boxes = np.moveaxis(indexable(x, boxes, images), 1, -1), indexable(boxes, x, images)
    corners = (boxes * spatial_scale - shift)[:, None, None]
    starts = corners[..., 1], corners[..., 0]
    spans = [corners[..., 3] - starts[0], corners[..., 2] - starts[1]]
    sizes = [(span if shift else np.maximum(span, 1)) / n for span, n in zip(spans, bins, strict=True)]
    if sampling_ratio > 0:
        counts: list[Tensor] = [sampling_ratio] * 2
        most = counts
    else:
        counts = [
            cast(np.where(np.isfinite(size) & (size > 0), np.ceil(size), 0), np.int64) for size in sizes
        ]
        most = [count.max(initial=1) for count in counts]

    def taps(axis: int, sample: Tensor) -> Taps:
        n, size = x.shape[2 + axis], sizes[axis]
        cells = along(cast(positions(bins[axis]), x.dtype), 1 + axis, 3)
        gap = size / cast(np.maximum(counts[axis], 1), x.dtype)
        at = starts[axis] + cells * size + (cast(sample, x.dtype) + 0.5) * gap
        # Up to one pixel outside, a sample takes the border's value.
        is_near = (at >= -1) & (at <= on_device(n))
        return [(k, np.where(is_near, w, 0)) for k, w in linear_taps(np.clip(at, 0, on_device(n - 1)), n)]

    def step(k: Any, so_far: Tensor) -> Tensor:
        row, column = np.divmod(k, most[1])
        terms = weighted_corners(pixels, [along(images, 0, 3)], [taps(0, row), taps(1, column)])
        is_taken = np.expand_dims((row < counts[0]) & (column < counts[1]), -1)
        return np.where(is_taken, combine(so_far, functools.reduce(combine, terms)), so_far)

    start = filled(shape, x.dtype.type(0 if mode == "avg" else -np.inf))
    result = fusecl.fori_loop(0, most[0] * most[1], step, start)
    samples = np.expand_dims(cast(np.multiply(*counts), x.dtype), -1)
    return np.moveaxis(np.where(samples > 0, result / samples if mode == "avg" else result, 0), -1, 1)


@operator("RoiAlign", since=10, widen=True)
def roi_align_10(x: Tensor, boxes: Tensor, images: Tensor, **options: Any) -> Tensor:
    return roi_align(x, boxes, images, coordinate_transformation_mode="output_half_pixel", **options)


def _window_counts(window: Window, extents: Sequence[int]) -> list[int]:
    axes = zip(extents, window.padding, window.size, window.dilations, window.strides, strict=True)
    return [(n + sum(pair) - (taps - 1) * gap - 1) // step + 1 for n, pair, taps, gap, step in axes]


def _tap_positions(window: Window, counts: Sequence[int]) -> list[Tensor]:
    """For each spatial axis, the place in the padded image of `(*tap, *window)`."""
    rank = len(counts)
    return [
        along(positions(window.size[k]), k, 2 * rank) * window.dilations[k]
        + along(positions(counts[k]), rank + k, 2 * rank) * window.strides[k]
        for k in range(rank)
    ]


@operator("Col2Im", sizes=["image_shape"], static=["block_shape"], widen=True)
def col2im(
    columns: Tensor,
    image_shape: list[int],
    block_shape: list[int],
    *,
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Tensor:
    batch, channels = columns.shape[0], columns.shape[1] // math.prod(block_shape)
    image = filled([batch, channels, *image_shape], columns.dtype.type(0))
    window = Window.over(image, block_shape, strides, dilations, pads, "NOTSET")
    counts = _window_counts(window, image.shape[2:])
    patches = columns.reshape((batch, channels, *block_shape, *counts))
    padded = arrays.copy_beside(slicing.pad(image, [(0, 0), (0, 0), *window.padding]), columns)
    key: Any = (slice(None), slice(None), *_tap_positions(window, counts))
    np.add.at(padded, key, patches)
    return slicing.pad(padded, [(0, 0), (0, 0), *((-before, -after) for before, after in window.padding)])


@operator("DeformConv", widen=True)
def deform_conv(
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor = None,
    mask: Tensor = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    **options: Any,
) -> Tensor:
    window, (batch, channels, *extents) = conv_window(x, w, **options), x.shape
    counts, rank, taps = _window_counts(window, extents), len(extents), math.prod(w.shape[2:])
    if tuple(offsets.shape[1:]) != (offset_group * taps * rank, *counts):
        raise ModelError(f"offsets of shape {offsets.shape} do not fit a result of extents {counts}")
    points = (batch, offset_group, *window.size, *counts)
    checked_shape([*points, channels // offset_group], x.dtype)
    moves = offsets.reshape((batch, offset_group, taps, rank, *counts))
    axes = [
        linear_taps(moves[:, :, :, k].reshape(points) + cast(at - window.padding[k][0], x.dtype), extents[k])
        for k, at in enumerate(_tap_positions(window, counts))
    ]
    groups = indexable(x, offsets).reshape((batch, offset_group, channels // offset_group, *extents))
    leading = [along(positions(n), axis, len(points)) for axis, n in enumerate(points[:2])]
    samples = functools.reduce(np.add, weighted_corners(np.moveaxis(groups, 2, -1), leading, axes))
    samples = samples if mask is None else samples * mask.reshape(points)[..., None]
    patches = np.moveaxis(samples, -1, 2).reshape((batch, group, w.shape[1] * taps, math.prod(counts)))
    result = (w.reshape((group, w.shape[0] // group, -1)) @ patches).reshape((batch, w.shape[0], *counts))
    return result if bias is None else result + along(bias, 1, x.ndim)
