"""Elementwise functions. Axes are merged, so that one kernel serves arrays of every rank."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.eager.calls import SMALL, Function, compiled, device_of, form_of, placed, require_writeable
from fusecl.eager.views import broadcast, inverse, is_contiguous, memory_order, merged, permuted
from fusecl.ir.errors import DTypeError, ShapeError
from fusecl.runtime.array import Array, Role, copy_into, dense_copy
from fusecl.runtime.device import Device
from fusecl.runtime.views import overlap
from fusecl.tracer.arrays.constants import checked_dtype
from fusecl.tracer.arrays.surface import COMPARISONS
from fusecl.tracer.functions.ufunc_calls import ELEMENTWISE, resolve

DType = np.dtype[Any]
_WEAK = (int, float, complex)
_POWERS = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}


def _operands(values: Sequence[Any]) -> tuple[list[Any], Device]:
    """Each is an `Array` or a number."""
    device = device_of(values)
    values = [np.bool_(x) if type(x) is bool else x for x in values]
    operands = [x if type(x) in _WEAK or isinstance(x, np.generic) else placed(x, device) for x in values]
    if not any(type(x) is Array for x in operands):
        operands[0] = placed(operands[0], device)
    return operands, device


def _converted(operands: list[Any], dtypes: Sequence[DType], device: Device, is_small: bool) -> list[Any]:
    """Numbers, and small arrays, get the dtypes that they are computed in. Kernels then differ less."""
    if "fp64" not in device._target.features and any(x in (np.float64, np.complex128) for x in dtypes):
        return operands
    with np.errstate(all="ignore"):
        return [
            dtype.type(x) if type(x) is not Array else astype(x, dtype, copy=False) if is_small else x
            for x, dtype in zip(operands, dtypes, strict=True)
        ]


def _common_shape(operands: Sequence[Any]) -> tuple[int, ...]:
    shapes = [x.shape for x in operands if type(x) is Array]
    return shapes[0] if len(set(shapes)) == 1 else np.broadcast_shapes(*shapes)


def _with_merged_axes(operands: list[Any], shape: tuple[int, ...], order: list[int]) -> list[Any]:
    """Neighbouring axes are merged if the same operands are broadcast along both."""
    size, arrays = math.prod(shape), {k: x for k, x in enumerate(operands) if type(x) is Array}
    if size < SMALL or all(x.shape == shape for x in arrays.values()):
        arrays = {k: merged(permuted(broadcast(x, shape), order), (size,)) for k, x in arrays.items()}
    else:
        arrays = {
            k: permuted(merged(x, (1,) * (len(shape) - x.ndim) + x.shape), order) for k, x in arrays.items()
        }
        axes = [axis for axis, original in enumerate(order) if shape[original] > 1]
        runs = [
            list(run)
            for _, run in itertools.groupby(axes, lambda k: [x.shape[k] > 1 for x in arrays.values()])
        ]
        arrays = {
            k: merged(x, tuple(math.prod(x.shape[axis] for axis in run) for run in runs if x.size > 1))
            for k, x in arrays.items()
        }
    return [arrays.get(k, x) for k, x in enumerate(operands)]


def _mapped(function: Function, operands: list[Any], order: str | None = "K", **options: Any) -> Any:
    shape = _common_shape(operands)
    axes = memory_order([x for x in operands if type(x) is Array], order)

    def restored(result: Array) -> Array:
        result = permuted(merged(result, tuple(shape[k] for k in axes)), inverse(axes))
        return result if shape else result._as_scalar()

    result = compiled(function, *_with_merged_axes(operands, shape, axes), **options)
    return tuple(map(restored, result)) if type(result) is tuple else restored(result)


def _is_beyond(number: Any, dtype: DType) -> bool:
    return (
        type(number) is int
        and dtype.kind in "iu"
        and not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max
    )


def _apply(ufunc: np.ufunc, /, *values: Any, out: Array | None = None, **options: Any) -> Any:
    if options or (out is not None and type(out) is not Array):
        return NotImplemented
    operands, device = _operands(values)
    types: list[Any] = [type(x) if type(x) in _WEAK else x.dtype for x in operands]
    results = [None if out is None else out.dtype] * ufunc.nout
    dtypes = resolve(ufunc, None, "same_kind", *types, *results)[: ufunc.nin]
    is_power = ufunc is np.power and type(operands[1]) in (int, float) and operands[1] in _POWERS
    if is_power and dtypes[0] == types[0] and (dtypes[0].kind in "fc" or operands[1] == 2):
        return _apply(_POWERS[operands[1]], operands[0], out=out)
    shape = _common_shape(operands)
    if ufunc in COMPARISONS.values() and any(map(_is_beyond, operands, dtypes)):
        answer = ufunc(*(x if type(x) is int else x.dtype.type(0) for x in operands))
        result = dense_copy(broadcast(placed(answer, device), shape))
        return result if shape else result._as_scalar()
    operands = _converted(operands, dtypes, device, math.prod(shape) < SMALL)
    return _mapped(ufunc, operands) if out is None else _into(out, ufunc, operands)


def _into(out: Array, ufunc: np.ufunc, operands: list[Any]) -> Array:
    require_writeable(out)
    if (shape := _common_shape([*operands, out])) != out.shape:
        raise ShapeError(f"the result has the shape {shape}, which does not fit the output's {out.shape}")
    # An integer power may fail, and must then leave the array as it was.
    may_fail = ufunc is np.power and out.dtype.kind == "i"
    if out.size < SMALL or operands[0] is not out or out._place().packing or may_fail:
        copy_into(out, broadcast(astype(_mapped(ufunc, operands), out.dtype, copy=False), out.shape))
        return out
    operands[1:] = [dense_copy(x) if overlap(x, out) else x for x in operands[1:]]
    axes = memory_order([out])
    target, *others = _with_merged_axes(operands, shape, axes)
    compiled(_update, target, *others, ufunc=ufunc)
    if target._lease is not out._lease:
        copy_into(permuted(out, axes), merged(target, tuple(shape[k] for k in axes)))
    return out


def _update(target: Any, *others: Any, ufunc: np.ufunc) -> None:
    ufunc(target, *others, out=(target,))


for _ufunc in ELEMENTWISE:
    form_of(_ufunc)(functools.partial(_apply, _ufunc))


def _cast(x: Any, dtype: DType) -> Any:
    return x.astype(dtype)


@form_of(np.ndarray.astype, np.astype)
def astype(
    array: Array, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Array:
    dtype = checked_dtype(dtype)
    if array.dtype == dtype and not copy and order == "K":
        return array
    if not np.can_cast(array.dtype, dtype, casting):
        raise DTypeError(f"cannot cast from {array.dtype} to {dtype} by the rule {casting!r}")
    if array.dtype != dtype:
        result = _mapped(_cast, [array], order, dtype=dtype)
    else:
        ordered = permuted(array, axes := memory_order([array], order))
        if not copy and is_contiguous(ordered):
            return array
        result = permuted(dense_copy(ordered), inverse(axes))
    result._role = Role.SCALAR if array._role is Role.SCALAR else Role.ARRAY
    return result


@form_of(np.where)
def where(condition: Any, *choices: Any) -> Any:
    if len(choices) != 2:
        return NotImplemented
    operands, device = _operands([condition, *choices])
    dtype = np.result_type(*(x.dtype if type(x) is Array else x for x in operands[1:]))
    is_small = math.prod(_common_shape(operands)) < SMALL
    return _mapped(np.where, _converted(operands, [np.dtype(bool), dtype, dtype], device, is_small))


@form_of(np.clip)
def _clip(array: Array, low: Any = None, high: Any = None, *args: Any, **options: Any) -> Any:
    if args or options:
        return NotImplemented
    bounds = {k: x for k, x in enumerate((low, high)) if x is not None}
    bounds = {k: x for k, x in bounds.items() if not (_is_beyond(x, array.dtype) and (x > 0) == k)}
    if len(bounds) < 2:
        return (
            _apply((np.maximum, np.minimum)[min(bounds)], array, *bounds.values())
            if bounds
            else astype(array, array.dtype)
        )
    operands, device = _operands([array, low, high])
    dtype = np.result_type(*(x.dtype if type(x) is Array else x for x in operands))
    return _mapped(np.clip, _converted(operands, [dtype] * 3, device, array.size < SMALL))


@form_of(np.round)
def _round(array: Array, decimals: int = 0, out: Any = None) -> Any:
    if out is not None:
        return NotImplemented
    if array.dtype.kind in "iu" and decimals >= 0:
        return astype(array, array.dtype)
    return _mapped(np.round, [array], decimals=decimals)
