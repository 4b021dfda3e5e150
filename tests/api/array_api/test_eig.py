"""`linalg.eig`, which the namespace has of its own."""

import numpy as np
import pytest
from interpreted import run

from fusecl import array_api as xp

RANDOM = np.random.default_rng(0)


def hard_matrices(n):
    real, imaginary = RANDOM.normal(size=(2, n, n))
    cycle, jordan = np.roll(np.eye(n), 1, 0), np.eye(n) + np.eye(n, k=-1)
    scaled = real * 1e25, real * 1e-25, real * 10.0 ** -np.arange(n)
    return np.array(
        [real + 1j * imaginary, real, cycle, jordan, jordan.T, real * 0, real * 0 + 1, np.eye(n), *scaled]
    )


def assert_eigenpairs(a, values, vectors):
    assert values.dtype == vectors.dtype == a.dtype and (values.shape, vectors.shape) == (
        a.shape[:-1],
        a.shape,
    )
    tolerance = 20 * a.shape[-1] * np.finfo(a.dtype).eps
    size = abs(a).max((-2, -1), keepdims=True)
    assert (abs(a @ vectors - vectors * values[..., None, :]) <= tolerance * size).all()
    assert (abs(values.sum(-1) - np.linalg.trace(a)) <= tolerance * size[..., 0, 0]).all()
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=-2), 1, tolerance)


def test_on_the_interpreter():
    a = hard_matrices(3)[:4]
    assert_eigenpairs(a, *run(xp.linalg.eig, a))


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("n", [1, 2, 3, 8, 60])
def test_on_the_device(n, dtype):
    a = np.tile(hard_matrices(n).astype(dtype), (2 if n == 3 else 1, 1, 1))  # A stack has a plan of its own.
    assert_eigenpairs(a, *map(np.asarray, xp.linalg.eig(xp.asarray(a))))
    found, wanted = np.asarray(xp.linalg.eigvals(xp.asarray(a[0]))), np.linalg.eigvals(a[0])
    assert abs(found[:, None] - wanted).min(0).max() < 1000 * n * np.finfo(dtype).eps


@pytest.mark.parametrize("bad", [np.full((2, 2), np.nan), np.ones((2, 3))])
def test_bad_matrices(bad):
    with pytest.raises(np.linalg.LinAlgError):
        run(xp.linalg.eig, bad)
