"""Operators whose results have as many elements as the data decide."""

from collections.abc import Iterable
from typing import Any

import numpy as np

import fusecl
from fusecl.importers.arrays import Tensor, choice, indexable, is_known
from fusecl.importers.errors import ModelError
from fusecl.importers.extents import holds
from fusecl.importers.operators.registry import operator
from fusecl.ir.sizes import is_zero, least, on_device, shapes_agree, typical
from fusecl.tracer.arrays.array import as_traced
from fusecl.tracer.trace import current_trace


@operator("NonZero")
def non_zero(x: Tensor) -> Tensor:
    return np.argwhere(x).T


@operator("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    """Whichever of the two is longer loses its end."""
    if condition.ndim != 1:
        raise ModelError(f"its condition must be a vector, but has shape {condition.shape}")
    rows = np.moveaxis(x.reshape(-1) if axis is None else x, axis or 0, 0)
    length = least(rows.shape[0], condition.shape[0])
    rows, condition = indexable(rows, condition)[:length], indexable(condition, rows)[:length]
    return np.moveaxis(np.compress(condition, rows, 0), 0, axis or 0)


@operator("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    """Unless they are `sorted`, the values come in the order in which they first occur."""
    values, first, inverse, counts = np.unique(x, True, True, True, axis)
    inverse = inverse.reshape(-1)
    if sorted:
        return values, first, inverse, counts
    order = np.argsort(first)
    return np.take(values, order, axis or 0), first[order], np.argsort(order)[inverse], counts[order]


_MOST_ROOM = 1024
"""A greater limit on the picks often stands for none, so the number of boxes takes its place."""
_LEAST_CHUNK = 128
"""With fewer scores, classes would share the lanes of a vector, and each wait for the slowest."""
_BLOCK = 32
"""A box is compared with so many earlier picks at a time, until one covers it."""

Span = tuple[Tensor, Tensor]
"""The low and the high edge of boxes along one axis."""


def _span(first: Tensor, second: Tensor, is_centred: bool) -> Span:
    """Of corners, a file may give any two that are opposite."""
    if is_centred:
        return first - second / 2, first + second / 2
    return np.minimum(first, second), np.maximum(first, second)


def _area(spans: Iterable[Span]) -> Tensor:
    height, width = (np.maximum(high - low, 0) for low, high in spans)
    return height * width


def _overlap(first: list[Span], second: list[Span]) -> Tensor:
    """Intersection over union."""
    shared = _area(
        (np.maximum(a[0], b[0]), np.minimum(a[1], b[1])) for a, b in zip(first, second, strict=True)
    )
    return shared / (_area(first) + _area(second) - shared)


def _chunk_maxima(scores: Tensor, width: int) -> Tensor:
    """NaN for a chunk that has no other score."""
    *rows, count = scores.shape
    chunks = count // width + 1
    padded = np.pad(scores, [(0, 0), (0, 0), (0, chunks * width - count)], constant_values=np.nan)
    return np.fmax.reduce(padded.reshape(*rows, chunks, width), -1)


def _within(index: Any, length: int) -> Any:
    """A clipped index needs no check."""
    return np.clip(index, 0, on_device(length - 1))


def _picks(spans: list[Span], scores: Tensor, most: Tensor, overlap: Tensor, floor: Tensor) -> Tensor:
    """A row for each class of each image, which ends in -1s.

    A class takes its boxes from the best down, and keeps those that no earlier pick covers.
    Few boxes are ever taken, so the scores are not sorted. The maxima of their chunks lead to the next one.
    """
    images, labels, count = scores.shape
    width = max(1 << (typical(count).bit_length() // 2), _LEAST_CHUNK)
    maxima = _chunk_maxima(scores, width)
    room = max(int(most), 1) if is_known(most) and most <= _MOST_ROOM else count

    def in_class(row: Any, picks: Tensor) -> Tensor:
        image, label = _within(row // labels, images), _within(row % labels, labels)

        def boxes_at(places: Tensor) -> list[Span]:
            places = _within(places, count)
            return [(low[image, places], high[image, places]) for low, high in spans]

        def is_covered(box: list[Span], own: Tensor, kept: Any) -> Any:
            def next_block(state: tuple[Any, Any]) -> tuple[Any, Any]:
                earlier = own[np.minimum(state[0] + np.arange(_BLOCK), kept - 1)]
                return state[0] + _BLOCK, (_overlap(boxes_at(earlier), box) > overlap).any()

            return fusecl.while_loop(lambda x: (x[0] < kept) & ~x[1], next_block, (np.int64(0), np.False_))[1]

        def goes_on(state: tuple[Any, ...]) -> Any:
            kept, score = state[:2]
            return (kept < most) & (~np.isnan(score) if floor is None else score > floor)

        def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
            kept, score, first, tops, own = state
            places = _within((chunk := np.argmax(tops == score)) * width + np.arange(width), count)
            values = scores[image, label, places]
            best = np.where((values == score) & (places >= first), places, count - 1).min()
            is_left = (values < score) | ((values == score) & (places > best))
            tops[chunk] = np.fmax.reduce(np.where(is_left, values, np.nan))
            is_dropped = is_covered(boxes_at(best), own, kept)
            own[kept] = np.where(is_dropped, -1, best)
            following = np.fmax.reduce(tops)
            return kept + ~is_dropped, following, (best + 1) * (following == score), tops, own

        tops = maxima[image, label]
        start = np.int64(0), np.fmax.reduce(tops), np.int64(0), tops, picks[row]
        picks[row] = fusecl.while_loop(goes_on, step, start)[-1]
        return picks

    nothing = np.full_like(scores, -1, np.int64, shape=(images * labels, room))
    return fusecl.fori_loop(0, images * labels, in_class, nothing)


@operator("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor = None,
    iou_threshold: Tensor = None,
    score_threshold: Tensor = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    if scores.ndim != 3 or not shapes_agree(boxes.shape, (scores.shape[0], scores.shape[2], 4)):
        raise ModelError(f"boxes of shape {boxes.shape} do not fit scores of shape {scores.shape}")
    overlap = np.float32(0) if iou_threshold is None else iou_threshold.reshape(())
    holds((overlap >= 0) & (overlap <= 1), "iou_threshold must lie between 0 and 1")
    if most is None or is_zero(scores.size):
        return np.zeros((0, 3), np.int64)
    # In a trace the loops' counters are traced, and NumPy's arrays cannot take those for indices.
    scores, most = as_traced(scores) if current_trace() else scores, most.reshape(())
    is_centred = choice("center_point_box", center_point_box, {0: False, 1: True})
    boxes = indexable(boxes, scores)
    spans = [_span(boxes[..., k], boxes[..., k + 2], is_centred) for k in (0, 1)]
    floor = None if score_threshold is None else score_threshold.reshape(())
    picks = _picks(spans, scores, most, overlap, floor)
    row, rank = np.nonzero(picks >= 0)
    return np.stack([*divmod(row, on_device(scores.shape[1])), picks[row, rank]], axis=1)
