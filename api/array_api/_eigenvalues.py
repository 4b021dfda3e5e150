"""Eigenvalues and eigenvectors of general complex matrices, by the shifted QR algorithm.

Every step works on whole rows and columns, whose elements outside the active block are zero or need it too.
"""

from typing import Any, NamedTuple

import numpy as np

from fusecl.ir.errors import LinAlgError
from fusecl.tracer.control_flow.staged import fori_loop, while_loop
from fusecl.tracer.functions.common import Array, fresh, require_all
from fusecl.tracer.functions.matrices import square_size
from fusecl.tracer.linalg.common import each, identity, or_one, places, rough_size, squared, unit_of, within

_MOST_SWEEPS_FOR_EACH = 60
_SWEEPS_BETWEEN_KICKS = 10


class EigResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class _Similar(NamedTuple):
    """The matrix is `basis @ form @ basis.conj().T`."""

    form: Array
    basis: Array


def eig(x: Array) -> EigResult:
    a = fresh(x)
    if int(square_size(a)) < 2 or not a.size:
        return EigResult(np.diagonal(a, 0, -2, -1).copy(), np.ones_like(a))
    require_all(np.isfinite(a), "Array must not contain infs or NaNs", LinAlgError)
    n, finite = int(a.shape[-1]), np.where(np.isfinite(a), a, 0)
    values, vectors, is_done = each(_eigenpairs, a.shape[:-2], finite.reshape(*a.shape[:-2], n, n))
    require_all(is_done, "Eigenvalues did not converge", LinAlgError)
    return EigResult(values, vectors)


def eigvals(x: Array) -> Array:
    return eig(x).eigenvalues


def _eigenpairs(a: Array) -> tuple[Array, Array, Array]:
    unit = unit_of(a)
    (triangle, basis), is_done = _schur(_hessenberg(a / unit))
    vectors = basis @ _vectors_of_triangle(triangle)
    return np.diagonal(triangle) * unit, vectors / np.sqrt(squared(vectors).sum(0)), is_done


def _hessenberg(a: Array) -> _Similar:
    n = len(a)

    def reflect(k: Array, now: _Similar) -> _Similar:
        below = np.where(places(n) > k, now.form[:, k], 0)
        below = below / or_one(rough_size(below).max())
        lead, length = below[k + 1], np.sqrt(squared(below).sum())
        normal = below + np.where(places(n) == k + 1, or_one(lead) / or_one(abs(lead)) * length, 0)
        twice = 2 * normal / or_one(squared(normal).sum())
        form = now.form - twice[:, None] * (normal.conj()[:, None] * now.form).sum(0)
        return _Similar(*(x - (x * normal).sum(1, keepdims=True) * twice.conj() for x in (form, now.basis)))

    form, basis = fori_loop(0, n - 2, reflect, _Similar(a, identity(n, n, a.dtype)))
    return _Similar(np.triu(form, -1), basis)


def _last_block(form: Array) -> tuple[Array, Array]:
    """The first and last rows of the last block with no negligible subdiagonal element, or two zeros."""
    limits, sizes, rows = np.finfo(form.dtype), rough_size(np.diagonal(form)), places(len(form))[1:]
    # The floor is far below the rounding of the largest element, which is near 1.
    is_linked = rough_size(np.diagonal(form, -1)) > limits.eps * np.maximum(
        sizes[1:] + sizes[:-1], limits.eps
    )
    last = np.where(is_linked, rows, 0).max()
    return np.where(~is_linked & (rows <= last), rows, 0).max(), last


def _shift(form: Array, last: Array, sweeps: Array) -> Array:
    """The eigenvalue of the last two rows that is nearer the corner, or at times a kick out of a cycle."""
    i, j = within(last - 1, len(form)), within(last, len(form))
    half_gap, product = (form[i, i] - form[j, j]) / 2, form[i, j] * form[j, i]
    root = np.sqrt(half_gap * half_gap + product)
    farther = np.where((half_gap.conj() * root).real < 0, half_gap - root, half_gap + root)
    is_kick = sweeps % _SWEEPS_BETWEEN_KICKS == _SWEEPS_BETWEEN_KICKS - 1
    return form[j, j] + np.where(is_kick, (0.7 + 0.3j) * abs(form[j, i]), -product / or_one(farther))


def _schur(start: _Similar) -> tuple[_Similar, Array]:
    """And whether the form has become triangular."""
    n = len(start.form)

    def sweep(state: tuple[Array, ...]) -> tuple[Array, ...]:
        form, basis, first, last, sweeps = state
        shift = _shift(form, last, sweeps)

        def rotate(k: Array, now: _Similar) -> _Similar:
            """The first rotation brings in the shift, and the others chase its bulge down."""
            (form, basis), i, j = now, within(k, n), within(k + 1, n)
            column = within(np.maximum(k - 1, first), n)
            x, y = form[i, column] - np.where(k == first, shift, 0), form[j, column]
            length = np.hypot(abs(x), abs(y))
            cosine, sine = np.where(length == 0, 1, x / or_one(length)), y / or_one(length)
            upper, lower = (np.where(places(n) >= column, form[row], 0) for row in (i, j))
            form[i] = cosine.conj() * upper + sine.conj() * lower
            form[j] = np.where(places(n) >= k, cosine * lower - sine * upper, 0)
            for matrix, rows in ((form, last), (basis, n)):
                left, right = (np.where(places(n) <= rows, matrix[:, k], 0) for k in (i, j))
                matrix[:, i], matrix[:, j] = (
                    left * cosine + right * sine,
                    right * cosine.conj() - left * sine.conj(),
                )
            return _Similar(form, basis)

        form, basis = fori_loop(first, last, rotate, _Similar(form, basis))
        return form, basis, *_last_block(form), sweeps + 1

    def is_unfinished(state: tuple[Array, ...]) -> Array:
        *_, last, sweeps = state
        return (last > 0) & (sweeps < _MOST_SWEEPS_FOR_EACH * n)

    form, basis, _, last, _ = while_loop(
        is_unfinished, sweep, (*start, *_last_block(start.form), np.int64(0))
    )
    return _Similar(np.triu(form), basis), last == 0


def _vectors_of_triangle(triangle: Array) -> Array:
    """By substitution, in which each column is kept from growing."""
    n, values, eps = len(triangle), np.diagonal(triangle), np.finfo(triangle.dtype).eps
    least_gaps = eps * np.maximum(rough_size(values), eps)

    def substitute(step: Array, vectors: Array) -> Array:
        i = n - 2 - step
        gaps = np.where(rough_size(values - values[i]) < least_gaps, least_gaps, values - values[i])
        vectors[i] = np.where(places(n) > i, (triangle[i][:, None] * vectors).sum(0) / gaps, vectors[i])
        return vectors / np.maximum(rough_size(vectors[i]), 1)

    return fori_loop(0, n - 1, substitute, identity(n, n, triangle.dtype))
