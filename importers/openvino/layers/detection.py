"""The layers that pick a detector's boxes."""

import math
from typing import Any, Literal

import numpy as np

from fusecl import nn
from fusecl.importers import arrays
from fusecl.importers.arrays import Tensor, along, cast, indexable, is_known, listed
from fusecl.importers.extents import positions
from fusecl.importers.openvino.layers.registry import IndexType, layer
from fusecl.importers.operators import indexing, reductions, selection
from fusecl.importers.shape_tensors import tensor_of
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.sizes import least


@layer("NonMaxSuppression", widen=True)
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor = None,
    iou_threshold: Tensor = None,
    score_threshold: Tensor = None,
    soft_nms_sigma: Tensor = None,
    *,
    box_encoding: Literal["corner", "center"] = "corner",
    sort_result_descending: bool = True,
    output_type: IndexType = "i64",
) -> tuple[Tensor, Tensor, Tensor]:
    if soft_nms_sigma is not None and (not is_known(soft_nms_sigma) or soft_nms_sigma.any()):
        raise UnsupportedError("its operand `soft_nms_sigma` must be a constant 0")
    overlap, floor = (np.float32(0) if x is None else x for x in (iou_threshold, score_threshold))
    # An overlap that equals the threshold suppresses too. So at 0 each class keeps one box.
    below = overlap * (1 - np.finfo(overlap.dtype).epsneg)
    most = None if most is None else np.where(overlap.reshape(()) > 0, most, np.minimum(most, 1))
    picks = selection.non_max_suppression(
        boxes, scores, most, below, floor, center_point_box=int(box_encoding == "center")
    )
    picked = indexable(scores, picks)[picks[:, 0], picks[:, 1], picks[:, 2]]
    if sort_result_descending:
        order = np.argsort(-picked, kind="stable")
        picks, picked = picks[order], picked[order]
    described = np.concatenate([cast(picks[:, :2], picked.dtype), picked[:, None]], axis=1)
    return picks, described, tensor_of(picks.shape[:1], np.int64)


def _decoded(offsets: Tensor, priors: Tensor, is_centred: bool) -> Tensor:
    """The corners of the boxes that lie at these offsets from the prior ones."""
    if not is_centred:
        return priors + offsets
    extents = priors[..., 2:] - priors[..., :2]
    centres = (priors[..., :2] + priors[..., 2:]) / 2 + offsets[..., :2] * extents
    halves = np.exp(offsets[..., 2:]) * extents / 2
    return np.concatenate([centres - halves, centres + halves], axis=-1)


def _survivors(boxes: Tensor, scores: Tensor, overlap: float, floor: float) -> Tensor:
    """Which scores of `(batch, class, box)` suppression leaves. Each class has its own boxes."""
    count = scores.shape[2]
    # A box that is turned inside out covers nothing.
    boxes = np.where((boxes[..., 2:] >= boxes[..., :2]).all(axis=-1, keepdims=True), boxes, 0)
    limits = tensor_of([count], np.int64), np.float32(min(overlap, 1)), np.float32(floor)
    picks = selection.non_max_suppression(boxes.reshape(-1, count, 4), scores.reshape(-1, 1, count), *limits)
    nothing = arrays.filled([scores.shape[0] * scores.shape[1], 1, count], np.False_)
    return indexing.scatter_nd(nothing, picks, np.True_).reshape(scores.shape)


