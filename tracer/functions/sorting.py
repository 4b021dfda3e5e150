"""Sorting, and searching in sorted arrays."""

from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import DTypeError, ShapeError
from fusecl.ir.sizes import bits_of, is_many, is_size, on_device, shapes_agree
from fusecl.tracer.arrays.array import as_node, result_type, wrap
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    Array,
    along,
    array_of,
    choice,
    deliver,
    fresh,
    gather_axis,
    one_axis,
    require_all,
)


def reordered(a: Array, order: Array, axis: int) -> Array:
    """`np.take_along_axis` for indices that cannot be out of range."""
    return wrap(gather_axis(as_node(a), axis % a.ndim, as_node(order)))


def _order(a: Array, axis: int) -> Array:
    if a.dtype.kind == "c":
        real, imag = np.real(a), np.imag(a)
        return lexsort([imag, real, fresh(np.isnan(real), np.int8) * 2 + np.isnan(imag)], axis)
    rows = as_node(np.moveaxis(a, axis, -1))
    order: Array = wrap(build.make("argsort", rows))
    return fresh(np.moveaxis(order, -1, axis))


@implements(np.argsort)
def argsort(a: Array, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
    np.sort([], kind=kind, stable=stable)
    x, axis = along(a, axis)
    return _order(wrap(x), axis)


@implements(np.sort)
def sort(a: Array, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
    a, axis = (np.ravel(a), 0) if axis is None else (a, one_axis(axis, a.ndim))
    # Along the last axis, this is the form that `find_sorts` knows.
    rows = wrap(as_node(np.moveaxis(a, axis, -1)))
    return fresh(np.moveaxis(reordered(rows, argsort(rows, -1, kind, stable=stable), -1), -1, axis))


def _register_partition(function: Any, in_full: Any) -> None:
    @implements(function)
    def partition(a: Array, kth: Any, axis: Any = -1, kind: Any = "introselect") -> Array:
        x, k = along(a, axis)
        if is_size(length := x.shape[k]) or is_size(kth):
            np.partition([0], 0, kind=kind)
            places, length = array_of(kth), on_device(length)
            require_all((-length <= places) & (places < length) | (length == 0), "kth is out of bounds")
        else:
            np.partition(np.broadcast_to(False, length), np.asarray(kth), kind=kind)
        return in_full(a, axis)


_register_partition(np.partition, sort)
_register_partition(np.argpartition, argsort)


@implements(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Array:
    columns = [array_of(key) for key in keys]
    if not columns:
        raise DTypeError("need sequence of keys with len > 0 in lexsort")
    if not all(shapes_agree(key.shape, columns[0].shape) for key in columns):
        raise ShapeError("all keys need to be the same shape")
    order = _order(columns[0], axis)
    for key in columns[1:]:
        order = reordered(order, _order(reordered(key, order, axis), axis), axis)
    return order


def _nearest(table: Array, index: Array) -> Array:
    """The last element for an index past it. From an empty table it is unspecified."""
    inside = np.maximum(np.minimum(index, table.size - 1), 0)
    return wrap(build.make("gather", as_node(table), as_node(inside)))


def _sorts_before(a: Array, b: Array) -> Array:
    return (a < b) | np.isnan(b) & ~np.isnan(a) if a.dtype.kind in "fc" else a < b


@implements(np.searchsorted)
def searchsorted(a: Array, v: Array, side: str = "left", sorter: Array = None) -> Array:
    choice("side", side, ("left", "right"))
    dtype = result_type(array_of(a), array_of(v))
    table, v = fresh(a, dtype), fresh(v, dtype)
    if table.ndim != 1:
        raise ShapeError(f"np.searchsorted searches a vector, not shape {table.shape}")
    table = table if sorter is None else np.take(table, sorter)
    passed = np.zeros_like(v, np.int64)
    for bit in reversed(range(bits_of(table.size))):
        further = passed + (1 << bit)
        probe = _nearest(table, further - 1)
        is_past = _sorts_before(probe, v) if side == "left" else ~_sorts_before(v, probe)
        passed = np.where(is_past & (further <= table.size), further, passed)
    return deliver(passed)


@implements(np.digitize)
def digitize(x: Array, bins: Array, right: bool = False) -> Array:
    bins, side = array_of(bins), "left" if right else "right"
    if bins.ndim != 1 or not is_many(bins.size):
        return searchsorted(bins, x, side)
    if (edges := as_node(bins)).op == "constant":
        np.digitize(0, edges.attrs["value"])
    descends = _nearest(bins, fresh(0)) > _nearest(bins, fresh(on_device(bins.size)))
    found = searchsorted(np.where(descends, np.flip(bins), bins), x, side)
    return deliver(np.where(descends, bins.size - found, found))


@implements(np.isin)
def isin(
    element: Array,
    test_elements: Array,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Array:
    choice("kind", kind, (None, "sort", "table"))
    element, table = array_of(element), np.ravel(array_of(test_elements))
    if (may_be_empty := is_size(table.size)) or table.size > 32:
        table = sort(table)
        found = _nearest(table, searchsorted(table, element)) == element
        found = found & (on_device(table.size) > 0) if may_be_empty else found
    else:
        found = np.any(np.expand_dims(element, -1) == table, -1)
    return fresh(~found if invert else found)
