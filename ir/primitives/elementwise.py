"""Elementwise operations. Operands broadcast as in NumPy, but are never promoted: casts are explicit."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from fusecl.ir.errors import ShapeError
from fusecl.ir.graph import DType, Node
from fusecl.ir.layout import BlockingDesc
from fusecl.ir.primitives.registry import Kind, Type, Value, primitive, require
from fusecl.ir.region import Shape

UFUNCS = (
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fmod", "power", "gcd"),
    *("maximum", "minimum", "negative", "absolute", "copysign", "nextafter", "ldexp", "conjugate"),
    *("floor", "ceil", "trunc", "rint", "sqrt", "cbrt", "hypot"),
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isnan", "isinf", "signbit"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift", "bitwise_count"),
)
"""The primitives that are the NumPy ufunc of the same name."""


def broadcast_shape(shapes: Iterable[Shape]) -> Shape:
    distinct = list(dict.fromkeys(shape for shape in shapes if shape))
    try:
        return distinct[0] if len(distinct) == 1 else np.broadcast_shapes(*distinct)
    except ValueError:
        listed = " ".join(map(str, distinct))
        raise ShapeError(f"operands could not be broadcast together with shapes {listed}") from None


@functools.cache
def _loop_result(name: str, dtypes: tuple[DType, ...]) -> DType:
    *operands, result = getattr(np, name).resolve_dtypes((*dtypes, None))
    require(tuple(operands) == dtypes, f"{name} has no loop for {dtypes}")
    return np.dtype(result)


def _ufunc_type(name: str, *operands: Node) -> Type:
    return _loop_result(name, tuple(x.dtype for x in operands)), broadcast_shape(x.shape for x in operands)


for _name in UFUNCS:
    primitive(_name, Kind.ELEMENTWISE, functools.partial(_ufunc_type, _name))(getattr(np, _name))


def _erf_type(x: Node) -> Type:
    require(x.dtype.kind == "f", "erf takes floats")
    return x.dtype, x.shape


@primitive("erf", Kind.ELEMENTWISE, _erf_type)
def erf(x: Value) -> Value:
    return np.vectorize(math.erf, otypes=[x.dtype])(x)


def _select_type(condition: Node, chosen: Node, other: Node) -> Type:
    require(condition.dtype == bool and chosen.dtype == other.dtype, "select takes a bool and two alike")
    return chosen.dtype, broadcast_shape(x.shape for x in (condition, chosen, other))


primitive("select", Kind.ELEMENTWISE, _select_type)(np.where)


def _cast_type(x: Node, *, dtype: DType) -> Type:
    require(x.dtype.kind != "c" or dtype.kind == "c", "a complex value is cast only to a complex dtype")
    return dtype, x.shape


@primitive("cast", Kind.ELEMENTWISE, _cast_type)
def _cast(x: Value, *, dtype: DType) -> Value:
    return x.astype(dtype)


def _bitcast_type(x: Node, *, dtype: DType) -> Type:
    kinds = {x.dtype.kind, dtype.kind}
    require(x.dtype.itemsize == dtype.itemsize and kinds <= set("iuf"), "bitcast takes numbers of one size")
    return dtype, x.shape


@primitive("bitcast", Kind.ELEMENTWISE, _bitcast_type)
def _bitcast(x: Value, *, dtype: DType) -> Value:
    return x.view(dtype)


def _same_type(x: Node, **_: Any) -> Type:
    return x.dtype, x.shape


@primitive("reorder", Kind.ELEMENTWISE, _same_type)
def _reorder(x: Value, *, to: BlockingDesc, pinned: bool = False, folded: bool = False) -> Value:
    """`x`, stored in a buffer of its own as `to` says.

    A user asked for a `pinned` one. A `folded` one may be done by the kernel that computes `x`.
    """
    return x


def _part_type(z: Node) -> Type:
    require(z.dtype.kind == "c", "only a complex value has parts")
    return np.finfo(z.dtype).dtype, z.shape


primitive("real", Kind.ELEMENTWISE, _part_type)(np.real)
primitive("imag", Kind.ELEMENTWISE, _part_type)(np.imag)


def _complex_type(real: Node, imag: Node) -> Type:
    require(real.dtype == imag.dtype and real.dtype in (np.float32, np.float64), "parts are floats alike")
    return np.result_type(real.dtype, np.complex64), broadcast_shape([real.shape, imag.shape])


@primitive("complex", Kind.ELEMENTWISE, _complex_type)
def _complex(real: Value, imag: Value) -> Value:
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result
