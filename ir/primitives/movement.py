"""Values that come from nowhere, and operations that only move elements."""

import math

import numpy as np

from fusecl.ir.errors import InvalidGraphError, ShapeError
from fusecl.ir.graph import DType, Node
from fusecl.ir.primitives.registry import Kind, Type, Value, primitive, require
from fusecl.ir.region import Region, Shape


def _declared_type(*, dtype: DType, shape: Shape, **_: object) -> Type:
    return dtype, shape


@primitive("input", Kind.LEAF, _declared_type)
def _input(*, dtype: DType, shape: Shape, name: str, by_value: bool = False) -> Value:
    """A graph's parameter. A `by_value` one is a host scalar, which kernels take without a buffer."""
    raise InvalidGraphError(f"the input {name} is not among the graph's inputs")


@primitive("constant", Kind.LEAF, lambda value: (value.dtype, value.shape))
def _constant(*, value: Value) -> Value:
    return value


@primitive("empty", Kind.LEAF, _declared_type)
def _empty(*, dtype: DType, shape: Shape) -> Value:
    """Unspecified elements, all of which updates will overwrite."""
    return np.zeros(shape, dtype)


@primitive("iota", Kind.LEAF, lambda size: (np.dtype(np.int64), (size,)))
def _iota(*, size: int) -> Value:
    return np.arange(size, dtype=np.int64)


def _view_type(x: Node, *, region: Region) -> Type:
    require(region.fits(x.shape), "a view lies inside its base")
    return x.dtype, region.shape


@primitive("view", Kind.VIEW, _view_type)
def _view(x: Value, *, region: Region) -> Value:
    return region.of(x)


def _reshape_type(x: Node, *, shape: Shape) -> Type:
    if math.prod(shape) != x.size:
        raise ShapeError(f"cannot reshape array of size {x.size} into shape {shape}")
    return x.dtype, shape


@primitive("reshape", Kind.VIEW, _reshape_type)
def _reshape(x: Value, *, shape: Shape) -> Value:
    return x.reshape(shape)


def _pairs_type(x: Node) -> Type:
    if x.dtype.kind == "c":
        return np.finfo(x.dtype).dtype, (*x.shape, 2)
    require(x.shape[-1:] == (2,) and x.dtype in (np.float32, np.float64), "pairs are floats, two a row")
    return np.result_type(x.dtype, np.complex64), x.shape[:-1]


@primitive("pairs", Kind.OTHER, _pairs_type)
def _pairs(x: Value) -> Value:
    """Complex numbers as a last axis of (real, imag), or the reverse. It moves no bytes."""
    if x.dtype.kind == "c":
        return np.stack([x.real, x.imag], axis=-1)
    return np.ascontiguousarray(x).view(np.result_type(x, np.complex64))[..., 0]


def _update_type(base: Node, value: Node, *, region: Region) -> Type:
    require(region.fits(base.shape) and region.is_writable, "an update writes each element once at most")
    require((value.dtype, value.shape) == (base.dtype, region.shape), "an update's value fits its region")
    return base.dtype, base.shape


@primitive("update", Kind.OTHER, _update_type)
def _update(base: Value, value: Value, *, region: Region) -> Value:
    """`base` with `region` replaced. Assignment, padding and concatenation are all made of this."""
    result = base.copy()
    region.of(result)[...] = value
    return result
