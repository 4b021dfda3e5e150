"""Substitution. It reads only the triangle that it is told of."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fusecl.tracer.control_flow.staged import fori_loop
from fusecl.tracer.devices import by_device
from fusecl.tracer.functions.common import Array
from fusecl.tracer.linalg.common import Blocks, as_strips, each, enlarged, from_strips, identity

_MOST_IN_ONE_STRIP = 64
_MOST_UNBLOCKED_ROWS = 128
_FEW_ROWS = 16
"""A GPU gives so few to one work-item, which works as a CPU does."""


def _by_rows(a: Array, is_unit: bool, b: Array) -> Array:
    """Each step is a sum, which a CPU keeps in its registers."""

    def step(row: Any, x: Array) -> Array:
        rest = x[row] - np.sum(a[row, :row, None] * x[:row], 0)
        x[row] = rest if is_unit else rest / a[row, row]
        return x

    return fori_loop(0, len(b), step, b)


def _by_columns(a: Array, is_unit: bool, b: Array) -> Array:
    """Each step changes all later rows, which a work-group does at once."""

    def step(row: Any, x: Array) -> Array:
        x[row + 1 :] -= a[row + 1 :, row, None] * (x[row] if is_unit else x[row] / a[row, row])
        return x

    rests = fori_loop(0, len(b) - 1, step, b)
    return rests if is_unit else rests / np.diagonal(a)[:, None]


class _Way(NamedTuple):
    substituted: Callable[[Array, bool, Array], Array]
    strip: int
    """So many columns stay in the nearest memory."""
    block: int
    """So many rows are substituted between two matmuls."""
    fewest_blocked: int
    """With so many columns, blocks of rows are worth their copies."""

    def solved(self, a: Array, b: Array, is_unit: bool) -> Array:
        n, columns = b.shape
        if n <= _MOST_UNBLOCKED_ROWS or columns < self.fewest_blocked:
            return self._by_strips(a, b, is_unit)
        blocks = Blocks.of(n, self.block)
        lower = identity(blocks.length, blocks.length, a.dtype)
        lower[:n, :n] = a

        def step(block: Any, x: Array) -> Array:
            start, end = blocks.ends(block)
            known = self._by_strips(lower[start:end, start:end].copy(), x[start:end].copy(), is_unit)
            x[start:end] = known
            x[end:] -= lower[end:, start:end] @ known
            return x

        return fori_loop(0, blocks.number, step, enlarged(b, blocks.length, columns))[:n]

    def _by_strips(self, a: Array, b: Array, is_unit: bool) -> Array:
        if (columns := b.shape[1]) <= _MOST_IN_ONE_STRIP:
            return self.substituted(a, is_unit, b)
        strips = as_strips(b, self.strip)
        return from_strips(each(partial(self.substituted, a, is_unit), strips.shape[:1], strips), columns)


_WAYS = _Way(_by_rows, 32, 64, 8), _Way(_by_columns, 16, 128, 1)


def solve_lower(a: Array, b: Array, is_unit: bool = False) -> Array:
    """`b` is a matrix."""
    on_cpu, on_gpu = (partial(way.solved, a, b, is_unit) for way in _WAYS)
    return on_cpu() if len(b) <= _FEW_ROWS else by_device(on_cpu, on_gpu)


def solve_upper(a: Array, b: Array, is_unit: bool = False) -> Array:
    return solve_lower(a[::-1, ::-1], b[::-1], is_unit)[::-1]
