"""Elementwise operations. Operands broadcast as in NumPy, but are never promoted: casts are explicit."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from fusecl.ir.errors import ShapeError
from fusecl.ir.graph import DType, Node
from fusecl.ir.layout import BlockingDesc
from fusecl.ir.primitives.registry import Kind, Layouts, Type, Value, primitive, require
from fusecl.ir.region import Shape
from fusecl.ir.sizes import broadcast, has_sizes

_UFUNCS_BY_COST = {
    1: (
        *("add", "subtract", "multiply", "negative", "absolute", "maximum", "minimum", "copysign"),
        *("floor", "ceil", "trunc", "rint", "isnan", "isinf", "signbit"),
        *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
        *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"),
    ),
    2: ("fmod", "gcd", "nextafter", "ldexp", "conjugate", "arctan2", "bitwise_count"),
    4: ("divide", "sqrt"),
    10: ("floor_divide", "remainder"),
    12: ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "hypot"),
    20: (
        *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "cbrt"),
        *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
    ),
    30: ("power",),
}
UFUNCS = {name: cost for cost, names in _UFUNCS_BY_COST.items() for name in names}
"""The primitives that are the NumPy ufunc of the same name, with their costs."""
_ARITHMETIC = ("add", "subtract", "multiply", "divide")

elementwise = functools.partial(
    primitive,
    kind=Kind.ELEMENTWISE,
    layouts=Layouts.INDIFFERENT,
    keeps_axes=lambda node, operand: operand.shape == node.shape,
)


def broadcast_shape(shapes: Iterable[Shape]) -> Shape:
    given = [shape for shape in shapes if shape]
    if any(map(has_sizes, given)):
        columns = itertools.zip_longest(*map(reversed, given), fillvalue=1)
        if None not in (shape := tuple(functools.reduce(broadcast, column) for column in columns)[::-1]):
            return shape
    else:
        given = list(dict.fromkeys(given))
        with contextlib.suppress(ValueError):
            return given[0] if len(given) == 1 else np.broadcast_shapes(*given)
    raise ShapeError(f"operands could not be broadcast together with shapes {' '.join(map(str, given))}")


@functools.cache
def _loop_result(name: str, dtypes: tuple[DType, ...]) -> DType:
    *operands, result = getattr(np, name).resolve_dtypes((*dtypes, None))
    require(tuple(operands) == dtypes, f"{name} has no loop for {dtypes}")
    return np.dtype(result)


def _ufunc_type(name: str, *operands: Node) -> Type:
    return _loop_result(name, tuple(x.dtype for x in operands)), broadcast_shape(x.shape for x in operands)


for _name, _cost in UFUNCS.items():
    _infer = functools.partial(_ufunc_type, _name)
    elementwise(_name, infer=_infer, cost=_cost, is_activation=_name not in _ARITHMETIC)(getattr(np, _name))


def _float_type(x: Node) -> Type:
    require(x.dtype.kind == "f", "a special function takes floats")
    return x.dtype, x.shape


@elementwise("erf", infer=_float_type, cost=20)
def erf(x: Value) -> Value:
    return np.vectorize(math.erf, otypes=[x.dtype])(x)


def _special(name: str, x: Value) -> Value:
    """As in C, which gives an infinity or NaN where `math` raises."""

    def of_one(x: float) -> float:
        try:
            return getattr(math, name)(x)
        except (ValueError, OverflowError):
            is_pole = x < 0 and x == np.floor(x)
            return math.inf if name == "lgamma" else math.nan if is_pole else math.copysign(math.inf, x)

    return np.vectorize(of_one, otypes=[x.dtype])(x)


for _name, _cost in {"erfc": 20, "gamma": 60, "lgamma": 60}.items():
    elementwise(_name, infer=_float_type, cost=_cost)(functools.partial(_special, _name))


def _select_type(condition: Node, chosen: Node, other: Node) -> Type:
    require(condition.dtype == bool and chosen.dtype == other.dtype, "select takes a bool and two alike")
    return chosen.dtype, broadcast_shape(x.shape for x in (condition, chosen, other))


elementwise("select", infer=_select_type)(np.where)


def _cast_type(x: Node, *, dtype: DType) -> Type:
    require(x.dtype.kind != "c" or dtype.kind == "c", "a complex value is cast only to a complex dtype")
    return dtype, x.shape


@elementwise("cast", infer=_cast_type, is_activation=False)
def _cast(x: Value, *, dtype: DType) -> Value:
    return x.astype(dtype)


def _bitcast_type(x: Node, *, dtype: DType) -> Type:
    kinds = {x.dtype.kind, dtype.kind}
    require(x.dtype.itemsize == dtype.itemsize and kinds <= set("iuf"), "bitcast takes numbers of one size")
    return dtype, x.shape


@elementwise("bitcast", infer=_bitcast_type)
def _bitcast(x: Value, *, dtype: DType) -> Value:
    return x.view(dtype)


def _same_type(x: Node, **_: Any) -> Type:
    return x.dtype, x.shape


@elementwise("rarely", infer=_same_type, cost=0)
def _rarely(condition: Value) -> Value:
    """The condition itself, with the hint that it seldom holds."""
    return condition


@elementwise("reorder", infer=_same_type, cost=2, is_activation=False, needs_host=True)
def _reorder(x: Value, *, to: BlockingDesc, pinned: bool = False, folded: bool = False) -> Value:
    """`x`, stored in a buffer of its own as `to` says.

    A user asked for a `pinned` one. A `folded` one may be done by the kernel that computes `x`.
    """
    return x


def _part_type(z: Node) -> Type:
    require(z.dtype.kind == "c", "only a complex value has parts")
    return np.finfo(z.dtype).dtype, z.shape


elementwise("real", infer=_part_type)(np.real)
elementwise("imag", infer=_part_type)(np.imag)


def _complex_type(real: Node, imag: Node) -> Type:
    require(real.dtype == imag.dtype and real.dtype in (np.float32, np.float64), "parts are floats alike")
    return np.result_type(real.dtype, np.complex64), broadcast_shape([real.shape, imag.shape])


@elementwise("complex", infer=_complex_type)
def _complex(real: Value, imag: Value) -> Value:
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result
