"""Layers that make tensors, or move their elements."""

import math
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusecl import nn
from fusecl.importers import arrays, slicing
from fusecl.importers.arrays import Tensor, cast, listed, single
from fusecl.importers.extents import is_from_data, positions
from fusecl.importers.openvino.element_types import DTYPES
from fusecl.importers.openvino.layers.reductions import distinct_axes
from fusecl.importers.openvino.layers.registry import IndexType, layer
from fusecl.importers.operators import shapes
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.sizes import greatest, is_size, least, on_device
from fusecl.tracer.arrays.array import is_traced

BlockOrder = Literal["blocks_first", "depth_first"]
_BLOCK_ORDERS = {"blocks_first": "DCR", "depth_first": "CRD"}

layer("Concat")(shapes.concat)


@layer("ShapeOf", unread=["x"])
def shape_of(x: Tensor, *, output_type: IndexType = "i64") -> Tensor:
    return shapes.shape_of(x)


@layer("Reshape", sizes=["shape"])
def reshape(x: Tensor, shape: Any, *, special_zero: bool) -> Tensor:
    return shapes.reshape(x, shape, allowzero=not special_zero)


@layer("Squeeze", static=["axes"])
def squeeze(x: Tensor, axes: Any = (), *, allow_axis_skip: bool = False) -> Tensor:
    """An axis of another extent stays. `allow_axis_skip` is only about extents that are not known."""
    axes = distinct_axes(listed(axes) or list(range(x.ndim)), x.ndim)
    return shapes.squeeze(x, [axis for axis in axes if x.shape[axis] == 1])


@layer("Unsqueeze", static=["axes"])
def unsqueeze(x: Tensor, axes: Any) -> Tensor:
    return shapes.unsqueeze(x, list(set(listed(axes))))


@layer("Transpose", static=["order"])
def transpose(x: Tensor, order: list[int]) -> Tensor:
    return shapes.transpose(x, perm=order or None)


@layer("ShuffleChannels")
def shuffle_channels(x: Tensor, *, axis: int = 1, group: int = 1) -> Tensor:
    return nn.channel_shuffle(x, group, axis)


@layer("Broadcast", static=["axes"], sizes=["shape"])
def broadcast(
    x: Tensor,
    shape: Any,
    axes: Any = None,
    *,
    mode: Literal["numpy", "bidirectional", "explicit", "none"] = "numpy",
) -> Tensor:
    """In the explicit mode, which opset 1 calls "none", `axes` has the place of each axis of `x`."""
    if mode in ("explicit", "none"):
        extents = dict(zip(listed(axes), x.shape, strict=False))
        x = x.reshape([extents.get(axis, 1) for axis in range(len(shape))])
    return arrays.expand(x, shape)


@layer("Tile", sizes=["repeats"])
def tile(x: Tensor, repeats: Any) -> Tensor:
    """The shorter of the shape and the repeats gets ones in front."""
    repeats = [1] * (x.ndim - len(listed(repeats))) + listed(repeats)
    return shapes.tile(x.reshape((1,) * (len(repeats) - x.ndim) + x.shape), repeats)


@layer("Range", sizes=["start", "stop", "step"])
def range_of(start: Any, stop: Any, step: Any, *, output_type: str | None = None) -> Tensor:
    """The operands are first converted to the result's type. Before opset 4 they have it already."""

    def converted(x: Any) -> Any:
        if output_type is None or (is_size(x) and DTYPES[output_type].kind == "i"):
            return x
        return cast(x, DTYPES[output_type]) if is_traced(x) else DTYPES[output_type].type(x).item()

    return shapes.range_of(*(converted(single(x)) for x in (start, stop, step)))


@layer("Eye", sizes=["rows", "columns", "batch"])
def eye(rows: Any, columns: Any, diagonal: Tensor, batch: Any = (), *, output_type: str) -> Tensor:
    matrix = arrays.filled([single(rows), single(columns)], DTYPES[output_type].type(0))
    return arrays.filled([*batch, *matrix.shape], shapes.eye_like(matrix, k=diagonal.reshape(())))


