"""The distributions of single numbers, with NumPy's parameters and its checks."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir.errors import DTypeError
from fusecl.ir.graph import DType
from fusecl.ir.region import Shape
from fusecl.tracer.functions.common import Array, choice, deliver
from fusecl.tracer.random import rejection
from fusecl.tracer.random.operands import float_dtype, parameter, refuse, result, result_shape, written
from fusecl.tracer.random.stream import METHODS, Stream, method
from fusecl.tracer.trace import IntegerOverflowError

Rule = tuple[Callable[[Array], Array], str]
"""Finds a parameter's bad values, and says what is wrong with them."""
NOT_NEGATIVE: Rule = (lambda x: x < 0, "{0} < 0")
POSITIVE: Rule = (lambda x: x <= 0, "{0} <= 0")
PROBABILITY: Rule = (lambda x: ~((x >= 0) & (x <= 1)), "{0} < 0, {0} > 1 or {0} is NaN")
_SOME_CHANCE: Rule = (lambda x: ~((x > 0) & (x <= 1)), "{0} <= 0, {0} > 1 or {0} is NaN")
_LARGEST_MEAN = 2.0**63 - 10 * 2.0**31.5
_LARGEST_COUNT = 2.0**63 - 2.0**39
"""An int64 holds it, and so does a float32."""


def checked(name: str, value: Any, rule: Rule | None, dtype: Any = np.float64) -> Array:
    array = parameter(value, dtype)
    if rule:
        refuse(rule[0](array), rule[1].format(name))
    return array


def _distribution(whole: str = "", **rules: Rule) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """For a function of a stream, the result's shape and parameters, of which one may be `whole`."""

    def register(sample: Callable[..., Array]) -> Callable[..., Array]:
        own = list(inspect.signature(sample).parameters.values())[2:]
        size = inspect.Parameter("size", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)
        signature = inspect.Signature([*own, size])

        def draw(stream: Stream, /, *args: Any, **kwargs: Any) -> Array:
            (bound := signature.bind(*args, **kwargs)).apply_defaults()
            size = bound.arguments.pop("size")
            values = [
                checked(name, x, rules.get(name), np.int64 if name == whole else np.float64)
                for name, x in bound.arguments.items()
            ]
            return result(sample(stream, result_shape(size, *(x.shape for x in values)), *values), size)

        METHODS[sample.__name__] = draw
        return sample

    return register


def _filled(
    sample: Callable[[Shape, DType], Array], size: Any, dtype: Any, out: Any, *shapes: Shape
) -> Array:
    dtype = float_dtype(dtype)
    if out is None:
        return result(sample(result_shape(size, *shapes), dtype), size)
    if (target := written(out)).dtype != dtype:
        raise DTypeError(f"out has the dtype {target.dtype}, but the draw has {dtype}")
    return deliver(sample(result_shape(target.shape if size is None else size, *shapes), dtype), target)


