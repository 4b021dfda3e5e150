"""The layers that score and pick a detector's boxes."""

import math
from typing import Any, Literal

import numpy as np

from fusecl import nn
from fusecl.importers.arrays import Tensor, cast, indexable, is_known, listed
from fusecl.importers.openvino.layers.registry import IndexType, layer
from fusecl.importers.operators import selection
from fusecl.importers.shape_tensors import tensor_of
from fusecl.ir.errors import UnsupportedError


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
