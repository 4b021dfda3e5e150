"""Minimum and maximum filters, and grey morphology."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError
from fusecl.ir.primitives.reduction import identity
from fusecl.tracer.arrays.array import is_traced
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import Array, array_of, one_axis
from fusecl.tracer.scipy.ndimage.correlation import separably
from fusecl.tracer.scipy.ndimage.options import (
    Placement,
    borders,
    delivered,
    extended,
    only_along,
    output_dtype,
    precision,
    real_array,
    require,
    stored,
)
from fusecl.tracer.scipy.windows import Pick, fold_along, table_of

_LIMITS = "A window that holds NaN gives NaN"


def footprint_of(footprint: Any) -> Array:
    footprint = table_of(footprint, bool)
    require(footprint.any(), "a footprint must mark at least one element")
    return footprint


def _along_one_axis(combine: np.ufunc, is_mirrored: bool = False) -> Callable[..., Array]:
    def filter1d(
        input: Array,
        size: int,
        axis: int = -1,
        output: Any = None,
        mode: str = "reflect",
        cval: Any = 0.0,
        origin: int = 0,
    ) -> Array:
        input, size = real_array(input), int(size)
        axis, widths = one_axis(axis, input.ndim), borders(size, origin)[:: -1 if is_mirrored else 1]
        padded = extended(input, only_along(axis, input.ndim, widths, (0, 0)), mode, cval)
        extreme = fold_along(padded, axis, size, combine, padded.dtype)
        return delivered(stored(extreme, output_dtype(output, input)), output)

    return filter1d


def _raised(dtype: Any, heights: Array, marks: Array) -> Callable[[Array, Pick], Array]:
    """SciPy adds the first height in float64, and the others in the image's dtype, where they may wrap."""
    if dtype.kind not in "iu":
        return lambda x, pick: array_of(x, heights.dtype) + pick(heights)
    is_first = np.cumsum(np.ones(heights.shape, bool) if marks is None else marks).reshape(heights.shape) == 1
    steps = stored(array_of(heights), dtype)
    return lambda x, pick: np.where(
        pick(is_first),
        array_of(x, heights.dtype) + pick(heights),
        array_of(stored(x, dtype) + pick(steps), heights.dtype),
    )


def _morphology(combine: np.ufunc, is_mirrored: bool) -> Callable[..., Array]:
    def extreme(
        input: Array,
        size: Any = None,
        footprint: Array = None,
        structure: Array = None,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
        *,
        axes: Any = None,
    ) -> Array:
        input = real_array(input)
        footprint = None if footprint is None else footprint_of(footprint)
        if structure is None and (footprint is None or (not is_traced(footprint) and footprint.all())):
            if footprint is None and size is None:
                raise ArgumentError("size, footprint or structure must be given")
            size = size if footprint is None else footprint.shape
            return separably(
                _along_one_axis(combine, is_mirrored), input, size, output, mode, cval, origin, axes
            )
        dtype = output_dtype(output, input)
        heights: Array = None if structure is None else table_of(structure, precision(input, dtype))
        shape = (heights if footprint is None else footprint).shape
        if heights is not None and heights.shape != shape:
            raise ArgumentError(f"the structure has the shape {heights.shape}, but the footprint {shape}")
        place = Placement(input, shape, origin, axes, is_mirrored)
        windows, marks = (
            place.windows(input, mode, cval),
            None if footprint is None else place.table(footprint),
        )
        if heights is None:
            result = windows.fold(combine, identity(combine.__name__, windows.dtype), footprint=marks)
        else:
            heights = place.table(heights if combine is np.maximum else -heights)
            term = _raised(input.dtype, heights, marks)
            result = windows.fold(combine, identity(combine.__name__, heights.dtype), term, marks)
        return delivered(stored(result, dtype), output)

    return extreme


def _register_filters(combine: np.ufunc) -> None:
    implements(f"scipy.ndimage.{combine.__name__}_filter1d", limits=_LIMITS)(_along_one_axis(combine))

    @implements(f"scipy.ndimage.{combine.__name__}_filter", limits=_LIMITS)
    def extreme(
        input: Array,
        size: Any = None,
        footprint: Array = None,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
        *,
        axes: Any = None,
    ) -> Array:
        return _morphology(combine, False)(
            input, size, footprint, None, output, mode, cval, origin, axes=axes
        )


_register_filters(np.minimum)
_register_filters(np.maximum)
_erode = implements("scipy.ndimage.grey_erosion", limits=_LIMITS)(_morphology(np.minimum, False))
_dilate = implements("scipy.ndimage.grey_dilation", limits=_LIMITS)(_morphology(np.maximum, True))


def _difference(a: Array, b: Array) -> Array:
    return a ^ b if a.dtype == b.dtype == bool else a - b


def _register_composition(name: str, compose: Callable[..., Array]) -> None:
    """`compose(input, erode, dilate, dtype)` gets the two with their options, as functions of `x, dtype`."""

    @implements(f"scipy.ndimage.{name}", limits=_LIMITS)
    def composed(
        input: Array,
        size: Any = None,
        footprint: Array = None,
        structure: Array = None,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
        *,
        axes: Any = None,
    ) -> Array:
        def bound(step: Callable[..., Array]) -> Callable[..., Array]:
            return lambda x, dtype=None: step(
                x, size, footprint, structure, dtype, mode, cval, origin, axes=axes
            )

        input = real_array(input)
        dtype = output_dtype(output, input)
        return delivered(array_of(compose(input, bound(_erode), bound(_dilate), dtype), dtype), output)


_COMPOSITIONS: dict[str, Callable[..., Array]] = {
    "grey_opening": lambda x, erode, dilate, dtype: dilate(erode(x), dtype),
    "grey_closing": lambda x, erode, dilate, dtype: erode(dilate(x), dtype),
    "white_tophat": lambda x, erode, dilate, dtype: _difference(x, dilate(erode(x), dtype)),
    "black_tophat": lambda x, erode, dilate, dtype: _difference(erode(dilate(x), dtype), x),
}
for _name, _compose in _COMPOSITIONS.items():
    _register_composition(_name, _compose)
