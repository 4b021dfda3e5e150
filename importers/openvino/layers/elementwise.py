"""Layers that work element by element: arithmetic, comparisons, activations, conversions and rounding."""

import functools
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np

from fusecl import nn
from fusecl.importers.arrays import Tensor, along, cast, is_known
from fusecl.importers.openvino.element_types import DTYPES
from fusecl.importers.openvino.layers.registry import Broadcasting, layer, shared
from fusecl.importers.operators import elementwise
from fusecl.ir.errors import DTypeError

Function = Callable[..., Tensor]


def _by_name(same: str, **renamed: str) -> dict[str, Function]:
    return {kind: shared(name) for kind, name in ({name: name for name in same.split()} | renamed).items()}


def _hsigmoid(x: Tensor) -> Tensor:
    return elementwise.hard_sigmoid(x, alpha=1 / 6, beta=0.5)


_EXACT = _by_name("Abs BitwiseNot Identity IsNaN Sign", LogicalNot="Not", Negative="Neg", ReLU="Relu")
_REAL: dict[str, Function] = {
    **_by_name("Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Log Sigmoid Sin Sinh Sqrt Tan Tanh"),
    **_by_name("Elu", SoftPlus="Softplus", SoftSign="Softsign"),
    "HardSigmoid": lambda x, alpha, beta: elementwise.hard_sigmoid(x, alpha=alpha, beta=beta),
    "HSigmoid": _hsigmoid,
    "HSwish": lambda x: x * _hsigmoid(x),
    "Mish": lambda x: x * np.tanh(elementwise.softplus(x)),
    "Selu": lambda x, alpha, gamma: elementwise.selu(x, alpha=alpha, gamma=gamma),
    "Swish": lambda x, beta=None: x * nn.sigmoid(x if beta is None else beta * x),
}
_BINARY: dict[str, Function] = {
    **_by_name("Add BitwiseAnd BitwiseOr BitwiseXor Equal Greater Less", Multiply="Mul", Subtract="Sub"),
    **_by_name("", GreaterEqual="GreaterOrEqual", LessEqual="LessOrEqual", Maximum="Max", Minimum="Min"),
    **_by_name("", LogicalAnd="And", LogicalOr="Or", LogicalXor="Xor", FloorMod="Mod", Power="Pow"),
    "BitwiseLeftShift": functools.partial(elementwise.bit_shift, direction="LEFT"),
    "BitwiseRightShift": functools.partial(elementwise.bit_shift, direction="RIGHT"),
    "Mod": functools.partial(elementwise.mod, fmod=1),
    "NotEqual": np.not_equal,
    "SquaredDifference": lambda a, b: np.square(a - b),
}


def _on_reals(function: Function) -> Function:
    """Integers are computed as floats, and rounded."""

    @functools.wraps(function)
    def real(x: Tensor, *operands: Tensor, **attributes: Any) -> Tensor:
        if x.dtype.kind == "f":
            return function(x, *operands, **attributes)
        return np.rint(function(cast(x, np.float32), *operands, **attributes))

    return real


def _binary(function: Function) -> Function:
    def binary(a: Tensor, b: Tensor, *, auto_broadcast: Broadcasting = "numpy") -> Tensor:
        if a.dtype != b.dtype:
            raise DTypeError(f"its operands must have one dtype, but have {a.dtype} and {b.dtype}")
        return function(a, b)

    return binary


def _register_tables() -> None:
    for kind, function in _EXACT.items():
        layer(kind)(function)
    for kind, function in _REAL.items():
        layer(kind, widen=True)(_on_reals(function))
    for kind, function in _BINARY.items():
        layer(kind)(_binary(function))


_register_tables()
layer("Ceiling")(lambda x: shared("Ceil")(x) if x.dtype.kind == "f" else x)
layer("Floor")(lambda x: shared("Floor")(x) if x.dtype.kind == "f" else x)
layer("IsFinite")(lambda x: np.isfinite(x))
layer("IsInf")(elementwise.is_inf)


@layer("Divide")
def divide(
    a: Tensor, b: Tensor, *, m_pythondiv: bool = True, auto_broadcast: Broadcasting = "numpy"
) -> Tensor:
    return _binary(np.floor_divide if m_pythondiv and a.dtype.kind != "f" else shared("Div"))(a, b)


@layer("Round")
def rounded(x: Tensor, *, mode: Literal["half_to_even", "half_away_from_zero"] = "half_to_even") -> Tensor:
    if x.dtype.kind != "f":
        return x
    if mode == "half_to_even":
        return np.rint(x)
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


@layer("Select")
def select(condition: Tensor, x: Tensor, y: Tensor, *, auto_broadcast: Broadcasting = "numpy") -> Tensor:
    return elementwise.where(condition, x, y)


@layer("Clamp")
def clamp(x: Tensor, *, min: float, max: float) -> Tensor:
    if x.dtype.kind == "f":
        return elementwise.clip(x, min, max)
    limits = np.iinfo(x.dtype)
    low = None if min <= limits.min else int(np.ceil(min))
    return elementwise.clip(x, low, None if max >= limits.max else int(np.floor(max)))


@layer("Gelu")
def gelu(x: Tensor, *, approximation_mode: Literal["erf", "tanh"] = "erf") -> Tensor:
    return elementwise.gelu(x, approximate="none" if approximation_mode == "erf" else "tanh")


@layer("PReLU")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    is_per_channel = x.ndim > 1 and slope.shape == x.shape[1:2]
    return elementwise.prelu(x, along(slope, 1, x.ndim) if is_per_channel else slope)


@layer("Convert")
def convert(x: Tensor, *, destination_type: str) -> Tensor:
    return elementwise.cast_to(x, to=DTYPES[destination_type])


layer("ConvertLike", unread=["like"])(lambda x, like: elementwise.cast_like(x, like))


@layer("FakeQuantize", widen=True)
def fake_quantize(
    x: Tensor,
    low: Tensor,
    high: Tensor,
    first: Tensor,
    last: Tensor,
    *,
    levels: Annotated[int, lambda n: type(n) is int and n > 1],
    auto_broadcast: Broadcasting = "numpy",
) -> Tensor:
    """Maps `low` to `first` and `high` to `last`, in steps. Two levels with equal ends are a threshold."""
    steps, span = levels - 1, high - low
    is_ascending = span > 0
    span, least, greatest = np.where(span == 0, 1, span), np.minimum(low, high), np.maximum(low, high)
    inside = elementwise.clip(x, least, greatest)
    # This order of operations is OpenVINO's, which matters beside a tie.
    level = np.rint(inside * (steps / span) + -low * steps / span)
    if not (is_known(is_ascending) and is_ascending.all()):
        # What is below both ends becomes `first`, and what is above them `last`, whichever end is lower.
        is_between = is_ascending | ((x > least) & (x <= greatest))
        level = np.where(is_between, level, cast(x > greatest, level.dtype) * steps)
    return level * ((last - first) / steps) + first
