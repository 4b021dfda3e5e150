"""The tangents of solutions and factors. Each function is a `Rule`, on stacks of matrices."""

from collections.abc import Sequence

import numpy as np

from fusecl.ir.errors import UnsupportedError
from fusecl.tracer.functions.common import Array
from fusecl.tracer.linalg.common import adjoint, identity_like, or_one

Arrays = Sequence[Array]


def _off_diagonal(a: Array) -> Array:
    return ~identity_like(a, bool)


def _of_inverse(inverse: Array, tangent: Array) -> Array:
    return np.zeros_like(inverse) if tangent is None else -(inverse @ tangent @ inverse)


def _half_above(a: Array) -> Array:
    """What gives the Hermitian `a` when added to its own adjoint."""
    return np.triu(a, 1) + np.where(_off_diagonal(a), 0, a * 0.5)


def _over_gaps(a: Array, gaps: Array) -> Array:
    return np.where(_off_diagonal(a), a / np.where(_off_diagonal(a), gaps, 1), 0)


def solution(position: int, results: Arrays, _: Arrays, tangents: Arrays) -> Array:
    """The results are `x` and the inverse of `a`, and the arguments are `a` and `b`."""
    (x, inverse), (da, db) = results, tangents
    if position:
        return _of_inverse(inverse, da)
    return inverse @ (db if da is None else -(da @ x) if db is None else db + -(da @ x))


def inverse(_: int, results: Arrays, __: Arrays, tangents: Arrays) -> Array:
    return _of_inverse(results[0], tangents[0])


def determinant(position: int, results: Arrays, _: Arrays, tangents: Arrays) -> Array:
    """The determinant, its sign and logarithm; and the determinant and inverse of a regular matrix nearby."""
    (_, sign, _, nearby, inverse), (da,) = results, tangents
    if position == 4:
        return _of_inverse(inverse, da)
    trace = np.sum(np.matrix_transpose(inverse) * da, (-2, -1))
    if position == 1:
        return sign * (trace.imag * 1j) if sign.dtype.kind == "c" else np.zeros_like(sign)
    return trace.real if position == 2 else nearby * trace


def cholesky(position: int, results: Arrays, _: Arrays, tangents: Arrays) -> Array:
    """The upper factor of a Hermitian matrix, and its inverse."""
    upper, inverse = results
    share = _half_above(adjoint(inverse) @ tangents[0] @ inverse)
    return -(inverse @ share) if position else share @ upper


def lu(position: int, results: Arrays, _: Arrays, tangents: Arrays) -> Array:
    """The packed factors of a square matrix whose rows need no exchange, and the inverse of each."""
    packed, *inverses = results
    share = inverses[0] @ tangents[0] @ inverses[1]
    below, above = np.tril(share, -1), np.triu(share)
    if position:
        return -(below @ inverses[0] if position == 1 else inverses[1] @ above)
    return below + np.tril(packed, -1) @ below + above @ np.triu(packed)


def qr(position: int, results: Arrays, _: Arrays, tangents: Arrays) -> Array:
    """`Q`, `R`, and the inverse of the first square of `R`."""
    (q, r, inverse), (da,) = results, tangents
    steps = inverse.shape[-1]
    if position == 0 and q.shape[-1] > steps:
        raise UnsupportedError(
            "the columns of Q that complete a basis have no derivative. Use mode='reduced'"
        )
    q, moved = q[..., :steps], da[..., :steps] @ inverse
    inner = adjoint(q) @ moved
    growth = _half_above(inner + adjoint(inner))
    if position == 0:
        return moved + -(q @ growth)
    return -(inverse @ growth) if position == 2 else np.triu(adjoint(q) @ da + (growth + -inner) @ r)


def eigh(position: int, results: Arrays, _: Arrays, tangents: Arrays) -> Array:
    values, vectors = results
    moved = tangents[0] @ vectors
    if position == 0:
        return np.sum((np.conjugate(vectors) * moved).real, -2)
    return vectors @ _over_gaps(adjoint(vectors) @ moved, values[..., None, :] - values[..., None])


def svd(position: int, results: Arrays, _: Arrays, tangents: Arrays) -> Array:
    """The results are `U`, the values, and `V`."""
    values, count = results[1][..., None, :], results[1].shape[-1]
    if position != 1 and results[position].shape[-1] > count:
        raise UnsupportedError(
            "singular vectors that complete a basis have no derivative. Use full_matrices=False"
        )
    own, other, da = results[0][..., :count], results[2][..., :count], tangents[0]
    if position == 2:
        own, other, da = other, own, adjoint(da)
    moved = da @ other
    if position == 1:
        return np.sum((np.conjugate(own) * moved).real, -2)
    inner, before = adjoint(own) @ moved, np.matrix_transpose(values)
    turn = _over_gaps(inner + adjoint(inner), 2 * (values - before))
    turn = turn + (inner + -adjoint(inner)) / (2 * or_one(values + before))
    beyond = (moved + -(own @ inner)) / or_one(values)
    return own @ turn + beyond if own.shape[-2] > count else own @ turn


def pseudoinverse(_: int, results: Arrays, arguments: Arrays, tangents: Arrays) -> Array:
    """While the rank stays as it is. No product is as large as the longer side squared."""
    (p,), (a,), (da,) = results, arguments, tangents
    if a.shape[-2] < a.shape[-1]:
        return adjoint(pseudoinverse(0, [adjoint(p)], [adjoint(a)], [adjoint(da)]))
    left, right = (p @ adjoint(p)) @ adjoint(da), (adjoint(da) @ adjoint(p)) @ p
    return left + right + -((p @ da + left @ a) @ p + (p @ a) @ right)
