"""Gaussian filters and their derivatives."""

from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError
from fusecl.ir.sizes import typical
from fusecl.tracer.arrays.array import is_traced
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import Array, array_of, axis_tuple, integer, one_axis, require_all
from fusecl.tracer.scipy.ndimage.correlation import correlated
from fusecl.tracer.scipy.ndimage.options import (
    Placement,
    delivered,
    output_dtype,
    per_axis,
    precision,
    stored,
)

_LEAST_SIGMA = 1e-15
_LEAST_ROOM = 64
_LIMITS = (
    f"A traced `sigma` needs a float output. Without `radius`, it may then reach {_LEAST_ROOM} elements, "
    "or an eighth of the axis if that is more"
)


def _weights(sigma: Any, order: int, radius: int, reach: Any = None) -> Array:
    """For a correlation. Those beyond `reach` are zero."""
    if order < 0:
        raise ArgumentError("order must not be negative")
    offsets = np.arange(-radius, radius + 1)
    bell = np.exp(-0.5 / (sigma * sigma) * offsets**2)
    bell = bell if reach is None else np.where(abs(offsets) <= reach, bell, 0)
    bell = bell / bell.sum()
    if not order:
        return bell
    factor = 0.0
    for coefficient in np.polynomial.hermite_e.herme2poly([0] * order + [1])[::-1]:
        factor = factor * (offsets / sigma) + coefficient
    return factor / sigma**order * bell


def _as_far_as_needed(
    input: Array, sigma: Any, axis: int, order: int, dtype: Any, reach: Any, *border: Any
) -> Array:
    """The window has room for a large filter, and the sum stops at a radius that is traced."""
    room = max(_LEAST_ROOM, typical(input.shape[axis]) // 8)
    require_all(
        (reach >= 0) & (reach < room + 1),
        f"a Gaussian whose sigma is traced must have a radius of 0 to {room}. Make the argument static",
    )
    radius = np.clip(array_of(reach, np.int64), 0, room)[()]
    weights = _weights(sigma, order, room, radius).astype(precision(input, dtype))
    windows = Placement(input, weights.shape, 0, axis, False).windows(input, *border)
    taps, used = windows.every().reshape(*input.shape, -1), slice(room - radius, room + radius + 1)
    return stored(np.sum(taps[..., used].astype(weights.dtype) * weights[used], -1), dtype)


def _smoothed(
    input: Array,
    sigma: Any,
    axis: int,
    order: int,
    dtype: Any,
    mode: str,
    cval: Any,
    truncate: Any,
    radius: Any,
) -> Array:
    if is_traced(sigma):
        if dtype.kind not in "fc":
            sigma._refuse("To get SciPy's integers, make the argument static. Or pass output=np.float32")
        sigma = array_of(sigma, np.float64)[()]
    reach = truncate * sigma + 0.5
    if radius is None and is_traced(reach):
        return _as_far_as_needed(input, sigma, axis, order, dtype, reach, mode, cval)
    radius = int(reach if radius is None else integer(radius))
    if radius < 0:
        raise ArgumentError("radius must not be negative")
    return correlated(input, _weights(sigma, order, radius), axis, dtype, mode, cval)


@implements("scipy.ndimage.gaussian_filter1d", limits=_LIMITS)
def gaussian_filter1d(
    input: Array,
    sigma: Any,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
) -> Array:
    input = array_of(input)
    sigma = sigma if is_traced(sigma) else float(sigma)
    if not is_traced(sigma) and not sigma:
        raise ArgumentError("sigma must not be zero")
    axis, dtype = one_axis(axis, input.ndim), output_dtype(output, input)
    return delivered(_smoothed(input, sigma, axis, int(order), dtype, mode, cval, truncate, radius), output)


@implements("scipy.ndimage.gaussian_filter", limits=_LIMITS)
def gaussian_filter(
    input: Array,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Array:
    input = array_of(input)
    axes, dtype = axis_tuple(axes, input.ndim), output_dtype(output, input)
    named = {"sigma": sigma, "order": order, "mode": mode, "radius": radius}
    options = (per_axis(*entry, len(axes)) for entry in named.items())
    for axis, width, own_order, own_mode, own_radius in zip(axes, *options, strict=True):
        is_wide = width > _LEAST_SIGMA
        if is_traced(is_wide) or is_wide:
            width = np.where(is_wide, width, 1)[()] if is_traced(width) else width
            result = gaussian_filter1d(
                input, width, axis, own_order, dtype, own_mode, cval, truncate, radius=own_radius
            )
            input = np.where(is_wide, result, array_of(input, dtype)) if is_traced(is_wide) else result
    return delivered(array_of(input, dtype), output)


def _register_sum_of_derivatives(name: str, order: int) -> None:
    """The Laplacian adds the second derivatives, and the gradient's magnitude the squares of the first."""

    @implements(f"scipy.ndimage.{name}", limits=_LIMITS)
    def combined(
        input: Array,
        sigma: Any,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        *,
        axes: Any = None,
        truncate: Any = 4.0,
        radius: Any = None,
    ) -> Array:
        input = array_of(input)
        axes, dtype = axis_tuple(axes, input.ndim), output_dtype(output, input)
        # SciPy's gradient smooths along every axis, and its Laplacian only along `axes`.
        smoothed = range(input.ndim) if order == 1 or len(axes) == input.ndim else axes
        given = dict(zip(smoothed, per_axis("sigma", sigma, len(smoothed)), strict=True))
        sigmas, terms = [given.get(k, 0) for k in range(input.ndim)], []
        for axis, own_mode in zip(axes, per_axis("mode", mode, len(axes)), strict=True):
            orders = [order * (k == axis) for k in range(input.ndim)]
            term = gaussian_filter(input, sigmas, orders, dtype, own_mode, cval, truncate, radius=radius)
            terms.append(term * term if order == 1 else term)
        if not terms:
            return delivered(array_of(input, dtype), output)
        total = sum(terms[1:], terms[0])
        return delivered(array_of(np.sqrt(total), dtype) if order == 1 else total, output)


_register_sum_of_derivatives("gaussian_gradient_magnitude", 1)
_register_sum_of_derivatives("gaussian_laplace", 2)
