"""Linear systems of small matrices, by unrolled elimination. Each step works on a whole stack at once."""

from typing import Any

import numpy as np

from fusecl.ir.errors import DTypeError, LinAlgError, ShapeError, UnsupportedError
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import Array, array_of, deliver, fresh, inexact, positions, require_all
from fusecl.tracer.functions.matrices import diagonal_numbers, square_size
from fusecl.tracer.functions.sorting import reordered

LARGEST_MATRIX = 128


def _operand(a: Array, *others: Array) -> tuple[Array, int]:
    n, dtypes = square_size(a), [inexact(x.dtype) for x in (a, *others)]
    if np.float16 in dtypes:
        raise DTypeError("array type float16 is unsupported in linalg")
    if n > LARGEST_MATRIX:
        raise UnsupportedError(
            f"factorisations are unrolled, and take at most {LARGEST_MATRIX} rows, not {n}. "
            "Factorise outside the compiled function"
        )
    return fresh(a, np.result_type(*dtypes)), n


def _eliminated(system: Array, n: int) -> tuple[Array, Array, Array]:
    """Gaussian elimination with partial pivoting: the triangle, its diagonal, and the sign of the swaps."""
    row, sign = positions(system.shape, system.ndim - 2), np.ones_like(system, shape=system.shape[:-2])
    for k in range(n - 1):
        best = np.argmax(abs(system[..., k:, k : k + 1]), -2, keepdims=True) + k
        system = reordered(system, np.where(row == k, best, np.where(row == best, k, row)), -2)
        sign, pivot = np.where(best[..., 0, 0] == k, sign, -sign), system[..., k : k + 1, k : k + 1]
        factors = system[..., k : k + 1] / pivot
        system = np.where((row > k) & (pivot != 0), system - factors * system[..., k : k + 1, :], system)
    return system, np.diagonal(system[..., :n], 0, -2, -1), sign


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    b = array_of(b)
    a, n = _operand(array_of(a), b)
    sides = fresh(b[:, None] if b.ndim == 1 else b, a.dtype)
    if sides.shape[-2:-1] != (n,):
        raise ShapeError(f"a right-hand side of shape {b.shape} does not fit matrices of shape {a.shape}")
    batch = np.broadcast_shapes(a.shape[:-2], sides.shape[:-2])
    system = np.concatenate([np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, sides)], -1)
    triangle, pivots, _ = _eliminated(system, n)
    require_all(pivots != 0, "Singular matrix", LinAlgError)
    x, row = triangle[..., n:], positions(system.shape, system.ndim - 2)
    for k in reversed(range(n)):
        known = x[..., k : k + 1, :] / pivots[..., k : k + 1, None]
        x = np.where(row < k, x - triangle[..., k : k + 1] * known, np.where(row == k, known, x))
    return fresh(x[..., 0] if b.ndim == 1 else x)


@implements(np.linalg.inv)
def inv(a: Array) -> Array:
    a, n = _operand(a)
    return solve(a, fresh(diagonal_numbers(n, n) == 0, a.dtype))


@implements(np.linalg.det)
def det(a: Array) -> Array:
    _, pivots, sign = _eliminated(*_operand(a))
    return deliver(sign * np.prod(pivots, -1))


@implements(np.linalg.slogdet)
def slogdet(a: Array) -> Any:
    _, pivots, sign = _eliminated(*_operand(a))
    named_pair = type(np.linalg.slogdet([[1.0]]))
    return named_pair(sign * np.prod(np.sign(pivots), -1), np.sum(np.log(abs(pivots)), -1))


@implements(np.linalg.cholesky)
def cholesky(a: Array, /, *, upper: bool = False) -> Array:
    if upper:
        return fresh(np.matrix_transpose(cholesky(np.matrix_transpose(a))))
    a, n = _operand(a)
    index = positions((n,), 0)
    for k in range(n):
        column = a[..., k : k + 1] / np.sqrt(np.real(a[..., k : k + 1, k : k + 1]))
        rest = a - column * np.conjugate(np.matrix_transpose(column))
        a = np.where(index > k, rest, np.where(index == k, column, a))
    require_all(np.real(np.diagonal(a, 0, -2, -1)) > 0, "Matrix is not positive definite", LinAlgError)
    return np.tril(a)
