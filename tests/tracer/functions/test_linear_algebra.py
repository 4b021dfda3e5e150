import pytest


@pytest.mark.parametrize(
    "expression",
    [
        "m @ n, a @ n, a @ v, u @ a, v @ w, e @ m, e.T @ e, m @ idx, np.matmul(m, n, out=sq)",
        "np.dot(m, n), np.dot(a, n), np.dot(sq, a), np.dot(v, w), np.dot(s, m), np.dot(m, 2), np.dot(a, v)",
        "np.vdot(a, b), np.inner(a, m), np.inner(v, w)",
        "np.outer(m, u), np.vecdot(a, v), np.vecdot(a, b, axis=1)",
        "np.tensordot(a, m), np.tensordot(a, n, ([1, 2], [1, 0]))",
        "np.tensordot(u, v, 0), np.tensordot(a, b, 3)",
        "np.kron(m, n), np.kron(v, m), np.kron(s, v), np.trace(m), np.trace(a, 1, 1, 2), la.trace(cube)",
        "np.cross(n, u), np.cross(m, m[::-1], axis=0), la.cross(u, n)",
        "la.matrix_power(sq, 0), la.matrix_power(cube, 3)",
        "la.multi_dot([u, m, n, sq, u]), la.multi_dot([m, n])",
        "la.norm(a), la.norm(m, axis=1), la.norm(v, 1), la.norm(v, inf)",
        "la.norm(v, 0), la.norm(v, 3), la.norm(e)",
        "la.norm(m, 1), la.norm(m, -inf), la.norm(a, 'fro', (2, 0), True)",
        "la.vector_norm(a, ord=1), la.matrix_norm(a)",
        "np.einsum('ij,jk', m, n), np.einsum('bij,bkj->bik', a, b)",
        "np.einsum('ii', sq), np.einsum('ijk->j', a)",
        "np.einsum('i,i', v, w), np.einsum('i,j->ji', u, v)",
        "np.einsum('...j,j', a, v), np.einsum('iij,jk->ki', cube, m)",
        "np.einsum('ij,jk,kl,l->i', m, n, sq, u), np.einsum(m, [0, 1], n, [1, 2], [2, 0])",
        "np.einsum(',i', s, v)",
        "np.einsum('...i,...i->...', a, m), np.einsum('ijk,ijk->ik', a, one)",
        "np.einsum('ij,ik', e, e), np.einsum('ijk,ajb', one, a)",
        "np.einsum('ij,jk', m, n, out=sq), np.einsum('i,i', v, w, dtype='c16'), np.einsum('ba,aB', m, n)",
        "np.vander(v), np.vander(v, 3, True), np.polyval(u, m), np.polyval([1, 2], v)",
    ],
)
def test_every_dtype(cases, expression):
    cases.sweep(expression)


@pytest.mark.parametrize(
    "expression",
    [
        "la.solve(sq, u), la.solve(cube, m), la.inv(cube), la.matrix_power(sq, -2)",
        "la.det(cube), la.slogdet(cube), la.det(sq * 0), la.det(e[:, :0])",
        "la.cholesky(m @ m.conj().T), la.cholesky(m @ m.conj().T, upper=True)",
    ],
)
def test_factorisations(cases, expression):
    cases.sweep(expression, ("i4", "f4", "f8", "c16"))


@pytest.mark.parametrize(
    "expression",
    [
        "np.fft.fft(long), np.fft.ifft(long, 96)",
        "np.fft.fft(long, 257, norm='ortho'), np.fft.fft(a, 2, 1, 'forward')",
        "np.fft.rfft(long), np.fft.rfft(long, 36), np.fft.rfft2(a), np.fft.rfftn(a, (4, 5), (0, 1))",
        "np.fft.irfft(long), np.fft.irfft(v, 7), np.fft.irfft2(a), np.fft.irfftn(a, (3, 5), (1, 2))",
        "np.fft.hfft(long), np.fft.hfft(v, 7, norm='forward'), np.fft.ihfft(a, 5, 0)",
        "np.fft.fft2(a), np.fft.ifftn(a), np.fft.fftshift(a), np.fft.ifftshift(a, 1)",
    ],
)
def test_fourier_transforms(cases, expression):
    cases.sweep(expression, ("i4", "f4", "f8", "c8", "c16"))


@pytest.mark.parametrize(
    "expression",
    [
        "m @ m",
        "m @ s",
        "a @ cube",
        "np.dot(m, m)",
        "np.tensordot(m, n)",
        "np.einsum('ij,jk', m, m)",
        "np.einsum('ii', m)",
        "np.einsum('i', m)",
        "np.einsum('ij->k', m)",
        "np.cross(v, w)",
        "la.norm(a, 1)",
        "la.inv(m)",
        "la.solve(sq, v)",
    ],
)
def test_mistakes(cases, expression):
    cases.refused(expression)


@pytest.mark.parametrize(
    "expression",
    [
        "a @ n, a @ v, v @ w, mask @ mask.T",
        "np.einsum('bij,bkj,k->ib', a, b, u), la.norm(m, axis=1), np.cross(n, u)",
        "la.solve(sq, u)",
        "np.fft.irfft(np.fft.rfft(long, 36))",
    ],
)
def test_on_the_device(cases, expression):
    cases.on_device(expression)
