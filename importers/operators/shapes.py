"""Operators that make tensors, or move their elements."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fusecl.importers import arrays, slicing
from fusecl.importers.arrays import Tensor, cast, checked_shape, choice, listed, single
from fusecl.importers.errors import ModelError
from fusecl.importers.extents import as_length, holds, is_from_data, positions, target_shape
from fusecl.importers.narrow import carried, converted
from fusecl.importers.operators.registry import operator
from fusecl.importers.shape_tensors import tensor_of
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.sizes import greatest, is_size, on_device
from fusecl.tracer.arrays.array import is_traced


@operator("Constant")
def constant(
    *,
    value: Tensor = None,
    value_float: Any = None,
    value_floats: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
) -> Tensor:
    forms = [(value, None), (value_float, "f4"), (value_floats, "f4"), (value_int, "i8"), (value_ints, "i8")]
    given = [x if dtype is None else np.asarray(x, dtype) for x, dtype in forms if x is not None]
    if len(given) != 1:
        raise ModelError(f"it must have one value, but has {len(given)}")
    return given[0]


@operator("ConstantOfShape", sizes=["shape"])
def constant_of_shape(shape: Any, *, value: Tensor = None) -> Tensor:
    value = np.float32(0) if value is None else value
    return converted(arrays.filled(listed(shape), carried(value).reshape(())), value.dtype)


@operator("Range", sizes=["start", "limit", "step"])
def range_of(start: Any, limit: Any, step: Any, *, stash_type: int = 1) -> Tensor:
    """In float64, which is at least what `stash_type` asks for."""
    start, limit, step = single(start), single(limit), single(step)
    if is_traced(step):
        holds(step != 0, "the step of a range is 0")
    elif not step:
        raise ModelError("its step is 0")
    start, limit, step = (cast(x, f"{x.dtype.kind}8") if is_traced(x) else x for x in (start, limit, step))
    is_whole = step.dtype.kind == "i" if is_traced(step) else isinstance(step, int)
    count: Any = -((start - limit) // step) if is_whole else np.ceil((limit - start) / step)
    if is_traced(count):
        count = np.maximum(cast(count, np.int64), 0)
    else:
        count = greatest(count if is_size(count) else int(count), 0)
    return on_device(start) + positions(*checked_shape([count], np.int64)) * on_device(step)


@operator("EyeLike", unread=["x"], narrow=["x"])
def eye_like(x: Tensor, *, dtype: Any = None, k: int = 0) -> Tensor:
    rows, columns = x.shape
    return converted(positions(rows)[:, None] + k == positions(columns), x.dtype if dtype is None else dtype)


@operator("Shape", unread=["x"])
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return tensor_of(x.shape[start:end], np.int64)


@operator("Size", unread=["x"])
def size_of(x: Tensor) -> Tensor:
    return tensor_of([x.size], np.int64, ())


@operator("Reshape", sizes=["shape"])
def reshape(x: Tensor, shape: Any, *, allowzero: int = 0) -> Tensor:
    shape = target_shape(x.shape, listed(shape), zero_copies=not allowzero)
    return arrays.sizable(x, *shape).reshape(shape)


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    if not -x.ndim <= axis <= x.ndim:
        raise ModelError(f"axis {axis} is out of bounds for shape {x.shape}")
    return x.reshape((math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@operator("Squeeze", static=["axes"])
def squeeze(x: Tensor, axes: Any = None) -> Tensor:
    return np.squeeze(x, None if axes is None else tuple(listed(axes)))


@operator("Unsqueeze", static=["axes"])
def unsqueeze(x: Tensor, axes: Any) -> Tensor:
    return np.expand_dims(x, tuple(listed(axes)))


@operator("Transpose")
def transpose(x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return np.transpose(x, perm)


operator("Expand", sizes=["shape"])(arrays.expand)
operator("Slice", static=["axes", "steps"], sizes=["starts", "ends"])(slicing.sliced)


@operator("Tile", since=6, sizes=["repeats"])
def tile(x: Tensor, repeats: list[int]) -> Tensor:
    pairs = list(zip(map(as_length, repeats), x.shape, strict=True))
    shape = checked_shape([times * n for times, n in pairs], x.dtype)
    spaced = x.reshape([k for n in x.shape for k in (1, n)])
    return arrays.expand(spaced, [k for pair in pairs for k in pair]).reshape(shape)


@operator("Concat")
def concat(*parts: Tensor, axis: int) -> Tensor:
    return np.concatenate(parts, axis)


@operator("Split", sizes=["split"])
def split_up(
    x: Tensor, split: Any = None, *, axis: int = 0, num_outputs: int | None = None, outputs: int
) -> tuple[Tensor, ...]:
    if split is None:
        size = -(-x.shape[axis] // outputs)
        split = [size] * (outputs - 1) + [x.shape[axis] - size * (outputs - 1)]
    if outputs != len(split) or num_outputs not in (None, outputs):
        raise ModelError(f"it has {outputs} outputs, but {num_outputs or len(split)} parts")
    return tuple(slicing.split(x, split, axis))


@operator("Pad", static=["axes"], sizes=["pads"])
def pad(
    x: Tensor, pads: list[int], value: Tensor = None, axes: Any = None, *, mode: str = "constant"
) -> Tensor:
    if any(map(is_from_data, pads)):
        raise UnsupportedError("its operand `pads` depends on the data, but must follow from shapes alone")
    axes = normalize_axis_tuple(range(x.ndim) if axes is None else axes, x.ndim)
    pairs = dict(zip(axes, zip(pads[: len(axes)], pads[len(axes) :], strict=True), strict=True))
    mode = choice("mode", mode, {name: name for name in ("constant", "reflect", "edge", "wrap")})
    value = np.array(value, x.dtype) if type(value) is float else value
    return slicing.pad(x, [pairs.get(axis, (0, 0)) for axis in range(x.ndim)], mode, value)


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    depth, block = channels // blocksize**2, (blocksize, blocksize)
    modes = {"DCR": ((*block, depth), (0, 3, 4, 1, 5, 2)), "CRD": ((depth, *block), (0, 1, 4, 2, 5, 3))}
    parts, order = choice("mode", mode, modes)
    moved = x.reshape((batch, *parts, height, width)).transpose(order)
    return moved.reshape((batch, depth, height * blocksize, width * blocksize))


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    order = choice("mode", mode, {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)})
    moved = x.reshape((batch, channels, rows, blocksize, columns, blocksize)).transpose(order)
    return moved.reshape((batch, channels * blocksize**2, rows, columns))


@operator("Trilu")
def trilu(x: Tensor, k: Tensor = None, *, upper: int = 1) -> Tensor:
    diagonals = positions(x.shape[-1]) - positions(x.shape[-2])[:, None]
    edge = 0 if k is None else k.reshape(())
    return np.where(diagonals >= edge if upper else diagonals <= edge, x, x.dtype.type(0))
