"""Substitution. It reads only the triangle that it is told of."""

from functools import partial
from typing import Any

import numpy as np

from fusecl.tracer.control_flow.staged import fori_loop
from fusecl.tracer.functions.common import Array
from fusecl.tracer.linalg.common import Blocks, each, enlarged, identity

_BLOCK = 64
_MOST_UNBLOCKED_ROWS = 128
_FEW_COLUMNS = 8
_STRIP = 32


def solve_lower(a: Array, b: Array, is_unit: bool = False) -> Array:
    """`b` is a matrix."""
    n, columns = b.shape
    if n <= _MOST_UNBLOCKED_ROWS or columns < _FEW_COLUMNS:
        return _by_strips(a, b, is_unit)
    blocks = Blocks.of(n, _BLOCK)
    lower = identity(blocks.length, blocks.length, a.dtype)
    lower[:n, :n] = a

    def step(block: Any, x: Array) -> Array:
        start, end = blocks.ends(block)
        known = _by_strips(lower[start:end, start:end].copy(), x[start:end].copy(), is_unit)
        x[start:end] = known
        x[end:] -= lower[end:, start:end] @ known
        return x

    return fori_loop(0, blocks.number, step, enlarged(b, blocks.length, columns))[:n]


def solve_upper(a: Array, b: Array, is_unit: bool = False) -> Array:
    return solve_lower(a[::-1, ::-1], b[::-1], is_unit)[::-1]


def _by_strips(a: Array, b: Array, is_unit: bool) -> Array:
    """Strips of columns are independent, and each stays in the nearest cache."""
    n, columns = b.shape
    if columns <= 2 * _STRIP:
        return _substituted(a, is_unit, b)
    count = -(-columns // _STRIP)
    strips = enlarged(b, n, count * _STRIP).reshape(n, count, _STRIP).swapaxes(0, 1)
    solved = each(partial(_substituted, a, is_unit), (count,), strips)
    return solved.swapaxes(0, 1).reshape(n, count * _STRIP)[:, :columns]


def _substituted(a: Array, is_unit: bool, b: Array) -> Array:
    def step(row: Any, x: Array) -> Array:
        rest = x[row] - np.sum(a[row, :row, None] * x[:row], 0)
        x[row] = rest if is_unit else rest / a[row, row]
        return x

    return fori_loop(0, len(b), step, b)
