"""`scipy.linalg`. The `overwrite_` arguments only permit, and `lapack_driver` only chooses a method."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError, LinAlgError, ShapeError, UnsupportedError
from fusecl.ir.sizes import agree, greatest, on_device
from fusecl.tracer.control_flow.staged import fori_loop
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions import solvers
from fusecl.tracer.functions.common import Array, array_of, choice, deliver, fresh, require_all
from fusecl.tracer.functions.solvers import as_columns, like, regular
from fusecl.tracer.linalg import banded, exponential, stacks
from fusecl.tracer.linalg.common import adjoint, each, identity, identity_like, places, zeros

_TRANSPOSES: dict[Any, Callable[[Array], Array]] = {
    0: fresh,
    "N": fresh,
    1: np.matrix_transpose,
    "T": np.matrix_transpose,
    2: adjoint,
    "C": adjoint,
}


def _floating(x: Array) -> Array:
    """LAPACK's narrowest type that holds the values."""
    x = array_of(x)
    return fresh(x, np.promote_types(x.dtype, np.float32))


def _checked(check_finite: bool, *arrays: Array) -> list[Array]:
    found = stacks.operands(*map(_floating, arrays))
    for x in found if check_finite else ():
        require_all(np.isfinite(x), "array must not contain infs or NaNs")
    return found


def _squares(check_finite: bool, a: Array, *others: Array) -> list[Array]:
    if np.ndim(a) < 2 or not agree(*np.shape(a)[-2:]):
        raise ShapeError(f"expected a square matrix, but the shape is {np.shape(a)}")
    return _checked(check_finite, a, *others)


def _assumed(a: Array, structure: str | None, lower: bool) -> Array:
    """The matrix that the part of `a` which SciPy reads stands for."""
    number = places(a.shape[-1]) - places(a.shape[-2])[:, None]
    kept = {"diagonal": number == 0, "tridiagonal": abs(number) <= 1}
    kept |= {"upper triangular": number >= 0, "lower triangular": number <= 0}
    if structure in kept:
        return np.where(kept[structure], a, 0)
    if structure in ("sym", "symmetric"):
        return np.where(number <= 0 if lower else number >= 0, a, np.matrix_transpose(a))
    if structure in ("her", "hermitian", "pos", "positive definite"):
        return stacks.hermitian(a, not lower)
    choice("assume_a", structure, (None, "gen", "general", "banded"))
    return a


def _by_cholesky(upper: Array, columns: Array) -> Array:
    return stacks.solve_triangular(upper, stacks.solve_triangular(adjoint(upper), columns, True).x, False).x


@implements("scipy.linalg.solve", limits="no warning of ill conditioning")
def solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    a, b = _squares(check_finite, a, b)
    a = _TRANSPOSES[bool(transposed)](_assumed(a, assume_a, lower))
    if assume_a in ("pos", "positive definite"):
        return like(_by_cholesky(cholesky(a, check_finite=False), as_columns(a, b)), b)
    return solvers.solve(a, b)


