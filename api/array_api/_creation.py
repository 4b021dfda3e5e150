"""Making arrays. Inside a compiled function they are on its device, whatever `device` says."""

import operator
from typing import Any

import numpy as np

from fusecl import placement
from fusecl.arguments import is_tensor, tensor_values
from fusecl.array_api._calls import Shape, call, is_eager
from fusecl.array_api._data_types import DType, astype, has_doubles
from fusecl.eager.calls import device_of, on_host, placed
from fusecl.eager.views import broadcast, reshape
from fusecl.ir.errors import ArgumentError
from fusecl.runtime.array import Array, Role, dense_copy
from fusecl.runtime.device import Device, choose_device
from fusecl.tracer.arrays.constants import checked_dtype, refuse_subclass
from fusecl.tracer.arrays.surface import leaves_of

_NARROWER = {"d": np.float32, "D": np.complex64}


def from_host(function: Any, /, *args: Any, dtype: DType | None, device: Any, **options: Any) -> Any:
    """What NumPy makes of some numbers, on the device. Its default dtypes are that device's."""
    if not is_eager():
        return (
            call(function, *args, **options)
            if dtype is None
            else call(function, *args, dtype=dtype, **options)
        )
    device, values = choose_device(device), function(*on_host(args), dtype=dtype, **options)
    if dtype is None and not has_doubles(device):
        values = values.astype(_NARROWER.get(values.dtype.char, values.dtype), copy=False)
    return placed(values, device)


def asarray(
    obj: Any, /, *, dtype: DType | None = None, device: Device | None = None, copy: bool | None = None
) -> Any:
    """Values on the host are copied. With `copy=False` a CPU shares their memory."""
    if not is_eager():
        return call(np.asarray, obj, dtype=dtype, copy=copy)
    device = device_of(leaves_of([obj])) if device is None else choose_device(device)
    if type(obj) is Array:
        result = astype(obj, obj.dtype if dtype is None else dtype, copy=False, device=device)
        if copy is False and result is not obj:
            raise ArgumentError("another dtype or device takes a copy, but copy is False")
        if result._role is Role.SCALAR and copy is not False:
            return reshape(result, ())
        return astype(result, result.dtype) if copy and result is obj else result
    refuse_subclass(obj)
    obj = tensor_values(obj) if is_tensor(obj) else obj
    if copy is False:
        values = np.asarray(obj, dtype, copy=False)
        checked_dtype(values.dtype)
        return placement.adopted(values, device, copy)
    return from_host(
        np.asarray, obj, dtype=getattr(obj, "dtype", None) if dtype is None else dtype, device=device
    )


def from_dlpack(x: Any, /, *, device: Device | None = None, copy: bool | None = None) -> Any:
    return placement.from_dlpack(x, device=device, copy=copy) if is_eager() else asarray(x, copy=copy)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DType | None = None,
    device: Device | None = None,
) -> Any:
    bounds = (0, start) if stop is None else (start, stop)
    return from_host(np.arange, *bounds, step, dtype=dtype, device=device)


def linspace(
    start: complex,
    stop: complex,
    /,
    num: int,
    *,
    dtype: DType | None = None,
    device: Device | None = None,
    endpoint: bool = True,
) -> Any:
    return from_host(np.linspace, start, stop, num, endpoint=endpoint, dtype=dtype, device=device)


def full(
    shape: int | Shape, fill_value: complex, *, dtype: DType | None = None, device: Device | None = None
) -> Any:
    if not is_eager():
        return call(np.full, shape, fill_value, dtype=dtype)
    shape = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    return dense_copy(broadcast(asarray(fill_value, dtype=dtype, device=device), shape))


def zeros(shape: int | Shape, *, dtype: DType | None = None, device: Device | None = None) -> Any:
    return full(shape, 0.0, dtype=dtype, device=device)


def ones(shape: int | Shape, *, dtype: DType | None = None, device: Device | None = None) -> Any:
    return full(shape, 1.0, dtype=dtype, device=device)


def empty(shape: int | Shape, *, dtype: DType | None = None, device: Device | None = None) -> Any:
    return zeros(shape, dtype=dtype, device=device)


def full_like(
    x: Any, /, fill_value: complex, *, dtype: DType | None = None, device: Device | None = None
) -> Any:
    device = x.device if device is None and type(x) is Array else device
    return full(x.shape, fill_value, dtype=x.dtype if dtype is None else dtype, device=device)


def zeros_like(x: Any, /, *, dtype: DType | None = None, device: Device | None = None) -> Any:
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Any, /, *, dtype: DType | None = None, device: Device | None = None) -> Any:
    return full_like(x, 1, dtype=dtype, device=device)


def empty_like(x: Any, /, *, dtype: DType | None = None, device: Device | None = None) -> Any:
    return zeros_like(x, dtype=dtype, device=device)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DType | None = None,
    device: Device | None = None,
) -> Any:
    return from_host(np.eye, n_rows, n_cols, k, dtype=dtype, device=device)


def meshgrid(*arrays: Any, indexing: str = "xy") -> tuple[Any, ...]:
    return tuple(call(np.meshgrid, *arrays, indexing=indexing))


def tril(x: Any, /, *, k: int = 0) -> Any:
    return call(np.tril, x, k)


def triu(x: Any, /, *, k: int = 0) -> Any:
    return call(np.triu, x, k)
