"""The functions that take arrays with run-time extents. Others need ordinary arrays."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fusecl.ir.errors import ArgumentError, ShapeError
from fusecl.ir.primitives.reduction import identity
from fusecl.tracer.arrays import extents
from fusecl.tracer.arrays.array import as_traced
from fusecl.tracer.arrays.extents import Length, Selected, bound_of, count_of
from fusecl.tracer.arrays.padded import (
    HANDLERS,
    Axes,
    axes_of,
    conformed,
    contents,
    elementwise,
    guarded,
    holds_padded,
    is_padded,
    mask_of,
    padded,
    whole,
)

Handler = TypeVar("Handler", bound=Callable[..., Any])

_EXTREMES = {np.max: "maximum", np.amax: "maximum", np.min: "minimum", np.amin: "minimum"}
_WITHOUT_DTYPE = (np.any, np.all, *_EXTREMES)
_FOLDS = {np.add: np.sum, np.multiply: np.prod, np.maximum: np.max, np.minimum: np.min}


def handles(*functions: object) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def _array(x: Any) -> Any:
    return x if is_padded(x) else as_traced(whole(x))


@handles(np.clip, np.round, np.around, np.sinc, np.copy, np.isclose, np.nan_to_num, np.where)
def _pointwise(function: Any, *args: Any, **options: Any) -> Any:
    in_place = function is np.nan_to_num and (len(args) > 1 or not options.get("copy", True))
    if in_place or (function is np.where and len(args) != 3):
        return NotImplemented
    return elementwise(function, *args, **options)


@handles(np.zeros_like, np.ones_like, np.empty_like, np.full_like)
def _like(function: Any, a: Any, *args: Any, **options: Any) -> Any:
    if not is_padded(a) or "shape" in options or any(map(axes_of, (*args, *options.values()))):
        return NotImplemented
    return padded(guarded(function(a._values, *args, **options), a._axes), a._axes)


@handles(np.array, np.asarray, np.asanyarray, np.astype)
def _converted(function: Any, a: Any, dtype: Any = None, **options: Any) -> Any:
    if not is_padded(a) or set(options) - {"copy"}:
        return NotImplemented
    copy = options.get("copy", function in (np.array, np.astype))
    return a.astype(a.dtype if dtype is None else dtype, copy=bool(copy))


@handles(np.shape, np.ndim, np.size)
def _attribute(function: Any, a: Any, axis: Any = None) -> Any:
    return getattr(a, function.__name__) if axis is None else a.shape[axis]


@handles(np.real, np.imag)
def _part(function: Any, a: Any) -> Any:
    return padded(function(a._values), a._axes)


@handles(np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis, np.expand_dims)
def _rearranged(function: Any, a: Any, *args: Any, **options: Any) -> Any:
    # NumPy says where the axes go, on an array in which axis `k` has length `k + 2`.
    places = function(np.broadcast_to(0, range(2, a.ndim + 2)), *args, **options).shape
    return padded(function(a._values, *args, **options), [a._axes[n - 2] if n > 1 else 1 for n in places])


@handles(np.ravel)
def _ravel(_: Any, a: Any, order: str = "C") -> Any:
    return a[:] if a.ndim == 1 else NotImplemented


@handles(np.flip)
def _flip(_: Any, a: Any, axis: Any = None) -> Any:
    flipped = _chosen(a, axis)
    return a[tuple(slice(None, None, -1 if k in flipped else 1) for k in range(a.ndim))]


@handles(np.diff)
def _diff(_: Any, a: Any, n: int = 1, axis: int = -1, **ends: Any) -> Any:
    if ends or n < 0:
        return NotImplemented
    lead = (slice(None),) * normalize_axis_index(axis, a.ndim)
    for _ in range(n):
        a = (np.not_equal if a.dtype == bool else np.subtract)(a[*lead, 1:], a[*lead, :-1])
    return a


def _chosen(a: Any, axis: Any) -> Sequence[int]:
    return range(a.ndim) if axis is None else normalize_axis_tuple(axis, a.ndim)


def _left(axes: Axes, chosen: Sequence[int], keepdims: bool) -> Axes:
    return tuple(1 if k in chosen else x for k, x in enumerate(axes) if keepdims or k not in chosen)


def _require_elements(axes: Axes, chosen: Sequence[int], what: str) -> None:
    for extent in (axes[k] for k in chosen):
        if isinstance(extent, Selected):
            message = f"the mask selects nothing, so there is no {what}"
            extents.fail_if(~extent.flags.any(), ArgumentError, message)
        elif isinstance(extent, Length) and extents.difference(extent.n)[0] <= 0:
            extents.fail_if(extent.n <= 0, ArgumentError, f"the slice is empty, so there is no {what}")
        elif extent == 0:
            raise ArgumentError(f"the array is empty, so there is no {what}")


@handles(np.sum, np.prod, np.any, np.all, *_EXTREMES, np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd)
def _reduce(
    function: Any, a: Any, axis: Any = None, *args: Any, keepdims: bool = False, **options: Any
) -> Any:
    options |= zip(("out",) if function in _WITHOUT_DTYPE else ("dtype", "out"), args, strict=False)
    where = options.pop("where", True)
    if (
        not is_padded(a)
        or len(args) > 1
        or options.get("out") is not None
        or holds_padded(list(options.values()))
    ):
        return NotImplemented
    chosen = _chosen(a, axis)
    mask = mask_of(a._axes, chosen)
    if where is not True:
        where = contents(np.where(where, np.ones_like(a, bool), False))
        mask = where if mask is True else mask & where
    elif function in _EXTREMES and "initial" not in options and mask is not True:
        options["initial"] = identity(_EXTREMES[function], a.dtype)
        _require_elements(a._axes, chosen, _EXTREMES[function])
    result = function(guarded(contents(a), a._axes), axis, keepdims=keepdims, where=mask, **options)
    return padded(result, _left(a._axes, chosen, keepdims))


@handles("reduce")
def _ufunc_reduce(method: Any, a: Any, axis: Any = 0, **options: Any) -> Any:
    function = _FOLDS.get(method.__self__)
    return _reduce(function, a, axis, **options) if function else NotImplemented


@handles(np.ptp)
def _ptp(_: Any, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return np.subtract(np.max(a, axis, keepdims=keepdims), np.min(a, axis, keepdims=keepdims), out=out)


def _average(a: Any, axis: Any, keepdims: bool, ddof: Any = 0) -> Any:
    count = math.prod(count_of(a._axes[k]) for k in _chosen(a, axis))
    count = np.maximum(count - ddof, 0) if ddof else count
    return np.sum(a, axis, keepdims=keepdims) / as_traced(count, np.finfo(a.dtype).dtype)


def _inexact(a: Any) -> Any:
    return a if a.dtype.kind in "fc" else a.astype(np.float64)


def _widened(a: Any) -> Any:
    return a.astype(np.float32) if a.dtype == np.float16 else a


def _squared_size(a: Any) -> Any:
    return a.real * a.real + a.imag * a.imag if a.dtype.kind == "c" else a * a


@handles(np.mean, np.var, np.std)
def _moment(
    function: Any, a: Any, axis: Any = None, *args: Any, keepdims: bool = False, **options: Any
) -> Any:
    """The length is at hand, so the usual cases need not count the mask."""
    if not is_padded(a) or args or set(options) - {"ddof"}:
        return _reduce(function, a, axis, *args, keepdims=keepdims, **options)
    a = _inexact(a)
    wide = _widened(a)
    if function is np.mean:
        return _average(wide, axis, keepdims).astype(a.dtype)
    variance = _average(_squared_size(wide - _average(wide, axis, True)), axis, keepdims, **options)
    return (np.sqrt(variance) if function is np.std else variance).astype(np.finfo(a.dtype).dtype)


@handles(np.count_nonzero)
def _count_nonzero(_: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(a.astype(bool), axis, keepdims=keepdims)


@handles(np.linalg.norm)
def _norm(_: Any, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x, is_vector = _inexact(x), len(_chosen(x, axis)) == 1
    if ord is None or ord == (2 if is_vector else "fro"):
        squares = np.sum(_squared_size(_widened(x)), axis, keepdims=keepdims)
        return np.sqrt(squares).astype(np.finfo(x.dtype).dtype)
    if is_vector and ord in (1, np.inf):
        return (np.sum if ord == 1 else np.max)(abs(x), axis, keepdims=keepdims, initial=0)
    return NotImplemented


@handles(np.argmax, np.argmin)
def _position(function: Any, a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    chosen = _chosen(a, axis)
    if out is not None or a.dtype.kind == "c" or any(isinstance(a._axes[k], Selected) for k in chosen):
        return NotImplemented
    _require_elements(a._axes, chosen, function.__name__)
    values = np.where(mask_of(a._axes, chosen), contents(a), identity(function.__name__, a.dtype))
    place = function(values, axis, keepdims=keepdims)
    if axis is None and a.ndim > 1:
        flat, place, stride = place, 0, 1
        for extent in reversed(a._axes):
            flat, index = divmod(flat, bound_of(extent))
            place, stride = place + index * stride, stride * count_of(extent)
    return padded(place, _left(a._axes, chosen, keepdims))


@handles(np.cumsum, np.cumprod)
def _running(function: Any, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    if out is not None or (axis is None and a.ndim > 1) or isinstance(a._axes[axis or 0], Selected):
        return NotImplemented
    return padded(guarded(function(guarded(contents(a), a._axes), axis, dtype), a._axes), a._axes)


def _with_extent(a: Any, axis: int, extent: extents.Extent) -> Any:
    """`a`, whose axis has been found to be as long as `extent`."""
    own = axes_of(a)
    if isinstance(extent, Length) and is_padded(a):
        a = padded(a._values, [*own[:axis], Length(extent.n, bound_of(own[axis])), *own[axis + 1 :]])
    axes = (*own[:axis], extent, *own[axis + 1 :])
    return padded(conformed(a, axes), axes)


def _factor(x: Any, summed: int) -> Any:
    """A matrix with zeros in the padding of the axis that a product sums over."""
    values, mask = guarded(contents(x), axes_of(x)), mask_of(axes_of(x), [summed])
    return values if mask is True else np.where(mask, values, values.dtype.type(0))


def _product(a: Any, b: Any) -> Any:
    """`a @ b`."""
    last, other = a.ndim - 1, max(b.ndim - 2, 0)
    first, second = axes_of(a)[last], axes_of(b)[other]
    extents.require_equal(first, second, "the operands of a product are not aligned, as their lengths differ")
    depth = extents.tighter(first, second)
    a, b = _with_extent(a, last, depth), _with_extent(b, other, depth)
    if not holds_padded([a, b]):
        return a @ b
    if not isinstance(depth, Selected) and a.ndim == b.ndim == 2:
        axes = (axes_of(a)[0], axes_of(b)[1])
        return padded(guarded(_factor(a, 1) @ _factor(b, 0), axes), axes)
    dtype = np.result_type(a.dtype, b.dtype)
    a, b = (_widened(x.astype(dtype, copy=False)) for x in (a, b))
    terms = a * b if b.ndim == 1 else a[..., None] * (b if a.ndim == 1 else b[..., None, :, :])
    return np.sum(terms, -1 if b.ndim == 1 else -2, dtype=terms.dtype).astype(dtype)


@handles(np.matmul, np.dot, np.inner, np.vdot)
def _products(function: Any, a: Any, b: Any, **options: Any) -> Any:
    a, b = _array(a), _array(b)
    most = {np.matmul: 64, np.dot: 2}.get(function, 1)
    if options or b.ndim > most or (function is np.vdot and a.ndim > 1):
        return NotImplemented
    if not (a.ndim and b.ndim):
        if function in (np.matmul, np.vdot):
            raise ShapeError("a product of a scalar and an array is written with *")
        return a * b
    return _product(a.conj() if function is np.vdot else a, b)


@handles("outer", np.outer)
def _outer(function: Any, a: Any, b: Any, **options: Any) -> Any:
    a, b = _array(a), _array(b)
    if options:
        return NotImplemented
    if function is np.outer:
        return np.multiply.outer(np.ravel(a), np.ravel(b))
    return function.__self__(a[..., *[None] * b.ndim], b)
