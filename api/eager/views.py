"""The functions that give views where NumPy's do."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.eager.calls import Function, form_of, placed
from fusecl.ir.errors import ArgumentError, UnsupportedError
from fusecl.runtime.array import Array, Role, array_at, dense_copy, is_dense
from fusecl.runtime.views import reinterpreted, stand_in, viewed
from fusecl.tracer.arrays.constants import checked_dtype


def view(function: Function, array: Array, /, *args: Any, **options: Any) -> Array:
    """`function` is one of NumPy's that never copies."""
    array = dense_copy(array) if array._role is Role.SCALAR else array
    result = viewed(array, lambda x: np.asarray(function(x, *args, **options)))
    assert result is not None
    return result


def _flip(x: Any, axis: Any = None) -> Any:
    return np.flip(x, axis) if x.ndim or axis not in (None, ()) else x


for _function in (
    *(np.transpose, np.swapaxes, np.moveaxis, np.matrix_transpose, np.expand_dims, np.squeeze),
    *(np.broadcast_to, np.diagonal, np.linalg.diagonal),
):
    form_of(_function)(functools.partial(view, _function))
form_of(np.flip)(functools.partial(view, _flip))


def part(array: Array, axis: int, index: slice | int) -> Array:
    return view(lambda x: x[(*[slice(None)] * axis, index, ...)], array)


def permuted(array: Array, order: Sequence[int]) -> Array:
    return array if tuple(order) == tuple(range(array.ndim)) else view(np.transpose, array, order)


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def broadcast(array: Array, shape: tuple[int, ...]) -> Array:
    return array if array.shape == shape else view(np.broadcast_to, array, shape)


def is_contiguous(array: Array) -> bool:
    return is_dense(array.shape, array._place().strides, array.dtype.itemsize)


def memory_order(arrays: Sequence[Array], order: str | None = "K") -> list[int]:
    """The axes of a result as NumPy lays them out, outermost first."""
    letter, axes = (order or "K").upper(), list(range(max(x.ndim for x in arrays)))
    if letter not in ("C", "F", "A", "K"):
        raise ArgumentError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    if letter == "F":
        return axes[::-1]
    if letter == "C" or len(axes) < 2 or all(x._view is None or is_contiguous(x) for x in arrays):
        return axes
    if letter == "A":
        return axes[::-1] if all(is_contiguous(view(np.transpose, x)) for x in arrays) else axes
    operands: Any = [*map(stand_in, arrays), None]
    roles: Any = [*[["readonly"]] * len(arrays), ["writeonly", "allocate"]]
    strides = (
        np.nditer(operands, ["zerosize_ok"], roles, [*[None] * len(arrays), np.uint8]).operands[-1].strides
    )
    return sorted(axes, key=lambda k: -strides[k])


@form_of(np.reshape)
def reshape(array: Array, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Array:
    if order in ("A", "a"):
        order = "C" if is_contiguous(array) or not is_contiguous(view(np.transpose, array)) else "F"
    is_scalar = array._role is Role.SCALAR
    result = None if copy or is_scalar else viewed(array, lambda x: x.reshape(shape, order=order))
    if result is not None:
        return result
    if copy is False and not is_scalar:
        raise ArgumentError("Unable to avoid creating a copy while reshaping.")
    axes = memory_order([array], order or "C")
    return reshape(permuted(dense_copy(permuted(array, axes)), axes), shape, order)


def merged(array: Array, shape: tuple[int, ...]) -> Array:
    """A quick `reshape`, for a value that is only read, or that is known to be contiguous."""
    if array._view is None and array._place().packing is None:
        return array_at(array.device, array._lease, array.dtype, shape)
    return reshape(array, shape)


@form_of(np.ravel)
def ravel(array: Array, order: str | None = "C") -> Array:
    ordered = permuted(array, memory_order([array], order or "C"))
    return reshape(ordered, -1, copy=None if is_contiguous(ordered) else True)


@form_of(np.unstack)
def _unstack(array: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    rows = view(np.moveaxis, array, axis, 0)
    return tuple(settled(part(rows, 0, k)) for k in range(len(rows)))


@form_of(np.broadcast_arrays)
def _broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    return tuple(broadcast(x, shape) for x in arrays)


def settled(element: Array) -> Array:
    """NumPy gives one element as a scalar, which later writes to the array do not change."""
    return element if element.shape else dense_copy(element)._as_scalar()


@form_of(np.real)
def real(array: Array) -> Array:
    return _component(array, 0) if array.dtype.kind == "c" else array


@form_of(np.imag)
def imag(array: Array) -> Array:
    if array.dtype.kind == "c":
        return _component(array, 1)
    return view(np.broadcast_to, placed(np.zeros((), array.dtype), array.device), array.shape)


def _component(array: Array, which: int) -> Array:
    dtype = np.finfo(array.dtype).dtype
    component = reinterpreted(array, dtype, which * dtype.itemsize)
    return settled(component) if array._role is Role.SCALAR else component


@form_of(np.ndarray.view)
def _as_dtype(array: Array, dtype: Any = None) -> Array:
    dtype = array.dtype if dtype is None else checked_dtype(dtype)
    if dtype.itemsize != array.dtype.itemsize:
        raise UnsupportedError(f"an Array of {array.dtype} has no view as {dtype}, whose size is another")
    result = reinterpreted(array, dtype)
    return settled(result) if array._role is Role.SCALAR else result
