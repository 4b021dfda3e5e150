"""The error function, the normal distribution, and their inverses."""

import math

import numpy as np

from fusecl.tracer.scipy.special.terms import Real, Series, built_in, cases, fitted, slopes

_ROOT_HALF = math.sqrt(0.5)
_HALF_ROOT_PI = math.sqrt(math.pi) / 2


def erf(x: Real) -> Real:
    return built_in("erf", x)


def erfc(x: Real) -> Real:
    return built_in("erfc", x)


def _scaled_tail(x: Real) -> Real:
    """`erfcx`, where `x` is not negative."""
    v = 4 / (x + 4)
    return v * fitted("erfcx", v)


def _exp_of_square(x: Real) -> Real:
    """The leading bits are squared exactly, since `exp` would magnify a rounding."""
    lead = np.rint(x * 128) / 128
    return np.exp(lead * lead) * np.exp((x - lead) * (x + lead))


def erfcx(x: Real) -> Real:
    is_negative = x < 0
    tail = _scaled_tail((-x).where(is_negative, x))
    return (2 * _exp_of_square(np.maximum(x, -30)) - tail).where(is_negative, tail)


def ndtr(x: Real) -> Real:
    return 0.5 * erfc(x * -_ROOT_HALF)


def _hazard(_: Real, x: Real) -> Real:
    return math.sqrt(2 / math.pi) / erfcx(x * -_ROOT_HALF)


@slopes(_hazard)
def log_ndtr(x: Real) -> Real:
    scaled, exponent = 0.5 * _scaled_tail(abs(x) * _ROOT_HALF), -0.5 * x * x
    return (np.log(scaled) + exponent).where(x < 0, np.log1p(-scaled * np.exp(exponent)))


def _inverse(y: Real, gap: Real) -> Real:
    """`erfinv(y)`, given `1 - y * y` to full precision."""
    w = -np.log(gap)
    root = np.sqrt(w)
    u, is_central = np.log(root), w < 6.25
    tails = Series.fitted("erfinv_tail", u).where(u < 1.8, Series.fitted("erfinv_far_tail", u))
    ratio = Series.fitted("erfinv_centre", w).where(is_central, tails).total()
    return y * cases((is_central, ratio), (gap == 0, math.inf), otherwise=ratio * root)


@slopes(lambda x, _: _HALF_ROOT_PI * np.exp(x * x))
def erfinv(y: Real) -> Real:
    return _inverse(y, (1 - y) * (1 + y))


@slopes(lambda x, _: -_HALF_ROOT_PI * np.exp(x * x))
def erfcinv(y: Real) -> Real:
    return _inverse(1 - y, y * (2 - y))


@slopes(lambda x, _: math.sqrt(2 * math.pi) * np.exp(0.5 * x * x))
def ndtri(p: Real) -> Real:
    return math.sqrt(2) * _inverse(2 * p - 1, 4 * p * (1 - p))
