"""The exponential of a matrix: a Padé approximant at a fraction of it, squared again and again."""

import math

import numpy as np

from fusecl.tracer.control_flow.staged import fori_loop
from fusecl.tracer.functions.common import Array
from fusecl.tracer.linalg import stacks
from fusecl.tracer.linalg.common import identity_like
from fusecl.tracer.transforms.staging import stop_gradient

_DEGREE = 13
_COEFFICIENTS = [math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1)]
_REACH = 4.25
"""Up to this norm, the approximant's backward error is below the rounding of float64."""
_MOST_SQUARINGS = 64


def _norm(a: Array) -> Array:
    return np.max(np.sum(abs(a), -2, keepdims=True), -1, keepdims=True)


def _squarings(a: Array) -> Array:
    """The norms of powers tell how fast the series falls. The norm itself may overstate that by far."""
    norm = np.maximum(_norm(a), 1)
    unit = (a / norm) @ (a / norm)
    fourth = unit @ unit
    # What underflows must not pass for zero.
    rates = ((_norm(x) + np.finfo(a.dtype).tiny) ** (1 / k) for x, k in ((fourth, 4), (fourth @ unit, 6)))
    wanted = np.ceil(np.log2(norm * np.maximum(*rates) / _REACH))
    return np.fmin(np.fmax(wanted, 0), _MOST_SQUARINGS).astype(np.int64)


def expm(a: Array) -> Array:
    """`a` may be a stack."""
    squarings, eye = _squarings(stop_gradient(a)), identity_like(a)
    a = a * np.ldexp(np.finfo(a.dtype).dtype.type(1), -squarings)
    second = a @ a
    powers = [second, fourth := second @ second, sixth := fourth @ second]

    def series(coefficients: list[float]) -> Array:
        low, high = (sum(c * x for c, x in zip(coefficients[k : k + 3], powers, strict=True)) for k in (1, 4))
        return coefficients[0] * eye + low + sixth @ high

    even, odd = series(_COEFFICIENTS[::2]), a @ series(_COEFFICIENTS[1::2])
    first = eye + 2 * stacks.solve(even - odd, odd).x
    most = np.minimum(np.max(squarings, initial=0), _MOST_SQUARINGS)  # A gradient sizes its tape by this.
    return fori_loop(0, most, lambda k, x: np.where(k < squarings, x @ x, x), first)
