"""Finds where the elements of some ranks lie in long rows, as a stable sort would, without sorting.

Each round counts, by the next digit of their keys, the elements in a range that holds the rank, and narrows
the range to one digit's. What is left in the end is one element, or ties, among which the position decides.
"""

import functools
import operator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fusecl.ir import build
from fusecl.ir.graph import Node
from fusecl.ir.primitives.reduction import identity
from fusecl.ir.target import Target
from fusecl.passes.algorithms.complex_math import Real, call, where
from fusecl.passes.algorithms.select_ends import comparable
from fusecl.passes.algorithms.split_reductions import chunks_of

_WIDEST_CPU_DIGIT = 16
_WIDEST_GPU_DIGIT = 11
"""It leaves room for many copies of the bins, which a row of equal keys needs."""
_ELEMENTS_PER_BIN_BITS = 6


class _Ranges(NamedTuple):
    """For each row and rank, the keys from `low` on that differ from it only in their lowest `bits`."""

    low: Real
    bits: Real
    rank: Real
    """Among the elements in the range."""
    held: Real
    """How many those are."""


def places_of_ranks(x: Node, ranks: Node, target: Target) -> Node:
    """Both are matrices, with the same rows."""
    length, key_bits = x.shape[1], 8 * x.dtype.itemsize
    widest = _WIDEST_CPU_DIGIT if target.is_cpu else _WIDEST_GPU_DIGIT
    rounds = -(-key_bits // min(widest, max(length.bit_length() - _ELEMENTS_PER_BIN_BITS, 4)))
    rows = _Rows(x, digit_bits=-(-key_bits // rounds))
    ranges = rows.narrowed(rows.whole(Real(build.cast(ranks, np.int32))))
    for _ in range(1, rounds):
        is_open = _reduced((ranges.held > 1) & (ranges.bits > 0), "bitwise_or", 0, 1)
        narrowed = rows.narrowed(ranges, is_open)
        ranges = _Ranges(*(where(is_open, new, old) for new, old in zip(narrowed, ranges, strict=True)))
    return rows.places(ranges)


class _Rows:
    """Each pass over them makes the keys afresh, so that fusion stores none."""

    def __init__(self, x: Node, digit_bits: int) -> None:
        self._x, self._digit_bits = x, digit_bits
        self._least, self._most = (_reduced(_keys(x), name, 1, keeps=True) for name in ("minimum", "maximum"))
        last = np.nan if x.dtype.kind == "f" else identity("minimum", x.dtype)
        self._chunks = functools.partial(chunks_of, x, 1, 2 << x.shape[1].bit_length() // 2, last)

    def _chunked_keys(self) -> Real:
        """Padding ties with the greatest element, and comes after it."""
        keys = _keys(chunks := self._chunks())
        return keys if chunks.size == self._x.size else call("minimum", keys, _with_axis(self._most, 2))

    def whole(self, ranks: Real) -> _Ranges:
        span = self._most - self._least
        shifts = _as(Real(build.iota((1, 8 * span.node.dtype.itemsize), 1)), span.node.dtype)
        bits = _reduced(_as(call("right_shift", span, shifts) > 0, span.node.dtype), "add", 1, keeps=True)
        return _Ranges(self._least, bits, ranks, ranks.like(self._x.shape[1]))

    def narrowed(self, ranges: _Ranges, is_needed: Real | None = None) -> _Ranges:
        bits = call("maximum", ranges.bits, self._digit_bits) - self._digit_bits
        counts = self._histograms(ranges, bits, is_needed)
        digit, rank, count = _bin_of(counts, ranges.rank)
        return _Ranges(ranges.low + call("left_shift", _as(digit, bits.node.dtype), bits), bits, rank, count)

    def _histograms(self, ranges: _Ranges, bits: Real, is_needed: Real | None) -> Real:
        """One pass counts for all ranges. They are equal or apart, and equal ones share the first's bins."""
        keys, (rows, slots), bins = self._chunked_keys(), ranges.low.node.shape, 1 << self._digit_bits
        indices, insides = [], []
        for slot in range(slots):
            offset = keys - _with_axis(Real(build.slice_axis(ranges.low.node, 1, slot, 1)), 2)
            insides.append(offset <= _with_axis(_reach(ranges.bits), 2))
            indices.append(call("right_shift", offset, _with_axis(bits, 2)) + slot * bins)
        index = indices[-1]
        for is_inside, own in zip(insides[-2::-1], indices[-2::-1], strict=True):
            index = where(is_inside, own, index)
        index, shape = _as(index, np.int64), keys.node.shape
        if is_needed:
            # In this form it is the end of a loop, so a round that is not needed reads nothing.
            is_read = Real(build.iota(shape, 1)) < _as(is_needed, np.int64) * shape[1]
            index = where(is_read, where(functools.reduce(operator.or_, insides), index, -1), -1)
        zeros, ones = build.full((rows, slots * bins), 0, np.int32), build.full(shape, 1, np.int32)
        counts = build.make(
            "scatter", zeros, ones, build.iota(shape, 0), index.node, combine="add", unique=False
        )
        first = _reduced(_with_axis(ranges.low, 2).equals(_with_axis(ranges.low, 1)), "argmax", 2, keeps=True)
        places = first * bins + Real(build.iota((rows, slots, bins), 2))
        return Real(build.make("gather", counts, build.iota(shape, 0), places.node))

    def places(self, ranges: _Ranges) -> Node:
        """First the chunk that holds each, and then the place in it."""
        reach, keys = _with_axis(_reach(ranges.bits), 2), self._chunked_keys()
        (rows, _, size), low = keys.node.shape, _with_axis(ranges.low, 2)
        is_inside = _with_axis(keys, 2) - _with_axis(low, 1) <= _with_axis(reach, 1)
        counts = _reduced(_as(is_inside, np.int32), "add", 3)
        chunk, rank, _ = _bin_of(Real(build.transpose(counts.node, (0, 2, 1))), ranges.rank)
        start = _as(chunk, np.int64) * size
        # What a gather gives past the row's end comes after every element that counts.
        inside = _with_axis(start, 2) + Real(build.iota((1, 1, size), 2))
        elements = build.make("gather", self._x, build.iota((rows, 1, 1), 0), inside.node)
        place, _, _ = _bin_of(_as(_keys(elements) - low <= reach, np.int32), rank)
        return (start + _as(place, np.int64)).node


def _keys(x: Node) -> Real:
    """Unsigned, in the order of the sort."""
    keys, size = comparable(x), max(4, x.dtype.itemsize)
    if keys.dtype.kind != "i":
        return Real(build.cast(keys, f"u{size}"))
    return call("bitwise_xor", Real(build.cast(keys, f"u{size}")), 1 << 8 * size - 1)


def _bin_of(counts: Real, rank: Real) -> tuple[Real, Real, Real]:
    """The bin that holds the element of a rank, its rank within that bin, and the bin's count."""
    ends = Real(build.make("accumulate", counts.node, combine="add", axis=2))
    is_passed = ends <= _with_axis(rank, 2)
    start = _reduced(where(is_passed, ends, 0), "maximum", 2)
    end = _reduced(where(is_passed, np.iinfo(np.int32).max, ends), "minimum", 2)
    return _reduced(_as(is_passed, np.int32), "add", 2), rank - start, end - start


def _reach(bits: Real) -> Real:
    return call("left_shift", 1, bits) - 1


def _as(x: Real, dtype: DTypeLike) -> Real:
    return Real(build.cast(x.node, dtype))


def _with_axis(x: Real, axis: int) -> Real:
    return Real(build.reshape(x.node, (*x.node.shape[:axis], 1, *x.node.shape[axis:])))


def _reduced(x: Real, combine: str, *axes: int, keeps: bool = False) -> Real:
    return Real(build.reduce(x.node, combine, axes, keeps))
