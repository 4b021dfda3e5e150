"""Residuals and orthogonality on the device, on both sides of each size at which an algorithm changes."""

import numpy as np
import pytest
from hard_matrices import adjoint, assert_orthonormal, assert_small, hard_matrices, normal

import fusecl

la = np.linalg


def sizes(quick, more):
    """The quick cases, and under `heavy` the others in every dtype."""
    others = [(*shape, dtype) for shape in more for dtype in ("f4", "f8", "c8", "c16")]
    cases = [*quick, *(pytest.param(*case, marks=pytest.mark.heavy) for case in others if case not in quick)]
    return pytest.mark.parametrize(("rows", "columns", "dtype"), cases)


def squares(*lengths):
    return [(n, n) for n in lengths]


@sizes(
    [(131, 70, "f8")],
    [(1, 1), (4, 1), (16, 2), (17, 2), (128, 7), (128, 65), (129, 1), (129, 8), (200, 200), (1030, 3)],
)
def test_solve(rows, columns, dtype):
    solve, b = fusecl.compile(la.solve), normal((rows, columns), dtype, 1)
    for name, a in hard_matrices(rows, rows, dtype).items():
        if name in ("plain", "huge", "tiny", "clustered", "identity", "second difference", "ill-conditioned"):
            x = solve(a, b)
            assert_small(a @ x - b, a, x, name=name)


@sizes([(131, 131, "f4")], squares(1, 3, 128, 129, 300, 1030))
def test_cholesky(rows, columns, dtype):
    cholesky, shift = fusecl.compile(la.cholesky), np.eye(rows, dtype=dtype) * np.finfo(dtype).eps * 8 * rows
    for name, a in hard_matrices(rows, columns, dtype).items():
        if name not in ("huge", "tiny", "zeros"):
            a = a @ adjoint(a) + shift * la.norm(a, 2) ** 2
            lower = cholesky(np.where(np.tri(rows, dtype=bool), a, np.nan))
            assert not np.triu(lower, 1).any()
            assert_small(lower @ adjoint(lower) - a, a, name=name)


@sizes([(70, 50, "f4")], [(1, 1), (5, 3), (3, 5), (48, 48), (49, 49), (50, 130), (3000, 20), (300, 140)])
def test_qr(rows, columns, dtype):
    qr = fusecl.compile(la.qr)
    for name, a in hard_matrices(rows, columns, dtype).items():
        q, r = qr(a)
        assert not np.tril(r, -1).any()
        assert_orthonormal(q, name)
        assert_small(q @ r - a, a, name=name)


@sizes([(131, 131, "f4")], squares(1, 2, 3, 16, 17, 49, 64, 65, 128, 129, 256, 257, 1030))
@pytest.mark.wide
def test_eigh(rows, columns, dtype):
    eigh = fusecl.compile(la.eigh)
    for name, a in hard_matrices(rows, columns, dtype).items():
        a = a @ adjoint(a) if name in ("clustered", "half rank", "ill-conditioned") else a + adjoint(a)
        values, vectors = eigh(np.where(np.tri(rows, dtype=bool), a, np.nan))
        assert (np.diff(values) >= 0).all(), name
        assert_orthonormal(vectors, name)
        assert_small(a @ vectors - vectors * values, a, name=name)


@sizes(
    [(9, 5, "f8")],
    [(1, 1), (3, 3), (2, 7), (17, 17), (32, 32), (33, 33), (64, 64), (65, 65), (50, 130), (400, 140)],
)
def test_svd(rows, columns, dtype):
    svd = fusecl.compile(lambda a: la.svd(a, full_matrices=False))
    for name, a in hard_matrices(rows, columns, dtype).items():
        u, values, vh = svd(a)
        assert (np.diff(values) <= 0).all() and values[-1] >= 0, name
        assert_orthonormal(u, name)
        assert_orthonormal(adjoint(vh), name)
        assert_small(u * values @ vh - a, a, name=name)


@pytest.mark.parametrize("dtype", ["f4", pytest.param("c16", marks=pytest.mark.heavy)])
@pytest.mark.wide
def test_each_matrix_of_a_stack_takes_its_own_way(dtype):
    stack = np.stack(list(hard_matrices(3, 3, dtype).values()) * 3)
    stack = stack + adjoint(stack)
    (values, vectors), (q, r) = fusecl.compile(lambda a: (la.eigh(a), la.qr(a)))(stack)
    for k, a in enumerate(stack):
        assert_orthonormal(vectors[k])
        assert_small(a @ vectors[k] - vectors[k] * values[k], a)
        assert_small(q[k] @ r[k] - a, a)
