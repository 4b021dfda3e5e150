"""The gamma and beta functions."""

import math

import numpy as np

from fusecl.tracer.scipy.special.terms import Real, cases, fitted, limits_of, polynomial, slopes
from fusecl.tracer.transforms import elementwise

STIRLING_FROM = 10
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)


def _is_whole(x: Real) -> Real:
    return x == np.floor(x)


def _is_pole(x: Real) -> Real:
    return (x <= 0) & _is_whole(x)


def _alternating(x: Real) -> Real:
    """`(-1) ** floor(x)`."""
    return x.number(1).where(_is_whole(np.floor(x) * 0.5), -1)


def stirling_remainder(x: Real) -> Real:
    """What Stirling's formula for `gammaln` leaves out, from `STIRLING_FROM` on."""
    inverse = 1 / x
    return inverse * polynomial(inverse * inverse, _STIRLING[: 7 if limits_of(x).bits == 64 else 3])


def _by_recurrence(x: Real, most: int) -> tuple[Real, Real]:
    """For `x` from -1/2 to `most`, `gamma(x)` is `exp(first)` times the second, or below 3/2 over it."""
    whole = np.rint(x)
    rest = x - whole
    product = cases((whole == 0, x * (1 + x)), (whole == 1, x), otherwise=1)
    for k in range(2, most):
        product = product * (rest + k).where(whole > k, 1)
    return rest * fitted("log_gamma", rest), product


def _reflection(x: Real) -> Real:
    """`gamma(x) * gamma(-x)`."""
    whole = np.rint(x)
    return -math.pi * _alternating(whole) / (x * np.sin(math.pi * (x - whole)))


@slopes(lambda y, x: y * digamma(x))
def gamma(x: Real) -> Real:
    """The factorials that the dtype holds are exact."""
    is_reflected, most = x < -0.5, 23 if limits_of(x).bits == 64 else 14
    size = np.minimum((-x).where(is_reflected, x), 200 if limits_of(x).bits == 64 else 50)
    exponent, product = _by_recurrence(size, most)
    is_small = size <= most
    # The power is split in two, or it would overflow before the result does.
    root = np.power(size, 0.5 * size - 0.25)
    rest = np.exp(exponent.where(is_small, stirling_remainder(size)))
    first = rest * (_ROOT_TWO_PI * root * np.exp(-size)).where(~is_small, 1)
    second = cases((size < 1.5, 1 / product), (is_small, product), otherwise=root)
    reflected = cases((_is_whole(x), math.nan), otherwise=_reflection(x) / first / second)
    return reflected.where(is_reflected, first * second)


def log_gamma_above_zero(x: Real) -> Real:
    is_small = x <= STIRLING_FROM
    exponent, product = _by_recurrence(x, STIRLING_FROM)
    logarithm = np.log(abs(product.where(is_small, x)))
    far = (x - 0.5) * (logarithm - 1) + (math.log(_ROOT_TWO_PI) - 0.5 + stirling_remainder(x))
    return (exponent + (-logarithm).where(x < 1.5, logarithm)).where(is_small, far)


def _log_gamma(x: Real) -> Real:
    is_reflected = x < -0.5
    value = log_gamma_above_zero((-x).where(is_reflected, x))
    return cases(
        (_is_pole(x), math.inf), (is_reflected, np.log(abs(_reflection(x))) - value), otherwise=value
    )


@slopes(lambda _, x: digamma(x))
def gammaln(x: Real) -> Real:
    return x.where(np.isinf(x), _log_gamma(x))


def loggamma(x: Real) -> Real:
    return cases((x < 0, math.nan), otherwise=gammaln(x))


def gammasgn(x: Real) -> Real:
    return cases(
        (x > 0, 1),
        (x == 0, np.copysign(1, x)),
        (_is_whole(x) | np.isnan(x), math.nan),
        otherwise=_alternating(x),
    )


def _rgamma_slope(y: Real, x: Real) -> Real:
    return (_alternating(x) * gamma(1 - x)).where(_is_pole(x), -y * digamma(x))


@slopes(_rgamma_slope)
def rgamma(x: Real) -> Real:
    return cases((abs(x) < limits_of(x).eps / 4, x), (_is_pole(x), 0), otherwise=1 / gamma(x))


def digamma(x: Real) -> Real:
    return cases((x == 0, -1 / x), (_is_pole(x), math.nan), otherwise=elementwise.digamma(x))


def _log_beta(a: Real, b: Real) -> Real:
    """The logarithms for the greater operand and for the sum would cancel, so their series are subtracted."""
    less, more, total = np.minimum(a, b), np.maximum(a, b), a + b
    remainders = stirling_remainder(more) - stirling_remainder(total)
    by_series = (less - (more - 0.5) * np.log1p(less / more)) - less * np.log(total) + remainders
    ratio = cases(
        (more == math.inf, less * -math.inf),
        (np.minimum(more, total) >= STIRLING_FROM, by_series),
        otherwise=_log_gamma(more) - _log_gamma(total),
    )
    return _log_gamma(less) + ratio


def _off_the_poles(a: Real, b: Real) -> tuple[Real, Real, Real]:
    """Where a pole of the sum cancels that of an operand, B(a, b) = (-1) ** b B(1 - a - b, b)."""
    less, more = np.minimum(a, b), np.maximum(a, b)
    cancels = _is_pole(less) & _is_pole(a + b) & (more > 0) & ~np.isinf(less)
    return (1 - (a + b)).where(cancels, less), more, _alternating(more).where(cancels, 1)


@slopes(lambda _, a, b: digamma(a) - digamma(a + b), lambda _, a, b: digamma(b) - digamma(a + b))
def betaln(a: Real, b: Real) -> Real:
    a, b, _ = _off_the_poles(a, b)
    return cases((_is_pole(a) | _is_pole(b), math.inf), otherwise=_log_beta(a, b))


@slopes(lambda y, a, b: y * (digamma(a) - digamma(a + b)), lambda y, a, b: y * (digamma(b) - digamma(a + b)))
def beta(a: Real, b: Real) -> Real:
    a, b, sign = _off_the_poles(a, b)
    for x in (a, b, a + b):
        sign = sign * _alternating(np.minimum(x, 0))
    return cases((_is_pole(a) | _is_pole(b), math.inf), otherwise=sign * np.exp(_log_beta(a, b)))
