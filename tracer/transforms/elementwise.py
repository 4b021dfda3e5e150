"""The derivatives of elementwise primitives.

No intermediate may overflow, underflow or cancel where the derivative itself is an ordinary number.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import is_literal
from fusecl.tracer.transforms.algebra import Term, stopped

Partial = Callable[..., Any]
"""`partial(t, y, *operands)`: what the tangent `t` of one operand adds to the tangent of the result `y`."""


def _is_complex(x: Term) -> bool:
    return x.node.dtype.kind == "c"


def _parts(z: Term) -> list[Any]:
    return [Term(build.make(part, z.node)) for part in ("real", "imag")]


def _times_i(z: Term) -> Any:
    """Exactly, and with the signs of zeros, which choose the side of a branch cut."""
    real, imag = _parts(z)
    return Term(build.make("complex", (-imag).node, real.node))


def _one_minus(x: Any) -> Any:
    """`1 - x` would lose the sign of an imaginary zero."""
    return -(x - 1) if _is_complex(x) else 1 - x


def digamma(x: Term) -> Any:
    """Stirling's series, ten steps further up. A negative `x` is reflected."""
    is_negative = x < 0
    near = (1 - x).where(is_negative, x)
    inverse, series = 1 / (near + 10), 0.0
    for coefficient in (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + coefficient) * (inverse * inverse)
    total = np.log(near + 10) - 0.5 * inverse - series - sum(1 / (near + k) for k in range(10))
    angle = math.pi * (x - np.rint(x)).where(is_negative, 0.5)
    return (total - math.pi / np.tan(angle)).where(is_negative, total)


def _scaled(a: Any, b: Any) -> tuple[Any, Any, Any]:
    """`a` and `b` over the larger magnitude, and that. Their squares can then be added."""
    scale = Term(stopped(np.maximum(abs(a), abs(b)).node)).nonzero()
    return a / scale, b / scale, scale


def _cosine(a: Any, b: Any) -> Any:
    """`a / hypot(a, b)`, and 0 at the origin."""
    a, b, _ = _scaled(a, b)
    return a / np.sqrt((a * a + b * b).nonzero())


def _over_squared_radius(a: Any, b: Any) -> Any:
    a, b, scale = _scaled(a, b)
    return a / (a * a + b * b) / scale


def _squared_sech(x: Any, tanh: Any) -> Any:
    """`1 - tanh ** 2` cancels away from the imaginary axis, and the other form near the poles on it."""
    real = _parts(x)[0] if _is_complex(x) else x
    decay = np.exp(x.where(real < 0, -x))
    sech = (decay + decay) / (1 + decay * decay)
    return (sech * sech).where(abs(real) > 0.5, (1 - tanh) * (1 + tanh)) if _is_complex(x) else sech * sech


def _tan(t: Any, y: Any, x: Any) -> Any:
    return t * (_squared_sech(_times_i(x), _times_i(y)) if _is_complex(x) else 1 + y * y)


def _arcsin(t: Any, y: Any, x: Any) -> Any:
    if _is_complex(x):
        return t / np.sqrt(_one_minus(x)) / np.sqrt(_one_minus(-x))
    return t / np.sqrt((1 - x) * (1 + x))


def _arctanh(t: Any, y: Any, x: Any) -> Any:
    return t / (1 - x) / (1 + x) if _is_complex(x) else t / ((1 - x) * (1 + x))


def _arctan(t: Any, y: Any, x: Any) -> Any:
    if _is_complex(x):
        return _arctanh(t, y, _times_i(x))
    is_large = abs(x) > 1
    large = x.where(is_large, 1)
    return t / large / (large + 1 / large).where(is_large, 1 + x * x)


def _absolute(t: Any, y: Any, x: Any) -> Any:
    if _is_complex(x):
        (along, across), (real, imag) = _parts(t), _parts(x)
        return along * _cosine(real, imag) + across * _cosine(imag, real)
    return t * y.number(-1).where(x < 0, y.number(1).where(x > 0, 0))


def _extreme(t: Any, loses: Any, ties: Any) -> Any:
    return t.number(0).where(loses, t) * t.number(0.5).where(ties, 1)


