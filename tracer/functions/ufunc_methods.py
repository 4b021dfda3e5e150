"""`reduce`, `accumulate`, `reduceat`, `outer` and `at`."""

import functools
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, DTypeError, IndexingError, UnsupportedError
from fusecl.ir.graph import DType, Node
from fusecl.ir.primitives.reduction import COMBINERS, identity
from fusecl.ir.sizes import greatest
from fusecl.tracer.arrays.array import as_node, wrap
from fusecl.tracer.arrays.constants import checked_dtype
from fusecl.tracer.arrays.indexing import scatter_into
from fusecl.tracer.control_flow import scan
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    UNSET,
    Array,
    array_of,
    axis_tuple,
    deliver,
    flag,
    fresh,
    given,
    integers,
    is_empty,
    mask_of,
    one_axis,
    positions,
    require_elements,
    sliced,
    stretched,
    target_of,
    working,
)
from fusecl.tracer.functions.ufunc_calls import ELEMENTWISE, ON_BOOL, apply, call, operand_type, resolve

LONGEST_UNROLLED_FOLD = 1024

_LOGICAL = {"logical_and": "bitwise_and", "logical_or": "bitwise_or", "logical_xor": "bitwise_xor"}
_NAN_IGNORING = {"fmax": "maximum", "fmin": "minimum"}
_LOGARITHMIC = {"logaddexp": (np.exp, np.log), "logaddexp2": (np.exp2, np.log2)}


def _combiner(ufunc: np.ufunc, dtype: DType) -> str | None:
    """The IR's name for folding with `ufunc`, if it has one."""
    name = ufunc.__name__
    name = name if dtype.kind in "fc" else _NAN_IGNORING.get(name, name)
    name = (ON_BOOL | _LOGICAL).get(name, name) if dtype.kind == "b" else name
    return name if name in COMBINERS else None


def _operand(ufunc: np.ufunc, array: Array, dtype: Any, out: Any) -> Node:
    """`array` in the dtype that NumPy folds it in."""
    x = as_node(array)
    out = out[0] if isinstance(out, tuple) else out
    types = (None if out is None else target_of(out).dtype, x.dtype, None)
    signature = (None if dtype is None else checked_dtype(dtype), None, None)
    loop = ufunc.resolve_dtypes(types, signature=signature, casting="unsafe", reduction=True)
    return as_node(array, loop[0])


def _step(ufunc: np.ufunc, a: Node, b: Node) -> Node:
    return build.cast(apply(ufunc, [a, b])[0], a.dtype)


def _running(ufunc: np.ufunc, x: Node, axis: int, start: Node | None, mask: Node | None) -> list[Node]:
    """Every partial result of folding in order, for the ufuncs that the IR cannot fold."""
    if x.shape[axis] > LONGEST_UNROLLED_FOLD:
        raise UnsupportedError(
            f"np.{ufunc.__name__} folds one element at a time, and {x.shape[axis]} is too many to unroll. "
            "Use fusecl.scan"
        )
    totals = [] if start is None else [start]
    for position in range(x.shape[axis]):
        total = build.slice_axis(x, axis, position, 1)
        total = _step(ufunc, totals[-1], total) if totals else total
        if mask is not None:
            total = build.make("select", build.slice_axis(mask, axis, position, 1), total, totals[-1])
        totals.append(total)
    return totals


def _fold(ufunc: np.ufunc, x: Node, axes: tuple[int, ...], start: Node | None, mask: Node | None) -> Node:
    """The reduction, with its axes kept."""

    def masked(neutral: Any) -> Node:
        return x if mask is None else build.make("select", mask, x, build.constant(neutral, x.dtype))

    name, kept = ufunc.__name__, tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
    if combine := _combiner(ufunc, x.dtype):
        result = build.reduce(masked(identity(combine, x.dtype)), combine, axes, keepdims=True)
    elif name in _NAN_IGNORING:
        values, combine = wrap(masked(np.nan)), _NAN_IGNORING[name]
        missing = np.isnan(values)
        present = as_node(np.where(missing, identity(combine, x.dtype), values))
        extreme = wrap(build.reduce(present, combine, axes, keepdims=True))
        result = as_node(np.where(np.all(missing, axes, keepdims=True), np.nan, extreme))
    elif name in _LOGARITHMIC:
        values, (exp, log) = wrap(masked(-np.inf)), _LOGARITHMIC[name]
        peak = np.max(values, axes, keepdims=True, initial=-np.inf)
        peak = np.where(np.isfinite(peak), peak, 0)
        result = as_node(log(np.sum(exp(values - peak), axes, keepdims=True)) + peak)
    else:
        if start is None and ufunc.identity is not None:
            start = build.constant(ufunc.identity, x.dtype)
        for axis in axes:
            x, mask, start = _running(ufunc, x, axis, start, mask)[-1], None, None
        return build.broadcast(x if start is None else _step(ufunc, start, x), kept)
    return result if start is None else _step(ufunc, start, result)


