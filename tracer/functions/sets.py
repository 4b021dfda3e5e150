"""Results whose length the data decide: the places that are not zero, and the distinct values."""

import math
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError
from fusecl.ir.sizes import greatest
from fusecl.tracer.arrays.array import as_columns, as_node, wrap, wrap_ordered
from fusecl.tracer.arrays.compaction import compacted, flagged_positions
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    Array,
    array_of,
    axis_tuple,
    flat,
    fresh,
    gather_axis,
    one_axis,
    positions,
)


def _where(flags: Array, values: Array) -> Array:
    return wrap(compacted(as_node(values), as_node(flags), 0))


def _at(values: Array, index: Array) -> Array:
    """Rows whose indices are known to be in range."""
    rows = as_node(values)
    return wrap(gather_axis(rows, 0, build.reshape(as_node(index), (index.size, *[1] * (rows.ndim - 1)))))


@implements(np.flatnonzero)
def flatnonzero(a: Array) -> Array:
    return wrap(flagged_positions(flat(as_node(a, bool))))


def _coordinates(a: Array) -> list[Array]:
    place, found = flatnonzero(a), list[Array]()
    for extent in a.shape[:0:-1]:
        # Positions are never negative, and a quotient of 32 bits is several times cheaper.
        narrow = np.uint32 if type(a.size) is int and a.size < 2**32 else np.uint64
        outer = fresh(fresh(place, narrow) // fresh(greatest(extent, 1), narrow), np.int64)
        place, found = outer, [place - outer * extent, *found]
    return [place, *found]


@implements(np.nonzero)
def nonzero(a: Array) -> tuple[Array, ...]:
    if not (a := array_of(a)).ndim:
        raise ArgumentError(
            "Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero()"
        )
    return as_columns(_coordinates(a))


@implements(np.argwhere)
def argwhere(a: Array) -> Array:
    if not (a := array_of(a)).ndim:
        return argwhere(a[None])[:, :0]
    return wrap_ordered(as_node(np.stack(_coordinates(a), axis=1)), (1, 0))


@implements(np.trim_zeros)
def trim_zeros(filt: Array, trim: str = "fb", axis: Any = None) -> Array:
    if (trim := trim.lower()) not in ("fb", "bf", "f", "b"):
        raise ArgumentError(f"unexpected character(s) in `trim`: {trim!r}")
    filt = array_of(filt)
    key = [slice(None)] * filt.ndim
    for k in axis_tuple(axis, filt.ndim):
        places, is_set = positions(filt.shape, k), filt != 0
        end = np.max(np.where(is_set, places + 1, 0), initial=0)
        start = np.min(np.where(is_set, places, filt.shape[k]), initial=filt.shape[k])
        key[k] = slice(start if "f" in trim else None, end if "b" in trim else None)
    return filt[tuple(key)]


def _starts_of_runs(ordered: Array, equal_nan: bool) -> Array:
    later, earlier = ordered[1:], ordered[:-1]
    differs = later != earlier
    if equal_nan and ordered.dtype.kind in "fc":
        differs &= ~np.isnan(earlier)  # They are sorted last.
    flags = wrap(build.full(ordered.shape[:1], True, bool))
    flags[1:] = np.any(differs, tuple(range(1, ordered.ndim)))
    return flags


def _inverse(order: Array, flags: Array) -> Array:
    blank, ranks = build.make("empty", dtype=order.dtype, shape=order.shape), as_node(np.cumsum(flags) - 1)
    return wrap(build.make("scatter", blank, ranks, as_node(order), combine=None, unique=True))


def _lengths_of_runs(flags: Array) -> Array:
    starts = flatnonzero(flags)
    lengths = flags.size - starts
    lengths[:-1] = starts[1:] - starts[:-1]
    return lengths


@implements(np.unique)
def unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    ar = array_of(ar)
    if axis is None or (ar.ndim == 1 and one_axis(axis, 1) == 0):
        items, axis = np.ravel(ar), None
        order = np.argsort(items)
        ordered = _at(items, order) if return_index or return_inverse else np.sort(items)
    else:
        items = np.moveaxis(ar, axis, 0)
        columns = np.reshape(items, (items.shape[0], math.prod(items.shape[1:]))).T
        order = np.lexsort(columns[::-1]) if columns.shape[0] else positions(items.shape[:1], 0)
        ordered = _at(items, order)
    flags = _starts_of_runs(ordered, equal_nan and axis is None)
    results = [_where(flags, ordered) if axis is None else np.moveaxis(_where(flags, ordered), 0, axis)]
    if return_index:
        results.append(_where(flags, order))
    if return_inverse:
        results.append(np.reshape(_inverse(order, flags), ar.shape if axis is None else order.shape))
    if return_counts:
        results.append(_lengths_of_runs(flags))
    return tuple(results) if results[1:] else results[0]


def _register_unique(function: Any, *wanted: bool) -> None:
    @implements(function)
    def standard(x: Array) -> Any:
        results = unique(x, *wanted, equal_nan=False)
        return type(function(np.zeros(0)))(*results) if wanted else results


_register_unique(np.unique_values)
_register_unique(np.unique_inverse, False, True)
_register_unique(np.unique_counts, False, False, True)
_register_unique(np.unique_all, True, True, True)


def _distinct(a: Array, assume_unique: bool) -> Array:
    return np.ravel(array_of(a)) if assume_unique else unique(a)


@implements(np.union1d)
def union1d(ar1: Array, ar2: Array) -> Array:
    return unique(np.concatenate([np.ravel(array_of(x)) for x in (ar1, ar2)]))


def _equals_next(ordered: Array) -> Array:
    flags = np.zeros_like(ordered, bool)
    flags[:-1] = ordered[1:] == ordered[:-1]
    return flags


@implements(np.intersect1d)
def intersect1d(ar1: Array, ar2: Array, assume_unique: bool = False, return_indices: bool = False) -> Any:
    if not return_indices:
        ordered = np.sort(np.concatenate([_distinct(x, assume_unique) for x in (ar1, ar2)]))
        return _where(_equals_next(ordered), ordered)
    pairs = [
        (x, positions(x.shape, 0)) if assume_unique else unique(x, True)
        for x in (_distinct(ar1, True), _distinct(ar2, True))
    ]
    values, indices = (np.concatenate(parts) for parts in zip(*pairs, strict=True))
    order = np.argsort(values)
    places = flatnonzero(_equals_next(_at(values, order)))
    first, second = _at(order, places), _at(order, places + 1)
    return _at(values, first), _at(indices, first), _at(indices, second)


@implements(np.setxor1d)
def setxor1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Array:
    ordered = np.sort(np.concatenate([_distinct(x, assume_unique) for x in (ar1, ar2)]))
    return _where(_starts_of_runs(ordered, equal_nan=False) & ~_equals_next(ordered), ordered)


@implements(np.setdiff1d)
def setdiff1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Array:
    values = _distinct(ar1, assume_unique)
    return _where(np.isin(values, ar2, invert=True), values)
