"""Values that come from nowhere, and operations that only move elements."""

import math

import numpy as np

from fusecl.ir.errors import InvalidGraphError, ShapeError
from fusecl.ir.graph import DType, Node
from fusecl.ir.index import Index, flatten, unflatten
from fusecl.ir.primitives.registry import Kind, Layouts, Placement, Read, Type, Value, primitive, require
from fusecl.ir.region import Region, Shape
from fusecl.ir.sizes import agree


def _declared_type(*, dtype: DType, shape: Shape, **_: object) -> Type:
    return dtype, shape


@primitive("input", Kind.LEAF, _declared_type, placement=Placement.OUTSIDE, cost=0, title="Input")
def _input(*, dtype: DType, shape: Shape, name: str, by_value: bool = False) -> Value:
    """A graph's parameter. A `by_value` one is a host scalar, which kernels take without a buffer."""
    raise InvalidGraphError(f"the input {name} is not among the graph's inputs")


@primitive(
    "constant", Kind.LEAF, lambda value: (value.dtype, value.shape), placement=Placement.OUTSIDE, cost=0
)
def _constant(*, value: Value) -> Value:
    return value


@primitive("empty", Kind.LEAF, _declared_type, layouts=Layouts.INDIFFERENT, cost=0)
def _empty(*, dtype: DType, shape: Shape) -> Value:
    """Unspecified elements, all of which updates will overwrite."""
    return np.zeros(shape, dtype)


@primitive("iota", Kind.LEAF, lambda size: (np.dtype(np.int64), (size,)), cost=0)
def _iota(*, size: int) -> Value:
    return np.arange(size, dtype=np.int64)


def _view_type(x: Node, *, region: Region) -> Type:
    require(region.fits(x.shape), "a view lies inside its base")
    return x.dtype, region.shape


def _is_axis_aligned(region: Region) -> bool:
    return all(not any(step[:axis] + step[axis + 1 :]) for axis, step in enumerate(region.steps))


@primitive(
    "view",
    Kind.VIEW,
    _view_type,
    reads=lambda node, index: [(node.inputs[0], node.attrs["region"].locate(index))],
    layouts=Layouts.INDIFFERENT,
    keeps_axes=lambda node, _: _is_axis_aligned(node.attrs["region"]),
    cost=0,
)
def _view(x: Value, *, region: Region) -> Value:
    return region.of(x)


def _reshape_type(x: Node, *, shape: Shape) -> Type:
    if not agree(math.prod(shape), x.size):
        raise ShapeError(f"cannot reshape array of size {x.size} into shape {shape}")
    return x.dtype, shape


def _reshaped(index: Index, shape: Shape, other: Shape) -> Index:
    """Axes that a reshape does not mix keep separate indices, in which divisions cancel more often."""
    for axis in range(1, len(shape)):
        for split in range(1, len(other)):
            if 1 < math.prod(shape[:axis]) == math.prod(other[:split]) < math.prod(shape):
                outer = unflatten(flatten(index[:axis], shape[:axis]), other[:split])
                return (*outer, *_reshaped(index[axis:], shape[axis:], other[split:]))
    return unflatten(flatten(index, shape), other)


@primitive(
    "reshape",
    Kind.VIEW,
    _reshape_type,
    reads=lambda node, index: [(node.inputs[0], _reshaped(index, node.shape, node.inputs[0].shape))],
    aliases=True,
    layouts=Layouts.INDIFFERENT,
    cost=0,
)
def _reshape(x: Value, *, shape: Shape) -> Value:
    return x.reshape(shape)


def _pairs_type(x: Node) -> Type:
    if x.dtype.kind == "c":
        return np.finfo(x.dtype).dtype, (*x.shape, 2)
    require(x.shape[-1:] == (2,) and x.dtype in (np.float32, np.float64), "pairs are floats, two a row")
    return np.result_type(x.dtype, np.complex64), x.shape[:-1]


@primitive(
    "pairs", Kind.OTHER, _pairs_type, placement=Placement.OUTSIDE, aliases=True, layouts=Layouts.PLAIN, cost=0
)
def _pairs(x: Value) -> Value:
    """Complex numbers as a last axis of (real, imag), or the reverse. It moves no bytes."""
    if x.dtype.kind == "c":
        return np.stack([x.real, x.imag], axis=-1)
    return np.ascontiguousarray(x).view(np.result_type(x, np.complex64))[..., 0]


def _update_type(base: Node, value: Node, *, region: Region) -> Type:
    require(region.fits(base.shape) and region.is_writable, "an update writes each element once at most")
    require((value.dtype, value.shape) == (base.dtype, region.shape), "an update's value fits its region")
    return base.dtype, base.shape


def _update_reads(node: Node, index: Index) -> list[Read]:
    base, value = node.inputs
    return [(base, index), (value, node.attrs["region"].invert(index)[0])]


@primitive(
    "update",
    Kind.OTHER,
    _update_type,
    reads=_update_reads,
    overwrites=0,
    layouts=Layouts.INDIFFERENT,
    keeps_axes=lambda node, operand: operand is node.inputs[0] or _is_axis_aligned(node.attrs["region"]),
    evaluations=lambda node: node.inputs[1].size,
)
def _update(base: Value, value: Value, *, region: Region) -> Value:
    """`base` with `region` replaced. Assignment, padding and concatenation are all made of this."""
    result = base.copy()
    region.of(result)[...] = value
    return result
