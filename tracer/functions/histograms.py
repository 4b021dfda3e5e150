"""Counting into bins."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from fusecl.ir.primitives.reduction import identity
from fusecl.ir.sizes import is_counted, on_device, shapes_agree
from fusecl.tracer.arrays.array import as_node, holds_traced, result_type, wrap
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    Array,
    array_of,
    fresh,
    inexact,
    integer,
    require_all,
    unbounded,
    working,
)
from fusecl.tracer.functions.sorting import reordered

_MOST_GUESSED_EDGES = 2**20
"""With more, float32 could miss a bin by more than one."""


def _totals(index: Array, values: Array, length: int) -> Array:
    """The sum of `values` in each bin."""
    addends = build.broadcast(as_node(values, working(values.dtype)), index.shape)
    zeros = build.full((length,), 0, addends.dtype)
    return wrap(build.make("scatter", zeros, addends, as_node(index, np.int64), combine="add", unique=False))


@implements(np.bincount)
def bincount(x: Array, /, weights: Array = None, minlength: int = 0) -> Array:
    index, length = array_of(x), integer(minlength)
    if index.dtype.kind not in "biu":
        raise DTypeError(f"np.bincount counts integers, not {index.dtype}. Use .astype(int)")
    if index.ndim != 1 or (weights is not None and not shapes_agree(np.shape(weights), index.shape)):
        raise ShapeError("np.bincount takes a vector, and weights of the same length")
    if length < 0:
        raise ArgumentError("'minlength' must not be negative")
    if not holds_traced(x):
        length = np.bincount(x, minlength=length).size
    elif length:
        message = f"np.bincount needs values from 0 to minlength - 1 = {length - 1}. Raise minlength"
        require_all((index >= 0) & (index < length), message)
    elif is_counted(index.size) or index.size:
        require_all(index >= 0, "np.bincount takes no negative values")
        length = unbounded(
            np.max(fresh(index, np.int64), initial=-1) + 1, "np.bincount's result with no minlength"
        )
    return _totals(index, fresh(1) if weights is None else fresh(weights, np.float64), length)


def _edges(values: Array, bins: Any, limits: Any, in_dtype_of_values: bool) -> Array:
    if isinstance(bins, str):
        raise UnsupportedError(
            f"the shape of a histogram with bins={bins!r} depends on the data. "
            "Pass a number of bins, or their edges"
        )
    if np.ndim(bins):
        return fresh(bins if holds_traced(bins) else np.histogram_bin_edges([], bins))
    if integer(bins) < 1:
        raise ArgumentError("`bins` must be positive, when an integer")
    if limits is None and is_counted(values.size):
        is_empty = on_device(values.size) == 0
        extremes = ((np.min, "minimum"), (np.max, "maximum"))
        found = (extreme(values, initial=identity(name, values.dtype)) for extreme, name in extremes)
        limits = [np.where(is_empty, default, x)[()] for default, x in enumerate(found)]
    elif limits is None:
        limits = (np.min(values), np.max(values)) if values.size else (0, 1)
    if not holds_traced(limits):
        example = np.empty(0, values.dtype if in_dtype_of_values else inexact(result_type(*limits)))
        return fresh(np.histogram_bin_edges(example, bins, limits))
    low, high = limits
    require_all(np.isfinite(fresh(low)) & np.isfinite(high), "the range of a histogram is not finite")
    dtype = inexact(result_type(low, high, values)) if in_dtype_of_values else None
    margin = (low == high) * fresh(0.5, inexact(result_type(low, high)))
    return fresh(np.linspace(low - margin, high + margin, bins + 1), dtype)


def _bin_of(values: Array, edges: Array, are_even: bool) -> Array:
    """For the values that lie within the edges."""
    if not are_even or edges.size > _MOST_GUESSED_EDGES or edges.dtype == np.float16:
        return np.searchsorted(edges[1:-1], values, "right")
    # Arithmetic finds the bin or its neighbour, and the edges decide. Halves cannot overflow.
    last, low, high = edges.size - 2, edges[0] / 2, edges[-1] / 2
    place = (fresh(values, edges.dtype) / 2 - low) / (high - low) * (last + 1)
    guess = fresh(np.where(place < last, np.maximum(place, 0), last), np.int32)
    left, right = (reordered(x, fresh(guess, np.int64), 0) for x in (edges[:-1], edges[1:]))
    return fresh(guess - (values < left) + ((values >= right) & (guess < last)), np.int64)


def _counts(samples: list[Array], edges: list[Array], bins: Sequence[Any], weights: Array) -> Array:
    """Bins include their left edge, and the last its right one too."""
    index, inside, shape = fresh(0), fresh(True), tuple(bounds.size - 1 for bounds in edges)
    for values, bounds, n, given in zip(samples, edges, shape, bins, strict=True):
        index = index * n + _bin_of(values, bounds, are_even=not np.ndim(given))
        inside = inside & (values >= bounds[0]) & (values <= bounds[-1])
    totals = _totals(np.where(inside, index, -1), weights, math.prod(shape))
    return fresh(np.reshape(totals, shape), weights.dtype)


def _weights(weights: Array, shape: tuple[int, ...]) -> Array:
    if weights is not None and not shapes_agree(np.shape(weights), shape):
        raise ShapeError(f"weights of shape {np.shape(weights)} do not fit samples of shape {shape}")
    return fresh(1) if weights is None else np.ravel(array_of(weights))


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Array, bins: Any = 10, range: Any = None, weights: Array = None) -> Array:
    _weights(weights, np.shape(a))
    return _edges(array_of(a), bins, range, True)


@implements(np.histogram)
def histogram(
    a: Array, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None
) -> tuple[Array, Array]:
    a = array_of(a)
    edges = _edges(a, bins, range, True)
    counts = _counts([np.ravel(a)], [edges], [bins], _weights(weights, a.shape))
    return counts / fresh(np.diff(edges), np.float64) / np.sum(counts) if density else counts, edges


@implements(np.histogramdd)
def histogramdd(
    sample: Array, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None
) -> tuple[Array, list[Array]]:
    rows = array_of(sample)
    columns = list(np.atleast_2d(rows if isinstance(sample, list | tuple) else np.transpose(rows)))
    bins = [bins] * len(columns) if np.isscalar(bins) else bins
    limits = [None] * len(columns) if range is None else range
    if not len(bins) == len(limits) == len(columns):
        raise ShapeError(f"bins and range need one entry for each of the {len(columns)} dimensions")
    edges = [_edges(*entry, False) for entry in zip(columns, bins, limits, strict=True)]
    counts = fresh(_counts(columns, edges, bins, _weights(weights, columns[0].shape)), np.float64)
    if density:
        counts = counts / np.sum(counts)
        for widths in np.meshgrid(*map(np.diff, edges), indexing="ij", sparse=True):
            counts = counts / widths
    return counts, edges


@implements(np.histogram2d)
def histogram2d(
    x: Array, y: Array, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None
) -> tuple[Array, ...]:
    bins = bins if np.isscalar(bins) or len(bins) == 2 else [bins, bins]
    counts, edges = histogramdd([x, y], bins, range, density, weights)
    return counts, *edges
