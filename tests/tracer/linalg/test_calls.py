"""Arguments, dtypes, shapes and errors, beside NumPy and SciPy, on the interpreter."""

import numpy as np
import pytest
import scipy.linalg
from hard_matrices import adjoint, normal
from harness import assert_same, check, check_traced
from interpreted import run

import fusecl

la = np.linalg


def arrays(dtype):
    """`p` is positive definite, and `low` has rank 2."""

    def made(*shape):
        x = normal(shape, np.result_type(dtype, np.float32), len(shape) + shape[0])
        return x if np.dtype(dtype).kind in "fc" else np.round(4 * x).astype(dtype)

    a, tall = made(4, 4) + 3 * np.eye(4, dtype=dtype), made(7, 4)
    low = np.array([[1, 2, 3], [2, 4, 6], [1, 0, 1], [0, 2, 2]], dtype)
    return {
        **{
            "a": a,
            "p": adjoint(tall) @ tall + np.eye(4, dtype=dtype),
            "tall": tall,
            "wide": made(2, 4),
            "low": low,
        },
        **{"v": made(4), "y": made(7), "x": made(7, 1)[:, 0], "m": made(4, 2), "stack": made(2, 1, 4, 4) + a},
        **{"e": np.zeros((0, 0), dtype), "ab": made(4, 7), "none": np.zeros((0, 4, 4), dtype)},
    }


def projections(vectors):
    """What does not depend on the sign of each column."""
    return vectors[..., None, :] * np.conjugate(vectors[..., None, :, :])


def function_of(expression, dtype):
    given = {name: x for name, x in arrays(dtype).items() if name in compile(expression, "", "eval").co_names}
    scope = {"np": np, "la": la, "sl": scipy.linalg, "projections": projections}
    return eval(f"lambda {', '.join(given)}: ({expression})", scope), *given.values()


NUMPY = [
    "la.solve(a, v), la.solve(stack, m), la.solve(a, stack), la.solve(stack, v), la.inv(stack)",
    "la.tensorsolve(a.reshape(4, 2, 2), v), la.tensorinv(a.reshape(2, 2, 4))",
    "la.det(stack), la.slogdet(a[::-1]), la.det(low[:3]), la.slogdet(low[:3])",
    "la.cholesky(np.tril(p)), la.cholesky(np.triu(p), upper=True)",
    "la.qr(tall), la.qr(wide), la.qr(tall, 'complete'), la.qr(stack, 'r')",
    "la.eigvalsh(stack), la.eigvalsh(a, 'U'), projections(la.eigh(p).eigenvectors)",
    "la.svdvals(stack), la.svd(wide).S, projections(la.svd(tall, False).U), la.svd(a, hermitian=True).S",
    "[z.shape for z in (*la.svd(tall), *la.svd(wide), *la.svd(wide, False))]",
    "la.pinv(tall), la.pinv(wide), la.pinv(low), la.pinv(stack, rtol=0.3), la.pinv(a, hermitian=True)",
    "la.matrix_rank(low), la.matrix_rank(stack, 2.0), la.matrix_rank(v), la.matrix_rank(a * 0)",
    "la.lstsq(tall, y), la.lstsq(wide, m[:2]), la.lstsq(a, m), la.lstsq(low, v)[:3]",
    "la.cond(a), la.cond(stack, 1), la.cond(a, -2), la.cond(low[:3], np.inf)",
    "la.norm(tall, 2), la.norm(stack, 'nuc', (2, 0), True), la.matrix_norm(stack, ord=-2)",
    "np.polyfit(x, y, 2), np.polyfit(x, tall, 1, w=abs(y), cov=True), np.polyfit(x, y, 0, full=True)[:4]",
    "la.inv(e), la.det(e), la.eigh(e), la.svd(tall[:0]), la.qr(tall[:, :0], 'complete'), la.pinv(tall[:0])",
    "la.inv(none), la.slogdet(none), la.eigh(none), la.qr(none), la.solve(a, m[:, :0]), la.cholesky(e)",
]
SCIPY = [
    "sl.solve(a, v), sl.solve(p, m, assume_a='pos'), sl.solve(a, m, True, assume_a='sym'), sl.inv(a)",
    "sl.solve(a, v, assume_a='tridiagonal'), sl.solve(a, v, assume_a='upper triangular'), sl.det(a)",
    "sl.solve_triangular(a, v), sl.solve_triangular(a, m, 'C', True)",
    "sl.solve_triangular(a, v, 1, False, True)",
    "sl.cholesky(p), np.tril(sl.cho_factor(p, True)[0])",
    "sl.cho_solve(sl.cho_factor(p), m), sl.cho_solve((a, True), v)",
    "sl.lu(tall), sl.lu(wide, True), sl.lu(stack, p_indices=True), sl.lu_factor(a[::-1]), sl.lu(low)[0]",
    "sl.lu_solve(sl.lu_factor(a[::-1]), v), sl.lu_solve(sl.lu_factor(np.roll(a, 1, 0)), m, 2)",
    "sl.solve_banded((1, 2), ab, y), sl.solve_banded((2, 1), ab, tall)",
    "sl.solve_banded((0, 1), ab[:2] + 9, y)",
    "sl.expm(a / 4), sl.expm(stack / 8), sl.expm(a[:1, :1])",
    "sl.qr(tall), sl.qr(tall, mode='economic'), sl.qr(wide, mode='r'), sl.svdvals(tall), sl.svd(a)[1]",
    "sl.eigvalsh(a, p), projections(sl.eigh(a, p, lower=False, subset_by_index=[1, 2])[1])",
    # SciPy 1.18 gives the residuals of complex matrices as complex numbers.
    "[(x, r.real, *more) for x, r, *more in map(sl.lstsq, (tall, tall, wide), (y, ab.T, v[:2]))]",
    "sl.pinv(low, return_rank=True), sl.norm(a, 1)",
]