@implements("scipy.linalg.inv", limits="no warning of ill conditioning")
def inv(
    a: Array,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Array:
    (a,) = _squares(check_finite, a)
    return solve(a, identity_like(a), lower, check_finite=False, assume_a=assume_a)


@implements("scipy.linalg.det")
def det(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    (a,) = _squares(check_finite, a)
    # SciPy gives double precision, so that the product does not overflow.
    return solvers.det(fresh(a, np.promote_types(a.dtype, np.float64)))


@implements("scipy.linalg.solve_triangular")
def solve_triangular(
    a: Array,
    b: Array,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    choice("trans", trans, _TRANSPOSES)
    (a, b), is_lower = _squares(check_finite, a, b), bool(lower) == (trans in (0, "N"))
    found = stacks.solve_triangular(_TRANSPOSES[trans](a), as_columns(a, b), is_lower, bool(unit_diagonal))
    return like(regular(found, "singular matrix: there is a zero on the diagonal"), b)


@implements("scipy.linalg.cholesky")
def cholesky(a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return solvers.cholesky(_squares(check_finite, a)[0], upper=not lower)


@implements("scipy.linalg.cho_factor")
def cho_factor(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    return cholesky(a, lower, check_finite=check_finite), lower


@implements("scipy.linalg.cho_solve")
def cho_solve(c_and_lower: Any, b: Array, overwrite_b: bool = False, check_finite: bool = True) -> Array:
    factor, b = _squares(check_finite, c_and_lower[0], b)
    return like(_by_cholesky(adjoint(factor) if c_and_lower[1] else factor, as_columns(factor, b)), b)


@implements("scipy.linalg.lu")
def lu(
    a: Array,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> tuple[Array, ...]:
    packed, order, _ = stacks.lu(*_checked(check_finite, a))
    rows, steps = packed.shape[-2], min(packed.shape[-2:])
    lower = np.tril(packed[..., :steps], -1) + identity(rows, steps, packed.dtype)
    upper, moves = np.triu(packed[..., :steps, :]), places(rows)[:, None] == order[..., None, :]
    if permute_l:
        return np.take_along_axis(lower, np.argsort(order)[..., None], -2), upper
    return (
        fresh(np.argsort(order), np.int32) if p_indices else fresh(moves, np.finfo(packed.dtype).dtype),
        lower,
        upper,
    )


@implements("scipy.linalg.lu_factor", limits="no warning of a singular matrix")
def lu_factor(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, Array]:
    packed, _, swaps = stacks.lu(*_checked(check_finite, a))
    return packed, fresh(swaps, np.int32)


def _order_after(swaps: Array) -> Array:
    def swap(k: Any, order: Array) -> Array:
        order[k], order[swaps[k]] = order[swaps[k]], order[k]
        return order

    return fori_loop(0, swaps.shape[0], swap, places(swaps.shape[0]))


@implements("scipy.linalg.lu_solve")
def lu_solve(
    lu_and_piv: Any, b: Array, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    choice("trans", trans, (0, 1, 2))
    (packed, b), swaps = _squares(False, lu_and_piv[0], b), array_of(lu_and_piv[1])
    (x,) = _checked(check_finite, as_columns(packed, b))
    order, packed = each(_order_after, swaps.shape[:-1], swaps), _TRANSPOSES[trans](packed)

    def reordered(x: Array, order: Array) -> Array:
        x, rows = np.broadcast_arrays(x, order[..., None])
        return np.take_along_axis(x, rows, -2)

    x = stacks.solve_triangular(packed, x if trans else reordered(x, order), True, is_unit=not trans).x
    x = stacks.solve_triangular(packed, x, False, is_unit=bool(trans)).x
    return like(reordered(x, np.argsort(order)) if trans else x, b)


@implements("scipy.linalg.solve_banded")
def solve_banded(
    l_and_u: Any,
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    (below, above), (ab, b) = map(int, l_and_u), _checked(check_finite, ab, b)
    if min(below, above) < 0 or ab.shape[-2] != below + above + 1:
        raise ShapeError(f"{below} lower and {above} upper diagonals do not fit `ab`, of shape {ab.shape}")
    columns = as_columns(np.matrix_transpose(ab), b)
    batch = np.broadcast_shapes(ab.shape[:-2], columns.shape[:-2])
    systems = (np.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (ab, columns))
    x, pivots = each(lambda ab, b: banded.solve_banded(ab, below, b), batch, *systems)
    require_all(pivots != 0, "singular matrix", LinAlgError)
    return like(x, b)


@implements("scipy.linalg.expm")
def expm(A: Array) -> Array:
    a = array_of(A)
    (a,) = solvers.squares(fresh(a, np.float32) if a.dtype == np.float16 else a)
    return exponential.expm(a) if a.shape[-1] > 1 else np.exp(a)


@implements("scipy.linalg.qr", limits="not `mode='raw'`")
def qr(
    a: Array, overwrite_a: bool = False, *, mode: str = "full", check_finite: bool = True
) -> tuple[Array, ...]:
    if mode == "raw":
        raise UnsupportedError("scipy.linalg.qr cannot be compiled with mode='raw'. Ask for Q itself")
    choice("mode", mode, ("full", "qr", "r", "economic"))
    q, r = stacks.qr(_checked(check_finite, a)[0], mode != "economic")
    return (r,) if mode == "r" else (q, r)


@implements("scipy.linalg.eigh")
def eigh(
    a: Array,
    b: Array = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    subset_by_index: Any = None,
    driver: str | None = None,
    check_finite: bool = True,
) -> Any:
    a, *metric = (stacks.hermitian(x, not lower) for x in _squares(check_finite, a, *[b] * (b is not None)))
    first, last = (0, a.shape[-1] - 1) if subset_by_index is None else map(int, subset_by_index)
    if subset_by_index is not None and not 0 <= first <= last < a.shape[-1]:
        raise ArgumentError(f"subset_by_index={subset_by_index} is no range of {a.shape[-1]} eigenvalues")
    if metric:
        factor = solvers.cholesky(metric[0])
        a = stacks.solve_triangular(factor, adjoint(stacks.solve_triangular(factor, a, True).x), True).x
    values, vectors = (fresh(x[..., first : last + 1]) for x in solvers.eigh(a))
    if eigvals_only:
        return values
    return values, stacks.solve_triangular(adjoint(factor), vectors, False).x if metric else vectors


@implements("scipy.linalg.eigvalsh")
def eigvalsh(
    a: Array,
    b: Array = None,
    *,
    lower: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    subset_by_index: Any = None,
    driver: str | None = None,
) -> Array:
    return eigh(
        a, b, lower=lower, eigvals_only=True, subset_by_index=subset_by_index, check_finite=check_finite
    )


@implements("scipy.linalg.svd")
def svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    found = solvers.svd(_checked(check_finite, a)[0], full_matrices, compute_uv)
    return tuple(found) if compute_uv else found


@implements("scipy.linalg.svdvals")
def svdvals(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return svd(a, compute_uv=False, check_finite=check_finite)


@implements(
    "scipy.linalg.lstsq", limits="one matrix; not `'gelsy'`; below full rank, a vector's residual is NaN"
)
def lstsq(
    a: Array,
    b: Array,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple[Array, ...]:
    if lapack_driver not in (None, "gelsd", "gelss"):
        raise UnsupportedError(f"scipy.linalg.lstsq cannot be compiled with lapack_driver={lapack_driver!r}")
    a, b = _checked(check_finite, a, b)
    x, residuals, rank, values = solvers.lstsq(a, b, float(np.finfo(a.dtype).eps) if cond is None else cond)
    if a.shape[0] <= a.shape[1]:
        residuals = zeros(0, x.dtype)
    elif b.ndim == 1:
        residuals = deliver(np.where(rank == a.shape[1], np.sum(residuals), np.nan))
    return x, residuals, deliver(fresh(rank, int)), values


@implements("scipy.linalg.pinv")
def pinv(
    a: Array, *, atol: Any = None, rtol: Any = None, return_rank: bool = False, check_finite: bool = True
) -> Any:
    (a,) = _checked(check_finite, a)
    limits = np.finfo(a.dtype)
    rtol = on_device(greatest(*a.shape[-2:])) * float(limits.eps) if rtol is None else rtol
    rtol, atol = (fresh(x, limits.dtype) for x in (rtol, 0 if atol is None else atol))
    require_all((rtol >= 0) & (atol >= 0), "atol and rtol values must be positive.")
    inverse, rank = stacks.pseudoinverse(a, rtol, atol)
    return (inverse, deliver(rank)) if return_rank else inverse


@implements("scipy.linalg.norm", limits="squares may overflow, as NumPy's do")
def norm(
    a: Array, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Array:
    if check_finite:
        require_all(np.isfinite(a), "array must not contain infs or NaNs")
    return np.linalg.norm(a, ord, axis, keepdims)
