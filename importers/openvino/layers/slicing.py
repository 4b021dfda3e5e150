"""Layers that take or replace a regular part of a tensor."""

from typing import Any

import numpy as np

from fusecl.importers import arrays, slicing
from fusecl.importers.arrays import Tensor, listed, single
from fusecl.importers.errors import ModelError
from fusecl.importers.extents import positions
from fusecl.importers.openvino.layers.registry import layer
from fusecl.importers.operators import indexing
from fusecl.ir.errors import ShapeError
from fusecl.ir.sizes import agree
from fusecl.tracer.arrays.array import is_traced

_FAR = 2**62
"""Past the end of any axis."""


@layer("Split", static=["axis"])
def split(x: Tensor, axis: Any, *, num_splits: int, outputs: int) -> tuple[Tensor, ...]:
    axis = single(axis)
    size = x.shape[axis] // num_splits
    if not agree(size * num_splits, x.shape[axis]):
        raise ShapeError(f"axis {axis} of shape {x.shape} does not split into {num_splits} equal parts")
    return tuple(slicing.sliced(x, k * size, (k + 1) * size, axis) for k in range(min(outputs, num_splits)))


@layer("VariadicSplit", static=["axis"], sizes=["sizes"])
def variadic_split(x: Tensor, axis: Any, sizes: list[int]) -> tuple[Tensor, ...]:
    rest = x.shape[single(axis)] - sum(sizes) - 1
    return tuple(slicing.split(x, [rest if type(n) is int and n == -1 else n for n in sizes], single(axis)))


@layer("Slice", static=["steps", "axes"], sizes=["starts", "stops"])
def sliced(x: Tensor, starts: Any, stops: Any, steps: Any, axes: Any = None) -> Tensor:
    return slicing.sliced(x, starts, stops, axes, steps)


@layer("SliceScatter", static=["steps", "axes"], sizes=["starts", "stops"])
def slice_scatter(
    x: Tensor, updates: Tensor, starts: Any, stops: Any, steps: Any, axes: Any = None
) -> Tensor:
    places = slicing.sliced(positions(x.size).reshape(x.shape), starts, stops, axes, steps)
    return indexing.scatter_nd(x.reshape(-1), places[..., None], updates).reshape(x.shape)


@layer("StridedSlice", static=["steps"], sizes=["starts", "stops"])
def strided_slice(
    x: Tensor,
    starts: list[int],
    stops: list[int],
    steps: Any = None,
    *,
    begin_mask: Any,
    end_mask: Any,
    new_axis_mask: Any = (),
    shrink_axis_mask: Any = (),
    ellipsis_mask: Any = (),
) -> Tensor:
    def is_set(mask: Any, k: int) -> bool:
        return any(listed(mask)[k : k + 1])

    entries, axis = range(len(starts)), 0
    takes_axis = [not is_set(ellipsis_mask, k) and not is_set(new_axis_mask, k) for k in entries]
    if sum(takes_axis) > x.ndim:
        raise ModelError(f"it slices {sum(takes_axis)} axes of shape {x.shape}")
    for k in entries:
        if is_set(ellipsis_mask, k):
            axis = x.ndim - sum(takes_axis[k:])
        elif is_set(new_axis_mask, k):
            x, axis = np.expand_dims(x, axis), axis + 1
        elif is_set(shrink_axis_mask, k):
            x = _element(x, 0 if is_set(begin_mask, k) else starts[k], axis)
        else:
            step = steps[k] if steps else 1
            first, last = (0, _FAR) if step > 0 else (-1, -_FAR)
            start = first if is_set(begin_mask, k) else starts[k]
            stop = last if is_set(end_mask, k) else stops[k]
            x, axis = slicing.sliced(x, start, stop, axis, step), axis + 1
    return x


def _element(x: Tensor, index: Any, axis: int) -> Tensor:
    x = arrays.sizable(x, index)
    return np.take(x, index, axis) if is_traced(index) else x[(*[slice(None)] * axis, index, ...)]