@pytest.mark.parametrize(
    "dtype", ["c16", *(pytest.param(x, marks=pytest.mark.heavy) for x in ("i4", "f4", "f8"))]
)
@pytest.mark.parametrize("expression", NUMPY + SCIPY)
@pytest.mark.wide
def test_results(expression, dtype):
    check_traced(*function_of(expression, dtype))


@pytest.mark.parametrize(
    "expression",
    [
        *("la.inv(low[:3])", "la.solve(stack * 0, v)", "la.cholesky(-p)", "la.qr(v)", "la.eigh(tall)"),
        *("la.eigh(a * np.nan)", "la.svd(a * np.nan)", "la.pinv(a * np.nan)", "la.qr(a, 'other')"),
        *(
            "la.lstsq(tall, v)",
            "la.svd(a.astype('f2'))",
            "np.polyfit(x, v, 1)",
            "np.polyfit(v, v, 3, cov=True)",
        ),
        *(
            "sl.solve(a * np.inf, v)",
            "sl.solve_triangular(low[1:], v[1:])",
            "sl.cho_factor(-p)",
            "sl.expm(tall)",
        ),
        *("sl.solve_banded((1, 1), ab, y)", "sl.solve_banded((1, 2), ab * 0, y)", "sl.eigh(a, -p)"),
    ],
)
def test_errors(expression):
    function, *args = function_of(expression, "f8")
    with pytest.raises((ValueError, TypeError)) as expected:
        function(*args)
    with pytest.raises(expected.type):
        run(function, *args)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_what_is_not_finite_gives_what_numpy_gives():
    p, holed = arrays("f8")["p"], np.diag([np.inf, 2, 4])
    p[2, 1] = np.nan
    check_traced(
        lambda p, d: (la.cholesky(p), la.inv(p), la.det(p), la.det(d), la.solve(d, np.ones(3))), p, holed
    )
    check_traced(la.eigvalsh, infinite := np.nan_to_num(p, nan=np.inf))
    # So does NumPy 2.4. The LAPACK of later ones raises.
    assert np.isnan(run(la.svdvals, infinite)).all() and run(la.matrix_rank, infinite) == 0


def test_equal_rows_are_exactly_singular():
    a = normal((20, 20))
    a[13] = a[4]
    assert run(la.det, a) == 0


def test_the_exponential_of_a_matrix_with_a_large_norm():
    check_traced(
        scipy.linalg.expm, np.array([[[1, 1e8], [0, -1]], [[-49, 24], [-64, 31]], [[0, 60], [-60, 0]]])
    )


def test_a_fit_serves_any_number_of_samples():
    fit = fusecl.compile(lambda x, y: np.polyfit(x[y > 0], y[y > 0], 1), dynamic=True)
    for count in (900, 700, 901):
        x, y = normal((2, count), seed=count)
        assert_same(fit(x, y), np.polyfit(x[y > 0], y[y > 0], 1))
    assert fit.cache_info().traces == 1


def test_in_a_loop_and_a_batch_on_the_device():
    def filtered(a, ys):
        def track(y):
            state = y[0]
            for k in range(1, len(y)):
                state = la.solve(a + np.outer(state, state), y[k])
            return state

        return fusecl.vmap(track)(ys)

    a, ys = arrays("f8")["p"], normal((5, 12, 4))
    expected = ys[:, 0]
    for k in range(1, 12):
        expected = la.solve(a + expected[:, :, None] * expected[:, None], ys[:, k, :, None])[..., 0]
    assert_same(fusecl.compile(filtered)(a, ys), expected)


def test_a_long_banded_system_on_the_device():
    bands = normal((3, 700)) + np.array([[0], [3], [0]])
    check(lambda ab, b: scipy.linalg.solve_banded((1, 1), ab, b), bands, normal((700,)))
