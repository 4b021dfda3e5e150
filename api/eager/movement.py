"""Filling, joining and repeating, as strided copies. None of it builds a kernel."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fusecl.eager.calls import call, device_of, form_of, placed, require_writeable
from fusecl.eager.elementwise import astype, where
from fusecl.eager.views import broadcast, merged, part, ravel, reshape, view
from fusecl.ir.errors import ArgumentError, ShapeError
from fusecl.runtime.array import Array, copy_into, dense_copy, uninitialised
from fusecl.runtime.views import overlap, stand_in
from fusecl.tracer.arrays import constants


def as_stored_in(target: Array, value: Any) -> Array:
    """`value` with the target's dtype and device, in memory that writing to the target does not change."""
    if type(value) is not Array:
        constants.refuse_subclass(value)
        converted = np.empty(np.shape(value), target.dtype)
        converted[...] = value
        return placed(converted, target.device)
    device_of([target, value])
    value = astype(value, target.dtype, copy=False)
    return dense_copy(value) if overlap(value, target) else value


def assign(target: Array, value: Any) -> None:
    """`target[...] = value`."""
    require_writeable(target)
    is_alike = type(value) is Array and value._lease is target._lease and value.desc == target.desc
    if is_alike and value._view == target._view:  # As at the end of `a[1:] += b`.
        return
    source = as_stored_in(target, value)
    extra = max(source.ndim - target.ndim, 0)
    try:
        source = broadcast(reshape(source, source.shape[extra:]) if extra else source, target.shape)
    except ValueError:
        raise ShapeError(
            f"could not broadcast input array from shape {np.shape(value)} into shape {target.shape}"
        ) from None
    copy_into(target, source)


@form_of(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Array:
    device = device_of(arrays)
    pieces = [placed(x, device) if axis is not None else ravel(placed(x, device)) for x in arrays]
    shape = np.concatenate([stand_in(x) for x in pieces], axis or 0).shape
    axis = normalize_axis_index(axis or 0, len(shape))
    result, start = uninitialised(device, np.result_type(*(x.dtype for x in pieces)), shape), 0
    for piece in pieces:
        place = part(result, axis, slice(start, start := start + piece.shape[axis]))
        copy_into(place, astype(piece, result.dtype, copy=False))
    return result


@form_of(np.stack)
def _stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    if len({x.shape for x in arrays}) > 1:
        raise ShapeError("all input arrays must have the same shape")
    return concatenate([view(np.expand_dims, x, axis) for x in arrays], axis)


@form_of(np.roll)
def roll(array: Array, shift: Any, axis: Any = None) -> Array:
    if axis is None:
        return merged(roll(ravel(array), shift, 0), array.shape)
    shifts = [0] * array.ndim
    for by, k in np.broadcast(shift, normalize_axis_tuple(axis, array.ndim, allow_duplicate=True)):
        shifts[k] += int(by)
    result = uninitialised(array.device, array.dtype, array.shape)
    cuts = [by % (n or 1) for by, n in zip(shifts, array.shape, strict=True)]
    halves = [
        [(slice(by, None), slice(-by)), (slice(by), slice(-by, None))] if by else [(slice(None),) * 2]
        for by in cuts
    ]
    for pairs in itertools.product(*halves):
        to, start = ((*(pair[k] for pair in pairs), ...) for k in range(2))
        copy_into(view(operator.getitem, result, to), view(operator.getitem, array, start))
    return result


@form_of(np.tile)
def _tile(array: Array, repetitions: Sequence[int]) -> Array:
    rank = max(array.ndim, len(repetitions))
    pairs = list(zip(*((1,) * (rank - len(x)) + tuple(x) for x in (repetitions, array.shape)), strict=True))
    spread = reshape(array, [k for _, n in pairs for k in (1, n)])
    return merged(dense_copy(broadcast(spread, sum(pairs, ()))), tuple(times * n for times, n in pairs))


@form_of(np.repeat)
def _repeat(array: Array, repeats: Any, axis: int | None = None) -> Array:
    if axis is None or not array.ndim:
        array, axis = ravel(array), axis or 0
    axis = normalize_axis_index(axis, array.ndim)
    before, n, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
    if np.size(repeats) != 1:
        if type(repeats) is Array:
            counts = astype(repeats, np.int64, casting="same_kind", copy=False)
            sources = call(_sources, broadcast(counts, (n,)))
        else:
            sources = np.arange(n).repeat(repeats)
        return call(np.take, array, sources, axis=axis)
    if (times := operator.index(np.asarray(repeats).item())) < 0:
        raise ArgumentError("repeats may not contain negative values.")
    copies = broadcast(view(np.expand_dims, array, axis + 1), (*before, n, times, *after))
    return merged(dense_copy(copies), (*before, n * times, *after))


def _sources(counts: Any) -> Any:
    return call(np.repeat, call(np.arange, counts.shape[0]), counts)


@form_of(np.meshgrid)
def _meshgrid(*vectors: Array, indexing: str = "xy") -> tuple[Array, ...]:
    grids = np.meshgrid(*map(stand_in, vectors), indexing=indexing, sparse=True, copy=False)  # type: ignore[call-overload]
    shape = np.broadcast_shapes(*(x.shape for x in grids))
    return tuple(
        dense_copy(broadcast(reshape(x, grid.shape), shape)) for x, grid in zip(vectors, grids, strict=True)
    )


@form_of(np.tril)
def _tril(array: Array, k: int = 0) -> Array:
    return where(_is_below(array, k), array, array.dtype.type(0))


@form_of(np.triu)
def _triu(array: Array, k: int = 0) -> Array:
    return where(_is_below(array, k - 1), array.dtype.type(0), array)


def _is_below(array: Array, k: int) -> Array:
    rows, columns = array.shape[-2:]
    return call(np.greater_equal, placed(np.arange(rows)[:, None] + k, array.device), np.arange(columns))
