"""B-splines on a grid: their coefficients, and their values between the grid's points."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError
from fusecl.ir.sizes import on_device
from fusecl.tracer.arrays.array import as_node, is_traced, wrap
from fusecl.tracer.functions.common import Array, array_of, choice, positions
from fusecl.tracer.scipy.ndimage.correlation import correlated
from fusecl.tracer.scipy.ndimage.options import PADDING, extended, precision

_MARGIN = 12
"""SciPy adds this border before it filters in the modes whose splines have no symmetry."""
_OUTWARDS = ("nearest", "grid-constant")
"""In these modes the spline goes on beyond the edge. In the others a coordinate is brought back inside."""
_OF_FILTER = {"constant": "mirror", "wrap": "mirror", "grid-constant": "mirror", "nearest": "reflect"}


def checked_order(order: Any) -> int:
    if not 0 <= int(order) <= 5:
        raise ArgumentError(f"a spline's order must be 0 to 5, not {order}")
    return int(order)


def _weights(fraction: Any, order: int) -> list[Any]:
    """Of the `order + 1` coefficients around a point, by the recurrence of Cox and de Boor."""
    if order < 2:
        # So that they add up to 1, as SciPy's do.
        return [1 - fraction, 1 - (1 - fraction)] if order else [None]
    weights = [1 - fraction, fraction]
    for degree in range(2, order + 1):
        falling = [weight * (k + 1 - fraction) for k, weight in enumerate(weights)]
        rising = [weight * (fraction + (degree - 1 - k)) for k, weight in enumerate(weights)]
        weights = [falling[0], *(a + b for a, b in zip(rising, falling[1:], strict=False)), rising[-1]]
    return [weight * (1 / math.factorial(order)) for weight in weights]


@functools.cache
def _inverse_filter(order: int, bits: int) -> Any:
    """What undoes the sampling of a B-spline. It decays so fast that it needs no recursion."""
    samples = np.trim_zeros(np.array(_weights(0.5 * (1 - order % 2), order)))
    poles = [z.real for z in np.roots(samples) if abs(z) < 1]
    radius = math.ceil(bits * math.log(2) / -math.log(max(map(abs, poles))))
    distances, slope = abs(np.arange(-radius, radius + 1)), np.polyder(samples)
    return sum(z ** (distances + len(poles) - 1) / np.polyval(slope, z) for z in poles)


def prefiltered(x: Array, order: int, axes: Sequence[int], mode: str, dtype: Any) -> Array:
    """The coefficients of the spline that goes through `x`."""
    choice("mode", mode, PADDING)
    for axis in axes if order > 1 else ():
        weights = _inverse_filter(order, np.finfo(dtype).nmant + 2)
        x = correlated(x, weights, axis, dtype, _OF_FILTER.get(mode, mode), 0)
    return x


def _brought_inside(c: Array, n: int, mode: str) -> Array:
    """A coordinate that stands for `c`, and is less than a step outside the axis."""
    period = {"mirror": 2 * n - 2, "wrap": n - 1, "grid-wrap": n}.get(mode, 2 * n)
    if n == 1:
        return c * 0
    near = c - period * np.floor(c / period)
    if mode == "mirror":
        near = np.where((near >= n) | (c < 0) & (near > n - 1), period - near, near)
    elif mode == "wrap":
        near = np.where((near == 0) & (c < 0), period, near)
    elif mode != "grid-wrap":
        near = np.where(near >= n, period - 1 - near, near)
    return np.where((c < 0) | (c > n - 1), near, c)


def _folded(index: Array, n: int, reach: int, mode: str) -> Array:
    """The element that stands for an index at most `reach` outside the axis."""
    last = _number(n - 1, index)
    if mode in _OUTWARDS or n == 1:
        return np.clip(index, 0, last)
    for _ in range(1 if n > reach else reach):
        if mode == "grid-wrap":
            index = np.where(index < 0, index + last + 1, np.where(index > last, index - last - 1, index))
        else:
            repeats_edge = int(mode in ("reflect", "grid-mirror"))
            index = np.maximum(index, -repeats_edge - index)
            index = np.minimum(index, 2 * last + repeats_edge - index)
    return index


def _number(n: Any, like: Array) -> Any:
    """A length, which may be a run-time size, in the dtype of `like`."""
    return array_of(n, like.dtype) if is_traced(n := on_device(n)) else n


class _Tap(NamedTuple):
    """One of the coefficients that a point takes along an axis."""

    index: Array
    weight: Array | None
    is_inside: Array | None


def _taps(c: Array, n: int, margin: int, order: int, mode: str, working: Any) -> list[_Tap]:
    """Known coordinates are worked out by NumPy."""
    reach = order // 2 + 1
    if mode in _OUTWARDS:
        c = np.clip(c, -margin - reach, _number(n - 1 + margin + reach, c))
    elif mode != "constant":
        c = _brought_inside(c, n, mode)
    shifted = c if order % 2 else c + 0.5
    cell, length = np.floor(shifted), n + 2 * margin
    first, taps = cell.astype(np.int32) + (margin - order // 2), []
    for k, weight in enumerate(_weights((shifted - cell).astype(np.finfo(working).dtype), order)):
        index = _folded(first + k, length, reach + 1, mode)
        taps.append(
            _Tap(array_of(index, np.int64), weight, index == first + k if mode == "grid-constant" else None)
        )
    return taps


def _filled(values: Array, conditions: list[Array], cval: Any) -> Array:
    if not conditions:
        return values
    return np.where(functools.reduce(np.logical_and, conditions), values, array_of(cval, values.dtype))


def _rounded(values: Array, dtype: Any) -> Array:
    """Half away from zero, and into the dtype's range."""
    if dtype.kind == "b":
        return values.astype(np.int32).astype(np.uint8).astype(bool)
    limits = np.iinfo(dtype)
    highest = float(limits.max) if dtype.itemsize < 8 else np.nextafter(float(limits.max), 0)
    return np.clip(values + np.where(values > 0, 0.5, -0.5), float(limits.min), highest).astype(dtype)


