"""The numbers that take a loop. Each element has its own, so none waits for another's last trial."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir.graph import DType
from fusecl.ir.region import Shape
from fusecl.tracer.arrays.array import as_node, is_traced, wrap
from fusecl.tracer.control_flow.staged import scan, while_loop
from fusecl.tracer.functions.common import Array
from fusecl.tracer.random.stream import DOUBLE, Stream
from fusecl.tracer.transforms.staging import refusing_derivatives, stop_gradient

_LARGE_MEAN = 10
"""From here on, rejection takes fewer steps than a search, and its constants hold."""
_STIRLING_AT_ONE = 1 - math.log(2 * math.pi) / 2


def _for_each(shape: Shape, sample: Callable[..., Array], *parameters: Array) -> Array:
    """`sample` takes scalars. Parameters that are scalars already stay outside the loop."""
    if not shape:
        return sample(*parameters)
    rows = [np.broadcast_to(x, shape).ravel() if np.ndim(x) else None for x in parameters]

    def step(_: None, own: list[Array]) -> tuple[None, Array]:
        return None, sample(*(shared if x is None else x for x, shared in zip(own, parameters, strict=True)))

    return scan(step, None, rows, math.prod(shape))[1].reshape(shape)


def _first_accepted(
    trial: Callable[[], tuple[Array, Array]], is_wanted: Array = True, dtype: DType = DOUBLE
) -> Array:
    """`trial` gives whether it is rejected, and its number. A NaN must never reject, or nothing would end."""
    return while_loop(lambda state: state[0], lambda _: trial(), (is_wanted, dtype.type(0)))[1]


def without_derivative(x: Array, what: str) -> Array:
    """That of the accepted trial alone would be biased."""
    reason = f"a random number has no derivative by {what}. Apply fusecl.stop_gradient to that"
    return wrap(refusing_derivatives(node := as_node(x), [node], reason)) if is_traced(x) else x


def gamma_factors(stream: Stream, shape: Shape, a: Array) -> tuple[Array, Array]:
    """A gamma number is the first times the exponential of the second, which may underflow."""
    a, dtype = without_derivative(a, "the shape of its gamma distribution"), a.dtype

    def sample(d: Array) -> Array:
        """Marsaglia and Tsang's method, for a shape of `d + 1/3`."""
        spread = 1 / np.sqrt(9 * d)

        def trial() -> tuple[Array, Array]:
            normal = stream.normal((), dtype)
            t = spread * normal
            growth = t * (3 + t * (3 + t))
            log_ratio = normal * normal / 2 + d * (3 * np.log1p(t) - growth)
            return (t <= -1) | (-stream.exponential((), dtype) > log_ratio), d * (1 + t) ** 3

        return _first_accepted(trial, dtype=dtype)

    is_small = a < 1
    body = _for_each(shape, sample, a + np.where(is_small, dtype.type(2 / 3), dtype.type(-1 / 3)))
    if not (is_traced(a) or np.any(is_small)):
        return body, dtype.type(0)
    return body, np.where(is_small, np.log(stream.open_uniform(shape, dtype)) / np.abs(a), 0)


def gamma(stream: Stream, shape: Shape, a: Array) -> Array:
    body, exponent = gamma_factors(stream, shape, a)
    return body * np.exp(exponent)


def _log_poisson(k: Array, mean: Array) -> Array:
    """The log of the probability of `k`, by Stirling's series, with no difference of two huge terms."""
    n = k + 1
    inverse = 1 / n
    square = inverse * inverse
    series = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))
    rest = np.log(2 * math.pi * n) / 2 + np.where(k == 0, _STIRLING_AT_ONE, series)
    return k * np.log1p((mean - n) * inverse) + (n - mean) - rest


def _searched(stream: Stream, is_wanted: Array, first: Array, ratio: Callable[[Array], Array]) -> Array:
    """Inversion, where `first` is the probability of 0, and `ratio(k)` that of `k + 1` over that of `k`."""
    negligible = float(np.finfo(stream.computed()).epsneg)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        k, probability, left = state
        return k + 1, probability * ratio(k), left - probability

    start = np.float64(0), np.where(is_wanted, first, 0.0)[()], stream.uniform(())
    return while_loop(lambda state: (state[2] >= state[1]) & (state[1] > negligible), step, start)[0]


