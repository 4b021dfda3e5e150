"""Functions that return a view of their operand."""

import itertools
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError, ShapeError, UnsupportedError
from fusecl.ir.primitives.elementwise import broadcast_shape
from fusecl.ir.region import Region
from fusecl.ir.sizes import are_same, greatest, has_sizes, is_counted, is_size, least, on_device, shapes_agree
from fusecl.tracer.arrays import strides
from fusecl.tracer.arrays.array import Form, axis_order, is_traced, reshaped, view_of
from fusecl.tracer.arrays.methods import order_for
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    Array,
    array_of,
    axis_tuple,
    choice,
    fresh,
    integer,
    integers,
    of_rank,
    one_axis,
    replaced,
    require_all,
    require_at_least,
    sliced,
    stand_in,
)
from fusecl.tracer.functions.creation import checked_shape


def with_axes(a: Array, axes: Any) -> Array:
    """The view whose axis `k` is `axes[k]` of `a`, or a new axis where that is None."""
    return view_of(a, Region.of_axes(a.ndim, [1 if k is None else a.shape[k] for k in axes], list(axes)))


def _scalar_like(a: Array, view: Array) -> Array:
    """A NumPy scalar's own methods give a scalar again, which no later view can change."""
    return view[()] if is_traced(a) and a._form is Form.SCALAR and not view.ndim else view


def _reading_order(a: Array, order: Any) -> tuple[int, ...]:
    """The axes from the slowest to the fastest, as `order` reads them."""
    axes = order_for(a, order or "C")
    if order in ("A", "a") and not a._path and axis_order(a):
        axes = order_for(a, "F" if axis_order(a) == order_for(a, "F") else "C")
    if axes is None or (order in ("K", "k") and a._path and axes != order_for(a, "C")):
        raise UnsupportedError(f"order={order!r} depends on strides that are not known here. Use 'C' or 'F'")
    return axes


@implements(np.reshape)
def reshape(a: Array, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Array:
    choice("order", order, (*"CFAcfa", None))
    if _reading_order(a, order) != order_for(a, "C") or order in ("F", "f"):
        return transpose(reshape(transpose(a), integers(shape)[::-1], copy=copy))
    result = reshaped(fresh(a) if copy else array_of(a), integers(shape))
    if copy is False and result._storage is not a._storage:
        raise ArgumentError("Unable to avoid creating a copy while reshaping. Leave out copy=False")
    return _scalar_like(a, result)


@implements(np.ravel)
def ravel(a: Array, order: Any = "C") -> Array:
    a, axes = array_of(a), _reading_order(a, order)
    # Unlike a reshape, this is a view only if it is contiguous.
    is_view, rows = strides.is_contiguous(a._storage, a._path, axes), transpose(a, axes)
    if is_view:
        return view_of(rows, (a.size,))
    copy = rows.flatten()
    if is_view is None:
        a._storage.may_alias(copy._storage)
    return copy


@implements(np.transpose)
def transpose(a: Array, axes: Any = None) -> Array:
    array = array_of(a)
    order = range(array.ndim)[::-1] if axes is None else axis_tuple(axes, array.ndim)
    if len(order) != array.ndim:
        raise ShapeError(f"axes {axes} don't match an array of {array.ndim} dimensions")
    return _scalar_like(a, with_axes(array, order))


@implements(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    first, second = one_axis(axis1, a.ndim), one_axis(axis2, a.ndim)
    return transpose(a, replaced(replaced(range(a.ndim), first, second), second, first))


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Array, /) -> Array:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Array, source: Any, destination: Any) -> Array:
    # Each axis of the probe is as long as its number, so its shape spells the permutation.
    return transpose(a, np.moveaxis(np.broadcast_to(0, range(a.ndim)), source, destination).shape)


@implements(np.rollaxis)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    return transpose(a, np.rollaxis(np.broadcast_to(0, range(a.ndim)), axis, start).shape)


@implements(np.expand_dims)
def expand_dims(a: Array, axis: Any) -> Array:
    a, new = array_of(a), integers(axis)
    rank, old = a.ndim + len(new), iter(range(a.ndim))
    new = axis_tuple(new, rank)
    return with_axes(a, [None if k in new else next(old) for k in range(rank)])


@implements(np.squeeze)
def squeeze(a: Array, axis: Any = None) -> Array:
    dropped = axis_tuple(axis if a.ndim else None, a.ndim)
    lengths = list(a.shape)
    for k in (k for k in dropped if is_counted(a.shape[k])):
        if axis is None:
            lengths[k] = 1 if a.shape[k].guards.tracer.is_single(a.shape[k]) else 2
        else:
            lengths[k], message = 1, "cannot squeeze out an axis whose length is not 1"
            require_all(on_device(a.shape[k]) == 1, message, ShapeError)
    is_kept = [k not in dropped or n != 1 for k, n in enumerate(lengths)]
    np.squeeze(np.broadcast_to(0, [2 if kept else 1 for kept in is_kept]), axis)
    return _scalar_like(a, with_axes(array_of(a), [k for k in range(a.ndim) if is_kept[k]]))


def _register_at_least(function: Any, axes_by_rank: list[tuple[int | None, ...]]) -> None:
    @implements(function)
    def at_least(*arys: Array) -> Any:
        results = [
            with_axes(a, axes_by_rank[a.ndim]) if a.ndim < len(axes_by_rank) else a
            for a in map(array_of, arys)
        ]
        return results[0] if len(results) == 1 else tuple(results)


