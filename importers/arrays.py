"""Helpers on tensors that both formats need. They work on traced arrays and on NumPy's alike."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from fusecl.importers import extents
from fusecl.importers.errors import ModelError
from fusecl.importers.extents import as_length
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.sizes import has_sizes, is_counted, is_size
from fusecl.tracer.arrays.array import as_traced, is_traced

Tensor = Any
"""A NumPy array or a traced array."""

MAX_TENSOR_BYTES = 2**33


def checked_shape(shape: Sequence[int], dtype: DTypeLike) -> tuple[int, ...]:
    """A shape that comes from the file, before anything of that shape is allocated."""
    shape = tuple(map(as_length, shape))
    if any(not is_counted(n) and n < 0 for n in shape):
        raise ModelError(f"the shape {tuple(shape)} has a negative extent")
    # What a run-time size adds is checked against the device's memory by the call.
    if (
        math.prod(max(int(n), 1) for n in shape if not is_size(n)) * np.dtype(dtype).itemsize
        > MAX_TENSOR_BYTES
    ):
        raise ModelError(f"a {np.dtype(dtype)} tensor of shape {tuple(shape)} is past the limit of 8 GiB")
    return tuple(shape)


def is_known(x: Tensor) -> bool:
    """Whether the values of `x` exist now, and not only when the compiled function runs."""
    return issubclass(type(x), np.ndarray | np.generic)


def copy_beside(x: Tensor, *others: Tensor) -> Tensor:
    """A copy of `x` that `others` can index or be written into: it is traced if one of them is."""
    traced = [other for other in (x, *others) if not is_known(other)]
    return np.array(x, like=traced[0]) if traced else np.array(x)


def indexable(x: Tensor, *indices: Tensor) -> Tensor:
    return copy_beside(x, *indices) if is_known(x) and not all(map(is_known, indices)) else x


def sizable(x: Tensor, *sizes: Any) -> Tensor:
    """`x`, traced if one of `sizes` is known only at the call, since NumPy would take its present value."""
    return as_traced(x) if has_sizes(sizes) or any(map(is_traced, sizes)) else x


def filled(shape: Sequence[int], fill: Tensor) -> Tensor:
    """`fill` broadcast to `shape`."""
    shape = checked_shape(shape, fill.dtype)
    return np.broadcast_to(sizable(fill, *shape), shape)


def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    return x if x.dtype == dtype else x.astype(dtype)


def widened(x: Tensor) -> Tensor:
    """float16 as float32, so that an operator rounds once, at its end."""
    return cast(x, np.float32) if x.dtype == np.float16 else x


def listed(values: Any) -> list[Any]:
    """A static operand that files give as a scalar or as a vector."""
    return list(values) if isinstance(values, list | tuple) else [values]


def single(values: Any) -> Any:
    """A static scalar, which files may wrap in a vector."""
    (value,) = listed(values)
    return value


def choice(name: str, value: Any, options: dict[Any, Any]) -> Any:
    if value not in options:
        raise UnsupportedError(f"{name}={value!r} is not supported, only {', '.join(map(repr, options))}")
    return options[value]


def along(values: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, shaped to broadcast along `axis` of an array of this rank."""
    return values.reshape((values.size, *[1] * (rank - 1 - normalize_axis_index(axis, rank))))


def expand(x: Tensor, shape: Any) -> Tensor:
    return filled(extents.expanded_shape(x.shape, listed(shape)), x)


def truncated_quotient(a: Tensor, b: Tensor) -> Tensor:
    """Division as in C: integers round towards zero."""
    if a.dtype.kind == "f":
        return a / b
    return a // b if a.dtype.kind == "u" else (a - np.fmod(a, b)) // b


def standardized(x: Tensor, axes: tuple[int, ...], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """`x` with mean 0 and variance 1 over `axes`, its mean, and the inverse of its standard deviation."""
    mean = x.mean(axis=axes, keepdims=True)
    centred = x - mean
    inverse = 1 / np.sqrt((centred * centred).mean(axis=axes, keepdims=True) + epsilon)
    return centred * inverse, mean, inverse
