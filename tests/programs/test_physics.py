"""Particles, spins, orbits and quantum states."""

import numpy as np
from harness import check


def uniform(*shape):
    return np.random.default_rng(shape).random(shape)


def test_lennard_jones_in_a_periodic_box():
    def forces(position, box):
        offset = position[:, np.newaxis] - position
        offset -= box * np.round(offset / box)
        squared = np.sum(offset**2, axis=-1)
        squared[np.diag_indices(len(position))] = np.inf
        sixth = squared**-3
        sixth[squared > 2.5**2] = 0
        strength = 24 * (2 * sixth**2 - sixth) / squared
        return (strength[..., None] * offset).sum(axis=1), 2 * np.sum(sixth**2 - sixth)

    check(forces, 1.2 * np.indices((3, 3, 2)).reshape(3, -1).T + 0.2 * uniform(18, 3), 3.6)


def test_ising_checkerboard_sweep():
    def sweep(spins, draws, beta):
        rows, columns = np.indices(spins.shape)
        for colour in (0, 1):
            around = (
                np.roll(spins, 1, 0) + np.roll(spins, -1, 0) + np.roll(spins, 1, 1) + np.roll(spins, -1, 1)
            )
            flips = ((rows + columns) % 2 == colour) & (draws < np.exp(-2 * beta * spins * around))
            spins[flips] *= -1
        return spins.mean()

    check(sweep, np.where(uniform(8, 10) > 0.5, 1, -1).astype(np.int8), uniform(10, 8).T, 0.4)


def test_lorenz_by_runge_kutta():
    def slope(state):
        x, y, z = state.T
        return np.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], axis=-1)

    def integrate(state, dt):
        k1 = slope(state)
        k2 = slope(state + dt / 2 * k1)
        k3 = slope(state + dt / 2 * k2)
        k4 = slope(state + dt * k3)
        return state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    check(integrate, 10 * uniform(17, 3), 0.01)


def test_plasma_particles_in_cells():
    def push(position, velocity, dt):
        cells = 8
        left = np.floor(position).astype(int)
        share, right = position - left, (left + 1) % cells
        charge = np.zeros(cells)
        np.add.at(charge, left, 1 - share)
        np.add.at(charge, right, share)
        field = np.cumsum(charge.mean() - charge)
        field -= field.mean()
        velocity -= dt * (field[left] * (1 - share) + field[right] * share)
        position += dt * velocity
        position %= cells
        return charge

    check(push, 8 * uniform(67), uniform(67) - 0.5, 0.1)


def test_charged_particles_in_a_magnetic_field():
    def boris(velocity, electric, magnetic, dt):
        velocity += dt / 2 * electric
        turn = dt / 2 * magnetic
        halfway = velocity + np.cross(velocity, turn)
        velocity += np.cross(halfway, 2 * turn / (1 + turn @ turn)) + dt / 2 * electric
        return np.linalg.norm(velocity, axis=1)

    check(boris, uniform(13, 3), uniform(1, 3), uniform(3), 0.1)


def test_keplers_equation():
    def orbit(mean_anomaly, eccentricity):
        anomaly = mean_anomaly.copy()
        for _ in range(4):
            anomaly -= (anomaly - eccentricity * np.sin(anomaly) - mean_anomaly) / (
                1 - eccentricity * np.cos(anomaly)
            )
        x, y = np.cos(anomaly) - eccentricity, np.sqrt(1 - eccentricity**2) * np.sin(anomaly)
        return np.hypot(x, y), np.degrees(np.arctan2(y, x))

    check(orbit, 6 * uniform(37), 0.3)


def test_schrodinger_wave_packet():
    def evolve(x, potential, momentum, dt):
        psi = np.exp(-(x**2) + 1j * momentum * x)
        for _ in range(2):
            energy = potential * psi
            energy[1:-1] -= 0.5 * (psi[2:] - 2 * psi[1:-1] + psi[:-2]) / (x[1] - x[0]) ** 2
            psi -= 1j * dt * energy
            psi /= np.sqrt(np.trapezoid(np.abs(psi) ** 2, x))
        return psi, (psi.conj() * x * psi).real.sum()

    check(evolve, np.linspace(-2, 3, 23), uniform(23), 2.0, 0.002)
