"""Sums, products, extremes and their positions, plain, cumulative and ignoring NaN."""

from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError
from fusecl.tracer.arrays.array import as_node, wrap
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    UNSET,
    Array,
    along,
    array_of,
    deliver,
    flag,
    fresh,
    one_axis,
    replaced,
    require_all,
    require_elements,
)
from fusecl.tracer.functions.ufunc_methods import accumulate, reduce


def without_nan(a: Array, substitute: Any) -> Array:
    a = array_of(a)
    return np.where(np.isnan(a), substitute, a) if substitute is not None and a.dtype.kind in "fc" else a


def _register_totals(ufunc: np.ufunc, whole: Any, running: Any, for_nan: int | None = None) -> None:
    @implements(whole)
    def total(
        a: Array,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = UNSET,
        where: Any = True,
    ) -> Array:
        return reduce(ufunc, without_nan(a, for_nan), axis, dtype, out, keepdims, initial, where)

    @implements(running)
    def running_total(a: Array, axis: Any = None, dtype: Any = None, out: Any = None) -> Array:
        x, axis = along(without_nan(a, for_nan), axis)
        return accumulate(ufunc, wrap(x), axis, dtype, out)


def _register_cumulative(ufunc: np.ufunc, function: Any) -> None:
    @implements(function)
    def cumulative(
        x: Array, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: bool = False
    ) -> Array:
        if axis is None and np.ndim(x) > 1:
            raise ArgumentError("axis is required for an array of more than one dimension")
        node, axis = along(x, axis)
        totals = as_node(accumulate(ufunc, wrap(node), axis, dtype))
        if include_initial:
            totals = build.pad(totals, replaced([(0, 0)] * node.ndim, axis, (1, 0)), ufunc.identity)
        return deliver(totals, out)


def _register_extreme(ufunc: np.ufunc, *functions: Any) -> None:
    @implements(*functions)
    def extreme(
        a: Array,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = UNSET,
        where: Any = True,
    ) -> Array:
        return reduce(ufunc, a, axis, None, out, keepdims, initial, where)


def _register_truth(ufunc: np.ufunc, function: Any) -> None:
    @implements(function)
    def truth(
        a: Array, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
    ) -> Array:
        return reduce(ufunc, a, axis, bool, out, keepdims, where=where)


def _register_position(combine: str, function: Any, for_nan: float | None = None) -> None:
    @implements(function)
    def position(a: Array, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Array:
        x = as_node(without_nan(a, for_nan))
        axes = range(x.ndim) if axis is None else [one_axis(axis, max(x.ndim, 1))]
        if not x.ndim:
            return deliver(build.constant(0, np.int64), out)
        require_elements(tuple(x.shape[k] for k in axes), f"attempt to get {combine} of an empty sequence")
        if for_nan is not None and x.dtype.kind in "fc":
            require_all(np.any(~np.isnan(array_of(a)), tuple(axes)), "All-NaN slice encountered")
        return deliver(build.reduce(x, combine, axes, flag(keepdims)), out)


_register_totals(np.add, np.sum, np.cumsum)
_register_totals(np.add, np.nansum, np.nancumsum, for_nan=0)
_register_totals(np.multiply, np.prod, np.cumprod)
_register_totals(np.multiply, np.nanprod, np.nancumprod, for_nan=1)
_register_cumulative(np.add, np.cumulative_sum)
_register_cumulative(np.multiply, np.cumulative_prod)
_register_extreme(np.maximum, np.max, np.amax)
_register_extreme(np.minimum, np.min, np.amin)
_register_extreme(np.fmax, np.nanmax)
_register_extreme(np.fmin, np.nanmin)
_register_truth(np.logical_and, np.all)
_register_truth(np.logical_or, np.any)
_register_position("argmax", np.argmax)
_register_position("argmin", np.argmin)
_register_position("argmax", np.nanargmax, for_nan=-np.inf)
_register_position("argmin", np.nanargmin, for_nan=np.inf)


@implements(np.ptp)
def ptp(a: Array, axis: Any = None, out: Any = None, keepdims: Any = False) -> Array:
    return np.subtract(np.max(a, axis, keepdims=keepdims), np.min(a, axis, keepdims=keepdims), out=out)


@implements(np.count_nonzero)
def count_nonzero(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return reduce(np.add, fresh(a, bool), axis, keepdims=keepdims)
