"""Reading and writing at indices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.ir.errors import DTypeError, IndexingError, ShapeError
from fusecl.ir.sizes import are_same, greatest, is_counted, is_size, is_zero, least, on_device
from fusecl.tracer.arrays.array import (
    as_columns,
    as_node,
    holds_traced,
    is_traced,
    result_type,
    view_of,
    wrap,
)
from fusecl.tracer.arrays.indexing import gather_from, scatter_into
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    Array,
    along,
    array_of,
    choice,
    deliver,
    fresh,
    integers,
    is_empty,
    one_axis,
    positions,
    replaced,
    require_all,
    target_of,
)


def _indices(indices: Array, length: int, mode: str) -> Array:
    """Indices as an array, brought into range unless `mode` is to raise. Concrete ones stay concrete."""
    choice("mode", mode, ("raise", "wrap", "clip"))
    node = as_node(indices)
    if node.dtype.kind not in "biu" and not is_zero(node.size):
        raise DTypeError(f"indices must be integers, not {node.dtype}. Use .astype(int)")
    if is_counted(length):
        require_all(
            np.logical_or(on_device(length) > 0, on_device(node.size) == 0),
            "cannot index an empty axis",
            IndexingError,
        )
    elif not length and node.size:
        raise IndexingError("cannot index an empty axis")
    index = (
        node.attrs["value"].astype(np.int64)
        if node.op == "constant" and not is_size(length)
        else fresh(indices, np.int64)
    )
    if mode == "raise":
        return index
    return index % greatest(length, 1) if mode == "wrap" else np.clip(index, 0, length - 1)


@implements(np.take)
def take(a: Array, indices: Array, axis: Any = None, out: Any = None, mode: str = "raise") -> Array:
    x, axis = along(a, axis)
    key = (*[slice(None)] * axis, _indices(indices, x.shape[axis], mode))
    return deliver(gather_from(wrap(x), key, in_range=mode != "raise"), out)


@implements(np.put)
def put(a: Array, ind: Array, v: Array, mode: str = "raise") -> None:
    a = target_of(a)
    index, values = np.ravel(_indices(ind, a.size, mode)), fresh(v, a.dtype)
    if is_counted(values.size) and not are_same([values.size], [index.size]):
        index = fresh(index)[: index.size * least(values.size, 1)]
    if not is_empty(values):
        scatter_into(view_of(a, (a.size,)), index, np.resize(values, index.shape), in_range=mode != "raise")


def _key_along(arr: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    if result_type(indices).kind not in "iu":
        raise IndexingError("`indices` must be an integer array")
    if np.ndim(indices) != arr.ndim:
        raise ShapeError("`indices` and `arr` must have the same number of dimensions")
    kept = [positions(arr.shape, k) for k in range(arr.ndim)]
    return replaced(kept, one_axis(axis, arr.ndim), indices)


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: Any = -1) -> Array:
    x, axis = along(arr, axis)
    return gather_from(wrap(x), _key_along(x, indices, axis))


@implements(np.put_along_axis)
def put_along_axis(arr: Array, indices: Array, values: Array, axis: Any) -> None:
    arr = target_of(arr)
    arr, axis = (view_of(arr, (arr.size,)), 0) if axis is None else (arr, axis)
    scatter_into(arr, _key_along(arr, indices, axis), values)


@implements(np.ix_)
def open_mesh(*args: Array) -> tuple[Array, ...]:
    args = tuple(np.flatnonzero(x) if is_traced(x) and x.dtype == bool and x.ndim == 1 else x for x in args)
    vectors = [array_of(x if holds_traced(x) else np.ix_(x)[0]) for x in args]
    if any(x.ndim != 1 for x in vectors):
        raise ShapeError("Cross index must be 1 dimensional")
    return tuple(np.reshape(x, replaced((1,) * len(args), k, x.size)) for k, x in enumerate(vectors))


@implements(np.choose)
def choose(a: Array, choices: Sequence[Array], out: Any = None, mode: str = "raise") -> Array:
    options = list(choices)
    index = array_of(_indices(a, len(options), mode))
    if mode == "raise":
        require_all((index >= 0) & (index < len(options)), "invalid entry in the choice array of np.choose")
    return deliver(np.select([index == k for k in range(len(options))], options, False), out)


@implements(np.compress)
def compress(condition: Any, a: Array, axis: Any = None, out: Any = None) -> Array:
    if np.ndim(condition) != 1:
        raise ShapeError("condition must be a 1-d array")
    return take(a, np.flatnonzero(condition), axis, out)


@implements(np.extract)
def extract(condition: Array, arr: Array) -> Array:
    return compress(np.ravel(condition), arr)


def _significance(shape: tuple[int, ...], order: str) -> list[int]:
    """How far one step along each axis moves the flat index."""
    choice("order", order, ("C", "F"))
    return [math.prod(shape[k + 1 :] if order == "C" else shape[:k]) for k in range(len(shape))]


@implements(np.unravel_index)
def unravel_index(indices: Array, shape: Any, order: str = "C") -> tuple[Array, ...]:
    shape = integers(shape)
    index = _indices(indices, size := math.prod(shape), "raise")
    require_all((index >= 0) & (index < size), f"an index is out of bounds for an array of size {size}")
    return as_columns([index // step % n for step, n in zip(_significance(shape, order), shape, strict=True)])


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Array:
    shape, total = integers(dims), fresh(0)
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    if len(multi_index) != len(shape):
        raise ShapeError(f"multi_index must be a sequence of length {len(shape)}")
    for indices, n, step, how in zip(multi_index, shape, _significance(shape, order), modes, strict=True):
        index = array_of(_indices(indices, n, how))
        if how == "raise":
            require_all((index >= 0) & (index < n), f"a coordinate is out of bounds for the shape {shape}")
        total = total + index * step
    return total
