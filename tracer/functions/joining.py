"""Functions that put arrays together, or copy one several times."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, DTypeError, IndexingError, ShapeError
from fusecl.ir.graph import Node
from fusecl.ir.region import Region
from fusecl.ir.sizes import (
    are_same,
    greatest,
    has_sizes,
    is_counted,
    is_one,
    is_size,
    on_device,
    shapes_agree,
)
from fusecl.tracer.arrays.array import as_node, holds_traced, is_traced, is_weak, result_type, wrap
from fusecl.tracer.arrays.compaction import compacted
from fusecl.tracer.arrays.constants import checked_dtype
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    Array,
    along,
    array_of,
    check_cast,
    cycled,
    deliver,
    flat,
    fresh,
    gather_axis,
    integers,
    is_empty,
    one_axis,
    positions,
    replaced,
    require_all,
    require_at_least,
    target_of,
    unbounded,
)

_MOST_COPIED_RUNS = 8


@implements(np.concatenate)
def concatenate(
    arrays: Sequence[Array],
    /,
    axis: Any = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Array:
    if out is not None and dtype is not None:
        raise DTypeError("concatenate() only takes `out` or `dtype` as an argument, but both were provided")
    operands = list(arrays)
    if not operands:
        raise ArgumentError("need at least one array to concatenate")
    dtype = dtype if out is None else target_of(out).dtype
    dtype = result_type(*operands) if dtype is None else checked_dtype(dtype)
    for a in operands:
        check_cast(result_type(a, dtype) if is_weak(a) else result_type(a), dtype, casting)
    pieces = [as_node(a, dtype) for a in operands]
    if axis is None:
        pieces, axis = list(map(flat, pieces)), 0
    if not pieces[0].ndim:
        raise ShapeError("zero-dimensional arrays cannot be concatenated. Use np.stack")
    axis = one_axis(axis, pieces[0].ndim)
    if not all(
        x.ndim == pieces[0].ndim and shapes_agree(*(replaced(y.shape, axis, 0) for y in (x, pieces[0])))
        for x in pieces
    ):
        shapes = " ".join(str(shape) for shape in dict.fromkeys(x.shape for x in pieces))
        raise ShapeError(f"cannot concatenate shapes {shapes}: all but axis {axis} must match exactly")
    return deliver(build.concatenate(pieces, axis), out)


@implements(np.stack)
def stack(
    arrays: Sequence[Array], axis: int = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Array:
    pieces = [array_of(a) for a in arrays]
    if not all(shapes_agree(a.shape, pieces[0].shape) for a in pieces):
        shapes = dict.fromkeys(a.shape for a in pieces)
        raise ShapeError(f"all input arrays must have the same shape, not {' '.join(map(str, shapes))}")
    return concatenate([np.expand_dims(a, axis) for a in pieces], axis, out, dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(tup: Sequence[Array], *, dtype: Any = None, casting: str = "same_kind") -> Array:
    return concatenate([np.atleast_2d(array_of(a)) for a in tup], 0, dtype=dtype, casting=casting)


@implements(np.hstack)
def hstack(tup: Sequence[Array], *, dtype: Any = None, casting: str = "same_kind") -> Array:
    pieces = [np.atleast_1d(array_of(a)) for a in tup]
    return concatenate(pieces, int(any(a.ndim > 1 for a in pieces[:1])), dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: Sequence[Array]) -> Array:
    return concatenate([np.atleast_3d(array_of(a)) for a in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Sequence[Array]) -> Array:
    return concatenate([a if a.ndim > 1 else np.reshape(a, (a.size, 1)) for a in map(array_of, tup)], 1)


@implements(np.block)
def block(arrays: Any) -> Array:
    def measure(item: Any) -> tuple[int, int]:
        """The depth of the lists, and the highest rank in them."""
        if isinstance(item, tuple):
            raise DTypeError("np.block arranges arrays by lists, not tuples")
        if not isinstance(item, list):
            return 0, np.ndim(item)
        inner = list(map(measure, item))
        if len({depth for depth, _ in inner}) != 1:
            raise ArgumentError("the lists of np.block must be equally deep, and not empty")
        return inner[0][0] + 1, max(rank for _, rank in inner)

    def join(item: Any, depth: int) -> Array:
        if depth:
            return concatenate([join(inner, depth - 1) for inner in item], -depth)
        return np.expand_dims(fresh(item), tuple(range(max(measures) - np.ndim(item))))

    measures = measure(arrays)
    return join(arrays, measures[0])


@implements(np.append)
def append(arr: Array, values: Array, axis: Any = None) -> Array:
    return concatenate([array_of(arr), array_of(values)], axis)


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Array, *args: Any, **kwargs: Any) -> Array:
    arr = array_of(arr)
    axis = one_axis(axis, arr.ndim)
    rows = np.moveaxis(arr, axis, -1)
    results = [fresh(func1d(rows[index], *args, **kwargs)) for index in np.ndindex(rows.shape[:-1])]
    if not results:
        raise ShapeError("Cannot apply_along_axis when any iteration dimensions are 0")
    first = results[0]
    joined = np.reshape(stack(results, dtype=first.dtype, casting="unsafe"), rows.shape[:-1] + first.shape)
    return np.moveaxis(joined, range(-first.ndim, 0), range(axis, axis + first.ndim))


def _picked(parts: Sequence[Node], axis: int, index: Any) -> Array:
    """The joined `parts` at positions along `axis` that are known now. A few runs are copied as slices."""
    starts = np.cumsum([0, *(x.shape[axis] for x in parts)])
    owners = np.searchsorted(starts, index, "right") - 1
    cuts = np.flatnonzero((np.diff(index) != 1) | (np.diff(owners) != 0)) + 1
    if cuts.size >= _MOST_COPIED_RUNS:
        shape = replaced((1,) * parts[0].ndim, axis, index.size)
        joined = build.concatenate(parts, axis)
        return wrap(gather_axis(joined, axis, build.constant(index.reshape(shape), np.int64)))
    pieces = [
        build.slice_axis(
            parts[owners[first]], axis, int(index[first] - starts[owners[first]]), int(end - first)
        )
        for first, end in itertools.pairwise([0, *cuts, index.size])
        if end > first
    ]
    return wrap(build.concatenate(pieces or [build.slice_axis(parts[0], axis, 0, 0)], axis))


@implements(np.delete)
def delete(arr: Array, obj: Any, axis: Any = None) -> Array:
    x, axis = along(arr, axis)
    if holds_traced(obj) or is_size(x.shape[axis]):
        return _without(x, axis, obj)
    return _picked([x], axis, np.delete(np.arange(x.shape[axis]), _static_key(obj)))


def _without(x: Node, axis: int, obj: Any) -> Array:
    length = x.shape[axis]
    if isinstance(obj, slice) or (not is_size(obj) and np.ndim(obj)):
        kept = wrap(build.full((length,), True, bool))
        kept[obj] = False
        return wrap(compacted(x, as_node(kept), axis))
    gone = positions((length,), 0)[obj]
    places = positions(replaced(x.shape, axis, greatest(length - 1, 0)), axis)
    return wrap(gather_axis(x, axis, as_node(places + (places >= gone))))


def _static_key(obj: Any) -> Any:
    return obj if isinstance(obj, slice | list | tuple) else np.asarray(obj)


def _insertion_points(obj: Any, length: int) -> Array:
    """As a vector or a scalar of int64, counted from the start."""
    points = positions((length,), 0)[obj] if isinstance(obj, slice) else array_of(obj)
    points = np.flatnonzero(points) if points.dtype == bool and points.ndim == 1 else points
    if points.ndim > 1 or (points.dtype.kind not in "iu" and not is_empty(points)):
        raise IndexingError("np.insert takes an integer, a slice, or a vector of integers or bools")
    points, end = fresh(points, np.int64), on_device(length)
    require_all((-end <= points) & (points <= end), "an index of np.insert is out of bounds", IndexingError)
    return np.where(points < 0, points + end, points)


def _order_of_insertion(points: Array, length: int, count: int) -> Array:
    """For each place of the result, its element among the old ones followed by the new."""
    places = positions((length + count,), 0)
    if is_one(points.size):
        after = places - points
        return np.where(after < 0, places, np.where(after < count, length + after, places - count))
    order = np.argsort(points, stable=True)
    taken = as_node(points[order] + positions((count,), 0))
    vacant = build.full(places.shape, -1, np.int64)
    new: Array = wrap(
        build.make("scatter", vacant, as_node(length + order), taken, combine=None, unique=True)
    )
    return np.where(new < 0, np.cumsum(new < 0) - 1, new)


@implements(np.insert)
def insert(arr: Array, obj: Any, values: Array, axis: Any = None) -> Array:
    x, axis = along(arr, axis)
    length, new = x.shape[axis], fresh(values, x.dtype)
    ends = [obj.start, obj.stop] if isinstance(obj, slice) else obj
    if is_known := not (holds_traced(ends) or has_sizes((length, *new.shape))):
        obj = _static_key(obj)
        count = np.insert(np.arange(length), obj, 0).size - length
    else:
        obj = _insertion_points(obj, length)
        count = obj.size if is_counted(obj.size) or obj.size != 1 else 1
    if is_one(count):
        new = np.expand_dims(new, tuple(range(x.ndim - new.ndim)))
        new = np.moveaxis(new, 0, axis) if not isinstance(obj, slice) and not np.ndim(obj) else new
        count = new.shape[axis]
    parts = [x, as_node(np.broadcast_to(new, replaced(x.shape, axis, count)))]
    if is_known:
        return _picked(parts, axis, np.insert(np.arange(length), obj, np.arange(length, length + count)))
    order = np.reshape(_order_of_insertion(obj, length, count), replaced((1,) * x.ndim, axis, length + count))
    return wrap(gather_axis(build.concatenate(parts, axis), axis, as_node(order)))


@implements(np.roll)
def roll(a: Array, shift: Any, axis: Any = None) -> Array:
    a = array_of(a)
    if axis is None:
        return np.reshape(roll(wrap(flat(as_node(a))), shift, 0), a.shape)
    result, cuts = fresh(a), dict[int, int]()
    distances = list(np.atleast_1d(fresh(shift, np.int64) if holds_traced(shift) else np.asarray(shift)))
    for which, k in np.broadcast(np.arange(len(distances)), axis):
        k, distance = one_axis(k, a.ndim), distances[which]
        if is_traced(distance) or is_counted(a.shape[k]):
            index = (positions(a.shape, k) - distance) % greatest(a.shape[k], 1)
            result = wrap(gather_axis(as_node(result), k, as_node(index)))
        else:
            cuts[k] = cuts.get(k, 0) - int(distance)
    moved = [(k, cut) for k, total in cuts.items() if (cut := total % max(a.shape[k], 1))]
    for first in range(0, len(moved), 2):
        result = wrap(_rotated(as_node(result), moved[first : first + 2]))
    return result


def _rotated(x: Node, cuts: Sequence[tuple[int, int]]) -> Node:
    """Along each of some axes, what follows a cut moves to the front. Each block is copied once."""
    result = build.make("empty", dtype=x.dtype, shape=x.shape)
    sides = [[(k, cut, x.shape[k] - cut, 0), (k, 0, cut, x.shape[k] - cut)] for k, cut in cuts]
    for spans in itertools.product(*sides):
        block, corner = x, [0] * x.ndim
        for k, start, length, place in spans:
            block, corner[k] = build.slice_axis(block, k, start, length), place
        result = build.update(result, block, Region.box(corner, block.shape))
    return result


def _repeated(x: Node, outer: Sequence[int], inner: Sequence[int]) -> Array:
    """Along each axis, `outer` copies of the whole in which each element stands `inner` times."""
    counts = list(zip(outer, x.shape, inner, strict=True))
    for n in (*outer, *inner):
        require_at_least(n, 0, "negative dimensions are not allowed", ArgumentError)
    spread = build.reshape(x, tuple(n for length in x.shape for n in (1, length, 1)))
    copies = build.broadcast(spread, tuple(n for triple in counts for n in triple))
    return wrap(build.reshape(copies, tuple(map(math.prod, counts))))


@implements(np.tile)
def tile(A: Array, reps: Any) -> Array:
    x, counts = as_node(A), integers(reps)
    x = build.reshape(x, (1,) * (len(counts) - x.ndim) + x.shape)
    return _repeated(x, (1,) * (x.ndim - len(counts)) + counts, (1,) * x.ndim)


def _sources(counts: Array, length: int) -> Array:
    """Which element each place of the result repeats: as many as have ended before it."""
    check_cast(counts.dtype, np.dtype(np.int64), "safe")
    require_all(counts >= 0, "np.repeat takes no negative counts")
    counts = np.broadcast_to(fresh(counts, np.int64), (length,))
    total = unbounded(np.sum(counts), "np.repeat's result")
    ends, ones = as_node(np.cumsum(counts)), build.full((length,), 1, np.int64)
    zeros = build.full((total,), 0, np.int64)
    return np.cumsum(wrap(build.make("scatter", zeros, ones, ends, combine="add", unique=False)))


@implements(np.repeat)
def repeat(a: Array, repeats: Any, axis: Any = None) -> Array:
    x, axis = along(a, axis)
    if is_size(repeats) and not is_counted(repeats) and repeats >= 0:
        return _repeated(x, (1,) * x.ndim, replaced((1,) * x.ndim, axis, repeats))
    if holds_traced(repeats):
        return wrap(
            gather_axis(
                x,
                axis,
                as_node(
                    np.reshape(_sources(array_of(repeats), x.shape[axis]), replaced((1,) * x.ndim, axis, -1))
                ),
            )
        )
    counts = np.asarray(repeats)
    if counts.size == 1:
        return _repeated(x, (1,) * x.ndim, replaced((1,) * x.ndim, axis, int(counts.item())))
    return _picked([x], axis, np.repeat(np.arange(x.shape[axis]), counts))


@implements(np.resize)
def resize(a: Array, new_shape: Any) -> Array:
    x, shape = flat(as_node(a)), integers(new_shape)
    for n in shape:
        require_at_least(n, 0, "all elements of `new_shape` must be non-negative", ArgumentError)
    if are_same([x.size], [size := math.prod(shape)]):
        return wrap(build.reshape(x, shape))
    return np.reshape(cycled(wrap(x), positions((size,), 0)), shape)