_register_at_least(np.atleast_1d, [(None,)])
_register_at_least(np.atleast_2d, [(None, None), (None, 0)])
_register_at_least(np.atleast_3d, [(None, None, None), (None, 0, None), (0, 1, None)])


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Any, subok: bool = False) -> Array:
    array, shape = array_of(array), checked_shape(shape)
    if not has_sizes((*array.shape, *shape)):
        np.broadcast_to(stand_in(array), shape)
    elif not shapes_agree(broadcast_shape([array.shape, shape]), shape):
        raise ShapeError(f"an array of shape {array.shape} cannot be broadcast to shape {shape}")
    return view_of(array, Region.broadcast(array.shape, shape), writeable=False)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Array, subok: bool = False) -> tuple[Array, ...]:
    operands = list(map(array_of, args))
    shape = broadcast_shape(a.shape for a in operands)
    return tuple(a if are_same(a.shape, shape) else broadcast_to(a, shape) for a in operands)


@implements(np.flip)
def flip(m: Array, axis: Any = None) -> Array:
    m = array_of(m)
    for k in axis_tuple(axis, m.ndim):
        m = sliced(m, k, None, None, -1)
    return m if m.ndim else m[()]


@implements(np.flipud)
def flipud(m: Array) -> Array:
    return flip(m, 0)


@implements(np.fliplr)
def fliplr(m: Array) -> Array:
    return flip(m, 1)


@implements(np.rot90)
def rot90(m: Array, k: int = 1, axes: Any = (0, 1)) -> Array:
    np.rot90(of_rank(m), 0, axes)
    for _ in range(integer(k) % 4):
        m = swapaxes(flip(m, axes[1]), *axes)
    return m


def _diagonal_region(shape: tuple[int, ...], offset: int, first: int, second: int) -> Region:
    """The other axes, then the diagonal."""
    others = [k for k in range(len(shape)) if k not in (first, second)]
    rest = Region.of_axes(len(shape), [shape[k] for k in others], others)
    start = replaced(replaced(rest.start, first, max(-offset, 0)), second, max(offset, 0))
    length = greatest(least(*(shape[k] - start[k] for k in (first, second))), 0)
    step = tuple(int(k not in others) for k in range(len(shape)))
    return Region(
        (*rest.shape, length), start if is_size(length) or length else rest.start, (*rest.steps, step)
    )


@implements(np.diagonal)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    np.diagonal(of_rank(a), offset, axis1, axis2)
    return view_of(
        a, _diagonal_region(a.shape, integer(offset), axis1 % a.ndim, axis2 % a.ndim), writeable=False
    )


@implements(np.linalg.diagonal)
def last_diagonal(x: Array, /, *, offset: int = 0) -> Array:
    return diagonal(x, offset, -2, -1)


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(
    x: Array, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    axes = range(x.ndim) if axis is None else [one_axis(k, x.ndim) for k in integers(axis)]
    shape, windows = list(x.shape), integers(window_shape)
    if len(windows) != len(axes):
        raise ArgumentError(
            f"window_shape has {len(windows)} entries, but there are {len(axes)} axes to slide along"
        )
    for k, window in zip(axes, windows, strict=True):
        require_at_least(window, 0, "window shape cannot be negative")
        require_at_least(shape[k], window, "window shape cannot be larger than input array shape")
        shape[k] = greatest(shape[k] - window + 1, 0)
    shape += windows
    return view_of(array_of(x), Region.of_axes(x.ndim, shape, [*range(x.ndim), *axes]), writeable)


def _are_places(cuts: Any) -> bool:
    return type(cuts) in (list, tuple) or bool(np.ndim(cuts))


@implements(np.array_split)
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    ary = array_of(ary)
    axis = one_axis(axis, ary.ndim)
    if _are_places(indices_or_sections):
        cuts = [0, *integers(indices_or_sections), ary.shape[axis]]
    else:
        if (sections := int(indices_or_sections)) <= 0:
            raise ArgumentError("number sections must be larger than 0")
        each, extra = divmod(ary.shape[axis], sections)
        cuts = [k * each + least(k, extra) for k in range(sections + 1)]
    return [sliced(ary, axis, start, stop) for start, stop in itertools.pairwise(cuts)]


@implements(np.split)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    pieces = array_split(ary, indices_or_sections, axis)
    if not _are_places(indices_or_sections) and not shapes_agree(pieces[0].shape, pieces[-1].shape):
        raise ShapeError("array split does not result in an equal division. Use np.array_split")
    return pieces


def _register_split(function: Any, axis: int, least_rank: int) -> None:
    @implements(function)
    def split_on_axis(ary: Array, indices_or_sections: Any) -> list[Array]:
        if np.ndim(ary) < least_rank:
            raise ShapeError(f"{function.__name__} only works on arrays of {least_rank} or more dimensions")
        return split(ary, indices_or_sections, min(axis, np.ndim(ary) - 1))


_register_split(np.vsplit, axis=0, least_rank=2)
_register_split(np.hsplit, axis=1, least_rank=1)
_register_split(np.dsplit, axis=2, least_rank=3)


@implements(np.unstack)
def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    rows = moveaxis(x, axis, 0)
    return tuple(rows[k] for k in range(rows.shape[0]))


@implements(np.meshgrid)
def meshgrid(*xi: Array, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    choice("indexing", indexing, ("xy", "ij"))
    places = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    grids = tuple(
        with_axes(reshape(array_of(x), -1), [0 if k == place else None for k in range(len(xi))])
        for x, place in zip(xi, places, strict=True)
    )
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(map(fresh, grids)) if copy else grids
