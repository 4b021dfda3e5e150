"""Reductions, running totals and selections along an axis."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fusecl.importers import arrays, slicing
from fusecl.importers.arrays import Tensor, cast, listed, single
from fusecl.importers.errors import ModelError
from fusecl.importers.extents import as_length, holds, is_from_data
from fusecl.importers.operators.registry import operator
from fusecl.importers.shape_tensors import tensor_of
from fusecl.ir.sizes import on_device

Axes = tuple[int, ...]
Reduction = Callable[[Tensor, Axes], Tensor]
"""It keeps the reduced axes, with extent 1."""


def _limits(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


def _sum(x: Tensor, axes: Axes) -> Tensor:
    return x.sum(axis=axes, dtype=x.dtype, keepdims=True)


def _mean(x: Tensor, axes: Axes) -> Tensor:
    count = math.prod(x.shape[axis] for axis in axes)
    if x.dtype.kind == "f":
        return _sum(x, axes) / count
    sums = x.sum(axis=axes, keepdims=True)
    return arrays.truncated_quotient(sums, tensor_of([count], sums.dtype, ()))


def _initial(x: Tensor, end: int) -> dict[str, Any]:
    """Where there may be no element."""
    return {"initial": _limits(x.dtype)[end]} if is_from_data(x.size) or not x.size else {}


def _max(x: Tensor, axes: Axes) -> Tensor:
    return x.max(axis=axes, keepdims=True, **_initial(x, 0))


def _min(x: Tensor, axes: Axes) -> Tensor:
    return x.min(axis=axes, keepdims=True, **_initial(x, 1))


def _as_floats(x: Tensor) -> Tensor:
    return cast(x, np.result_type(x.dtype, np.float32))


def _length(x: Tensor, axes: Axes) -> Tensor:
    """In floats, since the squares of integers overflow long before their root."""
    x = _as_floats(x)
    return np.sqrt(_sum(x * x, axes))


def _log_sum_exp(x: Tensor, axes: Axes) -> Tensor:
    x = _as_floats(x)
    peak = _max(x, axes)
    peak = np.where(np.isfinite(peak), peak, 0)
    return np.log(_sum(np.exp(x - peak), axes)) + peak


def _register_reduction(name: str, reduction: Reduction) -> None:
    @operator(name, static=["axes"], widen=True)
    def reduce(x: Tensor, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
        chosen = [] if axes is None else listed(axes)
        axes = normalize_axis_tuple(chosen if chosen or noop_with_empty_axes else range(x.ndim), x.ndim)
        result = reduction(x, axes)
        return result if keepdims or not axes else np.squeeze(result, axes)


_register_reduction("ReduceL1", lambda x, axes: _sum(np.abs(x), axes))
_register_reduction("ReduceL2", _length)
_register_reduction("ReduceLogSum", lambda x, axes: np.log(_sum(x, axes)))
_register_reduction("ReduceLogSumExp", _log_sum_exp)
_register_reduction("ReduceMax", _max)
_register_reduction("ReduceMean", _mean)
_register_reduction("ReduceMin", _min)
_register_reduction("ReduceProd", lambda x, axes: x.prod(axis=axes, dtype=x.dtype, keepdims=True))
_register_reduction("ReduceSum", _sum)
_register_reduction("ReduceSumSquare", lambda x, axes: _sum(x * x, axes))


def _register_search(name: str, search: Callable[..., Tensor]) -> None:
    @operator(name)
    def position(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        found = search(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - found if select_last_index else found


_register_search("ArgMax", np.argmax)
_register_search("ArgMin", np.argmin)


def _register_running(name: str, combine: np.ufunc) -> None:
    @operator(name, static=["axis"], widen=True)
    def running(x: Tensor, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        order = slice(None, None, -1 if reverse else 1)
        rows = np.moveaxis(x, single(axis), 0)[order]
        if exclusive:
            rows = np.concatenate([np.full_like(rows[:1], combine.identity), rows[:-1]])
        return np.moveaxis(combine.accumulate(rows, axis=0, dtype=x.dtype)[order], 0, single(axis))


_register_running("CumSum", np.add)
_register_running("CumProd", np.multiply)


@operator("TopK", sizes=["k"])
def top_k(x: Tensor, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Tensor, Tensor]:
    """Always sorted, which is one of the orders that `sorted=0` allows. Of equals, the first comes first."""
    k, extent = single(k), x.shape[axis]
    if is_from_data(k) or is_from_data(extent):
        holds(on_device(k) <= on_device(extent), f"k is more than the elements of axis {axis}")
    elif not 0 <= k <= extent:
        raise ModelError(f"k is {k}, but axis {axis} has {extent} elements")
    if largest:
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)
    else:
        order = np.argsort(x, axis, kind="stable")
    order = slicing.sliced(order, 0, as_length(k, extent), axis)
    return np.take_along_axis(arrays.indexable(x, order), order, axis), order
