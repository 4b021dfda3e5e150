"""Choosing between values, element by element."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, DTypeError, ShapeError
from fusecl.ir.sizes import agree, is_counted, is_one, on_device
from fusecl.tracer.arrays.array import as_node, assign, fitted, is_weak, result_type, wrap
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    UNSET,
    Array,
    array_of,
    check_cast,
    cycled,
    fresh,
    given,
    is_empty,
    mask_of,
    require_all,
    stretched,
    target_of,
)


@implements(np.where)
def where(condition: Array, x: Array = None, y: Array = None, /) -> Array:
    if x is None and y is None:
        return np.nonzero(condition)
    if x is None or y is None:
        raise ArgumentError("either both or neither of x and y should be given")
    dtype = result_type(x, y)
    # Unlike a ufunc, np.where wraps a Python integer that is out of range.
    values = (as_node(np.asarray(v).astype(dtype) if type(v) is int else v, dtype) for v in (x, y))
    return wrap(build.make("select", as_node(condition, bool), *values))


@implements(np.select)
def select(condlist: Sequence[Array], choicelist: Sequence[Array], default: Array = 0) -> Array:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ArgumentError("np.select takes as many choices as conditions, and at least one")
    result = fresh(default, result_type(*choicelist, default))
    for condition, value in reversed(list(zip(condlist, choicelist, strict=True))):
        if result_type(condition).kind != "b":
            raise DTypeError("the conditions of np.select must be bools")
        result = where(condition, value, result)
    return result


@implements(np.piecewise)
def piecewise(x: Array, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    x = array_of(x)
    conditions = (
        list(condlist) if isinstance(condlist, list | tuple) or condlist.ndim > x.ndim else [condlist]
    )
    if len(funclist) - len(conditions) not in (0, 1):
        raise ArgumentError(f"{len(conditions)} conditions need as many functions, or one more")
    values = [fresh(f(fresh(x), *args, **kw) if callable(f) else f, x.dtype) for f in funclist]
    result = values[-1] if len(values) > len(conditions) else np.zeros_like(x)
    for condition, value in zip(conditions, values, strict=False):
        result = where(condition, value, result)
    return fresh(np.broadcast_to(result, x.shape))


@implements(np.clip)
def clip(
    a: Array,
    a_min: Array = UNSET,
    a_max: Array = UNSET,
    out: Any = None,
    *,
    min: Array = UNSET,
    max: Array = UNSET,
    **kwargs: Any,
) -> Array:
    if (a_min is not UNSET or a_max is not UNSET) and (min is not UNSET or max is not UNSET):
        raise ArgumentError("np.clip takes either a_min and a_max, or min and max")
    a, low, high = array_of(a), a_min if min is UNSET else min, a_max if max is UNSET else max
    if a.dtype.kind in "iu":
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    a = fresh(a, result_type(a, *filter(given, (low, high))))
    if given(high):
        return np.minimum(np.maximum(a, low) if given(low) else a, high, out=out, **kwargs)
    return np.maximum(a, low, out=out, **kwargs) if given(low) else np.positive(a, out=out, **kwargs)


@implements(np.copyto)
def copyto(dst: Array, src: Array, casting: str = "same_kind", where: Any = True) -> None:
    target = target_of(dst)
    check_cast(result_type(src, target) if is_weak(src) else result_type(src), target.dtype, casting)
    value = fitted(as_node(src, target.dtype), target.shape)
    if where is not True:
        value = build.make("select", stretched(mask_of(where), target.shape), value, as_node(target))
    assign(target, value)


def _mask_like(mask: Array, target: Array) -> Array:
    mask = fresh(mask, bool)
    if not agree(mask.size, target.size):
        raise ShapeError(f"the mask has {mask.size} elements, but the array has {target.size}")
    return np.reshape(mask, target.shape)


@implements(np.putmask)
def putmask(a: Array, /, mask: Array, values: Array) -> None:
    target = target_of(a)
    mask, values = _mask_like(mask, target), fresh(values, target.dtype)
    if not is_empty(values):
        mask = mask & (on_device(values.size) > 0) if is_counted(values.size) else mask
        values = np.reshape(values, ()) if is_one(values.size) else np.resize(values, target.shape)
        copyto(target, values, where=mask)


@implements(np.place)
def place(arr: Array, mask: Array, vals: Array) -> None:
    target = target_of(arr)
    mask, values = _mask_like(mask, target), fresh(vals, target.dtype)
    if is_counted(values.size) or is_empty(values):
        require_all(~mask | (on_device(values.size) > 0), "Cannot insert from an empty array!")
    copyto(target, cycled(values, np.reshape(np.cumsum(mask) - 1, target.shape)), where=mask)
