"""Reading and writing `array[key]`."""

import math
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import IndexingError
from fusecl.ir.graph import Node
from fusecl.ir.primitives.elementwise import broadcast_shape
from fusecl.ir.region import Region
from fusecl.ir.sizes import are_same, is_counted, is_many, is_zero
from fusecl.tracer.arrays import selection
from fusecl.tracer.arrays.array import (
    Form,
    TracedArray,
    as_node,
    assign,
    axis_order,
    fitted,
    is_traced,
    view_of,
    wrap,
    wrap_ordered,
    wrap_result,
)
from fusecl.tracer.arrays.bounds import checked_index, same_value
from fusecl.tracer.arrays.extents import NeedsCompaction
from fusecl.tracer.arrays.keys import Key, is_mask, parse
from fusecl.tracer.arrays.paths import Shift, Step, Take
from fusecl.tracer.trace import active_trace


def _index_nodes(key: Key, in_range: bool) -> dict[int, Node]:
    return {
        axis: checked_index(
            as_node(x), key.region.shape[axis], key.base_axes[axis], in_range or not is_traced(x)
        )
        for axis, x in key.arrays.items()
    }


def taken(
    array: TracedArray, key: Key, in_range: bool = False, is_written: bool = False, combine: str | None = None
) -> TracedArray:
    """What the key's index arrays name, as a view for one read or write."""
    shapes = [x.shape for x in key.arrays.values()]
    try:
        block = broadcast_shape(shapes)
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise IndexingError(f"indexing arrays could not be broadcast together with shapes {listed}") from None
    counts = list(filter(is_counted, block))
    if len(counts) == 1 and any(is_zero(key.region.shape[axis]) for axis in key.arrays):
        has_any = build.make("greater", build.size(math.prod(block)), build.size(0))
        active_trace(has_any).check(has_any, IndexingError, "an index is out of bounds for an axis of size 0")
        block = tuple(0 if is_counted(n) else n for n in block)
        indices = dict.fromkeys(key.arrays, build.full(block, 0, np.int64))
    else:
        indices = _index_nodes(key, in_range or 0 in block)
    kept = [n for axis, n in enumerate(key.region.shape) if axis not in indices]
    shape = (*kept[: key.position], *block, *kept[key.position :])
    places = iter([*range(key.position), *range(key.position + len(block), len(shape))])
    trailing = (1,) * (len(kept) - key.position)
    operands = [
        build.reshape(indices[axis], indices[axis].shape + trailing)
        if axis in indices
        else build.iota(shape, next(places))
        for axis in range(len(key.region.shape))
    ]
    is_static = not any(map(is_traced, key.arrays.values()))
    unique = is_written and 0 not in shape and _names_no_element_twice(key)
    return view_of(view_of(array, key.region), Take(shape, tuple(operands), is_static, combine, unique))


def basic_view(array: TracedArray, key: Key, in_range: bool = False) -> TracedArray:
    view = view_of(array, key.region)
    if not key.arrays:
        return view
    trace, indices = active_trace(array._storage.version), _index_nodes(key, in_range)
    offsets = tuple(trace.record(indices[axis]) if axis in indices else None for axis in range(view.ndim))
    kept = [axis for axis in range(view.ndim) if axis not in indices]
    first = Region.of_axes(view.ndim, [view.shape[axis] for axis in kept], kept)
    return view_of(view_of(view, Shift(view.shape, offsets, trace)), first)


def _mask_axis(key: Key) -> int | None:
    """The axis of the key's region where a traced mask starts."""
    if not any(map(is_mask, key.arrays.values())):
        return None
    if len(key.arrays) > 1:
        raise NeedsCompaction
    return next(iter(key.arrays))


def _masked_view(array: TracedArray, key: Key, axis: int) -> tuple[TracedArray, Node]:
    """The view that the mask applies to, with the mask's axes at the key's position, and the mask."""
    view, mask = view_of(array, key.region), as_node(key.arrays[axis])
    masked = range(axis, axis + mask.ndim)
    axes = [k for k in range(view.ndim) if k not in masked]
    axes[key.position : key.position] = masked
    return view_of(view, Region.of_axes(view.ndim, [view.shape[k] for k in axes], axes)), mask


def gather_from(array: TracedArray, key: Any, in_range: bool = False) -> Any:
    """`array[key]`. `in_range` promises that traced indices lie in `[0, extent)`, and skips their check."""
    parsed = parse(key, array.shape)
    if parsed.is_basic:
        view = basic_view(array, parsed, in_range)
        return view if view.shape or parsed.has_ellipsis else wrap(as_node(view), Form.SCALAR)
    if (axis := _mask_axis(parsed)) is not None:
        view, mask = _masked_view(array, parsed, axis)
        return selection.select(as_node(view), mask, parsed.position)
    node = as_node(taken(array, parsed, in_range))
    if not node.shape:
        return wrap(node) if parsed.has_ellipsis else wrap_result(node)
    # NumPy lays the result out by the index arrays first, and transposes it afterwards.
    in_c_order = all(axis_order(x) == tuple(range(x.ndim)) for x in (array, *parsed.arrays.values()))
    return wrap_ordered(node, range(node.ndim) if in_c_order and not parsed.position else None)


def _same_step(a: Step, b: Step) -> bool:
    if not (isinstance(a, Shift) and isinstance(b, Shift)):
        return a.is_same(b) if isinstance(a, Region) and isinstance(b, Region) else a == b
    pairs = zip(a.offsets, b.offsets, strict=False)
    return are_same(a.shape, b.shape) and all(same_value(i, j) if i and j else i is j for i, j in pairs)


def is_same_view(a: TracedArray, b: Any) -> bool:
    same_base = is_traced(b) and a._storage is b._storage and len(a._path) == len(b._path)
    return same_base and all(map(_same_step, a._path, b._path))


def _names_no_element_twice(key: Key) -> bool:
    if any(is_traced(x) and is_many(x.size) for x in key.arrays.values()):
        return False
    concrete = np.broadcast_arrays(*(0 if is_traced(x) else x for x in key.arrays.values()))
    flat = np.ravel_multi_index(concrete, [np.max(x, initial=0) + 1 for x in concrete])
    return np.unique(flat).size == np.size(flat)


def scatter_into(
    array: TracedArray, key: Any, value: Any, combine: str | None = None, in_range: bool = False
) -> None:
    """`array[key] = value`, or `ufunc.at` with the binary primitive `combine`, in the array's dtype."""

    def merged(old: TracedArray, new: Node) -> Node:
        return build.make(combine, as_node(old), new) if combine else new

    parsed = parse(key, array.shape)
    if array._form is not Form.ARRAY:
        assign(array, as_node(value))
    elif parsed.is_basic:
        view = basic_view(array, parsed, in_range)
        # `a[1:] += b` ends by assigning the updated view to itself.
        if combine or not view._writeable or not is_same_view(view, value):
            assign(view, merged(view, fitted(as_node(value, array.dtype), view.shape)))
    elif (axis := _mask_axis(parsed)) is not None:
        view, mask = _masked_view(array, parsed, axis)
        new = merged(view, selection.spread(value, view, mask, parsed.position))
        mask = build.reshape(mask, mask.shape + (1,) * (view.ndim - mask.ndim - parsed.position))
        assign(view, build.make("select", mask, new, as_node(view)))
    else:
        view = taken(array, parsed, in_range, is_written=True, combine=combine)
        new = fitted(as_node(value, array.dtype), view.shape)
        if new.size:
            assign(view, new)
