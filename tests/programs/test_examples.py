"""The programs in examples/, at small sizes."""

import american_options
import bilateral_filter
import cavity_flow
import kmeans
import nbody
import numpy as np
from harness import check


def test_cavity_flow():
    check(lambda *args: cavity_flow.cavity_flow(*args, 2, 2), *cavity_flow.at_rest(9), 0.1, 0.01)


def test_nbody():
    check(lambda *args: nbody.nbody(*args, 2), *nbody.star_cluster(19), 0.01)


def test_kmeans():
    check(lambda *args: kmeans.kmeans(*args, 2), *kmeans.blobs(67, 3, 4))


def test_american_puts():
    spot, strike, *others = american_options.book(19)
    values = check(lambda *args: american_options.american_puts(*args, 5), spot, strike, *others, 0.03)
    assert np.all(values >= strike - spot - 1e-9)


def test_bilateral_filter():
    image = bilateral_filter.noisy_disc(17)
    check(lambda x, *sigmas: bilateral_filter.bilateral_filter(x, 1, *sigmas), image, 1.5, 0.25)
