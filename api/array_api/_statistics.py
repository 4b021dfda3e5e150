"""Reductions and running totals."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusecl.array_api._calls import Axes, call
from fusecl.array_api._creation import full
from fusecl.array_api._data_types import DType
from fusecl.ir.errors import ArgumentError


def all(x: Any, /, *, axis: Axes = None, keepdims: bool = False) -> Any:
    return call(np.all, x, axis=axis, keepdims=keepdims)


def any(x: Any, /, *, axis: Axes = None, keepdims: bool = False) -> Any:
    return call(np.any, x, axis=axis, keepdims=keepdims)


def argmax(x: Any, /, *, axis: int | None = None, keepdims: bool = False) -> Any:
    return call(np.argmax, x, axis=axis, keepdims=keepdims)


def argmin(x: Any, /, *, axis: int | None = None, keepdims: bool = False) -> Any:
    return call(np.argmin, x, axis=axis, keepdims=keepdims)


def count_nonzero(x: Any, /, *, axis: Axes = None, keepdims: bool = False) -> Any:
    return call(np.count_nonzero, x, axis=axis, keepdims=keepdims)


def max(x: Any, /, *, axis: Axes = None, keepdims: bool = False) -> Any:
    return call(np.max, x, axis=axis, keepdims=keepdims)


def mean(x: Any, /, *, axis: Axes = None, keepdims: bool = False) -> Any:
    return call(np.mean, x, axis=axis, keepdims=keepdims)


def min(x: Any, /, *, axis: Axes = None, keepdims: bool = False) -> Any:
    return call(np.min, x, axis=axis, keepdims=keepdims)


def prod(x: Any, /, *, axis: Axes = None, dtype: DType | None = None, keepdims: bool = False) -> Any:
    return call(np.prod, _as(x, dtype), axis=axis, dtype=dtype, keepdims=keepdims)


def sum(x: Any, /, *, axis: Axes = None, dtype: DType | None = None, keepdims: bool = False) -> Any:
    return call(np.sum, _as(x, dtype), axis=axis, dtype=dtype, keepdims=keepdims)


def std(x: Any, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> Any:
    return call(np.std, x, axis=axis, ddof=correction, keepdims=keepdims)


def var(x: Any, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> Any:
    return call(np.var, x, axis=axis, ddof=correction, keepdims=keepdims)


def _as(x: Any, dtype: DType | None) -> Any:
    return x if dtype is None else call(np.astype, x, dtype, copy=False)


def _running(
    function: Any, identity: int, x: Any, axis: int | None, dtype: DType | None, has_initial: bool
) -> Any:
    if axis is None and x.ndim > 1:
        raise ArgumentError("axis must be given for an array of more than one dimension")
    totals = call(function, _as(x, dtype), axis=axis or 0, dtype=dtype)
    if not has_initial:
        return totals
    axis = normalize_axis_index(axis or 0, totals.ndim)
    shape = (*totals.shape[:axis], 1, *totals.shape[axis + 1 :])
    return call(
        np.concatenate, [full(shape, identity, dtype=totals.dtype, device=totals.device), totals], axis=axis
    )


def cumulative_sum(
    x: Any, /, *, axis: int | None = None, dtype: DType | None = None, include_initial: bool = False
) -> Any:
    return _running(np.cumsum, 0, x, axis, dtype, include_initial)


def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: DType | None = None, include_initial: bool = False
) -> Any:
    return _running(np.cumprod, 1, x, axis, dtype, include_initial)


def diff(x: Any, /, *, axis: int = -1, n: int = 1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ArgumentError(f"order must be non-negative but got {n}")
    before = (slice(None),) * normalize_axis_index(axis, x.ndim)
    if n and (prepend is not None or append is not None):
        x = call(np.concatenate, [piece for piece in (prepend, x, append) if piece is not None], axis=axis)
    for _ in range(n):
        x = call(np.not_equal if x.dtype == bool else np.subtract, x[*before, 1:], x[*before, :-1])
    return x