def _power_of_base(t: Any, y: Any, a: Any, b: Any) -> Any:
    if is_literal(b.node) and abs(b.node.attrs["value"]) >= 1:
        return t * (b * a ** (b - 1))
    # 0 ** 0 has the slope 0, where the formula gives 0 * inf.
    slope = b * a ** (b - 1).where((a != 0) | (b != 0), 0)
    # That power can overflow before a small factor brings it back.
    return t * (b * y / a).where((abs(b) < 1) & (a != 0) & (a - a == 0), slope)


PARTIALS: dict[str, tuple[Partial | None, ...]] = {
    "add": (lambda t, *_: t, lambda t, *_: t),
    "subtract": (lambda t, *_: t, lambda t, *_: -t),
    "multiply": (lambda t, y, a, b: t * b, lambda t, y, a, b: t * a),
    "divide": (lambda t, y, a, b: t / b, lambda t, y, a, b: t * -(y / b)),
    "remainder": (lambda t, *_: t, lambda t, y, a, b: t * -(a // b)),
    "fmod": (lambda t, *_: t, lambda t, y, a, b: t * np.rint((y - a) / b)),
    "power": (_power_of_base, lambda t, y, a, b: t * (y * np.log(a.nonzero()))),
    "maximum": (
        lambda t, y, a, b: _extreme(t, a < b, a == b),
        lambda t, y, a, b: _extreme(t, a > b, a == b),
    ),
    "minimum": (
        lambda t, y, a, b: _extreme(t, a > b, a == b),
        lambda t, y, a, b: _extreme(t, a < b, a == b),
    ),
    "absolute": (_absolute,),
    "copysign": (lambda t, y, a, b: t * (np.copysign(1, a) * np.copysign(1, b)), None),
    "nextafter": (lambda t, *_: t, None),
    "ldexp": (lambda t, y, a, b: np.ldexp(t, b), None),
    "sqrt": (lambda t, y, x: t / (y + y),),
    "cbrt": (lambda t, y, x: t / (3 * y * y),),
    "hypot": (lambda t, y, a, b: t * _cosine(a, b), lambda t, y, a, b: t * _cosine(b, a)),
    "exp": (lambda t, y, x: t * y,),
    "exp2": (lambda t, y, x: t * (y * math.log(2)),),
    "expm1": (lambda t, y, x: t * np.exp(x),),
    "log": (lambda t, y, x: t / x,),
    "log2": (lambda t, y, x: t * (1 / math.log(2) / x),),
    "log10": (lambda t, y, x: t * (1 / math.log(10) / x),),
    "log1p": (lambda t, y, x: t / (1 + x),),
    "sin": (lambda t, y, x: t * np.cos(x),),
    "cos": (lambda t, y, x: t * -np.sin(x),),
    "tan": (_tan,),
    "arcsin": (_arcsin,),
    "arccos": (lambda t, y, x: -_arcsin(t, y, x),),
    "arctan": (_arctan,),
    "arctan2": (
        lambda t, y, a, b: t * _over_squared_radius(b, a),
        lambda t, y, a, b: t * -_over_squared_radius(a, b),
    ),
    "sinh": (lambda t, y, x: t * np.cosh(x),),
    "cosh": (lambda t, y, x: t * np.sinh(x),),
    "tanh": (lambda t, y, x: t * _squared_sech(x, y),),
    "arcsinh": (lambda t, y, x: _arcsin(t, y, _times_i(x)) if _is_complex(x) else t / np.hypot(x, 1),),
    "arccosh": (lambda t, y, x: t / np.sqrt(x - 1) / np.sqrt(x - -1),),
    "arctanh": (_arctanh,),
    "erf": (lambda t, y, x: t * (np.exp(-(x * x)) * (2 / math.sqrt(math.pi))),),
    "erfc": (lambda t, y, x: t * (np.exp(-(x * x)) * (-2 / math.sqrt(math.pi))),),
    "gamma": (lambda t, y, x: t * (y * digamma(x)),),
    "lgamma": (lambda t, y, x: t * digamma(x),),
}
"""For each operand. None is for one that the result does not vary with."""
PIECEWISE = ("maximum", "minimum", "absolute")
"""Their slopes are choices between numbers."""
