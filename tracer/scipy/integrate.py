"""`scipy.integrate`: the trapezoidal rule on samples."""

from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError, ShapeError
from fusecl.ir.sizes import agree
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    Array,
    array_of,
    inexact,
    one_axis,
    replaced,
    require_elements,
    sliced,
)


def _widths(x: Array, axis: int, ndim: int) -> Array:
    return np.diff(x).reshape(replaced((1,) * ndim, axis, -1)) if x.ndim == 1 else np.diff(x, axis=axis)


def _areas(y: Array, widths: Any, axis: int) -> Array:
    return widths * (sliced(y, axis, 1) + sliced(y, axis, 0, -1)) / 2.0


@implements("scipy.integrate.trapezoid")
def trapezoid(y: Array, x: Array = None, dx: Any = 1.0, axis: int = -1) -> Array:
    y = array_of(y)
    axis = one_axis(axis, y.ndim)
    if x is not None:
        x = array_of(x)
        dx = _widths(x if x.ndim == 1 else np.broadcast_to(x, y.shape), axis, y.ndim)
    return np.sum(_areas(y, dx, axis), axis, inexact(y.dtype))


@implements("scipy.integrate.cumulative_trapezoid")
def cumulative_trapezoid(
    y: Array, x: Array = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Array:
    y = array_of(y)
    axis = one_axis(axis, y.ndim)
    require_elements((y.shape[axis],), "at least one point is required along `axis`")
    if initial is not None and initial != 0:
        raise ArgumentError("`initial` must be None or 0")
    if x is not None:
        x = array_of(x)
        if x.ndim not in (1, y.ndim) or not agree(x.shape[axis if x.ndim > 1 else 0], y.shape[axis]):
            raise ShapeError(f"x of shape {x.shape} does not fit axis {axis} of y, of shape {y.shape}")
        dx = _widths(x, axis, y.ndim)
    return np.cumulative_sum(_areas(y, dx, axis), axis=axis, include_initial=initial is not None)
