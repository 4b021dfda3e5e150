"""Reading and writing at run-time indices, and sorting.

Indices are int64, one operand per axis of the array, and broadcast against each other. An axis that
is simply kept takes an `iota`. Out of range, a gather gives an unspecified element and a scatter writes
nothing; reporting that is the tracer's job.
"""

from collections.abc import Sequence

import numpy as np

from fusecl.ir.formula import Formula
from fusecl.ir.graph import Node
from fusecl.ir.primitives.elementwise import broadcast_shape
from fusecl.ir.primitives.registry import Kind, Layouts, Placement, Type, Value, primitive, require
from fusecl.ir.sizes import has_sizes


def _gather_type(x: Node, *indices: Node) -> Type:
    require(len(indices) == x.ndim > 0 and all(i.dtype == np.int64 for i in indices), "one int64 an axis")
    shape = broadcast_shape(index.shape for index in indices)
    require(x.size or has_sizes(shape) or 0 in shape, "an empty array has no element to index")
    return x.dtype, shape


def _clamped(x: Value, indices: Sequence[Value]) -> tuple[Value, ...]:
    pairs = zip(indices, x.shape, strict=True)
    return tuple(np.minimum(np.maximum(index, 0), n - 1) for index, n in pairs)


@primitive(
    "gather",
    Kind.OTHER,
    _gather_type,
    first_index=1,
    random_access=(0,),
    layouts=Layouts.INDIFFERENT,
    title="Gather",
)
def _gather(x: Value, *indices: Value) -> Value:
    return x[_clamped(x, indices)]


def _scatter_type(base: Node, value: Node, *indices: Node, combine: str | None, unique: bool) -> Type:
    _, shape = _gather_type(base, *indices)
    require((value.dtype, value.shape) == (base.dtype, shape), "a scatter has one value for each index")
    return base.dtype, base.shape


@primitive(
    "scatter",
    Kind.OTHER,
    _scatter_type,
    first_index=2,
    placement=Placement.OWN_KERNEL,
    overwrites=0,
    writes_anywhere=True,
    evaluations=lambda node: node.inputs[1].size,
    title="Scatter",
)
def _scatter(base: Value, value: Value, *indices: Value, combine: str | None, unique: bool) -> Value:
    """Write each value in C order, or merge it in by the binary primitive `combine`.

    `unique` promises that no element is named twice, so that order does not matter.
    """
    result = base.copy()
    *where, value = np.broadcast_arrays(*indices, value)
    inside = np.all([index == near for index, near in zip(where, _clamped(base, where), strict=True)], axis=0)
    *where, value = (x[inside] for x in (*where, value))
    if combine:
        getattr(np, combine).at(result, tuple(where), value)
    else:
        result[tuple(where)] = value
    return result


def _sort_type(x: Node, length: Formula | None = None) -> Type:
    """A `length` promises that the rest of each row is padding, which sorts last and may be left out."""
    require(x.ndim and x.dtype.kind != "c", "a sort takes rows of real values")
    return x.dtype, x.shape


_SORTS = {
    "placement": Placement.OWN_KERNEL,
    "writes_anywhere": True,
    "evaluations": lambda node: node.size * node.shape[-1].bit_length(),
    "title": "Sort",
    "needs_host": True,
}


@primitive("argsort", Kind.OTHER, lambda x, length=None: (np.dtype(np.int64), _sort_type(x)[1]), **_SORTS)
def _argsort(x: Value, length: Formula | None = None) -> Value:
    """Stable, ascending, along the last axis, with NaN last."""
    return np.argsort(x, axis=-1, kind="stable")


@primitive("sort", Kind.OTHER, _sort_type, **_SORTS)
def _sort(x: Value, length: Formula | None = None) -> Value:
    """`x` in the order of `argsort`. Only a pass makes it, so derivatives see the gather."""
    return np.sort(x, axis=-1, kind="stable")
