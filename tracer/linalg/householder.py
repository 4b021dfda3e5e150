"""Reflections `I - weight * outer(v, conj(v))`, and the QR factors that they give. Signs are LAPACK's."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fusecl.ir.sizes import greatest
from fusecl.tracer.control_flow.staged import fori_loop
from fusecl.tracer.devices import by_device
from fusecl.tracer.functions.common import Array
from fusecl.tracer.linalg.common import (
    Blocks,
    each,
    enlarged,
    for_each_row,
    identity,
    is_long,
    or_one,
    places,
    rough_size,
    squared,
    zeros,
)
from fusecl.tracer.linalg.triangular import solve_lower

_BLOCK = 32
_MOST_UNBLOCKED = 48


def reflection(x: Array, head: Any, first: Array) -> tuple[Array, Array, Array]:
    """`v`, `weight`, and the real number that the adjoint leaves at `head` of all of `x[head:]`.

    `first` is `x[head]`. Each row of a matrix gets its own, with the numbers in a column.
    """
    place, is_matrix = places(x.shape[-1]), x.ndim > 1
    tail = np.where(place > head, x, 0)
    largest = np.max(rough_size(tail), -1, keepdims=is_matrix)
    unit = or_one(np.maximum(largest, rough_size(first)))
    first, tail = first / unit, tail / unit
    is_done = (largest == 0) & (first.imag == 0)
    length = np.sqrt(squared(first) + np.sum(squared(tail), -1, keepdims=is_matrix))
    left = np.where(is_done, first.real, -np.copysign(length, first.real))
    v = np.where(place == head, 1, tail * (1 / or_one(first - left)))
    return v, np.where(is_done, 0, (left - first) / left), left * unit


class Reflections(NamedTuple):
    """Their product, the first on the left, is a unitary matrix `Q`."""

    vectors: Array
    """Row `k` is zero before its element `k`."""
    weights: Array

    def times(self, rows: Array, is_adjoint: bool = False) -> Array:
        """`Q`, or its adjoint, times each of `rows`."""
        count, length = self.vectors.shape
        if count <= _MOST_UNBLOCKED or len(rows) < _BLOCK // 4:
            return self._one_by_one(rows, is_adjoint)
        blocks = Blocks.of(count, 2 * _BLOCK)
        vectors = enlarged(self.vectors, blocks.length, length).reshape(*blocks, length)
        weights = enlarged(self.weights, blocks.length).reshape(blocks)
        mixed = _mixed(vectors, weights, is_adjoint)

        def step(turn: Any, rows: Array) -> Array:
            block = turn if is_adjoint else blocks.number - 1 - turn
            start, _ = blocks.ends(block)
            rows[:, start:] -= (rows[:, start:] @ np.conjugate(vectors[block, :, start:]).T) @ mixed[
                block, :, start:
            ]
            return rows

        return fori_loop(0, blocks.number, step, rows)

    def _one_by_one(self, rows: Array, is_adjoint: bool) -> Array:
        count, weights = len(self.weights), np.conjugate(self.weights) if is_adjoint else self.weights

        def step(turn: Any, rows: Array) -> Array:
            k = turn if is_adjoint else count - 1 - turn
            v = self.vectors[k]
            return rows - (weights[k] * np.sum(rows * np.conjugate(v), 1))[:, None] * v

        return fori_loop(0, count, step, rows)

    def columns(self, count: int) -> Array:
        """The first columns of `Q`, as rows."""
        return self.times(identity(count, self.vectors.shape[1], self.vectors.dtype))


def _mixed(vectors: Array, weights: Array, is_adjoint: bool) -> Array:
    """`m` such that a block of reflections takes `rows @ adjoint(vectors) @ m` from `rows`."""
    scaled = np.conjugate(weights)[..., None] * identity(weights.shape[-1], weights.shape[-1], bool)
    overlaps = np.conjugate(weights)[..., None] * (np.conjugate(vectors) @ np.matrix_transpose(vectors))
    triangle = each(lambda a, b: solve_lower(a, b, is_unit=True), weights.shape[:-1], overlaps, scaled)
    return (np.matrix_transpose(triangle) if is_adjoint else np.conjugate(triangle)) @ vectors


def qr(columns: Array) -> tuple[Reflections, Array]:
    """Of the matrix whose columns are the rows of `columns`. `R` is transposed likewise."""
    (width, height), steps = columns.shape, min(columns.shape)
    if steps <= _MOST_UNBLOCKED:
        packed, weights = _qr_of_panel(columns, 0)
    else:
        blocks = Blocks.of(steps, _BLOCK)

        def step(block: Any, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            (packed, weights), (start, end) = carry, blocks.ends(block)
            operands = packed[start:end].copy(), start
            if is_long(blocks.size, packed.shape[1], packed.dtype):
                panel, own = by_device(
                    partial(_qr_of_panel, *operands), partial(_qr_of_long_panel, *operands)
                )
            else:
                panel, own = _qr_of_panel(*operands)
            packed[start:end], weights[start:end] = panel, own
            vectors = _vectors_in(panel, start)
            overlaps = packed[end:, start:] @ np.conjugate(vectors[:, start:]).T
            packed[end:, start:] -= overlaps @ _mixed(vectors, own, is_adjoint=True)[:, start:]
            return packed, weights

        padded = enlarged(columns, max(width, blocks.length), greatest(height, blocks.length))
        packed, weights = fori_loop(0, blocks.number, step, (padded, zeros(blocks.length, columns.dtype)))
    return Reflections(_vectors_in(packed[:steps, :height], 0), weights[:steps]), np.tril(
        packed[:width, :steps]
    )


def _vectors_in(packed: Array, start: Any) -> Array:
    head, place = start + places(len(packed))[:, None], places(packed.shape[1])
    return np.where(place > head, packed, place == head)


def _qr_of_panel(columns: Array, start: Any) -> tuple[Array, Array]:
    """Each vector takes the place of the zeros that it makes, from row `start` on."""

    def step(k: Any, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        (columns, weights), head, place = carry, start + k, places(carry[0].shape[1])
        v, weight, left = reflection(columns[k], head, columns[k, head])
        columns[k], weights[k] = np.where(place > head, v, np.where(place == head, left, columns[k])), weight
        overlaps = np.conjugate(weight) * np.sum(columns[k + 1 :] * np.conjugate(v), 1)
        columns[k + 1 :] -= overlaps[:, None] * v
        return columns, weights

    steps = min(columns.shape)
    return fori_loop(0, steps, step, (columns, zeros(steps, columns.dtype)))


def _qr_of_long_panel(columns: Array, start: Any) -> tuple[Array, Array]:
    """The team of each column finds the reflection for itself. The weights are one more column."""
    steps, length = columns.shape

    def step(k: Any, a: Array) -> Array:
        head, place, column = start + k, places(length), places(len(a))[:, None]
        v, weight, left = reflection(for_each_row(a, k), head, a[k, head])
        overlaps = np.conjugate(weight) * np.sum(a * np.conjugate(v), 1, keepdims=True)
        packed = np.where(place > head, v, np.where(place == head, left, a))
        own = np.where(column > k, a - overlaps * v, np.where(column == k, packed, a))
        return np.where(column == steps, np.where(place == k, weight, a), own)

    a = fori_loop(0, steps, step, enlarged(columns, steps + 1, length))
    return a[:steps], a[steps, :steps]
