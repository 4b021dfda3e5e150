"""Checks and conversions that are the same for traced arrays and NumPy arrays."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, AxisError, DTypeError, ShapeError
from fusecl.ir.graph import DType
from fusecl.ir.primitives.contraction import is_byte
from fusecl.ir.sizes import is_size
from fusecl.tracer.arrays.array import as_traced, is_traced, wrap
from fusecl.tracer.arrays.padded import whole
from fusecl.tracer.trace import operation

Tensor = Any
"""A NumPy array or a traced array."""

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def one_operation(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Give the caller's line to the nodes and the errors of `function`."""

    @functools.wraps(function)
    def located(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        with operation():
            return function(*args, **kwargs)

    return located


def tensor(value: Any, name: str, kinds: str = "iuf") -> Tensor:
    """`value` as an array whose dtype is of one of these NumPy kinds."""
    value = whole(value)
    array = as_traced(value) if is_traced(value) else np.asarray(value)
    if array.dtype.kind not in kinds:
        words = {"b": "bool", "i": "integer", "f": "float", "c": "complex"}
        allowed = " or ".join(word for kind, word in words.items() if kind in kinds)
        raise DTypeError(f"{name} has dtype {array.dtype}, but must be {allowed}. Convert it with astype")
    return array


def counting(n: int) -> Tensor:
    """`np.arange(n)`, also for a run-time size."""
    return wrap(build.iota((n,), 0)) if is_size(n) else np.arange(n)


def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    return x if x.dtype == dtype else x.astype(dtype)


def widened(x: Tensor) -> Tensor:
    """float16 as float32, so that a composite rounds once, at its end."""
    return cast(x, np.float32) if x.dtype == np.float16 else x


def float_dtype(*arrays: Tensor) -> DType:
    """What a NumPy float function of these arrays gives. Absent ones are None."""
    return np.result_type(np.float16, *(x.dtype for x in arrays if x is not None))


def as_float(x: Tensor) -> Tensor:
    return cast(x, np.result_type(x.dtype, np.float32))


def factors(x: Tensor, w: Tensor) -> tuple[Tensor, Tensor, DType]:
    """The operands of a sum of products as they are multiplied, and the dtype of the result."""
    if is_byte(x.dtype) and is_byte(w.dtype):
        return x, w, np.dtype(np.int32)
    dtype = np.result_type(x.dtype, w.dtype)
    return widened(cast(x, dtype)), widened(cast(w, dtype)), dtype


def per_channel(values: Any, name: str, x: Tensor, axis: int, kinds: str = "iuf") -> Tensor:
    """One value for each index along `axis` of `x`, shaped to broadcast against it."""
    values = tensor(values, name, kinds)
    if values.shape != (x.shape[axis],):
        raise ShapeError(
            f"{name} has shape {values.shape}, but must have one value a channel: shape ({x.shape[axis]},)"
        )
    return values.reshape((x.shape[axis], *(1,) * (x.ndim - axis - 1)))


def add_bias(sums: Tensor, bias: Any, axis: int, dtype: DType) -> Tensor:
    """Finish a sum of products whose result, before the bias promotes it, has `dtype`."""
    if bias is None:
        return cast(sums, dtype)
    bias = per_channel(bias, "bias", sums, axis, "iufc")
    return cast(sums + bias, np.result_type(dtype, bias.dtype))


def integer(value: Any, name: str, least: int) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
        raise ArgumentError(f"{name} must be an int of at least {least}, known when tracing; got {value!r}")
    return int(value)


def checked_axis(axis: Any, x: Tensor) -> int:
    if not isinstance(axis, int | np.integer) or not -x.ndim <= axis < x.ndim:
        raise AxisError(f"axis {axis!r} is out of bounds for array of dimension {x.ndim}")
    return int(axis) % x.ndim


def require_channels(x: Tensor, least_rank: int) -> None:
    if x.ndim < least_rank:
        raise ShapeError(
            f"x has shape {x.shape}, but must be (batch, channel, ...) with at least {least_rank} axes"
        )
