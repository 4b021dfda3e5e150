"""Weighted sums of neighbours.

SciPy truncates a float64 sum to get an integer, so a flat region is as bright as before or one step darker,
as the rounding falls. For integers the terms are therefore added in SciPy's order.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir.errors import ShapeError
from fusecl.tracer.arrays.array import is_traced
from fusecl.tracer.control_flow import fori_loop
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import Array, array_of, axis_tuple, one_axis
from fusecl.tracer.scipy.ndimage.options import (
    Placement,
    borders,
    delivered,
    extended,
    only_along,
    output_dtype,
    per_axis,
    precision,
    stored,
)
from fusecl.tracer.scipy.windows import Windows, fold_along, table_of
from fusecl.tracer.trace import current_trace, is_differentiated

_NEGLIGIBLE = np.finfo(np.float64).eps
_TERMS_IN_A_STEP = 16


def _entry(table: Array, k: Any) -> Any:
    return (array_of(table) if is_traced(k) else table)[k]


def _sum_in_order(total: Array, term: Callable[[Any], Array], count: int) -> Array:
    def add(total: Array, first: Any, count: int) -> Array:
        return sum((term(first + k) for k in range(count)), total)

    def step(number: Any, total: Array) -> Array:
        # The maximum changes no value. Without it the loop is a sum, whose steps may be reordered.
        return np.maximum(add(total, number * _TERMS_IN_A_STEP, _TERMS_IN_A_STEP), -np.inf)

    steps = count // _TERMS_IN_A_STEP if count > 2 * _TERMS_IN_A_STEP else 0
    total = fori_loop(0, steps, step, total) if steps else total
    return add(total, steps * _TERMS_IN_A_STEP, count - steps * _TERMS_IN_A_STEP)


def _line_in_order(windows: Windows, weights: Array, axis: int) -> Array:
    """SciPy pairs the ends of weights that are symmetric or antisymmetric."""
    last = len(weights) - 1

    def tap(k: Any) -> Array:
        return array_of(windows.at(only_along(axis, len(windows.size), k, 0)), np.float64)

    def in_turn() -> Array:
        return _sum_in_order(tap(last) * weights[last], lambda k: tap(k) * _entry(weights, k), last)

    if last % 2:
        return in_turn()
    front, back = weights[: last // 2], weights[: last // 2 : -1]
    is_even, is_odd = np.all(abs(front - back) <= _NEGLIGIBLE), np.all(abs(front + back) <= _NEGLIGIBLE)
    sign, is_paired = 2.0 * is_even - 1, is_even | is_odd
    if not is_traced(weights) and not is_paired:
        return in_turn()
    centre = tap(last // 2) * weights[last // 2]
    paired = _sum_in_order(centre, lambda k: (tap(k) + sign * tap(last - k)) * _entry(weights, k), last // 2)
    return np.where(is_paired, paired, in_turn()) if is_traced(weights) else paired


def _box_in_order(windows: Windows, weights: Array, counts: Array) -> Array:
    taps = np.argwhere(np.ones(windows.size, bool) if is_traced(counts) else counts)
    factors = np.where(counts, weights, 0)[tuple(taps.T)]

    def term(k: Any) -> Array:
        return array_of(windows.at([_entry(column, k) for column in taps.T]), np.float64) * _entry(factors, k)

    return _sum_in_order(np.zeros_like(windows.at([0] * len(windows.size)), np.float64), term, len(taps))


def _weights_of(weights: Any, is_conjugated: bool) -> Array:
    weights = table_of(weights)
    if weights.dtype.kind == "c":
        return weights.conj() if is_conjugated else weights
    return weights if weights.dtype.kind == "f" else weights.astype(np.float64)


def correlated(
    input: Array,
    weights: Array,
    axis: int,
    dtype: Any,
    mode: str,
    cval: Any,
    origin: int = 0,
    flips: bool = False,
) -> Array:
    """Along one axis, as an array of `dtype`."""
    if weights.ndim != 1:
        raise ShapeError(f"the weights must have one axis, but have the shape {weights.shape}")
    place = Placement(input, weights.shape, origin, axis, flips)
    windows, weights = place.windows(input, mode, cval), place.table(weights.astype(precision(input, dtype)))
    if dtype.kind in "fc":
        return stored(windows.weighted_sum(weights), dtype)
    return stored(_line_in_order(windows, weights.ravel(), axis), dtype)


def _skipping_zeros(windows: Windows, weights: Array) -> Array:
    """An infinity or NaN under a weight of zero does not count."""
    counts = ~(abs(weights) <= _NEGLIGIBLE)
    if not (is_traced(weights) and is_differentiated(current_trace())):
        return windows.weighted_sum(weights, counts)
    # Such a weight still has a slope.
    return windows.fold(
        np.add, 0, lambda x, pick: np.where(pick(counts) | np.isfinite(x), x, 0) * pick(weights)
    )


def _register(name: str, flips: bool) -> None:
    @implements(f"scipy.ndimage.{name}1d")
    def along_one_axis(
        input: Array,
        weights: Array,
        axis: int = -1,
        output: Any = None,
        mode: str = "reflect",
        cval: Any = 0.0,
        origin: int = 0,
    ) -> Array:
        input, weights = array_of(input), _weights_of(weights, not flips)
        axis, dtype = one_axis(axis, input.ndim), output_dtype(output, input, weights.dtype.kind == "c")
        return delivered(correlated(input, weights, axis, dtype, mode, cval, origin, flips), output)

    @implements(f"scipy.ndimage.{name}")
    def along_all_axes(
        input: Array,
        weights: Array,
        output: Any = None,
        mode: str = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
        *,
        axes: Any = None,
    ) -> Array:
        input, weights = array_of(input), _weights_of(weights, not flips)
        dtype = output_dtype(output, input, weights.dtype.kind == "c")
        place = Placement(input, weights.shape, origin, axes, flips)
        windows, weights = (
            place.windows(input, mode, cval),
            place.table(weights.astype(precision(input, dtype))),
        )
        if dtype.kind in "fc":
            return delivered(stored(_skipping_zeros(windows, weights), dtype), output)
        return delivered(stored(_box_in_order(windows, weights, abs(weights) > _NEGLIGIBLE), dtype), output)


_register("correlate", flips=False)
_register("convolve", flips=True)
_LOCAL_NAN = "NaN reaches only the windows that hold it"


@implements("scipy.ndimage.uniform_filter1d", limits=_LOCAL_NAN)
def uniform_filter1d(
    input: Array,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    input, size = array_of(input), int(size)
    axis, dtype = one_axis(axis, input.ndim), output_dtype(output, input)
    padded = extended(input, only_along(axis, input.ndim, borders(size, origin), (0, 0)), mode, cval)
    return delivered(
        stored(fold_along(padded, axis, size, np.add, precision(input, dtype)) / size, dtype), output
    )


def separably(
    filter1d: Callable[..., Array],
    input: Array,
    size: Any,
    output: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
) -> Array:
    """Each pass leaves the output's dtype."""
    axes, dtype = axis_tuple(axes, input.ndim), output_dtype(output, input)
    options = (per_axis(*entry, len(axes)) for entry in (("size", size), ("mode", mode), ("origin", origin)))
    for axis, own_size, own_mode, own_origin in zip(axes, *options, strict=True):
        if int(own_size) > 1:
            input = filter1d(input, own_size, axis, dtype, own_mode, cval, own_origin)
    return delivered(array_of(input, dtype), output)


