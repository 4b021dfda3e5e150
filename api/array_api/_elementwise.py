"""Elementwise functions. Most are the ufunc of the same name."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.array_api._calls import call


def _named(function: Callable[..., Any], name: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"As `np.{name}`."
    return function


def _unary(name: str) -> Callable[[Any], Any]:
    def function(x: Any, /) -> Any:
        return call(getattr(np, name), x)

    return _named(function, name)


def _binary(name: str) -> Callable[[Any, Any], Any]:
    def function(x1: Any, x2: Any, /) -> Any:
        return call(getattr(np, name), x1, x2)

    return _named(function, name)


def clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    return call(np.astype, call(np.clip, x, min, max), x.dtype, copy=False)


def expm1(x: Any, /) -> Any:
    if np.result_type(x).kind != "c":
        return call(np.expm1, x)
    # NumPy's does not give the standard's results for zeros, infinities and NaN.
    is_ordinary = call(np.logical_and, call(np.isfinite, x), x != 0)
    return call(np.where, is_ordinary, call(np.expm1, x), call(np.exp, x) - 1)


_UNARY = (
    *("abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "bitwise_invert", "ceil", "conj", "cos"),
    *("cosh", "exp", "floor", "imag", "isfinite", "isinf", "isnan", "log", "log10", "log1p", "log2"),
    *("logical_not", "negative", "positive", "real", "reciprocal", "round", "sign", "signbit", "sin", "sinh"),
    *("sqrt", "square", "tan", "tanh", "trunc"),
)
_BINARY = (
    *("add", "atan2", "bitwise_and", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift"),
    *("bitwise_xor", "copysign", "divide", "equal", "floor_divide", "greater", "greater_equal", "hypot"),
    *("less", "less_equal", "logaddexp", "logical_and", "logical_or", "logical_xor", "maximum", "minimum"),
    *("multiply", "nextafter", "not_equal", "pow", "remainder", "subtract"),
)
FUNCTIONS = (
    {"clip": clip, "expm1": expm1}
    | {name: _unary(name) for name in _UNARY}
    | {name: _binary(name) for name in _BINARY}
)
