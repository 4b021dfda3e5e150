"""Monte Carlo programs and single draws, beside NumPy's `Generator` on a CPU and CuPy's on a GPU."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.calls import Arrays, Call, Program, compare_calls
from benchmarks.case import Options

STEPS = 64
STRIKE, RATE = 100.0, 0.03


@functools.cache
def generator(xp: Any) -> Any:
    return xp.random.default_rng(0)


def _price(payoff: Any, xp: Any) -> Any:
    return np.exp(-RATE) * xp.maximum(payoff - STRIKE, 0).mean()


def european_call(n: int, market: Any, xp: Any = np) -> Any:
    spot, sigma = market
    return _price(spot * xp.exp(RATE - sigma**2 / 2 + sigma * generator(xp).standard_normal(n)), xp)


def asian_call(n: int, market: Any, xp: Any = np) -> Any:
    spot, sigma = market
    shocks = generator(xp).standard_normal((n // STEPS, STEPS))
    returns = (RATE - sigma**2 / 2) / STEPS + sigma / STEPS**0.5 * shocks
    return _price(spot * xp.exp(xp.cumsum(returns, axis=1)).mean(axis=1), xp)


def barrier_call(n: int, market: Any, xp: Any = np) -> Any:
    spot, sigma = market
    prices = spot * xp.ones(n // STEPS)
    for _ in range(STEPS):
        shocks = generator(xp).standard_normal(len(prices))
        prices = prices * xp.exp((RATE - sigma**2 / 2) / STEPS + sigma / STEPS**0.5 * shocks)
        prices = xp.where(prices < 0.8 * spot, 0, prices)
    return _price(prices, xp)


PRICERS = {"European call": european_call, "Asian call": asian_call, "barrier call": barrier_call}
DRAWS: dict[str, Program] = {
    "uniform": lambda rng, n, x: x * rng.random(n),
    "normal": lambda rng, n, x: x * rng.standard_normal(n),
    "normal, float32": lambda rng, n, x: x.astype(np.float32) * rng.standard_normal(n, dtype=np.float32),
    "exponential": lambda rng, n, x: x * rng.standard_exponential(n),
    "integers": lambda rng, n, x: x.astype(np.int64) + rng.integers(0, 1000, n),
    "gamma": lambda rng, n, x: rng.gamma(x / 40, size=n),
    "beta": lambda rng, n, x: rng.beta(x / 40, 3.0, n),
    "Poisson, mean 4": lambda rng, n, x: rng.poisson(x / 25, n),
    "Poisson, mean 100": lambda rng, n, x: rng.poisson(x, n),
    "binomial": lambda rng, n, x: rng.binomial(100, x / 300, n),
}


def _drawn(draw: Program, n: int, market: Any, xp: Any = np) -> Any:
    return draw(generator(xp), n, market[0])


def _is_a_likely_price(program: Program, arguments: Arrays, results: Arrays) -> bool:
    prices = np.array([program(*arguments) for _ in range(10)])
    return bool(abs(results[0] - prices.mean()) <= 10 * prices.std(ddof=1))


def _has_numpys_moments(program: Program, arguments: Arrays, results: Arrays) -> bool:
    ours, theirs = results[0].astype(float), program(*arguments).astype(float)
    return all(
        abs(np.mean(ours**k) - np.mean(theirs**k)) <= 8 * np.std(theirs**k) / len(ours) ** 0.5 for k in (1, 2)
    )


def calls(n: int) -> Iterator[Call]:
    def call(name: str, program: Program, check: Any) -> Call:
        return Call(f"{name}, {n} draws", program, lambda: (np.array([100, 0.2]),), check, in_jax=False)

    for name, pricer in PRICERS.items():
        yield call(name, functools.partial(pricer, n), _is_a_likely_price)
    for name, draw in DRAWS.items():
        yield call(name, functools.partial(_drawn, draw, n), _has_numpys_moments)


def run(options: Options) -> list[bool]:
    paths, steps = options.shape((2**16, STEPS), (2**20, STEPS))
    return compare_calls(calls(paths * steps), options)