@implements("scipy.ndimage.uniform_filter", limits=_LOCAL_NAN)
def uniform_filter(
    input: Array,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    return separably(uniform_filter1d, array_of(input), size, output, mode, cval, origin, axes)


def _register_edges(name: str, smoothing: tuple[float, ...]) -> None:
    @implements(f"scipy.ndimage.{name}")
    def edges(
        input: Array, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
    ) -> Array:
        input = array_of(input)
        axis, dtype = one_axis(axis, input.ndim), output_dtype(output, input)
        modes = per_axis("mode", mode, input.ndim)
        for k in (axis, *(k for k in range(input.ndim) if k != axis)):
            weights = np.array((-1.0, 0.0, 1.0) if k == axis else smoothing)
            input = correlated(input, weights, k, dtype, modes[k], cval)
        return delivered(input, output)


_register_edges("sobel", (1.0, 2.0, 1.0))
_register_edges("prewitt", (1.0, 1.0, 1.0))


@implements("scipy.ndimage.laplace")
def laplace(
    input: Array, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None
) -> Array:
    input, weights = array_of(input), np.array([1.0, -2.0, 1.0])
    axes, dtype = axis_tuple(axes, input.ndim), output_dtype(output, input)
    modes = per_axis("mode", mode, len(axes))
    terms = [correlated(input, weights, k, dtype, own, cval) for k, own in zip(axes, modes, strict=True)]
    return delivered(sum(terms[1:], terms[0]) if terms else array_of(input, dtype), output)
