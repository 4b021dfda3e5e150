"""Lloyd's algorithm for k-means clustering."""

import numpy as np
from timing import compare


def kmeans(points, centres, iterations):
    """Returns the centres, each point's cluster, and the sum of squared distances."""
    for _ in range(iterations):
        distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
        labels = distances.argmin(axis=1)
        members = labels[:, None] == np.arange(len(centres))
        counts = members.sum(axis=0)[:, None]
        centres = np.where(counts > 0, members.T @ points / np.maximum(counts, 1), centres)
    return centres, labels, distances.min(axis=1).sum()


def blobs(n, dimensions, k):
    """Points around `k` places, and `k` of the points to start from."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(n, dimensions)) + 3 * rng.normal(size=(k, dimensions))[rng.integers(k, size=n)]
    return points, points[:k].copy()


if __name__ == "__main__":
    compare(kmeans, *blobs(100_000, 16, 16), 5)
