"""The factorisations and solvers of `np.linalg`: their arguments, results and errors."""

import math
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError, DTypeError, LinAlgError, ShapeError, UnsupportedError
from fusecl.ir.sizes import agree, greatest, is_counted, on_device
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    UNSET,
    Array,
    array_of,
    choice,
    deliver,
    fresh,
    given,
    require_all,
    require_elements,
)
from fusecl.tracer.functions.matrices import square_size
from fusecl.tracer.linalg import stacks


def _named(function: Any, *results: Array) -> Any:
    """In the named tuple that NumPy's function gives."""
    return type(function([[1.0]]))(*results)


def squares(a: Array, *others: Array) -> list[Array]:
    square_size(array_of(a))
    return stacks.operands(a, *others)


def regular(solution: stacks.Solution, message: str = "Singular matrix") -> Array:
    require_all(solution.is_regular, message, LinAlgError)
    return solution.x


def as_columns(a: Array, b: Array) -> Array:
    """The right-hand side as a stack of matrices."""
    columns = b[:, None] if b.ndim == 1 else b
    if columns.ndim < 2 or not agree(columns.shape[-2], a.shape[-2]):
        raise ShapeError(f"a right-hand side of shape {b.shape} does not fit matrices of shape {a.shape}")
    return columns


def like(x: Array, b: Array) -> Array:
    """A solution for `as_columns(a, b)`, in the form of `b`."""
    return fresh(x[..., 0] if b.ndim == 1 else x)


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    a, b = squares(a, b)
    return like(regular(stacks.solve(a, as_columns(a, b))), b)


@implements(np.linalg.inv)
def inv(a: Array) -> Array:
    return regular(stacks.inverse(*squares(a)))


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Array, b: Array, axes: Any = None) -> Array:
    a, b = array_of(a), array_of(b)
    a = a if axes is None else np.moveaxis(a, axes, range(-len(axes), 0))
    if not agree(a.size, (size := math.prod(a.shape[b.ndim :])) * size):
        raise LinAlgError(
            f"an array of shape {a.shape} is no square matrix for a right-hand side of {b.shape}"
        )
    return solve(a.reshape(size, size), b.ravel()).reshape(a.shape[b.ndim :])


@implements(np.linalg.tensorinv)
def tensorinv(a: Array, ind: int = 2) -> Array:
    if ind <= 0:
        raise ArgumentError("Invalid ind argument.")
    return inv(a.reshape(math.prod(a.shape[ind:]), -1)).reshape(*a.shape[ind:], *a.shape[:ind])


@implements(np.linalg.det)
def det(a: Array) -> Array:
    return deliver(stacks.determinants(*squares(a))[0])


@implements(np.linalg.slogdet)
def slogdet(a: Array) -> Any:
    return _named(np.linalg.slogdet, *map(deliver, stacks.determinants(*squares(a))[1:]))


@implements(np.linalg.cholesky)
def cholesky(a: Array, /, *, upper: bool = False) -> Array:
    return regular(stacks.cholesky(squares(a)[0], bool(upper)), "Matrix is not positive definite")


