"""Solves for the temperature in a plate of uneven conductivity, by preconditioned conjugate gradients."""

import numpy as np
from scipy import sparse
from timing import compare


def conjugate_gradients(a, b, tolerance):
    inverse_diagonal = 1 / a.diagonal()
    x = np.zeros_like(b)
    residual = b.copy()
    direction = inverse_diagonal * residual
    energy = residual @ direction
    for _ in range(len(b)):
        image = a @ direction
        step = energy / (direction @ image)
        x += step * direction
        residual -= step * image
        if np.linalg.norm(residual) <= tolerance * np.linalg.norm(b):
            break
        smoothed = inverse_diagonal * residual
        energy, previous = residual @ smoothed, energy
        direction = smoothed + energy / previous * direction
    return x


def plate(n):
    """The matrix and the heat sources of an n×n grid, whose edge is held at zero."""
    difference = sparse.diags_array([1.0, -1.0], offsets=[0, -1], shape=(n + 1, n))
    same = sparse.eye_array(n)
    gradient = sparse.vstack([sparse.kron(difference, same), sparse.kron(same, difference)], "csr")
    gradient.eliminate_zeros()
    conductivity = np.random.default_rng(0).uniform(1, 10, gradient.shape[0])
    return (gradient.T @ sparse.diags_array(conductivity) @ gradient).tocsr(), np.full(n * n, 1 / n**2)


if __name__ == "__main__":
    compare(conjugate_gradients, *plate(300), 1e-10)
