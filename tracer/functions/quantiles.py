"""Medians and quantiles, read from sorted rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir.errors import IndexingError
from fusecl.ir.sizes import is_counted, is_size, on_device
from fusecl.tracer.arrays.array import as_node, result_type
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    Array,
    array_of,
    axis_tuple,
    deliver,
    flag,
    fresh,
    inexact,
    require_all,
    require_at_least,
    working,
)
from fusecl.tracer.functions.sorting import reordered
from fusecl.tracer.functions.ufunc_calls import operand_type

_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_PICKING: dict[str, Callable[[Any, Any], Any]] = {
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1),
    "closest_observation": lambda n, q: np.rint(n * q) - 1,
}
_BLENDING: dict[str, Callable[[Any, Any], Any]] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2,
    "averaged_inverted_cdf": lambda n, q: (np.floor(n * q) + np.ceil(n * q - 1)) / 2,
}


class SortedRows:
    """The reduced axes of an array as one last axis, sorted."""

    def __init__(self, a: Array, axis: Any, skip_nan: bool) -> None:
        self.axes = axis_tuple(axis, a.ndim)
        self.shape = tuple(n for k, n in enumerate(a.shape) if k not in self.axes)
        length = math.prod(a.shape[k] for k in self.axes)
        rows = np.reshape(np.moveaxis(a, self.axes, range(-len(self.axes), 0)), (*self.shape, length))
        self.rows = (
            np.full_like(rows, np.nan, inexact(a.dtype), shape=(*self.shape, 1))
            if not is_counted(length) and not length
            else np.sort(rows)
        )
        has_nan = a.dtype.kind in "fc"
        self.count = np.sum(~np.isnan(rows), -1, keepdims=True) if skip_nan and has_nan else on_device(length)
        self.is_empty = on_device(length) == 0 if is_counted(length) else None
        self.last = (
            self._picked(fresh(on_device(self.rows.shape[-1]) - 1))
            if is_size(length)
            else self.rows[..., -1:]
        )
        self.spoiled = np.isnan(self.last) if has_nan and not skip_nan else None

    def at(self, rank: Array) -> Array:
        """The values of these ranks, which run along the last axis."""
        values = self._picked(np.minimum(fresh(rank, np.int64), self.count - 1))
        values = values if self.spoiled is None else np.where(self.spoiled, self.last, values)
        return values if self.is_empty is None else np.where(self.is_empty, np.nan, values)

    def _picked(self, rank: Array) -> Array:
        rank = np.maximum(rank, 0)
        return reordered(self.rows, np.expand_dims(rank, tuple(range(self.rows.ndim - rank.ndim))), -1)

    def result(self, values: Array, leading: tuple[int, ...], keepdims: Any) -> Array:
        values = np.reshape(np.moveaxis(values, -1, 0), leading + self.shape)
        return np.expand_dims(values, [k + len(leading) for k in self.axes]) if flag(keepdims) else values


def _register_median(function: Any, skip_nan: bool) -> None:
    @implements(function)
    def median(
        a: Array, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: Any = False
    ) -> Array:
        rows, dtype = SortedRows(array_of(a), axis, skip_nan), inexact(result_type(a))
        low, high = (fresh(rows.at(k // 2), working(dtype)) for k in (rows.count - 1, rows.count))
        middle = np.where(rows.count % 2 == 1, low, (low + high) / 2)
        return deliver(rows.result(fresh(middle, dtype), (), keepdims), out)


def _quantiles(rows: SortedRows, q: Array, method: str, dtype: Any) -> Array:
    if method in _PICKING:
        return rows.at(_PICKING[method](rows.count, q))
    if method in _BLENDING:
        rank = _BLENDING[method](rows.count, q)
    else:
        alpha, beta = _PLOTTING_POSITIONS[method]
        rank = rows.count * q + (alpha + q * (1 - alpha - beta)) - 1
    below = np.floor(rank)
    low, high, weight = (fresh(x, working(dtype)) for x in (rows.at(below), rows.at(below + 1), rank - below))
    return np.where(weight < 0.5, low + (high - low) * weight, high - (high - low) * (1 - weight))


def _register_quantile(function: Any, whole: int, skip_nan: bool) -> None:
    @implements(function)
    def quantile(
        a: Array,
        q: Array,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: Any = False,
    ) -> Array:
        a, levels = array_of(a), as_node(q)
        # The dtype of the result has changed between versions of NumPy, so NumPy is asked.
        kind = operand_type(q)
        if levels.op == "constant":
            fractions = levels.attrs["value"].ravel() / whole
            example = levels.attrs["value"].item() if isinstance(kind, type) else levels.attrs["value"]
        else:
            fractions = np.ravel(array_of(q)) / whole
            require_all((fractions >= 0) & (fractions <= 1), f"q must be in the range [0, {whole}]")
            example = kind(0) if isinstance(kind, type) else np.zeros(levels.shape, kind)
        dtype = function(np.ones(2, a.dtype), example, method=method).dtype
        rows = SortedRows(a, axis, skip_nan)
        if not skip_nan:
            length = math.prod(a.shape[k] for k in rows.axes)
            require_at_least(length, 1, "there is no quantile of an empty axis", IndexingError)
        values = _quantiles(rows, fractions, method, inexact(dtype))
        return deliver(rows.result(fresh(values, dtype), levels.shape, keepdims), out)


_register_median(np.median, skip_nan=False)
_register_median(np.nanmedian, skip_nan=True)
_register_quantile(np.quantile, 1, skip_nan=False)
_register_quantile(np.nanquantile, 1, skip_nan=True)
_register_quantile(np.percentile, 100, skip_nan=False)
_register_quantile(np.nanpercentile, 100, skip_nan=True)
