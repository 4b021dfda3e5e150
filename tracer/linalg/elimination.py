"""LU and Cholesky factors. A loop factorises a panel of a few columns, and a matmul updates the rest."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fusecl.tracer.control_flow.staged import fori_loop
from fusecl.tracer.devices import by_device
from fusecl.tracer.functions.common import Array
from fusecl.tracer.linalg.common import (
    Blocks,
    as_strips,
    each,
    enlarged,
    for_each_row,
    from_strips,
    identity,
    is_long,
    or_one,
    places,
    rough_size,
    within,
    zeros,
)
from fusecl.tracer.linalg.triangular import solve_lower, solve_upper

_MOST_UNBLOCKED = _WIDEST_ON_GPU = 128
_STRIP = 32


def _blocks(n: int) -> Blocks:
    """The work in panels grows with their width, and the trips through the whole matrix fall with it."""
    return Blocks.of(n, n if n <= _MOST_UNBLOCKED else 32 if n <= 1024 else 64)


class LU(NamedTuple):
    packed: Array
    """`U`, and below it `L` without its diagonal of ones."""
    order: Array
    """`a[order]` is `L @ U`."""
    swaps: Array
    """The row that each step exchanged for its own."""

    def solve(self, b: Array) -> Array:
        return solve_upper(self.packed, solve_lower(self.packed, b[self.order], is_unit=True))


def lu(a: Array) -> LU:
    """With partial pivoting. A column without a pivot leaves a zero on the diagonal."""
    rows, steps = len(a), min(a.shape)
    if (blocks := _blocks(steps)).number == 1:
        packed, order, swaps = _lu_of_panel(a.T, rows)
        return LU(packed.T, order, swaps)
    in_place = partial(_lu_by_blocks, a, blocks, _lu_of_panel)
    if not is_long(blocks.size, rows, a.dtype):
        return in_place()
    return by_device(in_place, partial(_lu_by_blocks, a, Blocks.of(steps, _WIDEST_ON_GPU), _lu_of_long_panel))


def _lu_by_blocks(a: Array, blocks: Blocks, of_panel: Callable[[Array, Any], LU]) -> LU:
    (rows, columns), steps = a.shape, min(a.shape)
    height, size = max(rows, blocks.length), blocks.size

    def step(block: Any, carry: LU) -> LU:
        (a, order, swaps), (start, end) = carry, blocks.ends(block)
        panel = zeros((size, height), a.dtype)
        panel[:, : height - start] = a[start:, start:end].T
        panel, moved, swapped = of_panel(panel, rows - start)
        touched = np.concatenate([places(size), swapped])
        for x in (a, order):
            x[start + touched] = x[start + moved[touched]]
        swaps[start:end] = start + swapped
        upper = solve_lower(panel[:, :size].T, a[start:end].copy(), is_unit=True)
        a[start:, start:end] = panel[:, : height - start].T
        a[start:end, end:] = upper[:, end:]
        a[end:, end:] -= a[end:, start:end] @ a[start:end, end:]
        return LU(a, order, swaps)

    first = LU(enlarged(a, height, max(columns, blocks.length)), places(height), places(blocks.length))
    packed, order, swaps = fori_loop(0, blocks.number, step, first)
    return LU(packed[:rows, :columns], order[:rows], swaps[:steps])


def _lu_of_panel(columns: Array, height: Any) -> LU:
    """The panel is transposed, so that a column lies in whole vectors. Pivots come from its first rows."""
    length, steps = columns.shape[1], min(columns.shape)

    def step(k: Any, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        (order, swaps, columns), row = carry, places(length)
        best = np.maximum(np.argmax(np.where((row >= k) & (row < height), rough_size(columns[k]), -1)), k)
        upper = columns[:, best].copy()
        columns[:, best] = columns[:, k]
        columns[:, k] = upper
        order[k], order[best], swaps[k] = order[best], order[k], best
        lower = np.where(row > k, columns[k] / or_one(upper[k]), columns[k])
        columns[k] = lower
        columns[k + 1 :] -= np.where(row > k, upper[k + 1 :, None] * lower, 0)
        return order, swaps, columns

    order, swaps, columns = fori_loop(0, steps, step, (places(length), places(steps), columns))
    return LU(columns, order, swaps)


def _lu_of_long_panel(columns: Array, height: Any) -> LU:
    """The team of each column finds the pivot for itself. The order and the swaps are two more columns."""
    steps, length = columns.shape

    def step(k: Any, a: Array) -> Array:
        row, column, pivots = places(length), places(len(a))[:, None], for_each_row(a, k)
        sizes = np.where((row >= k) & (row < height), rough_size(pivots), -1)
        best = np.maximum(np.argmax(sizes, 1, keepdims=True), k)

        def swapped(x: Array, at_best: Array, at_k: Array) -> Array:
            return np.where(row == k, at_best, np.where(row == best, at_k, x))

        upper, pivot = np.take_along_axis(a, best, 1), a[k, best]
        lower, own = _divided(swapped(pivots, pivot, a[k, k]), pivot), swapped(a, upper, a[:, k, None])
        changed = np.where(column == k, lower, own - upper * lower)
        own = np.where((row > k) & (column >= k) & (column < steps), changed, own)
        return np.where(column > steps, np.where(row == k, best.astype(a.dtype), a), own)

    numbers = np.broadcast_to(places(length).astype(columns.dtype), (2, length))
    a = fori_loop(0, steps, step, np.concatenate([columns, numbers]))
    order, swaps = within(a[steps:].real.astype(np.int64), length)
    return LU(a[:steps], order, swaps[:steps])


def _divided(x: Array, pivot: Array) -> Array:
    """With one division for all of `x`, as in LAPACK. A tiny pivot has no reciprocal until it is scaled."""
    limits = np.finfo(x.dtype)
    boost = np.where(rough_size(pivot) < limits.tiny, 1 / limits.eps**2, limits.dtype.type(1))
    return x * boost * (1 / or_one(pivot * boost))


def cholesky(a: Array) -> Array:
    """The upper factor, from the upper triangle. If there is none, there is a -1 on its diagonal."""
    n = len(a)
    if (blocks := _blocks(n)).number == 1:
        return np.triu(_cholesky_of_panel(a, n))
    length, padded = blocks.length, identity(blocks.length, blocks.length, a.dtype)
    padded[:n, :n] = a

    def step(block: Any, u: Array) -> Array:
        start, end = blocks.ends(block)
        panel = zeros((blocks.size, length), u.dtype)
        above = np.conjugate(u[:start, start:end]).T @ u[:start, start:]
        panel[:, : length - start] = u[start:end, start:] - above
        rows = by_device(lambda: _cholesky_of_panel(panel, length - start), lambda: _by_strips(panel))
        u[start:end, start:] = rows[:, : length - start]
        return u

    return np.triu(fori_loop(0, blocks.number, step, padded)[:n, :n])


def _cholesky_of_panel(rows: Array, width: Any) -> Array:
    def step(k: Any, u: Array) -> Array:
        u[k, :width] -= np.sum(np.conjugate(u[:k, k, None]) * u[:k, :width], 0)
        u[k] = _finished(u[k], k, u[k, k])
        return u

    return fori_loop(0, len(rows), step, rows)


def _by_strips(rows: Array) -> Array:
    """The same for a GPU. The work-group of each strip factorises the square at the start for itself."""
    (size, length), corner = rows.shape, rows[:, : len(rows)]

    def step(k: Any, u: Array) -> Array:
        # Rows are finished only at the end, so that a step has one barrier.
        scale = 1 / np.sqrt(u[k, k].real)
        u[k + 1 :] -= np.conjugate(u[k, k + 1 : size, None] * scale) * (u[k] * scale)
        return u

    def of_strip(strip: Array) -> Array:
        return fori_loop(0, size, step, np.concatenate([corner, strip], 1))

    strips = as_strips(rows[:, size:], _STRIP)
    found = each(of_strip, strips.shape[:1], strips)
    rests = np.concatenate([found[0, :, :size], from_strips(found[:, :, size:], length - size)], 1)
    return _finished(rests, places(size)[:, None], np.diagonal(found[0])[:, None])


def _finished(row: Array, k: Any, diagonal: Array) -> Array:
    """Row `k` of the factor, once the earlier rows have been taken from it."""
    column, root = places(row.shape[-1]), np.where(diagonal.real <= 0, -1, np.sqrt(diagonal.real))
    return np.where(column > k, row / root, np.where(column == k, root, 0))
