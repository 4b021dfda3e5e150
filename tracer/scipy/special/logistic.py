"""The logistic function, entropies, and their kin."""

import math

import numpy as np

from fusecl.tracer.scipy.special.terms import Real, cases, limits_of, slopes


@slopes(lambda y, x: y * expit(-x))
def expit(x: Real) -> Real:
    return 1 / (1 + np.exp(-x))


@slopes(lambda _, x: expit(-x))
def log_expit(x: Real) -> Real:
    return np.minimum(x, 0) - np.log1p(np.exp(-abs(x)))


@slopes(lambda _, p: 1 / (p * (1 - p)))
def logit(p: Real) -> Real:
    size = np.log1p(abs(2 * p - 1) / abs(np.minimum(p, 1 - p)))
    is_tiny = p < limits_of(p).eps
    return cases((is_tiny, np.log(p)), (p > 1, math.nan), otherwise=np.copysign(size, p - 0.5))


def _quotient(x: Real, y: Real) -> Real:
    """0 if `x` is."""
    return x / y.where((x != 0) | (y != 0), 1)


@slopes(lambda _, x, y: np.log(y), lambda _, x, y: _quotient(x, y))
def xlogy(x: Real, y: Real) -> Real:
    return (x * np.log(y)).where((x != 0) | np.isnan(y), 0)


@slopes(lambda _, x, y: np.log1p(y), lambda _, x, y: _quotient(x, 1 + y))
def xlog1py(x: Real, y: Real) -> Real:
    return (x * np.log1p(y)).where((x != 0) | np.isnan(y), 0)


@slopes(lambda _, x: -1 - np.log(x))
def entr(x: Real) -> Real:
    return cases((x < 0, -math.inf), (x == 0, 0), otherwise=-x * np.log(x))


def _log_ratio(x: Real, y: Real) -> Real:
    ratio = x / y
    return cases(
        ((ratio > 0.5) & (ratio < 2), np.log1p((x - y) / y)),
        ((ratio > limits_of(x).tiny) & (ratio < math.inf), np.log(ratio)),
        otherwise=np.log(x) - np.log(y),
    )


def _divergence(x: Real, y: Real, inside: Real, at_zero: Real) -> Real:
    return cases(
        (np.isnan(x) | np.isnan(y), math.nan),
        ((x > 0) & (y > 0), inside),
        ((x == 0) & (y >= 0), at_zero),
        otherwise=math.inf,
    )


@slopes(lambda _, x, y: _log_ratio(x, y) + 1, lambda _, x, y: -_quotient(x, y))
def rel_entr(x: Real, y: Real) -> Real:
    return _divergence(x, y, x * _log_ratio(x, y), 0)


@slopes(lambda _, x, y: _log_ratio(x, y), lambda _, x, y: 1 - _quotient(x, y))
def kl_div(x: Real, y: Real) -> Real:
    return _divergence(x, y, x * _log_ratio(x, y) - (x - y), y)
