"""Median, rank and percentile filters. No method branches, so each lane has a window of its own."""

import math
import operator
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError
from fusecl.ir.primitives.reduction import identity
from fusecl.ir.sizes import typical
from fusecl.tracer.arrays.array import as_node, is_traced, wrap
from fusecl.tracer.control_flow import fori_loop
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import Array, array_of, axis_tuple, gather_axis, positions
from fusecl.tracer.scipy.ndimage.extremes import footprint_of
from fusecl.tracer.scipy.ndimage.options import (
    Placement,
    delivered,
    output_dtype,
    per_axis,
    real_array,
    require,
    stored,
)
from fusecl.tracer.scipy.windows import Windows
from fusecl.tracer.transforms.staging import stop_gradient

_LARGEST_NETWORK = 13
_LONGEST_BISECTED = 2500
"""In elements of one byte. Wider ones have more bits to find, and fewer lanes."""
_LIMITS = "A window that holds NaN gives an unspecified result"


def _by_network(values: list[Array], rank: int) -> Array:
    """Batcher's merge exchange. The comparisons that do not lead to `rank` are pruned with all dead code."""
    count = len(values)
    top = 1 << (count - 1).bit_length() >> 1
    for level in reversed(range(top.bit_length())):
        bit = 1 << level
        rounds = [(bit, 0), *(((top >> k) - bit, bit) for k in range(top.bit_length() - 1 - level))]
        for distance, wanted in rounds:
            for low in (k for k in range(count - distance) if k & bit == wanted):
                a, b = values[low], values[low + distance]
                swaps = b < a
                values[low], values[low + distance] = np.where(swaps, b, a), np.where(swaps, a, b)
    return values[rank]


def _count(flags: Array, footprint: Array, axes: tuple[int, ...]) -> Array:
    flags = flags if footprint is None else flags & footprint
    return np.sum(flags, axes, np.int32)


def _greatest(windows: Windows, is_candidate: Array, footprint: Array) -> Array:
    is_candidate = is_candidate if footprint is None else is_candidate & footprint
    return np.max(
        np.where(is_candidate, windows.every(), identity("maximum", windows.dtype)), windows.tap_axes
    )


def _by_counting(windows: Windows, footprint: Array, rank: Any) -> Array:
    """The greatest element that has at most `rank` others below it."""
    rivals = tuple(axis + len(windows.size) for axis in windows.tap_axes)
    is_below = windows.spread(windows.every()) < np.expand_dims(windows.every(), rivals)
    return _greatest(windows, _count(is_below, footprint, rivals) <= rank, footprint)


def _keys(x: Array) -> Array:
    """Unsigned integers in the order of `x`."""
    signed, unsigned = (np.dtype(f"{kind}{x.dtype.itemsize}") for kind in "iu")
    if x.dtype.kind in "bu":
        return x.astype(unsigned)
    bits, sign = x.view(signed), np.iinfo(signed).min
    return (bits ^ (sign if x.dtype.kind == "i" else (bits >> (8 * signed.itemsize - 1)) | sign)).view(
        unsigned
    )


def _by_bisection(windows: Windows, footprint: Array, rank: Any) -> Array:
    """The same, but its key is found one bit at a time."""
    keys = Windows(_keys(stop_gradient(windows.padded)), windows.size)
    bits = 1 if windows.dtype == bool else 8 * keys.dtype.itemsize

    def settle(step: Any, found: Array) -> Array:
        trial = found | (np.ones((), keys.dtype) << array_of(bits - 1 - step, keys.dtype))
        below = _count(keys.every() < keys.spread(trial), footprint, keys.tap_axes)
        return np.where(below <= rank, trial, found)

    found = fori_loop(0, bits, settle, np.zeros_like(keys.at([0] * len(keys.size))))
    if windows.dtype.kind != "f":
        return (found ^ _keys(np.zeros_like(found, windows.dtype))).astype(windows.dtype)
    # Read from the window, so that it has a derivative.
    return _greatest(windows, keys.every() == keys.spread(found), footprint)


