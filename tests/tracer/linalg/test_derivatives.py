"""Derivatives of factorisations beside differences of NumPy's and SciPy's results, on the interpreter."""

import numpy as np
import pytest
import scipy.linalg as sl
from hard_matrices import normal
from interpreted import run

import fusecl
from fusecl import grad, jvp, vmap

la = np.linalg
STEP = 1e-6


def definite(a):
    return a + 6 * np.eye(len(a))


CASES = {
    "solve": (lambda a: la.solve(a[:, :3], a[:, 3:]), (3, 5)),
    "inv": (la.inv, (2, 3, 3)),
    "det": (la.det, (3, 3)),
    "slogdet": (lambda a: la.slogdet(a)[0] + la.slogdet(a)[1], (3, 3)),
    "cholesky": (lambda a: la.cholesky(definite(a)) + la.cholesky(definite(a), upper=True), (3, 3)),
    "eigh": (lambda a: abs(la.eigh(a)[1]) ** 2 * la.eigvalsh(a, "U"), (3, 3)),
    "tall qr": (lambda a: np.concatenate(la.qr(a)), (4, 3)),
    "wide qr": (lambda a: np.concatenate(la.qr(a), 1), (2, 3)),
    "svd": (lambda a: (lambda u, s, vh: u * s**2 @ vh)(*la.svd(a, False)), (4, 2)),
    "wide svd": (lambda a: (lambda u, s, vh: u @ vh + s[0])(*la.svd(a, False)), (2, 3)),
    "pinv": (lambda a: la.pinv(a[:, :1] @ a[:1], 1e-9), (2, 3)),
    "lstsq": (lambda a: la.lstsq(a[:, :2], a[:, 2])[0], (5, 3)),
    "triangular": (lambda a: sl.solve_triangular(a[:, :3], a[:, 3], 2, True, True), (3, 4)),
    "lu": (lambda a: sl.lu_factor(a)[0].ravel() + sl.lu_factor(a.T)[0].ravel(), (4, 3)),
    "banded": (lambda a: sl.solve_banded((1, 1), a[:3], a[3]), (4, 5)),
    "expm": (lambda a: sl.expm(3 * a), (3, 3)),
}


def difference(function, x, direction):
    return (function(x + STEP * direction) - function(x - STEP * direction)) / (2 * STEP)


def loss_of(function, x):
    weights = normal(np.shape(function(x)), x.dtype, 2)
    return lambda x: np.sum(function(x) * weights).real


@pytest.mark.parametrize("dtype", ["c16", pytest.param("f8", marks=pytest.mark.heavy)])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.wide
def test_gradients(name, dtype):
    function, shape = CASES[name]
    x, direction = normal(shape, dtype), normal(shape, dtype, 1)
    loss = loss_of(function, x)
    np.testing.assert_allclose(
        np.sum(run(grad(loss), x) * direction).real, difference(loss, x, direction), 1e-6
    )


@pytest.mark.parametrize(
    "name", [x if x in ("solve", "cholesky") else pytest.param(x, marks=pytest.mark.heavy) for x in CASES]
)
def test_second_derivatives(name):
    function, shape = CASES[name]
    x, direction = normal(shape), normal(shape, seed=1)
    gradient = grad(loss_of(function, x))
    found = run(lambda x, v: jvp(gradient, (x,), (v,))[1], x, direction)
    np.testing.assert_allclose(found, difference(lambda x: run(gradient, x), x, direction), 1e-5, 1e-6)


def test_the_gradient_of_a_singular_determinant_is_its_cofactors():
    found = run(grad(la.det), np.array([[1.0, 2, 3], [2, 4, 6], [1, 0, 1]]))
    np.testing.assert_allclose(found, [[4, 4, -4], [-2, -2, 2], [0, 0, 0]], atol=1e-13)


def test_equal_eigenvalues_do_not_spoil_a_gradient_that_needs_no_vectors():
    np.testing.assert_allclose(run(grad(lambda a: la.eigvalsh(a).sum()), np.eye(3)), np.eye(3))


def test_the_gradient_of_a_batch_on_the_device():
    stack = normal((5, 3, 3))
    found = fusecl.compile(grad(lambda a: vmap(lambda x: la.slogdet(x)[1])(a).sum()))(stack)
    np.testing.assert_allclose(found, np.matrix_transpose(la.inv(stack)))


@pytest.mark.parametrize("function", [lambda a: la.svd(a)[0], lambda a: la.qr(a, "complete")[0]])
def test_a_completed_basis_has_no_derivative(function):
    with pytest.raises(fusecl.UnsupportedError, match="complete a basis"):
        run(grad(lambda a: function(a).sum()), normal((3, 2)))
