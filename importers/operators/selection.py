"""Operators whose results have as many elements as the data decide."""

from collections.abc import Iterable
from typing import Any

import numpy as np

import fusecl
from fusecl.importers.arrays import Tensor, choice, indexable, is_known
from fusecl.importers.errors import ModelError
from fusecl.importers.extents import holds, positions
from fusecl.importers.operators.registry import operator
from fusecl.ir.sizes import is_size, least, shapes_agree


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
    """Each step picks the best box that is left in every class of every image, and drops those it covers."""
    if scores.ndim != 3 or not shapes_agree(boxes.shape, (scores.shape[0], scores.shape[2], 4)):
        raise ModelError(f"boxes of shape {boxes.shape} do not fit scores of shape {scores.shape}")
    overlap = np.float32(0) if iou_threshold is None else iou_threshold.reshape(())
    holds((overlap >= 0) & (overlap <= 1), "iou_threshold must lie between 0 and 1")
    if most is None or not scores.size:
        return np.zeros((0, 3), np.int64)
    others = (x for x in (boxes, most, overlap, score_threshold) if x is not None)
    scores, most = indexable(scores, *others), most.reshape(())
    is_centred = choice("center_point_box", center_point_box, {0: False, 1: True})
    boxes, count = indexable(boxes, scores)[:, None], scores.shape[2]
    spans, places = [_span(boxes[..., k], boxes[..., k + 2], is_centred) for k in (0, 1)], positions(count)

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        k, is_left, picks = state
        ranked = np.where(is_left, scores, -np.inf)
        is_best = is_left & (ranked == ranked.max(axis=2, keepdims=True))
        best = np.where(is_best, places, count).min(axis=2, keepdims=True)
        at = np.minimum(best, count - 1)
        picked = [(np.take_along_axis(low, at, 2), np.take_along_axis(high, at, 2)) for low, high in spans]
        is_covered = _overlap(spans, picked) > overlap
        picks = picks.copy()
        picks[..., k] = np.where(best < count, best, -1)[..., 0]
        return k + 1, is_left & ~is_covered & (places != best), picks

    is_left = ~np.isnan(scores) if score_threshold is None else scores > score_threshold.reshape(())
    room = min(max(int(most), 1), count) if is_known(most) and not is_size(count) else count
    start = np.int64(0), is_left, np.full_like(scores[..., :room], -1, np.int64)
    picks = fusecl.while_loop(lambda state: (state[0] < most) & state[1].any(), step, start)[2]
    image, label, rank = np.nonzero(picks >= 0)
    return np.stack([image, label, picks[image, label, rank]], axis=1)
