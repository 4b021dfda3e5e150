"""Prices a book of American puts on binomial trees, stepping back from expiry in place."""

import numpy as np
from timing import compare


def american_puts(spot, strike, volatility, years, rate, steps):
    dt = years / steps
    up = np.exp(volatility * np.sqrt(dt))
    rise = (np.exp(rate * dt) - 1 / up) / (up - 1 / up)
    discount = np.exp(-rate * dt)
    prices = spot * up ** np.arange(-steps, steps + 1, 2)[:, None]
    values = np.maximum(strike - prices, 0)
    for _ in range(steps):
        prices *= up
        held = discount * (rise * values[1:] + (1 - rise) * values[:-1])
        values[:-1] = np.maximum(held, strike - prices[:-1])
    return values[0]


def book(n):
    rng = np.random.default_rng(0)
    return rng.uniform(80, 120, n), rng.uniform(80, 120, n), rng.uniform(0.1, 0.5, n), rng.uniform(0.25, 2, n)


if __name__ == "__main__":
    compare(american_puts, *book(20_000), 0.03, 64)