@method
def random(stream: Stream, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Array:
    return _filled(stream.uniform, size, dtype, out)


@method
def standard_normal(stream: Stream, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Array:
    return _filled(stream.normal, size, dtype, out)


@method
def standard_exponential(
    stream: Stream, size: Any = None, dtype: Any = np.float64, method: str = "zig", out: Any = None
) -> Array:
    choice("method", method, ("zig", "inv"))
    return _filled(stream.exponential, size, dtype, out)


@method
def standard_gamma(
    stream: Stream, shape: Any, size: Any = None, dtype: Any = np.float64, out: Any = None
) -> Array:
    a = checked("shape", shape, NOT_NEGATIVE, float_dtype(dtype))
    return _filled(lambda lengths, _: rejection.gamma(stream, lengths, a), size, dtype, out, a.shape)


METHODS["random_sample"] = random
METHODS["rand"] = lambda stream, *lengths: random(stream, lengths or None)
METHODS["randn"] = lambda stream, *lengths: standard_normal(stream, lengths or None)


@_distribution()
def uniform(stream: Stream, lengths: Shape, low: Array = 0.0, high: Array = 1.0) -> Array:
    width = high - low
    refuse(~np.isfinite(width), "high - low range exceeds valid bounds", IntegerOverflowError)
    refuse(width < 0, "high - low < 0")
    return low + width * stream.uniform(lengths)


@_distribution()
def legacy_uniform(stream: Stream, lengths: Shape, low: Array = 0.0, high: Array = 1.0) -> Array:
    """`RandomState` takes its bounds in either order."""
    width = high - low
    refuse(~np.isfinite(width), "Range exceeds valid bounds", IntegerOverflowError)
    return low + width * stream.uniform(lengths)


@_distribution(scale=NOT_NEGATIVE)
def normal(stream: Stream, lengths: Shape, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    return loc + scale * stream.normal(lengths)


@_distribution(sigma=NOT_NEGATIVE)
def lognormal(stream: Stream, lengths: Shape, mean: Array = 0.0, sigma: Array = 1.0) -> Array:
    return np.exp(normal(stream, lengths, mean, sigma))


@_distribution(scale=NOT_NEGATIVE)
def exponential(stream: Stream, lengths: Shape, scale: Array = 1.0) -> Array:
    return scale * stream.exponential(lengths)


@_distribution(scale=NOT_NEGATIVE)
def rayleigh(stream: Stream, lengths: Shape, scale: Array = 1.0) -> Array:
    return scale * np.sqrt(2 * stream.exponential(lengths))


@_distribution(a=NOT_NEGATIVE)
def weibull(stream: Stream, lengths: Shape, a: Array) -> Array:
    return np.where(a == 0, 0, stream.exponential(lengths) ** (1 / a))


@_distribution(a=POSITIVE)
def pareto(stream: Stream, lengths: Shape, a: Array) -> Array:
    return np.expm1(stream.exponential(lengths) / a)


@_distribution(a=POSITIVE)
def power(stream: Stream, lengths: Shape, a: Array) -> Array:
    return np.exp(-stream.exponential(lengths) / a)


@_distribution(scale=NOT_NEGATIVE)
def laplace(stream: Stream, lengths: Shape, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    centred = 2 * stream.open_uniform(lengths) - 1
    return loc + scale * np.copysign(np.log(1 - np.abs(centred)), centred)


@_distribution(scale=NOT_NEGATIVE)
def gumbel(stream: Stream, lengths: Shape, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    return loc - scale * np.log(-np.log(stream.open_uniform(lengths)))


@_distribution(scale=NOT_NEGATIVE)
def logistic(stream: Stream, lengths: Shape, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    u = stream.open_uniform(lengths)
    return loc + scale * np.log(u / (1 - u))


@_distribution()
def standard_cauchy(stream: Stream, lengths: Shape) -> Array:
    return np.tan(math.pi * (stream.open_uniform(lengths) - 0.5))


@_distribution()
def triangular(stream: Stream, lengths: Shape, left: Array, mode: Array, right: Array) -> Array:
    refuse(left > mode, "left > mode")
    refuse(mode > right, "mode > right")
    refuse(left == right, "left == right")
    u, width = stream.open_uniform(lengths), right - left
    is_left = u * width <= mode - left
    distance = np.sqrt(width * np.where(is_left, u * (mode - left), (1 - u) * (right - mode)))
    return np.where(is_left, left + distance, right - distance)


@_distribution(mean=POSITIVE, scale=POSITIVE)
def wald(stream: Stream, lengths: Shape, mean: Array, scale: Array) -> Array:
    """One of the two numbers that share a chi-squared one. Their product is `mean ** 2`."""
    half = mean / (2 * scale) * stream.normal(lengths) ** 2
    factor = 1 + half + np.sqrt(half * (half + 2))
    return np.where(stream.uniform(lengths) * (1 + factor) < 1, mean * factor, mean / factor)


@_distribution(kappa=NOT_NEGATIVE)
def vonmises(stream: Stream, lengths: Shape, mu: Array, kappa: Array) -> Array:
    return (mu + rejection.von_mises(stream, lengths, kappa) + math.pi) % (2 * math.pi) - math.pi


@_distribution(shape=NOT_NEGATIVE, scale=NOT_NEGATIVE)
def gamma(stream: Stream, lengths: Shape, shape: Array, scale: Array = 1.0) -> Array:
    return scale * rejection.gamma(stream, lengths, shape)


@_distribution(a=POSITIVE, b=POSITIVE)
def beta(stream: Stream, lengths: Shape, a: Array, b: Array) -> Array:
    (x, x_exponent), (y, y_exponent) = (rejection.gamma_factors(stream, lengths, own) for own in (a, b))
    return x / (x + y * np.exp(y_exponent - x_exponent))


@_distribution(df=POSITIVE)
def chisquare(stream: Stream, lengths: Shape, df: Array) -> Array:
    return 2 * rejection.gamma(stream, lengths, df / 2)


@_distribution(df=POSITIVE, nonc=NOT_NEGATIVE)
def noncentral_chisquare(stream: Stream, lengths: Shape, df: Array, nonc: Array) -> Array:
    half = rejection.without_derivative(nonc, "nonc") / 2
    return np.where(
        np.isnan(half), np.nan, chisquare(stream, lengths, df + 2 * rejection.poisson(stream, lengths, half))
    )


@_distribution(dfnum=POSITIVE, dfden=POSITIVE)
def f(stream: Stream, lengths: Shape, dfnum: Array, dfden: Array) -> Array:
    return chisquare(stream, lengths, dfnum) * dfden / (chisquare(stream, lengths, dfden) * dfnum)


@_distribution(dfnum=POSITIVE, dfden=POSITIVE, nonc=NOT_NEGATIVE)
def noncentral_f(stream: Stream, lengths: Shape, dfnum: Array, dfden: Array, nonc: Array) -> Array:
    above = noncentral_chisquare(stream, lengths, dfnum, nonc)
    return above * dfden / (chisquare(stream, lengths, dfden) * dfnum)


@_distribution(df=POSITIVE)
def standard_t(stream: Stream, lengths: Shape, df: Array) -> Array:
    return stream.normal(lengths) * np.sqrt(df / chisquare(stream, lengths, df))


@_distribution(lam=(lambda x: ~(x >= 0), "{0} < 0 or {0} is NaN"))
def poisson(stream: Stream, lengths: Shape, lam: Array = 1.0) -> Array:
    refuse(lam > _LARGEST_MEAN, "lam value too large")
    return rejection.poisson(stream, lengths, lam)


@_distribution("n", n=NOT_NEGATIVE, p=PROBABILITY)
def binomial(stream: Stream, lengths: Shape, n: Array, p: Array) -> Array:
    if type(n) is np.ndarray and np.all(n == 1):
        return (stream.uniform(lengths) < p).astype(np.int64)
    return rejection.binomial(stream, lengths, n, p)


@_distribution(n=(lambda x: ~(x > 0), "{0} <= 0 or {0} is NaN"), p=_SOME_CHANCE)
def negative_binomial(stream: Stream, lengths: Shape, n: Array, p: Array) -> Array:
    odds = (1 - p) / p
    refuse(odds * (n + 10 * np.sqrt(n)) > _LARGEST_MEAN, "n too large or p too small")
    return rejection.poisson(stream, lengths, gamma(stream, lengths, n, odds))


def _ceiling(x: Array) -> Array:
    """As a count from 1."""
    return np.clip(np.ceil(x), 1, _LARGEST_COUNT).astype(np.int64)


@_distribution(p=_SOME_CHANCE)
def geometric(stream: Stream, lengths: Shape, p: Array) -> Array:
    return _ceiling(stream.exponential(lengths) / -np.log1p(-p))


@_distribution(p=(lambda x: ~((x >= 0) & (x < 1)), "{0} < 0, {0} >= 1 or {0} is NaN"))
def logseries(stream: Stream, lengths: Shape, p: Array) -> Array:
    """A geometric number whose own chance is random (Kemp, 1981)."""
    failure = -np.expm1(np.log1p(-p) * stream.open_uniform(lengths))
    return _ceiling(stream.exponential(lengths) / -np.log(np.abs(failure)))


@_distribution(a=(lambda x: ~(x > 1), "{0} <= 1 or {0} is NaN"))
def zipf(stream: Stream, lengths: Shape, a: Array) -> Array:
    return rejection.zipf(stream, lengths, a)