@layer("DetectionOutput", widen=True, lacking={3: "additional_class_preds", 4: "additional_box_preds"})
def detection_output(
    offsets: Tensor,
    scores: Tensor,
    priors: Tensor,
    *,
    keep_top_k: Any,
    nms_threshold: float,
    normalized: Literal[True],
    background_label_id: int = 0,
    clip_after_nms: bool = False,
    clip_before_nms: bool = False,
    code_type: Literal[
        "caffe.priorboxparameter.corner", "caffe.priorboxparameter.center_size"
    ] = "caffe.priorboxparameter.corner",
    confidence_threshold: float = 0.0,
    decrease_label_id: Literal[False] = False,
    input_height: int = 1,
    input_width: int = 1,
    num_classes: int | None = None,
    objectness_score: float = 0.0,
    share_location: bool = True,
    top_k: int = -1,
    variance_encoded_in_target: bool = False,
) -> Tensor:
    """Rows of image, class, score and corners. An image of -1 ends them, and zeros follow.

    The image's size and `objectness_score` matter only to the forms that are refused.
    """
    batch, count, most = scores.shape[0], priors.shape[2] // 4, listed(keep_top_k)[0]
    classes = num_classes or scores.shape[1] // count
    priors = priors.reshape(priors.shape[0], priors.shape[1], count, 4)
    offsets = np.swapaxes(offsets.reshape(batch, count, 1 if share_location else classes, 4), 1, 2)
    offsets = offsets if variance_encoded_in_target else offsets * priors[:, 1:]
    boxes = _decoded(offsets, priors[:, :1], code_type.endswith("center_size"))
    boxes = np.clip(boxes, 0, 1) if clip_before_nms else boxes

    labels = along(positions(classes), 1, 3)
    scores = np.where(labels == background_label_id, -np.inf, scores.reshape(batch, count, classes).mT)
    scores, places = reductions.top_k(scores, count if top_k < 0 else least(top_k, count))
    boxes = np.take_along_axis(indexable(boxes, places), places[..., None], 2)
    is_kept = _survivors(boxes, scores, nms_threshold, confidence_threshold).reshape(batch, -1)
    if most >= 0:
        order = np.argsort(np.where(is_kept, -scores.reshape(batch, -1), np.inf), axis=1, kind="stable")
        is_kept = is_kept & (np.argsort(order, axis=1) < most)

    columns = (arrays.filled(scores.shape, x) for x in (along(positions(batch), 0, 3), labels, scores))
    heads = np.stack([cast(x, scores.dtype) for x in columns], axis=-1)
    rows = np.concatenate([heads, np.clip(boxes, 0, 1) if clip_after_nms else boxes], axis=-1).reshape(-1, 7)
    room = batch * (most if most > 0 else classes * (top_k if top_k > 0 else count))
    return _at_the_front(rows, is_kept.reshape(-1), room)[None, None]


def _at_the_front(rows: Tensor, is_kept: Tensor, room: int) -> Tensor:
    """`room` rows: those that are kept, then one that starts with -1, then zeros."""
    order = np.argsort(~is_kept, kind="stable")[:room]
    front = arrays.pad(indexable(rows, order)[order], [(0, room - order.shape[0]), (0, 0)])
    places, found = positions(room)[:, None], is_kept.sum()
    ending = -cast((places == found) & (np.arange(rows.shape[1]) == 0), rows.dtype)
    return np.where(places < found, front, ending)


@layer("RegionYolo", widen=True)
def region_yolo(
    x: Tensor,
    *,
    axis: int,
    end_axis: int,
    classes: int,
    coords: int,
    num: int,
    do_softmax: bool = True,
    mask: Any = (),
    anchors: Any = (),
) -> Tensor:
    """The `anchors` are for the code that reads the result."""
    regions = x.reshape(
        x.shape[0], num if do_softmax else len(listed(mask)), coords + 1 + classes, *x.shape[2:]
    )
    centres, extents, presence, logits = np.split(regions, [2, coords, coords + 1], axis=2)
    scores = nn.softmax(logits, 2) if do_softmax else nn.sigmoid(logits)
    y = np.concatenate([nn.sigmoid(centres), extents, nn.sigmoid(presence), scores], axis=2)
    first, last = axis % x.ndim, end_axis % x.ndim + 1
    flat = (*x.shape[:first], math.prod(x.shape[first:last]), *x.shape[last:])
    return y.reshape(flat if do_softmax else x.shape)
