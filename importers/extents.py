"""Lengths that a model computes. Each is a number, a run-time size or, from the data, a traced scalar."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.ir.errors import ShapeError
from fusecl.ir.sizes import broadcast, formula_of, is_counted, is_one, is_size, on_device
from fusecl.tracer.arrays.array import as_node, is_traced
from fusecl.tracer.functions import creation
from fusecl.tracer.functions.common import require_all
from fusecl.tracer.trace import active_trace

Extent = Any

_FIRST_ROOM = 16
"""Small, because the rooms of a tensor's axes multiply."""


def is_from_data(n: Extent) -> bool:
    return is_traced(n) or is_counted(n)


def holds(condition: Any, message: str) -> None:
    """If the data decide it, the call raises."""
    if is_traced(condition):
        require_all(condition, message, ShapeError)
    elif not condition:
        raise ShapeError(message)


def as_length(n: Extent, most: Extent = None) -> Any:
    """For a shape. With no `most`, a call that needs more room is made again."""
    if not is_from_data(n) or (is_size(n) and formula_of(n).range()[0] >= 0):
        return n
    holds((n := on_device(n)) >= 0, "an extent that the data decide is negative")
    count = as_node(n, np.int64)
    sizing = active_trace(count).root.sizing
    if most is None:
        return sizing.unbounded(count, "an axis that the data decide", _FIRST_ROOM)
    holds(n <= on_device(most), "a length that the data decide is more than its axis has")
    return sizing.counted(as_node(np.clip(n, 0, on_device(most)), np.int64), most)


def positions(n: Extent) -> Any:
    """`np.arange(n)`, which does not tie the trace to a run-time size."""
    return creation.arange(n) if is_size(n) else np.arange(n)


def target_shape(old: Sequence[Extent], shape: Sequence[Extent], zero_copies: bool) -> list[Extent]:
    """For a reshape. A 0 may stand for the old extent, and a -1 for the rest."""
    if not any(map(is_traced, shape)):
        return _copied(old, shape, zero_copies)
    wanted = [on_device(n) for n in shape]
    if zero_copies:
        wanted[: len(old)] = (_chosen(n == 0, on_device(own), n) for n, own in zip(wanted, old, strict=False))
    size, known = on_device(math.prod(old)), math.prod(_chosen(n == -1, 1, n) for n in wanted)
    message = "the shape that the data decide does not have the tensor's number of elements"
    holds(sum(_chosen(n == -1, 1, 0) for n in wanted) <= 1, message)
    wanted = [_chosen(n == -1, size // np.maximum(known, 1), n) for n in wanted]
    holds(
        fits := functools.reduce(np.logical_and, (n >= 0 for n in wanted), math.prod(wanted) == size), message
    )
    # A wrong shape gets no room, since the call fails anyway.
    return [
        as_length(np.where(fits, n, 0)) if is_traced(n) and (is_from_data(given) or given < 0) else own
        for n, given, own in zip(wanted, shape, _copied(old, shape, zero_copies), strict=True)
    ]


def _copied(old: Sequence[Extent], shape: Sequence[Extent], zero_copies: bool) -> list[Extent]:
    return [old[k] if zero_copies and not is_from_data(n) and n == 0 else n for k, n in enumerate(shape)]


def _chosen(condition: Any, first: Any, second: Any) -> Any:
    return np.where(condition, first, second) if is_traced(condition) else first if condition else second


def expanded_shape(own: Sequence[Extent], shape: Sequence[Extent]) -> list[Extent]:
    """Either may have the 1 that is broadcast."""
    rank, message = max(len(own), len(shape)), f"shape {tuple(own)} cannot be broadcast to the wanted one"
    found = []
    for mine, wanted in zip(*([*[1] * (rank - len(x)), *x] for x in (own, shape)), strict=True):
        if is_traced(wanted) and not is_one(mine):
            holds((wanted == 1) | (wanted == on_device(mine)), message)
            wanted = 1
        if (common := broadcast(mine, as_length(wanted))) is None:
            raise ShapeError(f"{message}, {tuple(shape)}")
        found.append(common)
    return found


def sliced_positions(extent: Extent, start: Extent, end: Extent, step: int) -> Any:
    """Those of a slice whose ends the data decide."""
    n, (low, high) = on_device(extent), (0, 0) if step > 0 else (-1, -1)
    start, end = (_chosen(k < 0, k + n, k) for k in map(on_device, (start, end)))
    start, end = np.clip(start, 0, n + high), np.clip(end, low, n + high)
    count = np.maximum(-((start - end) // step), 0)
    return start + positions(as_length(count, -(-extent // abs(step)))) * step