def _transformed_rejection(
    stream: Stream, is_wanted: Array, hat: tuple[Array, ...], most: Array, log_mass: Callable[[Array], Array]
) -> Array:
    """Hörmann's method (1993). The hat is that of `k = floor((2a / (1/2 - |u|) + b) u + centre)`."""
    a, b, centre, height = hat

    def trial() -> tuple[Array, Array]:
        u = stream.open_uniform(()) - 0.5
        margin = 0.5 - np.abs(u)
        k = np.floor((2 * a / margin + b) * u + centre)
        level = np.log(stream.open_uniform(()) * height / (a / (margin * margin) + b))
        return (k < 0) | (k > most) | (level > log_mass(k)), k

    return _first_accepted(trial, is_wanted)


def _by_mean(mean: Array, small: Callable[[Array], Array], large: Callable[[Array], Array]) -> Array:
    is_large = mean >= _LARGE_MEAN
    if not is_traced(mean):
        return (large if is_large else small)(True)
    return np.where(is_large, large(is_large), small(~is_large))


def poisson(stream: Stream, shape: Shape, mean: Array) -> Array:
    def sample(mean: Array) -> Array:
        def large(is_wanted: Array) -> Array:
            b = 0.931 + 2.53 * np.sqrt(mean)
            hat = 0.02483 * b - 0.059, b, mean + 0.43, 1.1239 + 1.1328 / (b - 3.4)
            return _transformed_rejection(stream, is_wanted, hat, np.inf, lambda k: _log_poisson(k, mean))

        def small(is_wanted: Array) -> Array:
            return _searched(stream, is_wanted & (mean > 0), np.exp(-mean), lambda k: mean / (k + 1))

        return _by_mean(mean, small, large).astype(np.int64)

    return _for_each(shape, sample, stop_gradient(np.minimum(mean, 2.0**63)))


def binomial(stream: Stream, shape: Shape, trials: Array, chance: Array) -> Array:
    def sample(n: Array, p: Array) -> Array:
        mean, odds = n * p, p / (1 - p)

        def log_mass(k: Array) -> Array:
            """But for a constant."""
            return _log_poisson(k, mean) + _log_poisson(n - k, n - mean)

        def large(is_wanted: Array) -> Array:
            deviation, peak = np.sqrt(mean * (1 - p)), log_mass(np.floor(mean + p))
            b = 1.15 + 2.53 * deviation
            hat = 0.0248 * b + 0.01 * p - 0.0873, b, mean + 0.5, (2.83 + 5.1 / b) * deviation
            return _transformed_rejection(stream, is_wanted, hat, n, lambda k: log_mass(k) - peak)

        def small(is_wanted: Array) -> Array:
            none = np.exp(n * np.log1p(-p))
            return np.minimum(_searched(stream, is_wanted, none, lambda k: odds * (n - k) / (k + 1)), n)

        return _by_mean(mean, small, large).astype(np.int64)

    chance = stop_gradient(chance)
    # Bad parameters make the call raise, but its loops have to end first.
    n, rarer = np.maximum(trials, 0).astype(np.float64), np.maximum(np.minimum(chance, 1 - chance), 0)
    count = _for_each(shape, sample, n, rarer)
    return np.where(chance > 0.5, trials - count, count)


def von_mises(stream: Stream, shape: Shape, kappa: Array) -> Array:
    """Around 0. Best and Fisher's wrapped Cauchy hat, in half angles, which keep their digits near 0."""

    def sample(kappa: Array) -> Array:
        # The hat's density is 1 / (lowest + kappa (1 - cos x)), up to a factor.
        lowest = 0.5 + 0.25 / (np.hypot(0.5, kappa) + kappa)
        width = np.sqrt(lowest / (lowest + 2 * kappa))

        def trial() -> tuple[Array, Array]:
            tangent = width * np.tan(math.pi * (stream.open_uniform(()) - 0.5))
            c = lowest + 2 * kappa * (tangent * tangent / (1 + tangent * tangent))
            return -stream.exponential(()) > np.log(c) + 1 - c, 2 * np.arctan(tangent)

        return _first_accepted(trial)

    return _for_each(shape, sample, np.abs(without_derivative(kappa, "kappa")))


def zipf(stream: Stream, shape: Shape, a: Array) -> Array:
    """Devroye's method, on the integers below 2**62."""

    def sample(power: Array) -> Array:
        reach, peak = np.expm1(-power * math.log(2**62)), -np.expm1(-power * math.log(2))

        def trial() -> tuple[Array, Array]:
            k = np.floor(np.exp(-np.log1p(reach * stream.uniform(())) / power))
            return stream.uniform(()) * k * -np.expm1(-power * np.log1p(1 / k)) > peak, k

        return _first_accepted(trial, power > 0).astype(np.int64)

    exponents: Any = stop_gradient(a)
    return _for_each(shape, sample, np.minimum(exponents, 1025.0) - 1)
