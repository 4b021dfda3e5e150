"""Arithmetic, comparisons, activations and casts."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl import nn
from fusecl.importers import arrays
from fusecl.importers.arrays import Tensor, cast, choice, is_known
from fusecl.importers.narrow import converted, is_narrow
from fusecl.importers.operators.registry import operator
from fusecl.ir.errors import DTypeError, UnsupportedError

_UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "BitwiseNot": np.invert,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Erf": nn.erf,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Floor": np.floor,
    "Identity": lambda x: x,
    "IsNaN": np.isnan,
    "Log": np.log,
    "Log1p": np.log1p,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Reciprocal": np.reciprocal,
    "Relu": nn.relu,
    "Round": np.rint,
    "Sigmoid": nn.sigmoid,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Sqrt": np.sqrt,
    "Tan": np.tan,
    "Tanh": np.tanh,
}


def _power(base: Tensor, exponent: Tensor) -> Tensor:
    if base.dtype.kind == "f" and is_known(exponent) and exponent.size == 1 and exponent.ndim <= base.ndim:
        # A Python exponent lets squares and roots be recognised.
        return base ** float(exponent.item())
    if base.dtype.kind == "f" or exponent.dtype.kind == "f":
        return np.power(base, cast(exponent, base.dtype) if exponent.dtype.kind != "f" else exponent)
    exponent = cast(exponent, base.dtype)
    inverse = np.where(np.abs(base) == 1, np.where(exponent & 1, base, 1), 0)
    return np.where(exponent < 0, inverse, np.power(base, np.maximum(exponent, 0)))


_FOLDED: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Add": np.add,
    "And": np.logical_and,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Div": arrays.truncated_quotient,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Or": np.logical_or,
    "Pow": _power,
    "Sub": np.subtract,
    "Sum": np.add,
    "Xor": np.logical_xor,
}


def _register_tables() -> None:
    def unary(function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
        return lambda x: function(x)

    def folded(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
        return lambda *operands: functools.reduce(function, operands)

    for name, on_one in _UNARY.items():
        operator(name)(unary(on_one))
    for name, on_two in _FOLDED.items():
        operator(name)(folded(on_two))


_register_tables()


@operator("Mean", widen=True)
def mean(*operands: Tensor) -> Tensor:
    return functools.reduce(np.add, operands) / len(operands)


@operator("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    return np.fmod(a, b) if fmod else np.remainder(a, b)


@operator("BitShift")
def bit_shift(x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    return choice("direction", direction, {"LEFT": np.left_shift, "RIGHT": np.right_shift})(x, y)


@operator("IsInf")
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return np.isinf(x) & np.where(x < 0, bool(detect_negative), bool(detect_positive))


@operator("Where")
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return np.where(condition, x, y)


@operator("Clip")
def clip(x: Tensor, min: Tensor = None, max: Tensor = None) -> Tensor:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


@operator("Cast", narrow=["x"])
def cast_to(x: Tensor, *, to: np.dtype[Any], saturate: int = 1, round_mode: str = "up") -> Tensor:
    """`round_mode` is about FLOAT8E8M0, which is refused."""
    return converted(x, to, bool(saturate))


@operator("CastLike", unread=["target"], narrow=["x", "target"])
def cast_like(x: Tensor, target: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return converted(x, target.dtype, bool(saturate))


@operator("BitCast", narrow=["x"])
def bit_cast(x: Tensor, *, to: np.dtype[Any]) -> Tensor:
    if is_narrow(x.dtype) or is_narrow(to):
        raise UnsupportedError(f"the bits of {x.dtype} cannot be read as {to}")
    if to.itemsize != x.dtype.itemsize:
        raise DTypeError(f"{x.dtype} and {to} differ in width")
    return x.view(to)


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return nn.leaky_relu(x, alpha)


@operator("PRelu", since=7)
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return np.where(x < 0, x * slope, x)


@operator("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return np.where(x > alpha, x, 0)


@operator("Elu", widen=True)
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return np.where(x < 0, alpha * np.expm1(x), x)


@operator("Selu", since=6, widen=True)
def selu(x: Tensor, *, alpha: float = 1.6732632, gamma: float = 1.050701) -> Tensor:
    return gamma * elu(x, alpha=alpha)


@operator("HardSigmoid", widen=True)
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return np.clip(alpha * x + beta, 0, 1)


@operator("Softplus", widen=True)
def softplus(x: Tensor) -> Tensor:
    return np.logaddexp(x, 0)


@operator("Softsign", widen=True)
def softsign(x: Tensor) -> Tensor:
    return x / (1 + np.abs(x))


@operator("Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return nn.gelu(x, approximate)
