"""Gravity between all pairs of bodies, integrated by leapfrog steps in place."""

import numpy as np
from timing import compare


def accelerations(position, mass, softening):
    x, y, z = position.T
    dx, dy, dz = x - x[:, None], y - y[:, None], z - z[:, None]
    squared = dx**2 + dy**2 + dz**2 + softening**2
    pull = mass / (squared * np.sqrt(squared))
    result = np.empty((len(mass), 3))
    for axis, offset in enumerate((dx, dy, dz)):
        result[:, axis] = (pull * offset).sum(axis=1)
    return result


def nbody(position, velocity, mass, dt, steps):
    """Returns the kinetic energy at the end."""
    acceleration = accelerations(position, mass, 0.1)
    for _ in range(steps):
        velocity += 0.5 * dt * acceleration
        position += dt * velocity
        acceleration = accelerations(position, mass, 0.1)
        velocity += 0.5 * dt * acceleration
    return 0.5 * np.sum(mass[:, None] * velocity**2)


def star_cluster(n):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 3)), 0.3 * rng.normal(size=(n, 3)), rng.uniform(0.5, 1.5, n) / n


if __name__ == "__main__":
    compare(nbody, *star_cluster(2048), 0.01, 5)
