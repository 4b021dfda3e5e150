"""Geometric transformations: each says where the elements of its result lie in the input."""

import math
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError, DTypeError, ShapeError
from fusecl.ir.sizes import on_device, shapes_agree
from fusecl.tracer.arrays.array import is_traced
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import Array, array_of, axis_tuple, integers, one_axis, positions
from fusecl.tracer.scipy.ndimage.options import (
    delivered,
    only_along,
    output_dtype,
    per_axis,
    precision,
    require,
    stored,
)
from fusecl.tracer.scipy.ndimage.splines import checked_order, interpolated, prefiltered
from fusecl.tracer.scipy.windows import table_of


def _image(input: Array) -> Array:
    input = array_of(input)
    if not input.ndim or not input.size:
        raise ShapeError(f"an input of shape {input.shape} cannot be interpolated")
    return input


def _resampled(input: Array, coordinates: Any, output: Any, order: int, *options: Any) -> Array:
    dtype = output_dtype(output, input)
    return delivered(interpolated(input, coordinates, dtype, checked_order(order), *options), output)


def _places(shape: tuple[int, ...], axis: int) -> Array:
    """The indices along one axis, which are known unless its length is a run-time size."""
    if is_traced(on_device(shape[axis])):
        return positions(shape, axis).astype(np.float64)
    return np.arange(shape[axis], dtype=np.float64).reshape(only_along(axis, len(shape), -1, 1))


@implements("scipy.ndimage.spline_filter1d")
def spline_filter1d(
    input: Array, order: int = 3, axis: int = -1, output: Any = np.float64, mode: str = "mirror"
) -> Array:
    input = array_of(input)
    dtype = output_dtype(output, input)
    result = prefiltered(
        input, checked_order(order), [one_axis(axis, input.ndim)], mode, precision(input, dtype)
    )
    return delivered(stored(result, dtype), output)


@implements("scipy.ndimage.spline_filter")
def spline_filter(input: Array, order: int = 3, output: Any = np.float64, mode: str = "mirror") -> Array:
    if checked_order(order) < 2:
        raise ArgumentError("a spline of order 0 or 1 needs no filter")
    input = array_of(input)
    dtype = output_dtype(output, input)
    for axis in range(input.ndim):
        input = spline_filter1d(input, order, axis, dtype, mode)
    return delivered(array_of(input, dtype), output)


