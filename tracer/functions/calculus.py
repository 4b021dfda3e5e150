"""Differences, integrals and convolutions of sampled data."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, DTypeError, ShapeError
from fusecl.ir.sizes import greatest, is_counted, is_size, least, shapes_agree, typical
from fusecl.tracer.arrays.array import as_node, result_type, wrap
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    UNSET,
    Array,
    array_of,
    axis_tuple,
    check_cast,
    choice,
    fresh,
    inexact,
    integer,
    is_empty,
    one_axis,
    positions,
    replaced,
    require_at_least,
    require_elements,
    sliced,
    working,
)

_MANY_TAPS = 64


@implements(np.diff)
def diff(a: Array, n: int = 1, axis: int = -1, prepend: Array = UNSET, append: Array = UNSET) -> Array:
    if integer(n) < 0:
        raise ArgumentError(f"order must be non-negative but got {n}")
    if not n:
        return a
    a = array_of(a)
    axis = one_axis(axis, a.ndim)
    pieces = [array_of(x) for x in (prepend, a, append) if x is not UNSET]
    a = np.concatenate(
        [x if x.ndim else np.broadcast_to(x, replaced(a.shape, axis, 1)) for x in pieces], axis
    )
    for _ in range(n):
        a = (np.not_equal if a.dtype == bool else np.subtract)(sliced(a, axis, 1), sliced(a, axis, 0, -1))
    return a


@implements(np.ediff1d)
def ediff1d(ary: Array, to_end: Array = None, to_begin: Array = None) -> Array:
    a = np.ravel(array_of(ary))
    pieces = [np.ravel(array_of(x)) for x in (to_begin, a[1:] - a[:-1], to_end) if x is not None]
    for piece in pieces:
        check_cast(piece.dtype, a.dtype, "same_kind")
    return np.concatenate(pieces, dtype=a.dtype)


def _on_axis(vector: Array, axis: int, ndim: int) -> Array:
    return np.reshape(vector, replaced((1,) * ndim, axis, vector.size))


def _derivative(f: Array, axis: int, spacing: Array, edge_order: int) -> Array:
    message = f"a gradient of edge_order {edge_order} needs more than {edge_order} elements along axis {axis}"
    require_at_least(f.shape[axis], edge_order + 1, message)
    is_even = not np.ndim(spacing)
    if not is_even:
        if not shapes_agree(np.shape(spacing), (f.shape[axis],)):
            raise ShapeError(f"coordinates of shape {np.shape(spacing)} do not fit axis {axis} of {f.shape}")
        spacing = _on_axis(diff(fresh(spacing, inexact(result_type(spacing)))), axis, f.ndim)

    def at(x: Array, place: int) -> Array:
        return np.expand_dims(x[(*[slice(None)] * axis, place)], axis) if np.ndim(x) else x

    def edge(near: int, inwards: int) -> Array:
        y, h = [at(f, near + k * inwards) for k in range(edge_order + 1)], at(spacing, near)
        slope = (y[1] - y[0]) / h
        if edge_order == 2:
            far = at(spacing, near + inwards)
            slope = slope - ((y[2] - y[1]) / far - slope) * (h / (h + far))
        return slope * inwards

    behind, here, ahead = sliced(f, axis, 0, -2), sliced(f, axis, 1, -1), sliced(f, axis, 2)
    if is_even:
        inside = (ahead - behind) / (2.0 * spacing)
    else:
        h0, h1 = sliced(spacing, axis, 0, -1), sliced(spacing, axis, 1)
        inside = ((here - behind) * (h1 / h0) + (ahead - here) * (h0 / h1)) / (h0 + h1)
    return np.concatenate([edge(0, 1), inside, edge(-1, -1)], axis, dtype=f.dtype)


@implements(np.gradient)
def gradient(f: Array, *varargs: Array, axis: Any = None, edge_order: int = 1) -> Any:
    choice("edge_order", edge_order, (1, 2))
    f = array_of(f)
    f, axes = fresh(f, inexact(f.dtype)), axis_tuple(axis, f.ndim)
    spacings = varargs or (1.0,)
    spacings = spacings * len(axes) if len(spacings) == 1 and not np.ndim(spacings[0]) else spacings
    if len(spacings) != len(axes):
        raise DTypeError(f"np.gradient takes one spacing, or one for each of the {len(axes)} axes")
    results = tuple(_derivative(f, k, h, edge_order) for k, h in zip(axes, spacings, strict=True))
    return results[0] if len(results) == 1 else results


@implements(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Any = 1.0, axis: int = -1) -> Array:
    y = array_of(y)
    k = one_axis(axis, y.ndim)
    if x is not None:
        dx = _on_axis(diff(x), k, y.ndim) if np.ndim(x) == 1 else diff(x, axis=axis)
    return np.sum(dx * (sliced(y, k, 1) + sliced(y, k, 0, -1)) / 2.0, axis)


@implements(np.unwrap)
def unwrap(p: Array, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Array:
    steps, dtype = diff(p, axis=axis), result_type(p, period)
    half = period // 2 if dtype.kind in "iu" else period / 2
    wrapped = (steps + half) % period - half
    wrapped = np.where((wrapped == -half) & (steps > 0) & (2 * half == period), half, wrapped)
    corrections = np.where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    return fresh(p + np.cumulative_sum(corrections, axis=axis, include_initial=True), dtype)


def _vectors(a: Array, v: Array, mode: str) -> tuple[Array, Array]:
    choice("mode", mode, ("full", "same", "valid"))
    dtype = result_type(array_of(a), array_of(v))
    a, v = np.atleast_1d(fresh(a, dtype), fresh(v, dtype))
    if a.ndim > 1 or v.ndim > 1 or is_empty(a) or is_empty(v):
        raise ShapeError(f"shapes {a.shape} and {v.shape} must both be vectors, and not empty")
    require_elements((a.size, v.size), "the vectors must not be empty")
    return a, v


def _slide(long: Array, short: Array, mode: str) -> Array:
    n, wide = short.size, working(long.dtype)
    before, after = {"full": (n - 1, n - 1), "same": (n // 2, (n - 1) // 2), "valid": (0, 0)}[mode]
    signal, taps = fresh(long, wide), fresh(short, wide)

    def sums(part: Array, before: int, after: int) -> Array:
        products = sliding_window_view(np.pad(part, (before, after)), n) * taps
        if wide.kind in "fc" and mode != "valid" and (is_size(n) or before or after):
            # Padding times an infinite tap would be NaN.
            index = positions(products.shape, 0) + positions(products.shape, 1) - before
            products = np.where((index >= 0) & (index < part.size), products, 0)
        return fresh(np.sum(products, 1, wide), long.dtype)

    if mode == "valid" or is_size(n) or is_size(long.size) or not _MANY_TAPS <= n <= long.size // 4:
        return sums(signal, before, after)
    # Only the ends need padding and masks.
    return np.concatenate(
        [sums(signal[: n - 1], before, 0), sums(signal, 0, 0), sums(signal[1 - n :], 0, after)]
    )


def _part_of_full(a: Array, v: Array, mode: str, rounds_up: int = 0) -> Array:
    """A convolution of which only the data can tell the longer vector."""
    shorter, longer = least(a.size, v.size), greatest(a.size, v.size)
    start = {"full": 0, "same": (shorter - 1 + rounds_up) // 2, "valid": shorter - 1}[mode]
    length = {"full": longer + shorter - 1, "same": longer, "valid": longer - shorter + 1}[mode]
    return wrap(build.slice_axis(as_node(convolve(a, v)), 0, greatest(start, 0), greatest(length, 0)))


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    long, short = _vectors(a, v, mode)
    if mode != "full" and is_counted(long.size - short.size):
        return _part_of_full(long, short, mode)
    # Only the other modes depend on which is longer.
    if typical(long.size) < typical(short.size) if mode == "full" else long.size < short.size:
        long, short = short, long
    if mode == "full" and is_size(short.size) and not is_size(long.size):
        long, short = short, long
    return _slide(long, np.flip(short), mode)


@implements(np.correlate)
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = _vectors(a, v, mode)
    v = np.conjugate(v) if v.dtype.kind == "c" else v
    if is_counted(excess := v.size - a.size):
        return _part_of_full(a, np.flip(v), mode, rounds_up=least(greatest(excess, 0), 1))
    return _slide(a, v, mode) if a.size >= v.size else fresh(np.flip(_slide(v, a, mode)))
