"""Functions that work along axes. The other axes are merged, so that one kernel serves every rank."""

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fusecl.eager.calls import SMALL, Function, compiled, device_of, form_of, placed
from fusecl.eager.views import inverse, is_contiguous, memory_order, merged, permuted, ravel, view
from fusecl.runtime.array import Array, dense_copy

_SHAPED_OPTIONS = {"out", "where", "mean"}


def _around(array: Array, axes: tuple[int, ...]) -> tuple[Array, int, list[int]]:
    """The array with `axes` as one, and an axis before or after that for the others.

    Also which axis that is, and the order that the array's own axes have in it.
    """
    others = [k for k in range(array.ndim) if k not in axes]
    is_run = bool(axes) and max(axes) - min(axes) == len(axes) - 1
    leading = min(axes) if is_run and array.size >= SMALL else len(others)
    groups = [others[:leading], sorted(axes), others[leading:]]
    before, n, after = (math.prod(array.shape[k] for k in group) for group in groups)
    outer = (before,) if before != 1 or array.size < SMALL else ()
    order = [k for group in groups for k in group]
    return merged(permuted(array, order), (*outer, n, *[after] * (after != 1))), len(outer), order


def _reduce(function: Function, array: Array, /, axis: Any = None, *args: Any, **options: Any) -> Any:
    keepdims = options.pop("keepdims", False)
    takes_one_axis = function in (np.argmax, np.argmin)
    if args or _SHAPED_OPTIONS & options.keys() or (takes_one_axis and type(axis) is tuple):
        return NotImplemented
    if not array.ndim and axis in (0, -1):
        axis = None
    axes = tuple(range(array.ndim)) if axis is None else normalize_axis_tuple(axis, array.ndim)
    # A transposed array is read in the order of its memory, unless the result depends on the order.
    order = memory_order([array], "C" if takes_one_axis and axis is None else "K")
    rows, along, _ = _around(permuted(array, order), tuple(map(order.index, axes)))
    shape = tuple(1 if k in axes else n for k, n in enumerate(array.shape) if keepdims or k not in axes)
    kept = merged(
        compiled(function, rows, axis=along, **options),
        tuple(1 if k in axes else array.shape[k] for k in order),
    )
    result = merged(permuted(kept, inverse(order)), shape)
    return result if shape else result._as_scalar()


def _along(function: Function, usual_axis: int | None, array: Array, /, *args: Any, **options: Any) -> Any:
    """For a function that keeps the other axes. The second argument of a method is its axis."""
    if len(args) == 1 and "axis" not in options:
        return _along(function, usual_axis, array, axis=args[0], **options)
    if args or _SHAPED_OPTIONS & options.keys() or not array.ndim:
        return NotImplemented
    if (axis := options.pop("axis", usual_axis)) is None:
        array, axis = ravel(array), 0
    axis = normalize_axis_index(axis, array.ndim)
    rows, along, order = _around(array, (axis,))
    result = compiled(function, rows, axis=along, **options)
    shape = tuple(result.shape[along] if k == axis else array.shape[k] for k in order)
    return _in_c_order(permuted(merged(result, shape), inverse(order)))


def _in_c_order(array: Array) -> Array:
    return array if is_contiguous(array) else dense_copy(array)


_function: Function
for _function in (
    *(np.sum, np.prod, np.max, np.min, np.mean, np.std, np.var, np.all, np.any),
    *(np.argmax, np.argmin, np.count_nonzero, np.linalg.vector_norm),
):
    form_of(_function)(functools.partial(_reduce, _function))
for _function in (np.cumsum, np.cumprod):
    form_of(_function)(functools.partial(_along, _function, None))
for _function in (np.sort, np.argsort, np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft):
    form_of(_function)(functools.partial(_along, _function, -1))


@form_of(np.matmul)
def _matmul(*factors: Any, **options: Any) -> Any:
    """A large transposed factor is read where it lies."""
    if options:
        return NotImplemented
    device = device_of(factors)
    arrays = [placed(x, device) for x in factors]
    turned = [view(np.matrix_transpose, x) if x.ndim > 1 and x.size >= SMALL else x for x in arrays]
    flips = [not is_contiguous(x) and is_contiguous(y) for x, y in zip(arrays, turned, strict=True)]
    stored = [y if flip else x for x, y, flip in zip(arrays, turned, flips, strict=True)]
    return compiled(_product, *stored, flips=flips)


def _product(*factors: Any, flips: tuple[bool, ...]) -> Any:
    return np.matmul(*(x.mT if flip else x for x, flip in zip(factors, flips, strict=True)))
