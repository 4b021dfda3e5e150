"""Subscripts. Integers and slices take a view, and index arrays then apply to that view."""

import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusecl.eager.calls import call, compiled, device_of, form_of, on_host, placed, require_writeable
from fusecl.eager.elementwise import astype
from fusecl.eager.movement import as_stored_in, assign
from fusecl.eager.views import is_contiguous, merged, ravel, reshape, settled, view
from fusecl.ir.errors import IndexingError
from fusecl.runtime.array import Array, Role, dense_copy
from fusecl.runtime.views import overlap
from fusecl.tracer.arrays.keys import axes_covered, entry_of, require_mask_fits

_ALL = slice(None)


def _entries(array: Array, key: Any) -> list[Any]:
    """Each is None, an ellipsis, a slice, an int or an `Array`."""
    entries = []
    for item in key if isinstance(key, tuple) else (key,):
        if type(item) is not Array:
            item = entry_of(on_host(item))
            item = placed(item, array.device) if isinstance(item, np.ndarray) else item
        elif item.dtype.kind not in "biu":
            entry_of(np.empty(0, item.dtype))  # It raises.
        elif item._role is Role.SCALAR and item.dtype != bool:
            item = operator.index(item)
        entries.append(item)
    return entries


def _is_basic(entries: list[Any]) -> bool:
    return not any(type(x) is Array for x in entries)


def _basic_view(array: Array, entries: list[Any]) -> Array:
    return view(operator.getitem, array, (*entries, *[...] * (... not in entries)))


def _covered(array: Array, entries: list[Any]) -> list[range]:
    outlines = [np.empty((0,) * x.ndim, x.dtype) if type(x) is Array else x for x in entries]
    return axes_covered(outlines, array.ndim)[: len(entries)]


def _narrowed(array: Array, entries: list[Any]) -> tuple[Array, list[Any]]:
    """A view, and a key for it in which no number is left, so that a kernel does not depend on them."""
    device_of([array, *entries])
    slices, key = [_ALL] * array.ndim, list[Any]()
    for entry, axes in zip(entries, _covered(array, entries), strict=True):
        if type(entry) is int:
            _require_within(entry, entry, array, axes.start)
            slices[axes.start], entry = slice(entry, entry + 1 or None), 0
        elif type(entry) is slice:
            slices[axes.start], entry = entry, _ALL
        elif type(entry) is Array and entry.dtype == bool:
            require_mask_fits(entry, array.shape[axes.start : axes.stop], axes.start)
        key.append(entry)
    narrowed = _basic_view(array, slices)
    if len(key) == 1 and key[0].dtype == bool and is_contiguous(narrowed):
        rest = array.shape[key[0].ndim :]
        return merged(narrowed, (key[0].size, *rest)), [ravel(key[0])]
    return narrowed, key


def _require_within(least: int, most: int, array: Array, axis: int) -> None:
    n = array.shape[axis]
    if least < -n or most >= n:
        raise IndexingError(
            f"index {least if least < -n else most} is out of bounds for axis {axis} with size {n}"
        )


@form_of(operator.getitem)
def get(array: Array, key: Any) -> Array:
    entries = _entries(array, key)
    if _is_basic(entries):
        result = _basic_view(array, entries)
        return result if ... in entries else settled(result)
    narrowed, entries = _narrowed(array, entries)
    return compiled(_read, narrowed, *entries)


@form_of(operator.setitem)
def put(array: Array, key: Any, value: Any) -> None:
    require_writeable(array)
    array._role = Role.ARRAY if array._role is Role.SCALAR else array._role
    entries = _entries(array, key)
    if _is_basic(entries):
        return assign(_basic_view(array, entries), value)
    # All that can fail is tried first, so that a failure leaves the array as it was.
    for index, axes in zip(entries, _covered(array, entries), strict=True):
        if type(index) is Array and index.dtype != bool and index.size:
            _require_within(int(call(np.min, index)), int(call(np.max, index)), array, axes.start)
    source = as_stored_in(array, value)
    narrowed, entries = _narrowed(array, entries)
    key = []
    for entry in entries:
        is_counted = type(entry) is Array and entry.dtype == bool and entry.ndim and source.size != 1
        key += (
            call(np.nonzero, entry) if is_counted else [dense_copy(entry) if overlap(entry, array) else entry]
        )
    compiled(_write, narrowed, source, *key)


def _read(array: Any, *key: Any) -> Any:
    return array[key]


def _write(array: Any, value: Any, *key: Any) -> None:
    array[key] = value


@form_of(np.take)
def _take(array: Array, indices: Any, axis: int | None = None, *args: Any, **options: Any) -> Any:
    if args or options or not array.ndim:
        return NotImplemented
    array, axis = (ravel(array), 0) if axis is None else (array, normalize_axis_index(axis, array.ndim))
    indices = placed(
        np.asarray(indices, np.int64) if type(indices) in (list, tuple) else indices, array.device
    )
    indices = astype(indices, np.int64, casting="same_kind", copy=False)
    before, after = array.shape[:axis], array.shape[axis + 1 :]
    outer, inner = ((math.prod(x),) * bool(x) for x in (before, after))
    rows = merged(array, (*outer, array.shape[axis], *inner))
    result = merged(
        compiled(np.take, rows, ravel(indices), axis=len(outer)), (*before, *indices.shape, *after)
    )
    return result if result.shape else result._as_scalar()


class Flat:
    """`array.flat`: the elements in C order, written through whatever the strides."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[Array]:
        return (settled(_basic_view(self._array, list(index))) for index in np.ndindex(self._array.shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._array.__array__(dtype, copy).ravel()

    def __getitem__(self, key: Any) -> Array:
        chosen = call(operator.getitem, reshape(self._array, -1), key)
        return astype(chosen, chosen.dtype)

    def __setitem__(self, key: Any, value: Any) -> None:
        require_writeable(self._array)
        line = reshape(self._array, -1)
        if np.size(value) > 1:
            # Unlike other assignments, this one repeats the values as often as it needs.
            values, wanted = ravel(as_stored_in(line, value)), get(line, key)
            repeated = call(np.tile, values, (-(-wanted.size // values.size),))
            value = merged(get(repeated, slice(wanted.size)), wanted.shape)
        call(operator.setitem, line, key, value)
        if line._lease is not self._array._lease:
            assign(self._array, merged(line, self._array.shape))
