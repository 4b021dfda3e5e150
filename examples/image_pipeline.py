"""Finds the outlines of cells in a noisy, unevenly lit micrograph, with scipy.ndimage."""

import numpy as np
from scipy import ndimage
from scipy.special import expit
from timing import compare


def outline_cells(image, sigma):
    clean = ndimage.gaussian_filter(ndimage.median_filter(image, size=3), sigma)
    contrast = clean - ndimage.uniform_filter(clean, size=61)
    contrast /= contrast.std()

    cells = ndimage.binary_opening(contrast > 0.5, iterations=2)
    outlines = ndimage.binary_dilation(cells) & ~ndimage.binary_erosion(cells)

    edges = np.hypot(ndimage.sobel(contrast, axis=0), ndimage.sobel(contrast, axis=1))
    picture = np.where(outlines, 1.0, 0.8 * expit(edges - 2))
    return ndimage.zoom(picture, 0.5, order=1), cells.mean()


def micrograph(n):
    rng = np.random.default_rng(0)
    centres = rng.random((n, n)) < 1 / 800
    cells = ndimage.distance_transform_edt(~centres) < 7
    lighting = np.linspace(0.5, 1.5, n)
    return lighting * (1 + cells) + rng.normal(0, 0.3, (n, n))


if __name__ == "__main__":
    compare(outline_cells, micrograph(1536), 1.5)
