"""Gathers and scatters."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusecl.importers.arrays import (
    Tensor,
    along,
    cast,
    checked_shape,
    choice,
    copy_beside,
    filled,
    indexable,
    single,
)
from fusecl.importers.errors import ModelError
from fusecl.importers.extents import positions
from fusecl.importers.operators.registry import operator

_REDUCTIONS = {"none": None, "add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _grid(shape: tuple[int, ...], rank: int) -> list[Tensor]:
    """The index along each axis of `shape`, which are the first of `rank` axes."""
    return [along(positions(n), axis, rank) for axis, n in enumerate(shape)]


def _element_key(x: Tensor, indices: Tensor, axis: int) -> tuple[Tensor, ...]:
    if indices.ndim != x.ndim:
        raise ModelError(f"data of shape {x.shape} and indices of shape {indices.shape} differ in rank")
    key = _grid(indices.shape, x.ndim)
    key[axis] = indices
    return tuple(key)


def _components(indices: Tensor) -> tuple[Tensor, ...]:
    return tuple(indices[..., k] for k in range(indices.shape[-1]))


def _scattered(x: Tensor, key: tuple[Tensor, ...], updates: Tensor, reduction: str = "none") -> Tensor:
    result = copy_beside(x, updates, *key)
    if combine := choice("reduction", reduction, _REDUCTIONS):
        combine.at(result, key, updates)
    else:
        result[key] = updates
    return result


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return np.take(indexable(x, indices), indices, axis)


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return indexable(x, indices)[_element_key(x, indices, axis)]


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    key = (*_grid(indices.shape[:batch_dims], indices.ndim - 1), *_components(indices))
    if not indices.shape[-1]:
        lone = (*x.shape[:batch_dims], *[1] * (indices.ndim - 1 - batch_dims), *x.shape[batch_dims:])
        return np.broadcast_to(x.reshape(lone), (*indices.shape[:-1], *x.shape[batch_dims:]))
    return indexable(x, indices)[key]


@operator("Scatter", "ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    return _scattered(x, _element_key(x, indices, axis), updates, reduction)


@operator("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    # A leading axis with an index of its own gives the key its shape even if the indices have no components.
    key = (filled(indices.shape[:-1], np.int64(0)), *_components(indices))
    return _scattered(x[None], key, updates, reduction)[0]


@operator("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor = None, *, mode: str = "linear", axis: int = -2
) -> Tensor:
    axis = normalize_axis_index(axis, cache.ndim)
    key = _grid(update.shape[: axis + 1], axis + 1)
    key[axis] = key[axis] if starts is None else key[axis] + along(starts, 0, axis + 1)
    if choice("mode", mode, {"linear": False, "circular": True}):
        key[axis] = key[axis] % cache.shape[axis]
    return _scattered(cache, tuple(key), update)


@operator("OneHot", sizes=["depth"])
def one_hot(indices: Tensor, depth: Any, values: Tensor, *, axis: int = -1) -> Tensor:
    depth, axis = single(depth), normalize_axis_index(axis, indices.ndim + 1)
    depth = checked_shape([*indices.shape, int(depth) if type(depth) is float else depth], np.int64)[-1]
    indices = np.expand_dims(cast(indices, np.int64), axis)
    is_hot = np.where(indices < 0, indices + depth, indices) == along(positions(depth), axis, indices.ndim)
    return np.where(is_hot, values[1], values[0])


def reversed_within(x: Tensor, lengths: Tensor) -> Tensor:
    """For `(time, batch, ...)`: each sequence backwards, with what follows its end left in place."""
    times = positions(x.shape[0])[:, None]
    return indexable(x, lengths)[np.where(times < lengths, lengths - 1 - times, times), positions(x.shape[1])]


@operator("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    axes = time_axis, batch_axis
    return np.moveaxis(reversed_within(np.moveaxis(x, axes, (0, 1)), lengths), (0, 1), axes)


@operator("MaxUnpool", static=["output_shape"])
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Any = None,
    *,
    kernel_shape: list[int],
    strides: list[int] | None = None,
    pads: list[int] | None = None,
) -> Tensor:
    rank = len(kernel_shape)
    strides, pads = strides or [1] * rank, pads or [0] * 2 * rank
    axes = zip(x.shape[2:], strides, kernel_shape, pads[:rank], pads[rank:], strict=True)
    inferred = [*x.shape[:2], *((n - 1) * step + taps - low - high for n, step, taps, low, high in axes)]
    shape = checked_shape(output_shape or inferred, x.dtype)
    return _scattered(np.zeros(math.prod(shape), x.dtype), (indices,), x).reshape(shape)
