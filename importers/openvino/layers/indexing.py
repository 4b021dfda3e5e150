"""Gathers and scatters."""

import math
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusecl.importers import arrays
from fusecl.importers.arrays import Tensor, cast, indexable, is_known, single
from fusecl.importers.extents import is_from_data
from fusecl.importers.openvino.layers.registry import layer
from fusecl.importers.operators import indexing
from fusecl.ir.errors import ShapeError
from fusecl.ir.sizes import on_device, shapes_agree

_REDUCTIONS = {"none": "none", "sum": "add", "mean": "add", "prod": "mul", "min": "min", "max": "max"}

layer("GatherElements")(indexing.gather_elements)
layer("GatherND", since=8)(indexing.gather_nd)


def _inside(indices: Tensor, extent: int) -> Tensor:
    """Which indices are in range, or None if all are known to be."""
    can_tell = is_known(indices) and indices.size and not is_from_data(extent)
    if can_tell and -extent <= int(indices.min()) and int(indices.max()) < extent:
        return None
    return (indices >= -on_device(extent)) & (indices < on_device(extent))


@layer("Gather", static=["axis"])
def gather(x: Tensor, indices: Tensor, axis: Any, *, batch_dims: int = 0) -> Tensor:
    """An index that is out of range gives zeros."""
    axis, batch = normalize_axis_index(single(axis), x.ndim), indices.shape[:batch_dims]
    if len(batch) > axis or not shapes_agree(x.shape[: len(batch)], batch):
        raise ShapeError(f"batch_dims={batch_dims} does not fit shapes {x.shape} and {indices.shape}")
    if indices.dtype.kind == "u" or indices.dtype.itemsize < 4:
        indices = cast(indices, np.int64)
    inside = _inside(indices, x.shape[axis])
    places = indices if inside is None else np.where(inside, indices, 0)
    own, before, after = indices.shape[len(batch) :], x.shape[:axis], x.shape[axis + 1 :]
    spread = (*batch, *[1] * (axis - len(batch)))
    if batch:
        places = places.reshape((*spread, math.prod(own), *[1] * len(after)))
        taken = np.take_along_axis(indexable(x, places), places, axis).reshape((*before, *own, *after))
    else:
        taken = indexing.gather(x, places, axis=axis)
    if inside is None:
        return taken
    return np.where(inside.reshape((*spread, *own, *[1] * len(after))), taken, np.zeros((), x.dtype))


@layer("GatherND", since=5)
def gather_nd_5(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    """The batch axes become one."""
    taken = indexing.gather_nd(x, indices, batch_dims=batch_dims)
    batch, rest = taken.shape[:batch_dims], taken.shape[batch_dims:]
    return taken.reshape((math.prod(batch), *rest)) if batch else taken


@layer("ScatterUpdate", static=["axis"])
def scatter_update(x: Tensor, indices: Tensor, updates: Tensor, axis: Any) -> Tensor:
    axis = normalize_axis_index(single(axis), x.ndim)
    rows = np.moveaxis(updates, range(axis, axis + indices.ndim), range(indices.ndim))
    return np.moveaxis(indexing.scatter_nd(np.moveaxis(x, axis, 0), indices[..., None], rows), 0, axis)


@layer("ScatterNDUpdate")
def scatter_nd_update(
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    reduction: Literal["none", "sum", "sub", "prod", "min", "max"] = "none",
) -> Tensor:
    if reduction == "sub":
        updates, reduction = -updates, "sum"
    return indexing.scatter_nd(x, indices, updates, reduction=_REDUCTIONS[reduction])


@layer("ScatterElementsUpdate", static=["axis"])
def scatter_elements_update(
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    axis: Any,
    *,
    reduction: Literal["none", "sum", "prod", "min", "max", "mean"] = "none",
    use_init_val: bool = True,
) -> Tensor:
    def scattered(base: Tensor, values: Tensor, how: str) -> Tensor:
        spread = arrays.filled(indices.shape, values)
        return indexing.scatter_elements(base, indices, spread, axis=single(axis), reduction=how)

    if not use_init_val and reduction != "none":
        # Any one of an element's updates is as good a start for their least or greatest as infinity.
        start = updates if reduction in ("min", "max") else x.dtype.type(reduction == "prod")
        x = scattered(x, start, "none")
    result = scattered(x, updates, _REDUCTIONS[reduction])
    if reduction != "mean":
        return result
    counts = scattered(arrays.filled(x.shape, np.int32(use_init_val)), np.int32(1), "add")
    counts = np.maximum(counts, 1)
    return arrays.truncated_quotient(result, cast(counts, x.dtype))


@layer("OneHot", sizes=["depth"])
def one_hot(
    indices: Tensor,
    depth: Any,
    on: Tensor,
    off: Tensor,
    *,
    axis: int,
    negative_indices_mode: Literal["ignore_negative", "normalize"] = "ignore_negative",
) -> Tensor:
    if negative_indices_mode == "ignore_negative":
        indices = np.where(indices < 0, np.iinfo(np.int64).max, cast(indices, np.int64))
    return indexing.one_hot(indices, depth, (off, on), axis=axis)


@layer("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 0, seq_axis: int = 1) -> Tensor:
    return indexing.reverse_sequence(x, cast(lengths, np.int64), batch_axis=batch_axis, time_axis=seq_axis)