@implements(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Any:
    choice("mode", mode, ("reduced", "complete", "r", "raw"))
    if mode == "raw":
        raise UnsupportedError("np.linalg.qr cannot be compiled with mode='raw'. Ask for Q itself")
    q, r = stacks.qr(stacks.operands(a)[0], mode == "complete")
    return r if mode == "r" else _named(np.linalg.qr, q, r)


def _without_nan(a: Array, message: str) -> Array:
    require_all(~np.isnan(a), f"{message}: the matrix holds NaN", LinAlgError)
    return a


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> Any:
    choice("UPLO", UPLO.upper(), "LU")
    a = stacks.hermitian(squares(a)[0], UPLO.upper() == "U")
    # LAPACK has formulas for two rows, which cannot fail.
    a = _without_nan(a, "Eigenvalues did not converge") if a.shape[-1] > 2 else a
    return _named(np.linalg.eigh, *stacks.eigh(a))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return eigh(a, UPLO)[0]


def _for_svd(a: Array, is_hermitian: bool) -> Array:
    a = stacks.hermitian(squares(a)[0], is_upper=False) if is_hermitian else stacks.operands(a)[0]
    return _without_nan(a, "SVD did not converge")


@implements(np.linalg.svd)
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    found = stacks.svd(_for_svd(a, hermitian), bool(full_matrices and compute_uv))
    return _named(np.linalg.svd, *found) if compute_uv else found[1]


@implements(np.linalg.svdvals)
def svdvals(x: Array, /) -> Array:
    return svd(x, compute_uv=False)


def _usual_cutoff(a: Array, dtype: Any) -> Any:
    return on_device(greatest(*a.shape[-2:])) * float(np.finfo(dtype).eps)


@implements(np.linalg.pinv)
def pinv(a: Array, rcond: Any = None, hermitian: bool = False, *, rtol: Any = UNSET) -> Array:
    if rcond is not None and rtol is not UNSET:
        raise ArgumentError("`rtol` and `rcond` can't be both set.")
    a = _for_svd(a, hermitian)
    cutoff = rcond if rtol is UNSET else _usual_cutoff(a, a.dtype) if rtol is None else rtol
    return stacks.pseudoinverse(a, fresh(1e-15 if cutoff is None else cutoff, np.finfo(a.dtype).dtype))[0]


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Array, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Array:
    if given(tol) and given(rtol):
        raise ArgumentError("`tol` and `rtol` can't be both set.")
    if (A := array_of(A)).ndim < 2:
        return deliver(fresh(np.any(A != 0), int))
    values = svd(A, compute_uv=False, hermitian=hermitian)
    if not given(tol):
        tol = np.max(values, -1, initial=0) * (rtol if given(rtol) else _usual_cutoff(A, values.dtype))
    return deliver(np.sum(values > array_of(tol)[..., None], -1))


@implements(np.linalg.cond)
def cond(x: Array, p: Any = None) -> Array:
    (x,) = stacks.operands(x)
    if 0 in x.shape[-2:]:
        raise LinAlgError("cond is not defined on empty arrays")
    if p in (None, 2, -2):
        values = svdvals(x)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        inverse, is_regular = stacks.inverse(*squares(x))
        ratio = np.where(
            is_regular, np.linalg.norm(x, p, (-2, -1)) * np.linalg.norm(inverse, p, (-2, -1)), np.nan
        )
    return deliver(np.where(np.isnan(ratio) & ~np.any(np.isnan(x), (-2, -1)), np.inf, ratio))


@implements(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: Any = None) -> tuple[Array, ...]:
    a, b = stacks.operands(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise LinAlgError(
            f"lstsq takes a matrix, and a vector or a matrix, not shapes {a.shape} and {b.shape}"
        )
    if not agree(a.shape[0], b.shape[0]):
        raise LinAlgError(f"Incompatible dimensions: {a.shape} and {b.shape}")
    require_all(
        np.isfinite(a), "SVD did not converge in Linear Least Squares: `a` is not finite", LinAlgError
    )
    (rows, columns), sides, eps = a.shape, as_columns(a, b), np.finfo(np.float64).eps
    cutoff = _usual_cutoff(a, np.float64) if rcond is None else np.where(rcond < 0, eps / 2, rcond)
    if is_counted(rows):
        # Rows of zeros change nothing, and make the matrix tall whatever the data decide.
        a, sides = (np.pad(x, ((0, columns + 1), (0, 0))) for x in (a, sides))
    x, residuals, rank, values = stacks.least_squares(a, sides, fresh(cutoff, np.finfo(a.dtype).dtype))
    if is_counted(rows):
        values = values[: on_device(rows)]
    has_residuals = (rank == columns) & (on_device(rows) > columns)
    return (
        like(x, b),
        residuals[np.broadcast_to(has_residuals, residuals.shape)],
        deliver(fresh(rank, np.int32)),
        values,
    )


@implements(np.polyfit)
def polyfit(
    x: Array, y: Array, deg: int, rcond: Any = None, full: bool = False, w: Array = None, cov: Any = False
) -> Any:
    x, y, terms = array_of(x) + 0.0, array_of(y) + 0.0, int(deg) + 1
    if terms < 1:
        raise ArgumentError("expected deg >= 0")
    vectors = [x] if w is None else [x, w := array_of(w) + 0.0]
    if y.ndim not in (1, 2) or any(v.ndim != 1 or not agree(v.shape[0], y.shape[0]) for v in vectors):
        raise DTypeError("polyfit takes vectors x and w, and a vector or a matrix y, all of one length")
    require_elements(x.shape, "expected non-empty vector for x")
    count = on_device(x.size)
    rcond = count * np.finfo(x.dtype).eps if rcond is None else rcond
    powers = np.vander(x, terms)
    if w is not None:
        powers, y = powers * w[:, None], (y.T * w).T
    norms = np.sqrt(np.sum(powers * powers, 0))
    scaled, residuals, rank, values = lstsq(powers := powers / norms, y, rcond)
    coefficients = fresh((scaled.T / norms).T)
    if full:
        return coefficients, residuals, rank, values, rcond
    if not cov:
        return coefficients
    spread = inv(powers.T @ powers) / np.outer(norms, norms)
    if cov == "unscaled":
        return coefficients, spread if y.ndim == 1 else spread[..., None]
    require_all(count > terms, "the number of data points must exceed order to scale the covariance matrix")
    variance = np.sum(abs(y - powers @ scaled) ** 2, 0) / (count - terms)
    return coefficients, spread * variance if y.ndim == 1 else spread[..., None] * variance
