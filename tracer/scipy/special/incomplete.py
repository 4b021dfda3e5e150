"""The regularised incomplete gamma and beta functions, by continued fractions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.primitives.elementwise import broadcast_shape
from fusecl.tracer.arrays.array import as_node, wrap
from fusecl.tracer.control_flow import while_loop
from fusecl.tracer.functions.common import flat
from fusecl.tracer.scipy.special.errors import erfc
from fusecl.tracer.scipy.special.gammas import STIRLING_FROM, betaln, log_gamma_above_zero, stirling_remainder
from fusecl.tracer.scipy.special.terms import Real, cases, fitted, limits_of, polynomial, slopes
from fusecl.tracer.transforms.algebra import Term
from fusecl.tracer.transforms.mapping import vmap

_MOST_STEPS = 100_000
_TEMME_FROM = 2000
_TEMME = (
    (-1 / 3, 1 / 12, -2 / 135, 1 / 864, 1 / 2835, -139 / 777600, 1 / 25515, -571 / 261273600),
    (-1 / 540, -1 / 288, 1 / 378, -77 / 77760, 1 / 4860),
    (25 / 6048, -139 / 51840, 1 / 1296),
)
"""The Taylor series of the first terms of Temme's uniform expansion."""


def _continued_fraction(first: Real, terms: Callable[..., tuple[Any, Any]], *parameters: Real) -> Real:
    """`first + a1 / (b1 + a2 / ...)` by Lentz's method, where `terms(n, *parameters)` gives `an, bn`.

    Each element has a loop of its own, which ends at once on NaN. Too many steps give NaN.
    """
    dtype = first.node.dtype

    def of_one(first: Any, *parameters: Any) -> Any:
        def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
            n, value, c, d, _ = state
            a, b = terms(n, *parameters)
            c, d = b + a / c, 1 / (b + a * d)
            return n + 1, value * (c * d), c, d, abs(c * d - 1) > np.finfo(dtype).eps

        start = (dtype.type(1), first, first, dtype.type(0), np.isfinite(first))
        _, value, _, _, goes_on = while_loop(lambda x: x[4] & (x[0] < _MOST_STEPS), step, start)
        return np.where(goes_on, np.nan, value)

    shape = broadcast_shape(x.node.shape for x in (first, *parameters))
    columns = tuple(wrap(flat(build.broadcast(x.node, shape))) for x in (first, *parameters))
    return Term(build.reshape(as_node(vmap(of_one, columns, {}, 0, 0, None)), shape))


def _remainder(x: Real) -> Real:
    """Of Stirling's formula, for any positive `x`."""
    formula = (x - 0.5) * np.log(x) - x + 0.5 * math.log(2 * math.pi)
    return stirling_remainder(x).where(x >= STIRLING_FROM, log_gamma_above_zero(x) - formula)


