"""`x[mask]` for a traced mask. Its length is unknown, so every element is kept, beside the mask."""

from typing import Any

from fusecl.ir import build
from fusecl.ir.graph import Node
from fusecl.tracer.arrays.array import TracedArray, as_node, fitted, is_weak, wrap
from fusecl.tracer.arrays.extents import Selected, bound_of
from fusecl.tracer.arrays.padded import Axes, assignable, guarded, padded


def _axes(shape: tuple[int, ...], mask: Node, position: int) -> Axes:
    flags = wrap(build.reshape(mask, (mask.size,)))
    return (*shape[:position], Selected(flags), *shape[position + mask.ndim :])


def select(values: Node, mask: Node, position: int) -> Any:
    """The selection by `mask` from the axes of `values` that start at `position`."""
    axes = _axes(values.shape, mask, position)
    return padded(guarded(wrap(build.reshape(values, tuple(map(bound_of, axes)))), axes), axes)


def spread(value: Any, target: TracedArray, mask: Node, position: int) -> Node:
    """The right side of `target[mask] = value`, in the shape of the whole target."""
    axes = _axes(target.shape, mask, position)
    new = as_node(value if is_weak(value) else assignable(value, axes), target.dtype)
    if new.size == 1:
        return fitted(build.reshape(new, ()), target.shape)
    return build.reshape(fitted(new, tuple(map(bound_of, axes))), target.shape)
