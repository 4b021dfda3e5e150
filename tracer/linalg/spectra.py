"""Eigenvalues and singular values with their vectors, which are rows here. The matrix must be finite."""

import numpy as np

from fusecl.tracer.functions.common import Array
from fusecl.tracer.linalg import condensed, householder, merging
from fusecl.tracer.linalg.common import each, enlarged, identity, unit_of


def eigh(a: Array) -> tuple[Array, Array]:
    """`a` is Hermitian."""
    unit = unit_of(a)
    bands, reflections = condensed.tridiagonal(a / unit)
    values, vectors = merging.eigenpairs(bands)
    return values * unit, reflections.times(vectors.astype(a.dtype))


def svd(a: Array, is_full: bool) -> tuple[Array, Array, Array]:
    """`a` is `left.T @ diag(values) @ conj(right)`, but for the vectors that complete a basis."""
    rows, columns = a.shape
    if rows < columns:
        right, values, left = svd(np.conjugate(a.T), is_full)
        return left, values, right
    if rows == columns:
        return _square_svd(a)
    reflections, turned = householder.qr(a.T)
    left, values, right = _square_svd(turned.T)
    basis = identity(rows, rows, a.dtype) if is_full else enlarged(left, columns, rows)
    basis[:columns, :columns] = left
    return reflections.times(basis), values, right


def _square_svd(a: Array) -> tuple[Array, Array, Array]:
    """With its bands woven into one, a bidiagonal matrix is tridiagonal, and its vectors are woven too."""
    n, unit = len(a), unit_of(a)
    bands, *reflections = condensed.bidiagonal(a / unit)
    woven = np.stack(bands, 1).reshape(2 * n)
    values, vectors = merging.eigenpairs(condensed.Bands(np.zeros_like(woven), woven))
    values, vectors = values[n:][::-1], vectors[n:][::-1]

    def restored(rows: Array, *reflections: Array) -> Array:
        return householder.Reflections(*reflections).times(_orthonormal(rows).astype(a.dtype))

    # One loop for both sides is half the code to build.
    sides = np.stack([vectors[:, 1::2], vectors[:, ::2]])
    left, right = each(restored, (2,), sides, *map(np.stack, zip(*reflections, strict=True)))
    return left, np.maximum(values, 0) * unit, right


def _orthonormal(rows: Array) -> Array:
    """Vectors lean on each other only as far as their values are lost in the rounding of the largest."""
    reflections, turned = householder.qr(rows)
    return np.copysign(1, np.diagonal(turned))[:, None] * reflections.columns(len(rows))
