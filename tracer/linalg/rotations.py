"""The eigenvalues of a small tridiagonal matrix, by the QL algorithm with implicit shifts."""

from typing import Any, NamedTuple

import numpy as np

from fusecl.tracer.control_flow.staged import fori_loop, while_loop
from fusecl.tracer.functions.common import Array
from fusecl.tracer.linalg.common import identity, places, zeros

_MOST_SWEEPS = 30
"""For each eigenvalue. About two are needed."""


class _State(NamedTuple):
    diagonal: Array
    beside: Array
    vectors: Array
    sweeps: Any


def eigenpairs(diagonal: Array, beside: Array) -> tuple[Array, Array]:
    """In no order, and with the vectors as rows. The largest elements must be near 1."""
    n = len(diagonal)
    first = _State(diagonal, _split(diagonal, beside), identity(n, n, diagonal.dtype), zeros((), np.int64))
    if n == 1:
        return diagonal, first.vectors
    last = while_loop(lambda x: np.any(x.beside != 0) & (x.sweeps < _MOST_SWEEPS * n), _sweep, first)
    # A cosine that rounds to 1 lengthens the vectors, and never shortens them.
    vectors = last.vectors / np.sqrt(np.sum(last.vectors * last.vectors, 1, keepdims=True))
    return np.where(np.any(last.beside != 0), np.nan, last.diagonal), vectors


def _split(diagonal: Array, beside: Array) -> Array:
    """With zeros for what is too small to matter, and at the end."""
    eps, n = np.finfo(diagonal.dtype).eps, len(diagonal)
    following = np.concatenate([diagonal[1:], diagonal[-1:]])
    matters = abs(beside) > eps / 2 * (abs(diagonal) + abs(following) + eps)
    return np.where(matters & (places(n) < n - 1), beside, 0)


def _rotation(x: Array, y: Array) -> tuple[Array, Array, Array]:
    """The cosine, the sine and the length of a vector whose squares may underflow."""
    size, least = abs(x) + abs(y), np.finfo(x.dtype).minexp
    is_tiny, boost = size < 2.0 ** (least // 4), 2.0 ** (-least * 5 // 7)
    x, y = np.where(size == 0, 1, np.where(is_tiny, x * boost, x)), np.where(is_tiny, y * boost, y)
    length = np.sqrt(x * x + y * y)
    return x / length, y / length, np.where(is_tiny, length * (1 / boost) * (size != 0), length)


def _sweep(state: _State) -> _State:
    """Chases a bulge up the first block that has not fallen apart."""
    diagonal, beside, vectors, sweeps = state
    n = len(diagonal)
    top = np.minimum(np.argmax(beside != 0), n - 2)
    bottom = np.argmax((beside == 0) & (places(n) > top))
    slope = (diagonal[top + 1] - diagonal[top]) / (2 * beside[top])
    shift = diagonal[top] - beside[top] / (slope + np.copysign(np.sqrt(slope * slope + 1), slope))

    def rotate(turn: Any, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        diagonal, beside, vectors, cosine, sine, pivot, moved = carry
        k = n - 2 - turn
        coupling = cosine * beside[k]
        cosine, sine, beside[k + 1] = _rotation(pivot, sine * beside[k])
        below = diagonal[k + 1] - moved
        mixed = (diagonal[k] - below) * sine + 2 * cosine * coupling
        diagonal[k + 1] = below + sine * mixed
        upper, lower = vectors[k], vectors[k + 1]
        vectors[k], vectors[k + 1] = cosine * upper - sine * lower, sine * upper + cosine * lower
        return diagonal, beside, vectors, cosine, sine, cosine * mixed - coupling, sine * mixed

    zero = zeros((), diagonal.dtype)
    start = diagonal, beside, vectors, zero + 1, zero + 1, diagonal[bottom] - shift, zero
    diagonal, beside, vectors, _, _, pivot, moved = fori_loop(n - 1 - bottom, n - 1 - top, rotate, start)
    diagonal[top] -= moved
    beside[top], beside[bottom] = pivot, 0
    return _State(diagonal, _split(diagonal, beside), vectors, sweeps + 1)