def interpolated(
    input: Array,
    coordinates: Sequence[Array | None],
    dtype: Any,
    order: int,
    mode: str,
    cval: Any,
    prefilter: bool,
) -> Array:
    """The spline at `coordinates`, which broadcast together.

    An axis whose coordinate is None is kept as it is, at the same place in the result.
    """
    choice("mode", mode, PADDING)
    working, margin, spline = precision(input, dtype), 0, input
    if prefilter and order > 1:
        moving, margin = (
            [k for k, c in enumerate(coordinates) if c is not None],
            _MARGIN * (mode in _OUTWARDS),
        )
        if margin:
            spline = extended(input, [(margin * (k in moving),) * 2 for k in range(input.ndim)], mode, cval)
        spline = prefiltered(spline, order, moving, mode, working)
    axes = [
        [_Tap(positions(input.shape, axis), None, None)]
        if c is None
        else _taps(c, n, margin, order, mode, working)
        for axis, (c, n) in enumerate(zip(coordinates, input.shape, strict=True))
    ]

    def term(taps: tuple[_Tap, ...]) -> Array:
        value = wrap(build.make("gather", as_node(spline), *(as_node(x.index) for x in taps))).astype(working)
        value = _filled(value, [x.is_inside for x in taps if x.is_inside is not None], cval)
        return functools.reduce(np.multiply, (x.weight for x in taps if x.weight is not None), value)

    first, *others = map(term, itertools.product(*axes))
    values = sum(others, first)
    if mode == "constant":
        pairs = zip(coordinates, input.shape, strict=True)
        values = _filled(values, [(c >= 0) & (c <= n - 1) for c, n in pairs if c is not None], cval)
    return array_of(values, dtype) if dtype.kind in "fc" else _rounded(values, dtype)
