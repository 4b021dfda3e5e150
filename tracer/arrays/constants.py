"""Concrete values that meet traced ones become constants."""

import weakref
import zlib
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fusecl.ir import build
from fusecl.ir.errors import DTypeError
from fusecl.ir.graph import DType, Node
from fusecl.ir.region import Region
from fusecl.tracer.trace import current_trace

MASKED_ARRAY_REFUSAL = "a masked array cannot be compiled; pass its .filled() data and its .mask apart"
_LARGE = 256
"""Elements from which an array is worth sharing between its uses."""
_WORTH_COMPUTING = 2**16
"""Elements from which a regular array is computed where it is used, and not stored."""

_copies: weakref.WeakValueDictionary[Hashable, NDArray[Any]] = weakref.WeakValueDictionary()
"""The large constants that some graph still holds, by a checksum of their contents."""


def checked_dtype(dtype: DTypeLike) -> DType:
    """`dtype` in native byte order, if it can be compiled."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufc" or dtype.char in "gG":
        raise DTypeError(
            f"values of dtype {dtype} cannot be compiled; use bool, integers, float16/32/64 or complex64/128"
        )
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def refuse_subclass(value: object) -> None:
    """Refuse the arrays whose operators do not mean what ndarray's do."""
    cls = type(value)
    if cls is np.ndarray or not issubclass(cls, np.ndarray):
        return
    if issubclass(cls, np.matrix):
        raise DTypeError("np.matrix cannot be compiled; convert it with np.asarray, and multiply with @")
    if issubclass(cls, np.ma.MaskedArray):
        raise DTypeError(MASKED_ARRAY_REFUSAL)
    if cls.__array_ufunc__ is not np.ndarray.__array_ufunc__:
        raise DTypeError(f"{cls.__name__} has arithmetic of its own; convert it with np.asarray")


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    """A view that compares equal only where the bits do: NaN equals NaN, and 0.0 is not -0.0."""
    return array.view((np.uint64, 2) if array.itemsize == 16 else f"u{array.itemsize}")


def _is_uniform(array: NDArray[Any]) -> bool:
    bits = _bits(array)
    first = bits[(0,) * array.ndim]
    return bool((bits[(-1,) * array.ndim] == first).all() and (bits == first).all())


def _as_progression(array: NDArray[Any]) -> Node | None:
    """As `np.arange` and `np.linspace` make them."""
    if array.size != max(array.shape) or array.dtype not in (np.int64, np.int32, np.float64, np.float32):
        return None
    line = array.ravel()
    with np.errstate(all="ignore"):
        start, step = line[0], line[1] - line[0]
        is_regular = all(
            np.array_equal(_bits(np.arange(n).astype(line.dtype) * step + start), _bits(line[:n]))
            for n in (_LARGE, line.size)
        )
    if not is_regular:
        return None
    counts = build.cast(build.iota(array.shape, array.shape.index(array.size)), array.dtype)
    return build.make("add", build.make("multiply", counts, build.constant(step)), build.constant(start))


def _by_diagonals(array: NDArray[Any]) -> Node | None:
    """As `np.tri` and `np.eye` make them: each diagonal has one value."""
    if array.ndim != 2 or min(array.shape) < 2 or not array.dtype.isnative:
        return None
    bits = _bits(array)
    if not all(np.array_equal(rows[1:, 1:], rows[:-1, :-1]) for rows in (bits[:2], bits)):
        return None
    diagonals = build.constant(np.concatenate([array[:0:-1, 0], array[0]]))
    return build.view(diagonals, Region(array.shape, (len(array) - 1,), ((-1,), (1,))))


def _frozen_copy(array: NDArray[Any]) -> NDArray[Any]:
    """One for all the traces that meet these contents. Threads that race at worst make two."""
    dense = np.ascontiguousarray(array)
    key = dense.dtype, dense.shape, zlib.crc32(dense.data)
    copy = _copies.get(key)
    if copy is None or not np.array_equal(_bits(copy), _bits(dense)):
        copy = np.array(dense)
        copy.flags.writeable = False
        _copies[key] = copy
    return copy


def snapshot(value: Any, dtype: DTypeLike | None = None) -> Node:
    """A constant with the present contents of `value`."""
    refuse_subclass(value)
    array = np.asarray(value)
    if dtype is None or array.dtype.kind not in "biufc":
        # A Python integer beyond 64 bits is an object to NumPy, but it may fit a float.
        dtype = checked_dtype(dtype if dtype is not None and type(value) is int else array.dtype)
    dtype, trace = checked_dtype(dtype), current_trace()
    if array.size < _LARGE or trace is None:
        return build.constant(np.array(value, dtype, order="C"))
    distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    if _is_uniform(distinct):
        return build.full(array.shape, distinct[(0,) * array.ndim].astype(dtype), dtype)
    if distinct.size >= _WORTH_COMPUTING and (
        regular := _as_progression(distinct) or _by_diagonals(distinct)
    ):
        return build.broadcast(build.cast(regular, dtype), array.shape)
    key = (distinct.ctypes.data, distinct.shape, distinct.strides, dtype)
    converted = np.asarray(distinct, dtype)
    known = trace.snapshots.get(key)
    if known is None or not np.array_equal(_bits(known.attrs["value"]), _bits(converted)):
        known = trace.snapshots[key] = build.constant(_frozen_copy(converted))
    return build.broadcast(known, array.shape)