def _by_wavelets(windows: Windows, axis: int, rank: Any) -> Array:
    """For long windows along one axis, at a cost that does not grow with them.

    The places of the elements in sorted order are partitioned by one bit after another, as in a wavelet
    matrix. Each window follows the part that holds its answer.
    """
    lines = np.moveaxis(windows.padded, axis, -1)
    count, length, size = math.prod(lines.shape[:-1]), lines.shape[-1], windows.size[axis]
    values = lines.reshape(count, length)
    order, places = np.argsort(values, 1), positions(values.shape, 1).astype(np.int32)
    bits = typical(length).bit_length()
    while length > 1 << bits:
        bits += 1

    def moved(numbers: Array, targets: Array) -> Array:
        blank = build.make("empty", dtype=np.dtype(np.int32), shape=values.shape)
        operands = as_node(np.broadcast_to(numbers, values.shape)), build.iota(values.shape, 0)
        return wrap(
            build.make("scatter", blank, *operands, as_node(targets, np.int64), combine=None, unique=True)
        )

    def taken(x: Array, index: Array) -> Array:
        return wrap(gather_axis(as_node(x), 1, as_node(index, np.int64)))

    def split(step: Any, state: tuple[Array, ...]) -> tuple[Array, ...]:
        numbers, start, stop, wanted = state
        is_low = (numbers >> array_of(bits - 1 - step, np.int32)) & 1 == 0
        lows = np.cumulative_sum(is_low, axis=1, dtype=np.int32, include_initial=True)

        def after(place: Array, lows_before: Array, goes_low: Array) -> Array:
            return np.where(goes_low, lows_before, lows[:, -1:] + place - lows_before)

        before, through = taken(lows, start), taken(lows, stop)
        goes_low = wanted < through - before
        return (
            moved(numbers, after(places, lows[:, :-1], is_low)),
            after(start, before, goes_low),
            after(stop, through, goes_low),
            np.where(goes_low, wanted, wanted - (through - before)),
        )

    start = np.broadcast_to(places[:, : length - size + 1], (count, length - size + 1))
    numbers, start, _, _ = fori_loop(
        0, bits, split, (moved(places, order), start, start + size, start * 0 + rank)
    )
    result = taken(values, taken(order, taken(numbers, start)))
    return np.moveaxis(result.reshape(*lines.shape[:-1], length - size + 1), -1, axis)


def _ranked(windows: Windows, footprint: Array, rank: Any) -> Array:
    if not is_traced(footprint):
        if not is_traced(rank) and footprint.sum() <= _LARGEST_NETWORK:
            return _by_network([windows.at(tap) for tap in np.argwhere(footprint).tolist()], rank)
        footprint = None if footprint.all() else footprint
    count = math.prod(windows.size)
    if footprint is None and count in windows.size and count * windows.dtype.itemsize**2 > _LONGEST_BISECTED:
        return _by_wavelets(windows, windows.size.index(count), rank)
    is_small = count <= 8 * windows.dtype.itemsize
    return (_by_counting if is_small else _by_bisection)(windows, footprint, rank)


def _filter(
    choose: Any,
    input: Array,
    size: Any,
    footprint: Any,
    output: Any,
    mode: str,
    cval: Any,
    origin: Any,
    axes: Any,
) -> Array:
    """`choose(count)` gives the rank."""
    input = real_array(input)
    if footprint is None and size is None:
        raise ArgumentError("size or footprint must be given")
    if footprint is None:
        footprint = np.ones([int(n) for n in per_axis("size", size, len(axis_tuple(axes, input.ndim)))], bool)
    footprint = footprint_of(footprint)
    count = footprint.sum()
    rank = choose(count)
    require((-count <= rank) & (rank < count), "the rank must lie within the footprint's count")
    place, rank = Placement(input, footprint.shape, origin, axes, False), rank % count
    ranked = _ranked(place.windows(input, mode, cval), place.table(footprint), rank.astype(np.int32))
    return delivered(stored(ranked, output_dtype(output, input)), output)


@implements("scipy.ndimage.median_filter", limits=_LIMITS)
def median_filter(
    input: Array,
    size: Any = None,
    footprint: Array = None,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    return _filter(lambda count: count // 2, input, size, footprint, output, mode, cval, origin, axes)


@implements("scipy.ndimage.rank_filter", limits=_LIMITS)
def rank_filter(
    input: Array,
    rank: int,
    size: Any = None,
    footprint: Array = None,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    rank = rank if is_traced(rank) else operator.index(rank)
    return _filter(lambda _: rank, input, size, footprint, output, mode, cval, origin, axes)


@implements("scipy.ndimage.percentile_filter", limits=_LIMITS)
def percentile_filter(
    input: Array,
    percentile: Any,
    size: Any = None,
    footprint: Array = None,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    require(abs(percentile) <= 100, "the percentile must lie between -100 and 100")
    share = percentile + 100.0 * (percentile < 0)

    def choose(count: Any) -> Any:
        return np.minimum((count * share / 100.0).astype(np.int64), count - 1)

    return _filter(choose, input, size, footprint, output, mode, cval, origin, axes)
