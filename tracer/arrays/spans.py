"""What a slice or an index names along one axis, if it or the axis's length is a run-time value."""

import operator
from typing import Any, NamedTuple

import numpy as np

from fusecl.ir import ranges, sizes
from fusecl.ir.errors import ArgumentError, DTypeError, IndexingError
from fusecl.tracer.arrays.array import as_node, as_size, as_traced, is_traced, is_weak, wrap_result
from fusecl.tracer.arrays.extents import (
    Extent,
    Integer,
    Length,
    at_least,
    at_most,
    bound_of,
    count_of,
    difference,
    fail_if,
)
from fusecl.tracer.trace import active_trace

_FAR = 2**62
"""Beyond the end of any array, and near enough for sums not to overflow."""


class Span(NamedTuple):
    start: Integer
    step: int
    extent: int | Length


def is_run_time(entry: object) -> bool:
    return type(entry) is slice and (is_traced(entry.start) or is_traced(entry.stop))


def _widened(x: Any) -> Any:
    return wrap_result(as_node(np.minimum(x, _FAR) if x.dtype == np.uint64 else x, np.int64))


def _bound(x: Any) -> Integer:
    if not is_traced(x):
        return min(max(as_size(x), -_FAR), _FAR)
    if as_node(x).shape or x.dtype.kind not in ("biu" if is_weak(x) else "iu"):
        raise DTypeError(f"slice indices must be integers or None, not {x!r}. Convert with .astype(int)")
    return _widened(x)


def _wrapped(x: Any, count: Integer) -> Any:
    """A negative one counts from the end."""
    low, high = difference(x)
    return x if low >= 0 else x + count if high < 0 else wrap_result(as_node(np.where(x < 0, x + count, x)))


def _distance(low: Any, high: Any, bound: int) -> int | None:
    """`high - low` as they are written, if that is a positive constant."""
    if not (is_traced(low) and is_traced(high)) or low.dtype != high.dtype or bound >= 1 << 8 * low.itemsize:
        return None
    facts = active_trace(as_node(low)).ranges
    form = ranges.affine_form(as_node(high), facts) - ranges.affine_form(as_node(low), facts)
    return form.constant if not form.terms and 0 < form.constant < 1 << 8 * low.itemsize - 1 else None


def span_of(entry: slice, extent: int | Length) -> Span:
    """With NumPy's meaning. Wrapping and clipping are left out where they are sure to change nothing."""
    step = 1 if entry.step is None else operator.index(entry.step)
    if not step:
        raise ArgumentError("slice step cannot be zero")
    count, stride = count_of(extent), min(abs(step), _FAR)
    floor, ceiling = (0, count) if step > 0 else (-1, count - 1)
    written = (entry.start, entry.stop) if step > 0 else (entry.stop, entry.start)
    if stride == 1 and all(x is None for x in written):
        return Span(floor if step > 0 else ceiling, step, extent)
    # A low end above the ceiling, or a high end below the floor, just makes the length negative.
    low = floor if written[0] is None else at_least(_wrapped(_bound(written[0]), count), floor)
    high = ceiling if written[1] is None else at_most(_wrapped(_bound(written[1]), count), ceiling)
    if difference(high, low)[0] < -_FAR:
        low, high = at_most(low, ceiling), at_least(high, floor)
    distance = _distance(*written, bound_of(extent))
    least, most = difference(high, low)
    limits = (least, sizes.least(min(most, distance or _FAR), bound_of(extent)), distance or 0)
    shortest, longest, usual = ((sizes.greatest(x, 0) + stride - 1) // stride for x in limits)
    start = low if step > 0 else high
    if not sizes.is_counted(longest) and shortest >= longest:
        return Span(start, step, longest)
    n = high if type(low) is int and not low else high - low
    n = n if stride == 1 else (n + (stride - 1)) // stride
    return Span(start, step, Length(n, longest, sizes.are_same([usual], [longest])))


def index_along(index: Any, extent: Extent, axis: int, counts: Any = True) -> Any:
    """An index into an axis of run-time length, wrapped. The call raises if one that `counts` is outside."""
    count, is_array = count_of(extent), not isinstance(index, int) and index.ndim
    wide = _bound(index) if isinstance(index, int) else _widened(as_traced(index))
    wrapped = _wrapped(wide, count)
    if difference(wrapped)[0] < 0 or difference(wrapped, count)[1] >= 0:
        message = f"an index is out of bounds for axis {axis} of a slice"
        is_outside = (wrapped < 0) | (wrapped >= count)
        fail_if(is_outside if counts is True else is_outside & counts, IndexingError, message)
    return wrapped if is_array else wrap_result(as_node(wrapped, np.int64))
