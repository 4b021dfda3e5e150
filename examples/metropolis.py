"""Samples a banana-shaped density with many Metropolis chains, which tune their own step."""

import time

import numpy as np

import fusecl

BEND = 0.5


def log_banana(points):
    """`x` is standard normal, and so is `y - BEND * x**2`."""
    x, y = points[:, 0], points[:, 1]
    return -(x**2 + (y - BEND * x**2) ** 2) / 2


class Metropolis:
    def __init__(self, log_density, start, seed=None):
        self.log_density = log_density
        self.rng = np.random.default_rng(seed)
        self.points = np.array(start, float)
        self.heights = log_density(self.points)
        self.step_size = 1.0
        self.accepted = self.proposed = 0

    def step(self):
        proposals = self.points + self.rng.normal(0, self.step_size, self.points.shape)
        heights = self.log_density(proposals)
        accept = np.log(self.rng.random(len(heights))) < heights - self.heights
        self.points[accept] = proposals[accept]
        self.heights[accept] = heights[accept]
        self.accepted += int(accept.sum())
        self.proposed += len(accept)
        return accept.mean()

    def tune(self, steps, target=0.35):
        for _ in range(steps):
            self.step_size *= float(np.exp(self.step() - target))

    def sample(self, count, thinning):
        samples = np.empty((count, *self.points.shape))
        for i in range(count):
            for _ in range(thinning):
                self.step()
            samples[i] = self.points
        return samples


def run(sampler, count):
    sampler.tune(200)
    return sampler.sample(count, thinning=10)


if __name__ == "__main__":
    print(f"The exact mean is [0, {BEND}], and the variance [1, {1 + 2 * BEND**2}]")
    for name, function in (("NumPy", run), ("fusecl", fusecl.compile(run))):
        sampler = Metropolis(log_banana, np.zeros((4096, 2)), seed=0)
        function(sampler, 200)
        start = time.perf_counter()
        samples = function(sampler, 200).reshape(-1, 2)
        seconds, rate = time.perf_counter() - start, sampler.accepted / sampler.proposed
        moments = f"mean {samples.mean(axis=0).round(2)}, variance {samples.var(axis=0).round(2)}"
        print(f"  {name:7}{seconds * 1e3:8.1f} ms   {moments}, {rate:.0%} accepted")
