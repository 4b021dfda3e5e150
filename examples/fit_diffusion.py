"""Recovers a plate's diffusivity from one noisy heat map, by differentiating an in-place simulation."""

import numpy as np

import fusecl

TRUE_DIFFUSIVITY = 0.17
STEPS = 100


def simulate(diffusivity, start):
    def advance(_, u):
        inner = u[1:-1, 1:-1]
        inner += diffusivity * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * inner)
        return u

    return fusecl.fori_loop(0, STEPS, advance, start)


def misfit(diffusivity, start, observed):
    return ((simulate(diffusivity, start) - observed) ** 2).mean()


@fusecl.compile
def newton_step(diffusivity, start, observed):
    """The misfit, and a better diffusivity from its first two derivatives."""

    def value_and_slope(k):
        return fusecl.value_and_grad(misfit)(k, start, observed)

    (value, slope), (_, curvature) = fusecl.jvp(value_and_slope, (diffusivity,), (1.0,))
    return value, diffusivity - slope / curvature


def fit(size=64, iterations=10):
    start = np.zeros((size, size), np.float32)
    start[size // 4 : size // 2, size // 3 : size // 2] = 1
    noise = np.random.default_rng(0).normal(0, 0.002, start.shape).astype(np.float32)
    observed, diffusivity = simulate(TRUE_DIFFUSIVITY, start) + noise, np.float32(0.02)
    for iteration in range(iterations):
        value, improved = newton_step(diffusivity, start, observed)
        print(f"step {iteration:2}   diffusivity {diffusivity:.5f}   misfit {value:.3e}")
        diffusivity = improved
    print(f"found {diffusivity:.5f}; the data came from {TRUE_DIFFUSIVITY}")
    return diffusivity


if __name__ == "__main__":
    fit()