@layer("Pad", sizes=["before", "after"])
def pad(
    x: Tensor,
    before: list[int],
    after: list[int],
    value: Tensor = None,
    *,
    pad_mode: Literal["constant", "edge", "reflect", "symmetric"],
) -> Tensor:
    """Unlike ONNX, OpenVINO mirrors and repeats what a negative width then crops."""
    if any(map(is_from_data, before + after)):
        raise UnsupportedError("its widths depend on the data, but must follow from shapes alone")
    pairs = list(zip(before, after, strict=True))
    padded = slicing.pad(
        x, [(greatest(first, 0), greatest(last, 0)) for first, last in pairs], pad_mode, value
    )
    return slicing.pad(padded, [(least(first, 0), least(last, 0)) for first, last in pairs])


@layer("Roll", static=["axes"], sizes=["shifts"])
def roll(x: Tensor, shifts: Any, axes: Any) -> Tensor:
    axes, shifts = listed(axes), listed(shifts)
    for axis, shift in zip(axes, shifts * len(axes) if len(shifts) == 1 else shifts, strict=True):
        extent = x.shape[normalize_axis_index(axis, x.ndim)]
        if type(shift) is int and not is_size(extent):
            x = np.roll(x, shift, axis)
        else:
            places = (positions(extent) - on_device(shift)) % on_device(extent)
            x = np.take(arrays.indexable(x, places), places, axis)
    return x


@layer("Reverse", static=["axes"])
def reverse(x: Tensor, axes: Any, *, mode: Literal["index", "mask"]) -> Tensor:
    return np.flip(x, distinct_axes(axes if mode == "index" else np.flatnonzero(axes).tolist(), x.ndim))


def _check_image(x: Tensor) -> None:
    if x.ndim != 4:
        raise UnsupportedError(f"it takes two spatial axes, and not shape {x.shape}")


@layer("DepthToSpace")
def depth_to_space(x: Tensor, *, mode: BlockOrder, block_size: int = 1) -> Tensor:
    _check_image(x)
    return shapes.depth_to_space(x, blocksize=block_size, mode=_BLOCK_ORDERS[mode])


@layer("SpaceToDepth")
def space_to_depth(x: Tensor, *, mode: BlockOrder, block_size: int = 1) -> Tensor:
    _check_image(x)
    return shapes.space_to_depth(x, blocksize=block_size, mode=_BLOCK_ORDERS[mode])


@layer("SpaceToBatch", static=["blocks"], sizes=["before", "after"])
def space_to_batch(x: Tensor, blocks: list[int], before: list[int], after: list[int]) -> Tensor:
    x = pad(x, before, after, pad_mode="constant")
    pairs = [(n // block, block) for n, block in zip(x.shape[1:], blocks[1:], strict=True)]
    cut = x.reshape([x.shape[0], *(n for pair in pairs for n in pair)])
    moved = cut.transpose([*range(2, cut.ndim, 2), 0, *range(1, cut.ndim, 2)])
    return moved.reshape([x.shape[0] * math.prod(blocks), *(n for n, _ in pairs)])


@layer("BatchToSpace", static=["blocks"], sizes=["before", "after"])
def batch_to_space(x: Tensor, blocks: list[int], before: list[int], after: list[int]) -> Tensor:
    batch, rank = x.shape[0] // math.prod(blocks), x.ndim - 1
    cut = x.reshape([*blocks[1:], batch, *x.shape[1:]])
    moved = cut.transpose([rank, *(axis for k in range(rank) for axis in (rank + 1 + k, k))])
    whole = moved.reshape([batch, *(n * block for n, block in zip(x.shape[1:], blocks[1:], strict=True))])
    return pad(whole, [-n for n in before], [-n for n in after], pad_mode="constant")
