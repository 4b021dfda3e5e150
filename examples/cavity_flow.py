"""Incompressible flow in a box whose lid slides: finite differences, updated in place."""

import numpy as np
from timing import compare


def laplacian(f, h):
    return (f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1] - 4 * f[1:-1, 1:-1]) / h**2


def central_differences(f, h):
    return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h), (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)


def relax_pressure(p, source, h, sweeps):
    for _ in range(sweeps):
        p[1:-1, 1:-1] += h**2 / 4 * (laplacian(p, h) - source)
        p[:, 0] = p[:, 1]
        p[:, -1] = p[:, -2]
        p[0] = p[1]


def cavity_flow(u, v, p, viscosity, dt, steps, sweeps):
    h = 1 / (len(u) - 1)
    for _ in range(steps):
        (ux, uy), (vx, vy) = central_differences(u, h), central_differences(v, h)
        relax_pressure(p, (ux + vy) / dt - ux**2 - 2 * uy * vx - vy**2, h, sweeps)
        px, py = central_differences(p, h)
        inner_u, inner_v = u[1:-1, 1:-1], v[1:-1, 1:-1]
        du = viscosity * laplacian(u, h) - inner_u * ux - inner_v * uy - px
        dv = viscosity * laplacian(v, h) - inner_u * vx - inner_v * vy - py
        inner_u += dt * du
        inner_v += dt * dv


def at_rest(n):
    u, v, p = (np.zeros((n, n)) for _ in range(3))
    u[-1] = 1
    return u, v, p


if __name__ == "__main__":
    compare(cavity_flow, *at_rest(768), 0.01, 2e-5, 5, 10)