def _deviance(a: Real, x: Real, gap: Real) -> Real:
    """`a log(a / x) + gap`, where `gap` is `x - a`. It does not cancel if the two are close."""
    r = gap / (x + a)
    series = polynomial(r * r, [1 / (2 * k + 3) for k in range(limits_of(x).nmant // 4)])
    ratio = a / x
    logarithm = np.log(ratio).where((ratio > 0) & (ratio < math.inf), np.log(a) - np.log(x))
    return (r * (gap - 2 * a * r * r * series)).where(abs(r) < 0.25, a * logarithm + gap)


def _gamma_weight(a: Real, deviance: Real) -> Real:
    """`x ** a * exp(-x) / gamma(a)`."""
    return np.sqrt(a / (2 * math.pi)) * np.exp(-deviance - _remainder(a))


def _gamma_terms(n: Any, a: Any, x: Any, side: Any) -> tuple[Any, Any]:
    """Of the lower fraction, at `a + 1`, if `side` is 1, and of the upper one if it is -1."""
    return n * np.where(side > 0, x, a - n), side * (a - x) + 1 + np.where(side > 0, n, 2 * n)


def _gamma_part(a: Real, x: Real, is_upper: bool) -> Real:
    """The smaller of the two parts is computed, and the other is its complement."""
    gap = x - a
    deviance = _deviance(a, x, gap)
    side, eta = x.number(1).where(gap < 1, -1), np.copysign(np.sqrt(2 * deviance / a), gap)
    is_uniform = (a > _TEMME_FROM) & (abs(eta) < 0.1)
    weight = _gamma_weight(a, deviance)

    first = cases((~is_uniform & (weight > 0), 1 - side * gap), otherwise=math.nan)
    fraction = _continued_fraction(first, _gamma_terms, a, x, side)
    by_fraction = weight * ((1 + x / fraction) / a).where(side > 0, 1 / fraction)
    # Near the mode of a large `a` the fractions would take ever more steps.
    correction = polynomial(1 / a, [polynomial(eta, row) for row in _TEMME])
    correction = correction * np.exp(-deviance) / np.sqrt(2 * math.pi * a)
    by_expansion = 0.5 * erfc(-side * np.copysign(np.sqrt(deviance), gap)) - side * correction
    small = cases((is_uniform, by_expansion), (weight == 0, 0), otherwise=by_fraction)

    result = (1 - small).where(side > 0 if is_upper else side < 0, small)
    return cases(
        (~((a >= 0) & (x >= 0)) | (a == x) & ((a == 0) | (a == math.inf)), math.nan),
        ((a == 0) | (x == math.inf), float(not is_upper)),
        ((x == 0) | (a == math.inf), float(is_upper)),
        otherwise=np.minimum(np.maximum(result, 0), 1),
    )


def _times_log(factor: Real, logarithm: Real) -> Real:
    return (factor * logarithm).where(factor != 0, 0)


def _gamma_density(a: Real, x: Real) -> Real:
    at_an_end = np.exp(_times_log(a - 1, np.log(x))).where(x == 0, 0)
    return at_an_end.where((x == 0) | (x == math.inf), _gamma_weight(a, _deviance(a, x, x - a)) / x)


@slopes("a", lambda _, a, x: _gamma_density(a, x))
def gammainc(a: Real, x: Real) -> Real:
    return _gamma_part(a, x, is_upper=False)


@slopes("a", lambda _, a, x: -_gamma_density(a, x))
def gammaincc(a: Real, x: Real) -> Real:
    # For a small `a` the lower part is nearly 1 even at a small `x`, so its series is expanded about 1.
    exponent = a * (np.log(x) - fitted("log_gamma", a)) + np.log1p(a)
    orders = range(1, 22 if limits_of(x).bits == 64 else 13)
    series = x * polynomial(x, [(-1) ** n / math.factorial(n) / (a + n) for n in orders])
    near_one = -np.expm1(exponent) - a * np.exp(exponent) * series
    return near_one.where((a > 0) & (a < 0.5) & (x > 0) & (x - a < 1), _gamma_part(a, x, is_upper=True))


def _beta_gap(a: Real, b: Real, x: Real) -> Real:
    """`(a + b) x - a`."""
    return b * x - a * (1 - x)


def _beta_weight(a: Real, b: Real, x: Real) -> Real:
    """`x ** a * (1 - x) ** b / beta(a, b)`."""
    total, gap = a + b, _beta_gap(a, b, x)
    deviance = _deviance(a, total * x, gap) + _deviance(b, total * (1 - x), -gap)
    remainder = _remainder(total) - _remainder(a) - _remainder(b)
    return np.sqrt(a / total * b / (2 * math.pi)) * np.exp(remainder - deviance)


def _beta_terms(n: Any, a: Any, b: Any, x: Any, y: Any, gap: Any) -> tuple[Any, Any]:
    """Of the even part of the usual fraction, in the form of DiDonato and Morris, which does not cancel."""
    below, above = a + (2 * n - 1), a + (2 * n + 1)
    share = n * (b - n) * x / below
    numerator = share * ((a + (n - 1)) / below) * (a + b + (n - 1)) * x
    return numerator, n + share + (a + n) / above * (1 - gap + n * (1 + y))


def _beta_density(_: Real, a: Real, b: Real, x: Real) -> Real:
    at_an_end = np.exp(_times_log(a - 1, np.log(x)) + _times_log(b - 1, np.log1p(-x)) - betaln(a, b))
    return at_an_end.where((x == 0) | (x == 1), _beta_weight(a, b, x) / (x * (1 - x)))


@slopes("a", "b", _beta_density)
def betainc(a: Real, b: Real, x: Real) -> Real:
    weight, gap = _beta_weight(a, b, x), _beta_gap(a, b, x)
    # The fraction converges below the mode. Above it, I(a, b, x) = 1 - I(b, a, 1 - x).
    # With a small `b` that would cancel, and the fraction converges all the same.
    is_low = (gap < 1 - 2 * x) | (b < 0.25) & (b < a) & (x < 0.9999)
    mirrored = ((a, b), (b, a), (x, 1 - x), (1 - x, x), (gap, -gap))
    parameters = [own.where(is_low, other) for own, other in mirrored]
    first = parameters[0] / (parameters[0] + 1) * (1 - parameters[4])
    fraction = _continued_fraction(first.where(weight > 0, math.nan), _beta_terms, *parameters)
    small = (weight / fraction).where(weight != 0, 0)
    is_degenerate = (a == b) & ((a == 0) | (a == math.inf))
    return cases(
        (~((a >= 0) & (b >= 0) & (x >= 0) & (x <= 1)) | is_degenerate, math.nan),
        ((x == 0) | (x == 1), x),
        ((a == 0) | (b == math.inf), 1),
        ((b == 0) | (a == math.inf), 0),
        otherwise=np.minimum(np.maximum(small.where(is_low, 1 - small), 0), 1),
    )
