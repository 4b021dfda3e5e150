"""Removes noise from an image and keeps its edges: neighbours count less the more they differ."""

import numpy as np
from timing import compare


def bilateral_filter(image, radius, spatial_sigma, range_sigma):
    height, width = image.shape
    padded = np.pad(image, radius, mode="reflect")
    total, weights = np.zeros((height, width)), np.zeros((height, width))
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            neighbour = padded[radius + dy : radius + dy + height, radius + dx : radius + dx + width]
            distance = (dx**2 + dy**2) / spatial_sigma**2 + ((neighbour - image) / range_sigma) ** 2
            weight = np.exp(-0.5 * distance)
            total += weight * neighbour
            weights += weight
    return total / weights


def noisy_disc(n):
    y, x = np.ogrid[-1 : 1 : n * 1j, -1 : 1 : n * 1j]
    return (x**2 + y**2 < 0.5) + np.random.default_rng(0).normal(0, 0.1, (n, n))


if __name__ == "__main__":
    compare(bilateral_filter, noisy_disc(1536), 2, 1.5, 0.25)
