"""Finite differences, fluids and waves."""

import numpy as np
from harness import check

import fusecl


def field(*shape):
    return np.random.default_rng(shape).random(shape)


def test_heat_in_three_dimensions():
    def diffuse(current, spare, alpha):
        inner = (slice(1, -1),) * 3
        for _ in range(3):
            spare[inner] = current[inner]
            for axis in range(3):
                spare[inner] += (
                    alpha * (np.roll(current, 1, axis) + np.roll(current, -1, axis) - 2 * current)[inner]
                )
            current, spare = spare, current
        return current.mean()

    check(diffuse, field(6, 7, 5), np.zeros((6, 7, 5)), 0.1)


def test_red_black_relaxation():
    def relax(u, f, omega):
        for _ in range(2):
            for i, j in ((1, 1), (2, 2), (1, 2), (2, 1)):
                around = u[i - 1 : -2 : 2, j:-1:2] + u[i + 1 :: 2, j:-1:2]
                around += u[i:-1:2, j - 1 : -2 : 2] + u[i:-1:2, j + 1 :: 2]
                u[i:-1:2, j:-1:2] *= 1 - omega
                u[i:-1:2, j:-1:2] += omega * (around - f[i:-1:2, j:-1:2]) / 4

    check(relax, field(9, 11), field(9, 11)[::-1], 1.5)


def test_multigrid_v_cycle():
    def smooth(u, f, h):
        u[1:-1] += 2 / 3 * (0.5 * (u[:-2] + u[2:] + h * h * f[1:-1]) - u[1:-1])

    def cycle(u, f, h):
        smooth(u, f, h)
        if len(u) > 5:
            residual = np.zeros(len(u))
            residual[1:-1] = f[1:-1] + np.diff(u, 2) / h**2
            coarse = np.convolve(residual, [0.25, 0.5, 0.25], mode="same")[::2]
            correction = cycle(np.zeros_like(coarse), coarse, 2 * h)
            u[::2] += correction
            u[1::2] += 0.5 * (correction[:-1] + correction[1:])
            smooth(u, f, h)
        return u

    check(cycle, np.zeros(17), field(17), 1 / 16)


def test_maxwell_on_a_yee_grid():
    def propagate(ez, hx, hy, pulse):
        probe = np.zeros(len(pulse))
        for t, amplitude in enumerate(pulse):
            hx -= 0.5 * np.diff(ez, axis=1)
            hy += 0.5 * np.diff(ez, axis=0)
            ez[1:-1, 1:-1] += 0.5 * (np.diff(hy, axis=0)[:, 1:-1] - np.diff(hx, axis=1)[1:-1])
            ez[4, 5] += amplitude
            probe[t] = ez[5, 5]
        return probe

    check(propagate, field(9, 10), field(9, 9), field(8, 10), field(3))


def test_lattice_boltzmann():
    velocities = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)])
    weights = np.outer([1, 4, 1], [1, 4, 1]).ravel() / 36

    def step(f, solid, tau):
        density = f.sum(axis=0)
        flow = np.einsum("qd,qxy->dxy", velocities, f) / density
        along = 3 * np.tensordot(velocities, flow, axes=1)
        balance = weights[:, None, None] * density * (1 + along + along**2 / 2 - 1.5 * (flow**2).sum(axis=0))
        collided = np.where(solid, f[::-1], f + (balance - f) / tau)
        for q, shift in enumerate(velocities):
            f[q] = np.roll(collided[q], tuple(shift), axis=(0, 1))
        return flow

    check(step, 1 + field(9, 6, 7), field(6, 7) > 0.8, 0.6)


def test_shock_tube():
    def advance(state, dx):
        for _ in range(2):
            density, momentum, energy = state
            speed = momentum / density
            pressure = 0.4 * (energy - 0.5 * momentum * speed)
            flux = np.array([momentum, momentum * speed + pressure, (energy + pressure) * speed])
            signal = np.abs(speed) + np.sqrt(1.4 * pressure / density)
            faces = 0.5 * (flux[:, 1:] + flux[:, :-1] - np.maximum(signal[1:], signal[:-1]) * np.diff(state))
            dt = 0.4 * dx / signal.max()
            state[:, 1:-1] -= dt / dx * np.diff(faces)
        return dt

    check(advance, np.where(np.arange(23) < 11, [[1.0], [0.1], [2.5]], [[0.125], [0.05], [0.25]]), 0.05)


def test_burgers_with_a_slope_limiter():
    def minmod(a, b):
        return 0.5 * (np.sign(a) + np.sign(b)) * np.minimum(abs(a), abs(b))

    def rate(u):
        padded = np.pad(u, 2, mode="wrap")
        jumps = np.diff(padded)
        slopes = minmod(jumps[:-1], jumps[1:])
        left, right = (padded[1:-1] + slopes / 2)[:-1], (padded[1:-1] - slopes / 2)[1:]
        return -np.diff(np.maximum(left.clip(min=0) ** 2, right.clip(max=0) ** 2) / 2)

    def heun(u, dt):
        guess = u + dt * rate(u)
        return 0.5 * (u + guess + dt * rate(guess))

    check(heun, np.sin(np.linspace(0, 6, 37)), 0.2)


def test_reaction_and_diffusion():
    def laplacian(z):
        return sum(np.roll(z, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * z

    def gray_scott(u, v, feed, kill):
        for _ in range(3):
            reaction = u * v * v
            u += 0.16 * laplacian(u) - reaction + feed * (1 - u)
            v += 0.08 * laplacian(v) + reaction - (feed + kill) * v
            np.clip(v, 0, 1, out=v)

    check(gray_scott, field(11, 13), field(13, 11).T.copy(), 0.035, 0.06)


def test_many_time_steps_build_no_more_kernels_than_few():
    @fusecl.compile
    def heat(u, steps):
        for _ in range(steps):
            u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])

    few, many = ({kernel.source for kernel in heat.lower(field(99), steps).kernels} for steps in (5, 500))
    assert len(many) <= len(few)
