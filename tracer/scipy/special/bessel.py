"""Bessel functions of orders 0 and 1: a series near the origin, and one in `1 / x` beyond."""

import math

import numpy as np

from fusecl.tracer.scipy.special.terms import Real, Series, cases, fitted, slopes


def _near(kind: str, order: int, x: Real) -> Real:
    """J or I."""
    series = fitted(f"{kind}{order}", x * x)
    return x * series if order else cases((x == 0, 1), otherwise=series)


def _waves(order: int, x: Real) -> tuple[Real, Real]:
    """J and Y from 5 on. The phase is not subtracted from `x`, which would round it."""
    inverse, sine, cosine = 1 / x, np.sin(x), np.cos(x)
    p, q = fitted(f"p{order}", inverse * inverse), fitted(f"q{order}", inverse * inverse) * inverse
    along, across = (sine - cosine, -(sine + cosine)) if order else (sine + cosine, sine - cosine)
    amplitude = 1 / math.sqrt(math.pi) / np.sqrt(x)
    return amplitude * (p * along - q * across), amplitude * (p * across + q * along)


def _neumann(order: int, x: Real) -> Real:
    rest = fitted(f"y{order}", x * x)
    near = 2 / math.pi * np.log(x) * _near("j", order, x) + (rest / x if order else rest)
    return cases((x == 0, -math.inf), (x < 5, near), otherwise=_waves(order, x)[1])


def _over_x(odd: Real, x: Real) -> Real:
    """For the functions of order 1 that start as `x / 2`."""
    return (odd / x.nonzero()).where(x != 0, 0.5)


def _sign(x: Real) -> Real:
    return cases((x > 0, 1), (x < 0, -1), otherwise=x.number(0))


@slopes(lambda _, x: -j1(x))
def j0(x: Real) -> Real:
    return _near("j", 0, x).where(abs(x) < 5, _waves(0, abs(x))[0])


@slopes(lambda y, x: j0(x) - _over_x(y, x))
def j1(x: Real) -> Real:
    return _near("j", 1, x).where(abs(x) < 5, np.copysign(1, x) * _waves(1, abs(x))[0])


@slopes(lambda _, x: -y1(x))
def y0(x: Real) -> Real:
    return _neumann(0, x)


@slopes(lambda y, x: y0(x) - y / x)
def y1(x: Real) -> Real:
    return _neumann(1, x)


def _scaled_series(order: int, size: Real) -> Real:
    near, far = Series.fitted(f"i{order}e_near", size), Series.fitted(f"i{order}e_far", 1 / size)
    factor = size / (1 + size) if order else size.number(1)
    return near.where(size < 8, far).total() * factor.where(size < 8, 1 / np.sqrt(size))


@slopes(lambda y, x: i1e(x) - _sign(x) * y)
def i0e(x: Real) -> Real:
    return cases((x == 0, 1), otherwise=_scaled_series(0, abs(x)))


@slopes(lambda y, x: i0e(x) - _over_x(y, x) - _sign(x) * y)
def i1e(x: Real) -> Real:
    return np.copysign(_scaled_series(1, abs(x)), x)


def _unscaled(scaled: Real, x: Real) -> Real:
    """In two factors, since `exp` overflows before the result does."""
    half = np.exp(0.5 * abs(x))
    return half * scaled * half


@slopes(lambda _, x: i1(x))
def i0(x: Real) -> Real:
    return _unscaled(i0e(x), x)


@slopes(lambda y, x: i0(x) - _over_x(y, x))
def i1(x: Real) -> Real:
    return _unscaled(i1e(x), x)


def _macdonald(order: int, x: Real, is_scaled: bool) -> Real:
    rest, logarithmic = fitted(f"k{order}", x * x), np.log(x) * _near("i", order, x)
    near = rest / x + logarithmic if order else rest - logarithmic
    far = fitted(f"k{order}e_far", 1 / x) / np.sqrt(x)
    near, far = (near * np.exp(x), far) if is_scaled else (near, far * np.exp(-x))
    return cases((x == 0, math.inf), (x < 2, near), otherwise=far)


@slopes(lambda _, x: -k1(x))
def k0(x: Real) -> Real:
    return _macdonald(0, x, is_scaled=False)


@slopes(lambda y, x: -k0(x) - y / x)
def k1(x: Real) -> Real:
    return _macdonald(1, x, is_scaled=False)


@slopes(lambda y, x: y - k1e(x))
def k0e(x: Real) -> Real:
    return _macdonald(0, x, is_scaled=True)


@slopes(lambda y, x: y - k0e(x) - y / x)
def k1e(x: Real) -> Real:
    return _macdonald(1, x, is_scaled=True)
