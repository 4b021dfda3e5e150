"""The programs in examples/, at small sizes."""

import american_options
import bilateral_filter
import cavity_flow
import image_pipeline
import kmeans
import metropolis
import nbody
import numpy as np
import sparse_cg
from harness import check

import fusecl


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


def test_metropolis():
    sampler, run = (
        metropolis.Metropolis(metropolis.log_banana, np.zeros((300, 2)), 0),
        fusecl.compile(metropolis.run),
    )
    first, samples = run(sampler, 100), run(sampler, 100)
    assert not np.isin(first, samples).any()
    np.testing.assert_array_equal(samples[-1], sampler.points)
    np.testing.assert_allclose(samples.mean(axis=(0, 1)), [0, 0.5], atol=0.05)
    np.testing.assert_allclose(samples.var(axis=(0, 1)), [1, 1.5], rtol=0.1)
    assert sampler.proposed == 2 * 1200 * 300
    assert 0.3 < sampler.accepted / sampler.proposed < 0.4


def test_image_pipeline():
    _, share = check(image_pipeline.outline_cells, image_pipeline.micrograph(72), 1.5)
    assert 0.05 < share < 0.5


def test_sparse_conjugate_gradients():
    a, b = sparse_cg.plate(9)
    x = fusecl.compile(sparse_cg.conjugate_gradients)(a, b, 1e-12)
    np.testing.assert_allclose(x, np.linalg.solve(a.toarray(), b), rtol=1e-9)
