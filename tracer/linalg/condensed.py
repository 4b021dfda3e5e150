"""Reflections that leave a square matrix real, and with nothing but a diagonal and its neighbours."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fusecl.tracer.control_flow.staged import fori_loop
from fusecl.tracer.devices import by_device
from fusecl.tracer.functions.common import Array
from fusecl.tracer.linalg.common import Blocks, enlarged, zeros
from fusecl.tracer.linalg.householder import Reflections, reflection

_BLOCK = 16
_MOST_UNBLOCKED_ON_GPU = 2048


class _Updated:
    """`a` less the outer products of the first `count` rows of `left` and of `conj(right)`.

    Taking those off a block at a time lets each step read the matrix without writing it. Nothing before row
    and column `start` matters.
    """

    def __init__(self, a: Array, start: Any, left: Array, right: Array, count: Any) -> None:
        self.a, self.start, self.left, self.right, self.count = a, start, left, right, count

    def subtract(self, left: Array, right: Array) -> None:
        self.left[self.count], self.right[self.count] = left, right
        self.count = self.count + 1

    def _combined(self, weights: Array, rows: Array) -> Array:
        return np.sum(weights[:, None] * rows[: self.count], 0)

    def column(self, k: Any) -> Array:
        return self.a[:, k] - self._combined(np.conjugate(self.right[: self.count, k]), self.left)

    def conjugate_row(self, k: Any) -> Array:
        return np.conjugate(self.a[k]) - self._combined(np.conjugate(self.left[: self.count, k]), self.right)

    def _overlaps(self, rows: Array, v: Array) -> Array:
        return np.sum(np.conjugate(rows[: self.count]) * v, 1)

    def times(self, v: Array, first: Any) -> Array:
        """The product from element `first` on, and zeros before. `v` too is zero before."""
        whole = np.sum(self.a[first:, self.start :] * v[self.start :], 1)
        return _from(first, whole, self._combined(self._overlaps(self.right, v), self.left))

    def adjoint_times(self, v: Array, first: Any) -> Array:
        """As `times`, but the element of `v` before `first` counts."""
        whole = np.sum(np.conjugate(self.a[first - 1 :, self.start :]) * v[first - 1 :, None], 0)
        return _from(
            first, whole[first - self.start :], self._combined(self._overlaps(self.left, v), self.right)
        )


def _from(first: Any, whole: Array, taken: Array) -> Array:
    product = zeros(len(taken), taken.dtype)
    product[first:] = whole - taken[first:]
    return product


def _condensed(a: Array, step: Callable[[_Updated, Any], list[Array]], likes: list[Array]) -> list[Array]:
    """The stacks of what each step gives. It subtracts two outer products, and gives numbers or vectors."""
    n = len(a)
    blocks = Blocks.of(n, _BLOCK)

    def panel(block: Any, carry: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        (a, stacks), (start, end) = carry, blocks.ends(block)

        def one(j: Any, carry: tuple[Array, Array, list[Array]]) -> tuple[Array, Array, list[Array]]:
            left, right, stacks = carry
            for stack, value in zip(
                stacks, step(_Updated(a, start, left, right, 2 * j), start + j), strict=True
            ):
                stack[start + j] = value
            return left, right, stacks

        blank = zeros((2 * blocks.size, blocks.length), a.dtype)
        left, right, stacks = fori_loop(0, blocks.size, one, (blank, blank, stacks))
        if blocks.number > 1:
            a[end:, end:] -= left[:, end:].T @ np.conjugate(right[:, end:])
        return a, stacks

    stacks = [zeros((blocks.length,) * (1 + x.ndim), x.dtype) for x in likes]
    carry = enlarged(a, blocks.length, blocks.length), stacks
    _, stacks = panel(0, carry) if blocks.number == 1 else fori_loop(0, blocks.number, panel, carry)
    return [x[(slice(n),) * x.ndim] for x in stacks]


def _reflection_after(x: Array, k: Any) -> tuple[Array, Array, Array]:
    """After the last element there is nothing to reflect."""
    return reflection(x, k + 1, np.where(k + 1 < len(x), x[np.minimum(k + 1, len(x) - 1)], 0))


class Bands(NamedTuple):
    diagonal: Array
    beside: Array
    """As long as the diagonal, since it ends in a zero."""


def tridiagonal(a: Array) -> tuple[Bands, Reflections]:
    """The Hermitian `a` is `Q @ T @ adjoint(Q)`."""
    if not _BLOCK < len(a) <= _MOST_UNBLOCKED_ON_GPU:
        found = _tridiagonal_by_blocks(a)
    else:
        found = by_device(_tridiagonal_by_blocks, _tridiagonal_directly, a)
    return Bands(*found[:2]), Reflections(*found[2:])


def _tridiagonal_directly(a: Array) -> list[Array]:
    """For a GPU, which writes the matrix sooner than it launches the kernels that would spare it that.

    A step applies the last reflection and finds the next, so that the small work of both shares a launch.
    """
    n, real = len(a), a.real.dtype

    def step(k: Any, carry: list[Array]) -> list[Array]:
        a, product, diagonal, beside, vectors, weights = carry
        # What earlier steps left before `k` meets only zeros. Clearing it would take a launch.
        product[k:] = weights[k] * np.sum(a[k:, k:] * vectors[k, k:], 1)
        w = product - 0.5 * weights[k] * np.sum(np.conjugate(product) * vectors[k]) * vectors[k]
        column = np.conjugate(a[k]) - np.conjugate(vectors[k, k]) * w - np.conjugate(w[k]) * vectors[k]
        diagonal[k] = column[k].real
        vectors[k + 1], weights[k + 1], beside[k] = _reflection_after(column, k)
        v, w = vectors[k, k + 1 :], w[k + 1 :]
        a[k + 1 :, k + 1 :] -= v[:, None] * np.conjugate(w) + w[:, None] * np.conjugate(v)
        return [a, product, diagonal, beside, vectors, weights]

    blank = zeros(n, real), zeros(n, real), zeros((n + 1, n), a.dtype), zeros(n + 1, a.dtype)
    *_, diagonal, beside, vectors, weights = fori_loop(0, n, step, [a, zeros(n, a.dtype), *blank])
    return [diagonal, beside, vectors[1:], weights[1:]]


def _tridiagonal_by_blocks(a: Array) -> list[Array]:
    def step(a: _Updated, k: Any) -> list[Array]:
        column = a.conjugate_row(k)
        v, weight, beside = _reflection_after(column, k)
        w = weight * a.times(v, k + 1)
        w -= 0.5 * weight * np.sum(np.conjugate(w) * v) * v
        a.subtract(v, w)
        a.subtract(w, v)
        return [column[k].real, beside, v, weight]

    real = a[0, 0].real
    return _condensed(a, step, [real, real, a[0], a[0, 0]])


def bidiagonal(a: Array) -> tuple[Bands, Reflections, Reflections]:
    """`a` is `Q @ B @ adjoint(P)`, where `B` is upper bidiagonal."""

    def step(a: _Updated, k: Any) -> list[Array]:
        u, u_weight, diagonal = reflection(column := a.column(k), k, column[k])
        a.subtract(u, u_weight * a.adjoint_times(u, k + 1))
        v, v_weight, beside = _reflection_after(a.conjugate_row(k), k)
        a.subtract(v_weight * a.times(v, k + 1), v)
        return [diagonal, beside, u, u_weight, v, v_weight]

    real = a[0, 0].real
    found = _condensed(a, step, [real, real, *[a[0], a[0, 0]] * 2])
    return Bands(*found[:2]), Reflections(*found[2:4]), Reflections(*found[4:])
