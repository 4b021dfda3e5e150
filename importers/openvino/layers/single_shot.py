"""`DetectionOutput`, the last layer of single-shot detectors."""

from typing import Any, Literal

import numpy as np

from fusecl.importers import arrays, slicing
from fusecl.importers.arrays import Tensor, along, cast, indexable, listed
from fusecl.importers.extents import positions
from fusecl.importers.openvino.layers.registry import layer
from fusecl.importers.operators import indexing, reductions, selection
from fusecl.importers.shape_tensors import tensor_of
from fusecl.ir.sizes import least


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
    front = slicing.pad(indexable(rows, order)[order], [(0, room - order.shape[0]), (0, 0)])
    places, found = positions(room)[:, None], is_kept.sum()
    ending = -cast((places == found) & (np.arange(rows.shape[1]) == 0), rows.dtype)
    return np.where(places < found, front, ending)
