"""Triangles, diagonals, norms and powers of matrices."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError, LinAlgError, ShapeError
from fusecl.ir.region import Region
from fusecl.ir.sizes import least
from fusecl.tracer.arrays.array import as_node, assign, view_of
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    Array,
    array_of,
    axis_tuple,
    deliver,
    fresh,
    inexact,
    integer,
    positions,
    target_of,
)
from fusecl.tracer.functions.creation import checked_shape
from fusecl.tracer.functions.moments import squared_size


def square_size(a: Array) -> int:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise LinAlgError(f"the last 2 dimensions of the array must be square, but its shape is {a.shape}")
    return a.shape[-1]


def diagonal_numbers(rows: int, columns: int) -> Array:
    """Which diagonal each element of a matrix is on: 0 for the main one, more above it."""
    return positions((rows, columns), 1) - positions((rows, columns), 0)


def _register_triangle(function: Any, is_kept: np.ufunc) -> None:
    @implements(function)
    def triangle(m: Array, k: Any = 0) -> Array:
        if not m.ndim:
            raise ShapeError("a scalar has no triangle")
        return np.where(is_kept(diagonal_numbers(*(m.shape * 2)[-2:]), k), m, False)


_register_triangle(np.tril, np.less_equal)
_register_triangle(np.triu, np.greater_equal)


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    if v.ndim not in (1, 2):
        raise ShapeError(f"np.diag takes a vector or a matrix, not shape {v.shape}")
    if v.ndim == 2:
        return np.diagonal(v, k)
    n = v.size + abs(integer(k))
    return np.where(diagonal_numbers(n, n) == k, np.pad(v, (max(k, 0), max(-k, 0))), False)


@implements(np.diagflat)
def diagflat(v: Array, k: int = 0) -> Array:
    return diag(np.ravel(v), k)


@implements(np.fill_diagonal)
def fill_diagonal(a: Array, val: Array, wrap: bool = False) -> None:
    a = target_of(a)
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ShapeError(f"np.fill_diagonal takes a matrix or a cube, not shape {a.shape}")
    values, rows, length = fresh(val, a.dtype), a.shape[0], functools.reduce(least, a.shape)
    tops = range(0, rows, a.shape[1] + 1) if wrap else [0]
    for turn, top in enumerate(tops if values.size else ()):
        count = least(length, rows - top) if top else length
        line = view_of(a, Region((count,), (top, *[0] * (a.ndim - 1)), ((1,) * a.ndim,)))
        cycled = values if not values.ndim else np.resize(values, turn * length + count)[turn * length :]
        assign(line, as_node(cycled))


@implements(np.trace)
def trace(
    a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Array:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype, out)


@implements(np.linalg.trace)
def last_trace(x: Array, /, *, offset: int = 0, dtype: Any = None) -> Array:
    return trace(x, offset, -2, -1, dtype)


@implements(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    if x.ndim != 1:
        raise ShapeError("x must be a one-dimensional array")
    shape = checked_shape((x.size, x.size if N is None else N))
    factors = np.where(positions(shape, 1) == 0, np.int64(1), np.expand_dims(x, 1))
    powers = np.cumprod(factors, 1)
    return powers if increasing else fresh(np.flip(powers, 1))


def _vector_norm(x: Array, order: Any, axes: tuple[int, ...]) -> Array:
    if order is None or order == 2:
        return np.sqrt(np.sum(squared_size(x), axes, keepdims=True))
    if isinstance(order, str):
        raise ArgumentError(f"Invalid norm order {order!r} for vectors")
    sizes = abs(x)
    if order == np.inf:
        return np.max(sizes, axes, keepdims=True, initial=0)
    if order == -np.inf:
        return np.min(sizes, axes, keepdims=True)
    if order == 0:
        return np.sum(sizes != 0, axes, sizes.dtype, keepdims=True)
    return np.sum(sizes ** float(order), axes, keepdims=True) ** (1 / float(order))


def _matrix_norm(x: Array, order: Any, axes: tuple[int, ...]) -> Array:
    if order in (None, "fro", "f"):
        return _vector_norm(x, 2, axes)
    if order in (2, -2, "nuc"):
        values = np.linalg.svdvals(np.moveaxis(x, axes, (-2, -1)))
        size = _vector_norm(values, 1 if order == "nuc" else order * np.inf, (x.ndim - 2,))
        return np.expand_dims(size[..., 0], axes)
    if order not in (1, -1, np.inf, -np.inf):
        raise ArgumentError(f"Invalid norm order {order!r} for matrices")
    summed, other = axes if abs(order) == 1 else axes[::-1]
    return _vector_norm(_vector_norm(x, 1, (summed,)), order * np.inf, (other,))


def _norm(measure: Any, x: Array, order: Any, axis: Any, keepdims: bool) -> Array:
    axes = axis_tuple(axis, x.ndim)
    result = measure(fresh(x, inexact(x.dtype)), order, axes)
    return deliver(result if keepdims else np.squeeze(result, axes))


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    count = 1 if axis is None and ord is None else len(axis_tuple(axis, x.ndim))
    if count not in (1, 2):
        raise ShapeError(f"a norm is over one axis or two, not {count}. Use np.linalg.vector_norm")
    return _norm(_vector_norm if count == 1 else _matrix_norm, x, ord, axis, keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Array, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    return _norm(_vector_norm, x, ord, axis, keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return _norm(_matrix_norm, x, ord, (-2, -1), keepdims)


@implements(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    size = square_size(a)
    if integer(n) < 0:
        return matrix_power(np.linalg.inv(a), -n)
    if n <= 1:
        return a if n else fresh(np.broadcast_to(diagonal_numbers(size, size) == 0, a.shape), a.dtype)
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Array], *, out: Any = None) -> Array:
    chain = [array_of(a) for a in arrays]
    if len(chain) < 2:
        raise ArgumentError("Expecting at least two arrays")
    if len(chain) == 2:
        return np.dot(chain[0], chain[1], out)
    if any(a.ndim != 2 for a in chain[1:-1]) or not {chain[0].ndim, chain[-1].ndim} <= {1, 2}:
        raise LinAlgError("np.linalg.multi_dot takes matrices, and vectors only first or last")
    dims = [chain[0].shape[0] if chain[0].ndim == 2 else 1, *(a.shape[0] for a in chain[1:])]
    dims.append(chain[-1].shape[1] if chain[-1].ndim == 2 else 1)

    @functools.cache
    def cheapest(first: int, last: int) -> tuple[int, int]:
        """The cost of `chain[first:last]`, and where to cut it."""
        costs = (
            (cheapest(first, cut)[0] + cheapest(cut, last)[0] + dims[first] * dims[cut] * dims[last], cut)
            for cut in range(first + 1, last)
        )
        return min(costs, default=(0, first))

    def product(first: int, last: int) -> Array:
        cut = cheapest(first, last)[1]
        return chain[first] if cut == first else product(first, cut) @ product(cut, last)

    return deliver(product(0, len(chain)), out, casting="no")