@implements("scipy.ndimage.map_coordinates")
def map_coordinates(
    input: Array,
    coordinates: Array,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    input = _image(input)
    # A list is not stacked, which would keep its items from fusing.
    items = (
        [array_of(x) for x in coordinates]
        if type(coordinates) in (list, tuple)
        else list(array_of(coordinates))
    )
    if (
        len(items) != input.ndim
        or not items[0].ndim
        or not all(shapes_agree(x.shape, items[0].shape) for x in items)
    ):
        raise ShapeError(
            f"coordinates must be {input.ndim} arrays of one shape, one for each axis of the input"
        )
    given = np.result_type(*(x.dtype for x in items))
    if given.kind == "c":
        raise DTypeError("coordinates must be real numbers")
    real = np.result_type(given, np.finfo(precision(input, output_dtype(output, input))).dtype)
    return _resampled(input, [array_of(x, real) for x in items], output, order, mode, cval, prefilter)


@implements("scipy.ndimage.shift")
def shift(
    input: Array,
    shift: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    input = _image(input)
    distances = per_axis("shift", shift, input.ndim)
    coordinates = [_places(input.shape, k) - on_device(distance) for k, distance in enumerate(distances)]
    return _resampled(input, coordinates, output, order, mode, cval, prefilter)


@implements("scipy.ndimage.zoom", limits="`zoom` is static")
def zoom(
    input: Array,
    zoom: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> Array:
    input = _image(input)
    factors = per_axis("zoom", zoom, input.ndim)
    for factor in filter(is_traced, factors):
        factor._refuse("It decides the shape of the result: make the argument static")
    old = tuple(map(int, input.shape))
    new = tuple(round(n * factor) for n, factor in zip(old, factors, strict=True))
    if min(new) < 0:
        raise ArgumentError("zoom must not be negative")
    if prefilter and all(factor == 1 for factor in factors):
        return delivered(array_of(input, output_dtype(output, input)), output)
    ends, half = int(not grid_mode), 0.5 * grid_mode
    steps = [(n - ends) / (m - ends) if m != ends else 1.0 for n, m in zip(old, new, strict=True)]
    coordinates = [(_places(new, k) + half) * step - half for k, step in enumerate(steps)]
    return _resampled(input, coordinates, output, order, mode, cval, prefilter)


def _affine(matrix: Array, offset: Any, shape: tuple[int, ...], axes: Any) -> list[Array]:
    """One coordinate for each row. The columns stand for `axes` of the result."""
    places = [array_of(_places(shape, k)) for k in axes]
    return [
        sum((place * factor for place, factor in zip(places, row, strict=True)), on_device(start))
        for row, start in zip(matrix, offset, strict=True)
    ]


@implements("scipy.ndimage.affine_transform")
def affine_transform(
    input: Array,
    matrix: Array,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    input, matrix = _image(input), table_of(matrix, np.float64)
    rank = input.ndim
    shape = (output if is_traced(output) else input).shape if output_shape is None else integers(output_shape)
    if matrix.shape == (rank + 1, rank + 1):
        require(
            np.all(matrix[rank] == np.eye(rank + 1)[rank]), "a homogeneous matrix must end in 0, ..., 0, 1"
        )
    if matrix.shape in ((rank, rank + 1), (rank + 1, rank + 1)):
        matrix, offset = matrix[:rank, :rank], matrix[:rank, rank]
    offset = per_axis("offset", offset, rank)
    if matrix.shape == (rank,) == (len(shape),):
        coordinates = [(_places(shape, k) + offset[k] / matrix[k]) * matrix[k] for k in range(rank)]
    elif matrix.shape == (rank, len(shape)):
        coordinates = _affine(matrix, offset, shape, range(len(shape)))
    else:
        raise ShapeError(f"a matrix of shape {matrix.shape} does not map {len(shape)} axes to {rank}")
    return _resampled(input, coordinates, output, order, mode, cval, prefilter)


def _cosine_and_sine(degrees: Any) -> tuple[Any, Any]:
    """Exact at the multiples of a right angle."""
    quarters = np.rint(degrees / 90)
    rest = np.radians(degrees - 90 * quarters)
    along, across = (np.rint(wave(quarters * (math.pi / 2))) for wave in (np.cos, np.sin))
    return along * np.cos(rest) - across * np.sin(rest), across * np.cos(rest) + along * np.sin(rest)


@implements("scipy.ndimage.rotate", limits="A traced `angle` needs `reshape=False`")
def rotate(
    input: Array,
    angle: Any,
    axes: Any = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    input = _image(input)
    plane = sorted(axis_tuple(axes, input.ndim))
    if len(plane) != 2:
        raise ArgumentError("axes must name the two axes of a plane")
    if reshape and is_traced(angle):
        angle._refuse("It decides the shape of the result: make the argument static, or pass reshape=False")
    cosine, sine = _cosine_and_sine(table_of(angle, np.float64))
    matrix = table_of([[cosine, sine], [-sine, cosine]])
    old = np.array([int(input.shape[k]) for k in plane])
    new = (abs(matrix) @ old + 0.5).astype(int) if reshape else old
    shape = tuple(int(new[plane.index(k)]) if k in plane else n for k, n in enumerate(input.shape))
    offset = (old - 1) / 2 - (matrix * ((new - 1) / 2)).sum(1)
    turned = dict(zip(plane, _affine(matrix, offset, shape, plane), strict=True))
    return _resampled(input, list(map(turned.get, range(input.ndim))), output, order, mode, cval, prefilter)
