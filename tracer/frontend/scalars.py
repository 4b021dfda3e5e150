"""`math`, `cmath` and the built-in functions of numbers, on traced values and with Python's meaning."""

import cmath
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, DTypeError, Error
from fusecl.tracer.arrays.array import Form, as_node, is_traced, result_type, wrap
from fusecl.tracer.arrays.bounds import same_value
from fusecl.tracer.arrays.extents import fail_if
from fusecl.tracer.arrays.padded import whole
from fusecl.tracer.statements.conditions import truth
from fusecl.tracer.trace import IntegerOverflowError

FUNCTIONS: dict[Any, Callable[..., Any]] = {bool: truth}
"""They are called if an argument is traced."""


class NoIntegerError(Error, ValueError, OverflowError):
    """NaN, an infinity or a huge float is converted to an integer."""


class RangeError(Error, OverflowError):
    """A function of `math` overflows."""


def _implements(*targets: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        FUNCTIONS.update(dict.fromkeys(targets, function))
        return function

    return register


def _scalar(value: Any, dtype: Any) -> Any:
    value = whole(value)
    if np.shape(value):
        raise DTypeError(
            "only a number can be converted to a Python number, not an array. Use NumPy's function"
        )
    if result_type(value).kind == "c" != np.dtype(dtype).kind:
        raise DTypeError("this takes a real number, not a complex one")
    return wrap(as_node(value, dtype), Form.SCALAR)


def _real(value: Any) -> Any:
    return _scalar(value, np.float64)


def _integer(value: Any) -> Any:
    if result_type(value).kind not in "biu":
        raise DTypeError("this takes an integer, not a float. Convert with int()")
    return _scalar(value, np.int64)


def _python(value: Any) -> Any:
    return wrap(as_node(value), Form.WEAK)


def _is_not_negative(node: Any, depth: int = 6) -> bool:
    """As a sum of squares is. It may be NaN."""
    if node.op == "constant":
        return bool(np.all(node.attrs["value"] >= 0))
    if node.op in ("absolute", "exp", "sqrt", "hypot"):
        return node.dtype.kind == "f"
    if node.dtype.kind != "f" or not depth or node.op not in ("add", "multiply", "divide", "cast"):
        return False
    is_square = node.op == "multiply" and same_value(*node.inputs)
    return is_square or all(_is_not_negative(x, depth - 1) for x in node.inputs)


_OUTSIDE_DOMAIN: dict[str, Callable[[Any], Any]] = {
    "sqrt": lambda x: not _is_not_negative(as_node(x)) and x < 0,
    **dict.fromkeys(("log", "log2", "log10"), lambda x: x <= 0),
    **dict.fromkeys(("asin", "acos"), lambda x: abs(x) > 1),
    **dict.fromkeys(("sin", "cos", "tan"), np.isinf),
    **{"log1p": lambda x: x <= -1, "acosh": lambda x: x < 1, "atanh": lambda x: abs(x) >= 1},
}
_OVERFLOWING = ("exp", "exp2", "expm1", "sinh", "cosh")
_TOTAL = ("atan", "asinh", "tanh", "cbrt", "fabs", "degrees", "radians", "isnan", "isinf", "isfinite")


def _check_domain(is_outside: Any) -> None:
    if is_outside is not False:
        fail_if(is_outside, ArgumentError, "math domain error")


def _in_range(result: Any, *operands: Any) -> Any:
    fail_if(
        functools.reduce(np.logical_and, map(np.isfinite, operands), np.isinf(result)),
        RangeError,
        "math range error",
    )
    return result


def _of_real(name: str, value: Any) -> Any:
    x = _real(value)
    _check_domain(name in _OUTSIDE_DOMAIN and _OUTSIDE_DOMAIN[name](x))
    result = getattr(np, name)(x)
    return _python(_in_range(result, x) if name in _OVERFLOWING else result)


def _of_complex(name: str, value: Any) -> Any:
    z = _scalar(value, np.complex128)
    _check_domain(name.startswith("log") and z == 0)
    result = getattr(np, "angle" if name == "phase" else name)(z)
    return _python(_in_range(result, z) if name in _OVERFLOWING else result)


def _special(op: str, x: Any) -> Any:
    return wrap(build.make(op, as_node(x)), Form.SCALAR)


def _gamma(op: str, value: Any) -> Any:
    x = _real(value)
    is_pole = (x <= 0) & (x == np.floor(x))
    _check_domain(is_pole & np.isfinite(x) if op == "lgamma" else is_pole)
    return _python(_in_range(_special(op, x), x))


for _name in (*_OUTSIDE_DOMAIN, *_OVERFLOWING, *_TOTAL):
    FUNCTIONS[getattr(math, _name)] = functools.partial(_of_real, _name)
for _name in (*_OUTSIDE_DOMAIN, *_OVERFLOWING, *_TOTAL, "phase"):
    if hasattr(cmath, _name):
        FUNCTIONS[getattr(cmath, _name)] = functools.partial(_of_complex, _name)

FUNCTIONS |= {
    float: lambda x: _python(_real(x)),
    math.log: lambda x, base=None: (
        _of_real("log", x) if base is None else _of_real("log", x) / _of_real("log", base)
    ),
    cmath.log: lambda z, base=None: _of_complex("log", z) / (1 if base is None else _of_complex("log", base)),
    cmath.polar: lambda z: (abs(_python(_scalar(z, complex))), _of_complex("phase", z)),
    cmath.rect: lambda r, phi: _complex(_real(r) * np.cos(_real(phi)), _real(r) * np.sin(_real(phi))),
    math.atan2: lambda y, x: _python(np.arctan2(_real(y), _real(x))),
    math.copysign: lambda x, y: _python(np.copysign(_real(x), _real(y))),
    math.nextafter: lambda x, y: _python(np.nextafter(_real(x), _real(y))),
    math.hypot: lambda *xs: _python(functools.reduce(np.hypot, map(_real, xs[1:]), abs(_real(xs[0])))),
    math.dist: lambda p, q: FUNCTIONS[math.hypot](*(_real(a) - _real(b) for a, b in zip(p, q, strict=True))),
    math.ldexp: lambda x, n: _python(_in_range(np.ldexp(_real(x), _integer(n)), _real(x))),
    math.frexp: lambda x: tuple(part.item() for part in np.frexp(_real(x))),
    math.modf: lambda x: tuple(map(_python, np.modf(_real(x)))),
    math.erf: lambda x: _python(_special("erf", _real(x))),
    math.erfc: lambda x: _python(_special("erfc", _real(x))),
    math.gamma: functools.partial(_gamma, "gamma"),
    math.lgamma: functools.partial(_gamma, "lgamma"),
    math.gcd: lambda *ns: _python(functools.reduce(np.gcd, map(_integer, ns), 0)),
    math.lcm: lambda *ns: functools.reduce(
        lambda a, b: abs(a // np.maximum(np.gcd(a, b), 1).item() * b), ns, 1
    ),
}


@_implements(complex)
def _complex(real: Any = 0, imag: Any = 0) -> Any:
    if "c" in (result_type(real).kind, result_type(imag).kind):
        return _python(
            _scalar(real, complex) + (_scalar(imag, complex) * 1j if is_traced(imag) or imag else 0)
        )
    return wrap(build.make("complex", as_node(_real(real)), as_node(_real(imag))), Form.WEAK)


def _rounded(how: Callable[[Any], Any], value: Any) -> Any:
    if result_type(value).kind in "biu":
        x = _scalar(value, result_type(value))
        if x.dtype == np.uint64:
            fail_if(x >= 2**63, IntegerOverflowError, "a Python integer has grown past 64 bits")
        return _python(_integer(x))
    x = _scalar(value, np.result_type(result_type(value), np.float32))
    fail_if(
        ~(abs(x) < 2.0**63), NoIntegerError, "cannot convert NaN, an infinity or a huge float to an integer"
    )
    return wrap(as_node(how(x), np.int64), Form.WEAK)


for _function, _how in (
    (int, np.positive),
    (math.trunc, np.positive),
    (math.floor, np.floor),
    (math.ceil, np.ceil),
):
    FUNCTIONS[_function] = functools.partial(_rounded, _how)


@_implements(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    return _rounded(np.rint, number) if ndigits is None else round(number, ndigits)


@_implements(math.pow)
def _power(base: Any, exponent: Any) -> Any:
    x, y = _real(base), _real(exponent)
    _check_domain(((x < 0) & (y != np.floor(y)) | (x == 0) & (y < 0)) & np.isfinite(x) & np.isfinite(y))
    return _python(_in_range(x ** (y if is_traced(exponent) else exponent), x, y))


@_implements(math.fmod)
def _fmod(dividend: Any, divisor: Any) -> Any:
    x, y = _real(dividend), _real(divisor)
    _check_domain(np.isinf(x) & ~np.isnan(y) | (y == 0) & ~np.isnan(x))
    return _python(np.fmod(x, y))


@_implements(math.isclose, cmath.isclose)
def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    x, y = (_scalar(value, np.result_type(result_type(value), np.float64)) for value in (a, b))
    is_near = abs(x - y) <= np.maximum(rel_tol * np.maximum(abs(x), abs(y)), abs_tol)
    return _python((x == y) | is_near & np.isfinite(x) & np.isfinite(y))


@_implements(math.isqrt)
def _isqrt(value: Any) -> Any:
    n = _integer(value)
    fail_if(n < 0, ArgumentError, "isqrt() argument must be nonnegative")
    # The float's root is too large by at most one, and too small never.
    root = np.minimum(np.sqrt(np.maximum(n, 0).astype(np.float64)).astype(np.int64), math.isqrt(2**63 - 1))
    return _python(root - (root * root > n))


@_implements(math.factorial)
def _factorial(value: Any) -> Any:
    n, table = _integer(value), [math.factorial(k) for k in range(21)]
    fail_if(n < 0, ArgumentError, "factorial() not defined for negative values")
    fail_if(n >= len(table), IntegerOverflowError, "a Python integer has grown past 64 bits")
    return _python(np.take(wrap(as_node(table)), np.clip(n, 0, len(table) - 1)))
