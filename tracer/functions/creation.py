"""Questions about an array's type, and new arrays made after the pattern of others."""

import math
import operator
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError
from fusecl.ir.sizes import formula_of, greatest, is_counted, is_size, on_device
from fusecl.tracer.arrays.array import as_node, fitted, is_traced, result_type, wrap, wrap_ordered
from fusecl.tracer.arrays.constants import checked_dtype
from fusecl.tracer.arrays.methods import order_for
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    Array,
    array_of,
    axis_tuple,
    choice,
    fresh,
    inexact,
    integer,
    integers,
    of_rank,
    positions,
    require_all,
    require_at_least,
    stand_in,
)


def _register_question(function: Any, like: Any) -> None:
    @implements(function)
    def question(*args: Any, **kwargs: Any) -> Any:
        def typed(value: Any) -> Any:
            return like(value) if is_traced(value) else value

        return function(*map(typed, args), **{key: typed(x) for key, x in kwargs.items()})


for _function in (np.iscomplexobj, np.isrealobj, np.can_cast, np.common_type):
    _register_question(_function, of_rank)
for _maker in (np.tril_indices_from, np.triu_indices_from, np.diag_indices_from):
    _register_question(_maker, stand_in)
implements(np.result_type)(result_type)
implements(np.shape)(lambda a: _typed(a).shape)
implements(np.ndim)(lambda a: _typed(a).ndim)


def _typed(a: Array) -> Any:
    return a if is_traced(a) else as_node(a)


@implements(np.size)
def size(a: Array, axis: Any = None) -> int:
    shape = _typed(a).shape
    return math.prod(shape[k] for k in axis_tuple(axis, len(shape)))


def checked_shape(shape: Any) -> tuple[int, ...]:
    for n in (lengths := integers(shape)):
        if is_counted(n) and formula_of(n).range()[0] < 0:
            require_all(on_device(n) >= 0, "negative dimensions are not allowed")
        elif not is_counted(n) and n < 0:
            raise ArgumentError("negative dimensions are not allowed")
    return tuple(greatest(n, 0) for n in lengths)


@implements(np.full)
def full(shape: Any, fill_value: Array, dtype: Any = None, order: str = "C", *, device: Any = None) -> Array:
    choice("device", device, ("cpu", None))
    choice("order", order, ("C", "F"))
    value = fitted(as_node(fill_value, dtype), checked_shape(shape))
    return wrap_ordered(value, range(value.ndim)[:: 1 if order == "C" else -1])


def _register_uniform(value: int, *functions: Any) -> None:
    @implements(*functions)
    def uniform(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Array:
        return full(shape, value, np.dtype(dtype), order, device=device)


_register_uniform(0, np.zeros, np.empty)
_register_uniform(1, np.ones)


@implements(np.arange)
def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None) -> Array:
    """For run-time sizes. With floats the length depends on rounding, so NumPy is asked."""
    choice("device", device, ("cpu", None))
    bounds = (*((0, start) if stop is None else (start, stop)), 1 if step is None else step)
    if any(result_type(x).kind not in "iu" for x in bounds):
        return fresh(
            np.arange(
                *(float(x) if is_traced(x) else int(x) if is_size(x) else x for x in bounds), dtype=dtype
            )
        )
    start, stop, step = integer(bounds[0]), integer(bounds[1]), operator.index(bounds[2])
    length = greatest((stop - start + step - (1 if step > 0 else -1)) // step, 0)
    return fresh(positions((length,), 0) * step + start, dtype)


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Array:
    shape = checked_shape((N, N if M is None else M))
    return fresh(positions(shape, 0) + k == positions(shape, 1), dtype)


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Array:
    return eye(n, dtype=np.dtype(dtype))


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Array:
    shape = checked_shape((N, N if M is None else M))
    return fresh(positions(shape, 0) + k >= positions(shape, 1), dtype)


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    shape = checked_shape(dimensions)
    axes = [fresh(positions(shape, k), dtype) for k in range(len(shape))]
    return tuple(axes) if sparse else np.stack([np.broadcast_to(x, shape) for x in axes])


@implements(np.copy)
def copy(a: Array, order: Any = "K", subok: bool = False) -> Array:
    return wrap_ordered(as_node(a), order_for(a, order))


@implements(np.astype)
def astype(x: Array, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Array:
    choice("device", device, ("cpu", None))
    return x.astype(dtype, copy=copy)


@implements(np.full_like)
def full_like(
    a: Array,
    fill_value: Array,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    choice("device", device, ("cpu", None))
    shape = a.shape if shape is None else checked_shape(shape)
    value = fitted(as_node(fill_value, a.dtype if dtype is None else dtype), shape)
    return wrap_ordered(value, order_for(a if len(shape) == a.ndim else wrap(value), order))


def _register_filled(value: int, *functions: Any) -> None:
    @implements(*functions)
    def filled(
        a: Array,
        dtype: Any = None,
        order: Any = "K",
        subok: bool = True,
        shape: Any = None,
        *,
        device: Any = None,
    ) -> Array:
        return full_like(a, value, dtype, order, subok, shape, device=device)


_register_filled(0, np.zeros_like, np.empty_like)
_register_filled(1, np.ones_like)


def _steps(start: Array, stop: Array, num: int, endpoint: bool) -> tuple[Array, Array]:
    """Evenly spaced values along a new first axis, and their spacing."""
    require_at_least(num := integer(num), 0, f"Number of samples, {num}, must be non-negative", ArgumentError)
    num = greatest(num, 0)
    dtype = inexact(result_type(start, stop))
    start, stop = fresh(start, dtype), fresh(stop, dtype)
    span, gaps = stop - start, num - bool(endpoint)
    index = positions((num, *span.shape), 0)
    if is_counted(num):
        step, is_last = (
            span / np.maximum(gaps, 1).astype(dtype),
            (index == gaps) & (index > 0) & bool(endpoint),
        )
        return np.where(is_last, stop, fresh(index, dtype) * step + start), np.where(
            on_device(gaps) > 0, step, np.nan
        )
    step = span / gaps if gaps > 0 else np.nan
    values = fresh(index, dtype) * (step if gaps > 0 else span) + start
    return np.where(index == gaps, stop, values) if gaps > 0 and endpoint else values, step


def _placed(values: Array, axis: int, dtype: Any) -> Array:
    return fresh(np.moveaxis(values, 0, axis), None if dtype is None else checked_dtype(dtype))


@implements(np.linspace)
def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    choice("device", device, ("cpu", None))
    values, step = _steps(start, stop, num, endpoint)
    values = _placed(np.floor(values) if np.issubdtype(dtype, np.integer) else values, axis, dtype)
    return (values, step) if retstep else values


@implements(np.logspace)
def logspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    base: Array = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    exponents, _ = _steps(start, stop, num, endpoint)
    exponents = np.expand_dims(exponents, tuple(range(1, np.ndim(base) - exponents.ndim + 2)))
    return _placed(np.power(base, exponents), axis, dtype)


@implements(np.geomspace)
def geomspace(
    start: Array, stop: Array, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Array:
    wide = np.result_type(
        array_of(start).dtype, array_of(stop).dtype, np.float64 if dtype is None else dtype, 1.0
    )
    start, stop = fresh(start, wide), fresh(stop, wide)
    sign = np.sign(start)
    values = sign * logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint)
    index = positions(values.shape, 0)
    values = np.where(index == num - 1, stop, values) if endpoint else values
    return _placed(np.where(index == 0, start, values), axis, dtype)