def reduce(
    ufunc: np.ufunc,
    array: Array,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = UNSET,
    where: Any = True,
) -> Array:
    x, name = _operand(ufunc, array, dtype, out), ufunc.__name__
    axes = () if not x.ndim and axis in (0, -1) else axis_tuple(axis, x.ndim)
    mask = None if where is True or where is UNSET else stretched(mask_of(where), x.shape)
    if ufunc.identity is None and not given(initial):
        if mask is not None:
            raise ArgumentError(f"np.{name} has no identity, so a reduction with where= needs initial=")
        require_elements(
            tuple(x.shape[k] for k in axes),
            f"zero-size array to reduction operation {name} which has no identity",
        )
    if len(axes) > 1 and ufunc.identity is None and name not in (*_NAN_IGNORING, *_NAN_IGNORING.values()):
        raise ArgumentError(f"reduction operation {name!r} is not reorderable, so it takes one axis at most")
    wide = working(x.dtype) if name in ("add", "multiply", *_LOGARITHMIC) else x.dtype
    start = build.cast(stretched(as_node(initial, x.dtype), ()), wide) if given(initial) else None
    result = build.cast(_fold(ufunc, build.cast(x, wide), axes, start, mask), x.dtype)
    if not flag(keepdims):
        result = build.reshape(result, tuple(n for axis, n in enumerate(x.shape) if axis not in axes))
    return deliver(result, out)


def accumulate(ufunc: np.ufunc, array: Array, axis: Any = 0, dtype: Any = None, out: Any = None) -> Array:
    x = _operand(ufunc, array, dtype, out)
    if not x.ndim:
        raise DTypeError("cannot accumulate on a scalar")
    axis = one_axis(axis, x.ndim)
    if combine := _combiner(ufunc, x.dtype):
        x = build.make("accumulate", x, combine=combine, axis=axis)
    elif combine := _NAN_IGNORING.get(ufunc.__name__):
        missing = np.isnan(wrap(x))
        extremes = getattr(np, combine).accumulate(
            np.where(missing, identity(combine, x.dtype), wrap(x)), axis
        )
        x = as_node(np.where(np.logical_and.accumulate(missing, axis), np.nan, extremes))
    elif x.size:
        x = build.concatenate(_running(ufunc, x, axis, None, None), axis)
    return deliver(x, out)


def reduceat(
    ufunc: np.ufunc, array: Array, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Array:
    x = wrap(_operand(ufunc, array, dtype, out))
    axis, starts = one_axis(axis, x.ndim), integers(indices)
    pieces = [sliced(x, axis, 0, 0)]
    for start, stop in zip(starts, (*starts[1:], x.shape[axis]), strict=False):
        if not 0 <= start < x.shape[axis]:
            raise IndexingError(f"index {start} out-of-bounds in reduceat [0, {x.shape[axis]})")
        pieces.append(
            reduce(ufunc, sliced(x, axis, start, max(stop, start + 1)), axis, x.dtype, keepdims=True)
        )
    return deliver(np.concatenate(pieces, axis), out)


def outer(ufunc: np.ufunc, a: Array, b: Array, /, **options: Any) -> Array:
    left, right = as_node(a), array_of(b)
    return call(ufunc, wrap(build.reshape(left, left.shape + (1,) * right.ndim)), right, **options)


def _one_at_a_time(ufunc: np.ufunc, target: Array, indices: Any, operands: list[Array]) -> None:
    places = np.reshape(positions((target.size,), 0), target.shape)[indices]
    columns = [np.ravel(np.broadcast_to(x, places.shape)) for x in (places, *operands)]

    def update(elements: Array, row: list[Array]) -> tuple[Array, None]:
        place = row[0] % greatest(target.size, 1)
        elements[place] = ufunc(elements[place], *row[1:])
        return elements, None

    if not is_empty(places):
        target[...] = np.reshape(scan(update, np.ravel(target), columns)[0], target.shape)


def at(ufunc: np.ufunc, a: Array, indices: Any, /, *operands: Array) -> None:
    target, values = target_of(a), list(map(array_of, operands))
    loop = resolve(ufunc, None, "unsafe", target.dtype, *map(operand_type, values), None)
    if ufunc is np.subtract:
        ufunc, values = np.add, [-fresh(values[0], loop[1])]
    combine = _combiner(ufunc, target.dtype)
    # Casting the values first must change nothing but the rounding.
    wraps = loop[0].kind in "iu" and target.dtype.kind in "iu" and combine not in ("maximum", "minimum")
    if combine and (wraps or loop[0] == target.dtype or loop[0].kind == target.dtype.kind in "fc"):
        scatter_into(target, indices, fresh(values[0], target.dtype), combine)
    else:
        _one_at_a_time(ufunc, target, indices, values)


for _ufunc in ELEMENTWISE:
    if _ufunc.nout == 1:
        implements((_ufunc, "at"))(functools.partial(at, _ufunc))
    if _ufunc.nin == 2:
        implements((_ufunc, "outer"))(functools.partial(outer, _ufunc))
    # The operands of ldexp differ in kind, so its result cannot take the place of either.
    if (_ufunc.nin, _ufunc.nout) == (2, 1) and _ufunc is not np.ldexp:
        for _method in (reduce, accumulate, reduceat):
            implements((_ufunc, _method.__name__))(functools.partial(_method, _ufunc))
