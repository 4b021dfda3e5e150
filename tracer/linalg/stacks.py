"""The factorisations on stacks of matrices of one floating dtype, with their derivatives. None raises."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fusecl.ir.errors import DTypeError, LinAlgError
from fusecl.ir.region import Shape
from fusecl.tracer.functions.common import Array, array_of, fresh, inexact
from fusecl.tracer.linalg import derivatives, elimination, householder, spectra
from fusecl.tracer.linalg.common import (
    adjoint,
    each,
    enlarged,
    identity,
    identity_like,
    or_one,
    places,
    unit_of,
    zeros,
)
from fusecl.tracer.linalg.triangular import solve_lower, solve_upper
from fusecl.tracer.trace import current_trace, is_differentiated
from fusecl.tracer.transforms.known_derivatives import with_derivative
from fusecl.tracer.transforms.staging import stop_gradient


def operands(a: Array, *others: Array) -> list[Array]:
    """In their common floating dtype."""
    arrays = [array_of(x) for x in (a, *others)]
    if np.float16 in (dtypes := [inexact(x.dtype) for x in arrays]):
        raise DTypeError("array type float16 is unsupported in linalg")
    if arrays[0].ndim < 2:
        raise LinAlgError(f"{arrays[0].ndim}-dimensional array given. Array must be at least two-dimensional")
    return [fresh(x, np.result_type(*dtypes)) for x in arrays]


def _fixed(a: Array, keeps_height: bool = False) -> Array:
    """Blocks are laid out for one size. The height of a tall matrix, which samples often change, may vary."""
    *batch, rows, columns = a.shape
    return a.reshape(*batch, rows if keeps_height and rows > int(columns) else int(rows), int(columns))


def _run(function: Callable[..., Any], batch: Shape, *stacks: Array) -> Any:
    """The algorithms keep their indices in range, so the checks that tracing cannot rule out are dropped."""
    trace = current_trace()
    assert trace
    before, results = len(trace.checks), each(function, batch, *map(stop_gradient, stacks))
    del trace.checks[before:]
    return results


def _is_wanted() -> bool:
    """Whether a derivative may need more than the result does."""
    return is_differentiated(current_trace())


def _real_zeros(a: Array, *shape: int) -> Array:
    return zeros((*a.shape[:-2], *shape), np.finfo(a.dtype).dtype)


def hermitian(a: Array, is_upper: bool) -> Array:
    """The matrix that one triangle of `a` stands for."""
    triangle = np.triu(a, 1) if is_upper else np.tril(a, -1)
    return np.where(identity_like(a, bool), a.real, triangle + adjoint(triangle))


class Solution(NamedTuple):
    x: Array
    is_regular: Array


def _solved(solver: Callable[[Array, Array], Solution], a: Array, b: Array) -> Solution:
    a, batch = _fixed(a), np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    b = np.broadcast_to(
        b.reshape(*b.shape[:-2], a.shape[-1], int(b.shape[-1])), (*batch, a.shape[-1], int(b.shape[-1]))
    )
    if 0 in b.shape[-2:]:
        return Solution(fresh(b), fresh(True))
    if batch and a.ndim == 2:
        # One factorisation serves all.
        columns = np.moveaxis(b, -2, 0)
        x, is_regular = _solved(solver, a, columns.reshape(len(a), -1))
        return Solution(fresh(np.moveaxis(x.reshape(columns.shape), 0, -2)), is_regular)
    a = np.broadcast_to(a, (*batch, *a.shape[-2:]))
    x, is_regular = _run(solver, batch, a, b)
    if _is_wanted():
        inverse = _run(lambda a: solver(a, identity_like(a)).x, batch, a)
        x, _ = with_derivative(derivatives.solution, [x, inverse], [a, b])
    return Solution(fresh(x), is_regular)


def _by_lu(a: Array, b: Array) -> Solution:
    factors = elimination.lu(a)
    return Solution(factors.solve(b), np.all(np.diagonal(factors.packed) != 0))


def solve(a: Array, b: Array) -> Solution:
    """`b` is a stack of matrices too."""
    return _solved(_by_lu, a, b)


def solve_triangular(a: Array, b: Array, is_lower: bool, is_unit: bool = False) -> Solution:
    def solver(a: Array, b: Array) -> Solution:
        x = (solve_lower if is_lower else solve_upper)(a, b, is_unit)
        return Solution(x, np.all(np.diagonal(a) != 0) | is_unit)

    if _is_wanted():
        a = np.tril(a, -is_unit) if is_lower else np.triu(a, int(is_unit))
    return _solved(solver, a, b)


def inverse(a: Array) -> Solution:
    if not (a := _fixed(a)).shape[-1]:
        return Solution(fresh(a), fresh(True))
    x, is_regular = _run(lambda a: _by_lu(a, identity_like(a)), a.shape[:-2], a)
    return Solution(fresh(with_derivative(derivatives.inverse, [x], [a])[0]), is_regular)


def determinants(a: Array) -> list[Array]:
    """The determinant, its sign, and the logarithm of its size."""

    def of_one(a: Array) -> list[Array]:
        factors = elimination.lu(a)
        pivots, is_odd = np.diagonal(factors.packed), np.sum(factors.swaps != places(len(a))) & 1
        if not _is_wanted():
            return [pivots, is_odd]
        tiny = np.finfo(a.dtype).eps * unit_of(a)
        nearby = np.where(identity_like(a, bool) & (factors.packed == 0), tiny, factors.packed)
        return [pivots, is_odd, np.diagonal(nearby), factors._replace(packed=nearby).solve(identity_like(a))]

    if not (a := _fixed(a)).shape[-1]:
        return [fresh(_real_zeros(a) + 1, a.dtype), fresh(_real_zeros(a) + 1, a.dtype), _real_zeros(a)]
    pivots, is_odd, *nearby = _run(of_one, a.shape[:-2], a)
    sign, is_singular = fresh(1 - 2 * is_odd, a.dtype), np.any(pivots == 0, -1)
    phase = np.where(is_singular, 0, sign * np.prod(np.sign(pivots), -1))
    found = [np.where(is_singular, 0, sign * np.prod(pivots, -1)), phase, np.sum(np.log(abs(pivots)), -1)]
    if nearby:
        found += [sign * np.prod(nearby[0], -1), nearby[1]]
    return with_derivative(derivatives.determinant, found, [a])[:3]


def lu(a: Array) -> elimination.LU:
    *batch, rows, columns = (a := _fixed(a)).shape
    if not (steps := min(rows, columns)):
        return elimination.LU(
            a, fresh(np.broadcast_to(places(rows), (*batch, rows))), zeros((*batch, 0), int)
        )
    packed, order, swaps = _run(elimination.lu, tuple(batch), a)
    if _is_wanted():
        # Ones on the rest of the diagonal make the factors square, and change nothing in this corner.
        size = max(rows, columns)
        square = np.where(places(size)[:, None] < steps, 0, identity(size, size, a.dtype))
        square, ordered = (
            square + enlarged(packed, *batch, size, size),
            np.take_along_axis(a, order[..., None], -2),
        )
        inverses = _run(
            lambda x: [solve_lower(x, identity_like(x), True), solve_upper(x, identity_like(x))],
            tuple(batch),
            square,
        )
        marked = with_derivative(derivatives.lu, [square, *inverses], [enlarged(ordered, *batch, size, size)])
        packed = marked[0][..., :rows, :columns]
    return elimination.LU(fresh(packed), order, swaps)


def cholesky(a: Array, is_upper: bool) -> Solution:
    """It reads the triangle that it gives."""
    if not (a := _fixed(a)).shape[-1]:
        return Solution(a, fresh(True))
    turned = a if is_upper else np.matrix_transpose(a)
    upper = _run(elimination.cholesky, a.shape[:-2], turned)
    is_definite = ~np.any(np.diagonal(upper, 0, -2, -1).real < 0, -1)
    if _is_wanted():
        inverse = _run(lambda u: solve_upper(u, identity_like(u)), a.shape[:-2], upper)
        upper, _ = with_derivative(derivatives.cholesky, [upper, inverse], [hermitian(turned, is_upper=True)])
    return Solution(fresh(upper if is_upper else np.matrix_transpose(upper)), is_definite)


def qr(a: Array, is_complete: bool) -> tuple[Array, Array]:
    *batch, rows, columns = (a := _fixed(a, keeps_height=not is_complete)).shape
    steps = min(rows, columns)
    width = rows if is_complete else steps

    def of_one(a: Array) -> list[Array]:
        reflections, turned = householder.qr(a.T)
        inverse = [solve_upper(turned.T[:, :steps], identity(steps, steps, a.dtype))] if _is_wanted() else []
        return [reflections.columns(width).T, turned.T, *inverse]

    if not steps:
        return fresh(np.broadcast_to(identity(rows, width, a.dtype), (*batch, rows, width))), a[
            ..., :width, :
        ]
    q, r, *_ = with_derivative(derivatives.qr, _run(of_one, tuple(batch), a), [a])
    return fresh(q), fresh(enlarged(r, *batch, width, columns))


def _of_finite(function: Callable[[Array], Any], a: Array) -> list[Array]:
    """Every result is NaN for a matrix that is not finite, whose iterations would never settle."""
    is_finite = np.all(np.isfinite(a))
    return [np.where(is_finite, x, np.nan) for x in function(np.where(is_finite, a, 0))]


def eigh(a: Array) -> tuple[Array, Array]:
    """`a` is Hermitian."""
    if not (a := _fixed(a)).shape[-1]:
        return _real_zeros(a, 0), a
    values, rows = _run(partial(_of_finite, spectra.eigh), a.shape[:-2], a)
    values, vectors = with_derivative(derivatives.eigh, [values, np.matrix_transpose(rows)], [a])
    return fresh(values), fresh(vectors)


def svd(a: Array, is_full: bool) -> tuple[Array, Array, Array]:
    *batch, rows, columns = (a := _fixed(a, keeps_height=not is_full)).shape
    if not min(rows, columns):
        u, v = (
            np.broadcast_to(identity(n, n * is_full, a.dtype), (*batch, n, n * is_full))
            for n in (rows, columns)
        )
        return fresh(u), _real_zeros(a, 0), fresh(adjoint(v))
    left, values, right = _run(partial(_of_finite, partial(spectra.svd, is_full=is_full)), tuple(batch), a)
    found = [np.matrix_transpose(left), values, np.matrix_transpose(right)]
    u, values, v = with_derivative(derivatives.svd, found, [a])
    return fresh(u), fresh(values), fresh(adjoint(v))


def _reciprocals(values: Array, cutoff: Any, floor: Any = 0) -> Array:
    """Of the singular values above `cutoff` times the largest, and zero for the others."""
    if values.dtype == np.float32:
        # NumPy's cutoffs count on its working in float64. Below this, a value is rounding error here.
        cutoff = np.maximum(cutoff, (2 + values.shape[-1] ** 0.5) * np.finfo(np.float32).eps)
    is_dropped = values <= np.expand_dims(floor + cutoff * np.max(values, -1, initial=0), -1)
    return np.where(is_dropped, 0, 1 / or_one(values))


def pseudoinverse(a: Array, cutoff: Any, floor: Any = 0) -> tuple[Array, Array]:
    """With the rank."""
    u, values, vh = svd(stop_gradient(a), is_full=False)
    reciprocals = _reciprocals(values, stop_gradient(cutoff), stop_gradient(floor))
    found = adjoint(vh) @ (reciprocals[..., None] * adjoint(u))
    return fresh(with_derivative(derivatives.pseudoinverse, [found], [a])[0]), np.sum(reciprocals != 0, -1)


def least_squares(a: Array, b: Array, cutoff: Any) -> tuple[Array, Array, Array, Array]:
    """For one matrix: the solutions, their squared residuals, the rank and the singular values."""
    rows, columns = (a := _fixed(a, keeps_height=True)).shape
    if _is_wanted() or not min(rows, columns) or not b.shape[1]:
        inverse, rank = pseudoinverse(a, cutoff)
        x = inverse @ b
        return x, np.sum(abs(b - a @ x) ** 2, 0), rank, svd(a, is_full=False)[1]
    residuals = _real_zeros(a, b.shape[1])
    if rows > columns:
        a, b, residuals = _run(_squared_off, (), a, b.reshape(rows, int(b.shape[1])))
    u, values, vh = svd(a, is_full=False)
    reciprocals = _reciprocals(values, cutoff)
    return (
        adjoint(vh) @ (reciprocals[:, None] * (adjoint(u) @ b)),
        residuals,
        np.sum(reciprocals != 0),
        values,
    )


def _squared_off(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """A square system with the least squares of a tall one, and the squares of what it leaves out."""
    reflections, turned = householder.qr(a.T)
    sides, columns = reflections.times(b.T, is_adjoint=True), a.shape[1]
    return turned.T, sides[:, :columns].T, np.sum(abs(sides[:, columns:]) ** 2, 1)
