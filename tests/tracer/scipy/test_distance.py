import numpy as np
import pytest
from harness import assert_same, check, check_traced
from interpreted import run
from scipy.spatial.distance import cdist, pdist, squareform
from sweeps import heavy

import fusecl
from fusecl import grad

METRICS = ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "cosine", "correlation"]
METRICS += ["canberra", "braycurtis", "hamming", "jaccard"]


def points(count, dtype="f8"):
    return np.random.default_rng(count).integers(-3, 4, (count, 6)).astype(dtype)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", ["f4", *heavy("f8", "i2", "?")])
def test_metrics(metric, dtype):
    def distances(a, b, w):
        return cdist(a, b, metric), pdist(a, metric), cdist(a, b, metric, w=w), pdist(b[:1], metric)

    a, b = points(7, dtype), points(4, dtype)
    a[:, 0], a[:, 2], b[:, 0], b[:, 2] = 0, 1, 1, 0  # No row is constant.
    check_traced(distances, a, b, np.array([1, 0, 2, 0.5, 1, 3]))


@pytest.mark.parametrize("count", [1, 2, 7])
def test_squareform(count):
    check_traced(lambda a: (squareform(pdist(a) > 5), squareform(cdist(a, a))), points(count))


def test_powers_and_outputs():
    def distances(a, p):
        out = np.empty((7, 7))
        cdist(a, a, "Minkowski", p=p, out=out)
        return out, *(pdist(a, "minkowski", p=fixed) for fixed in (0.5, 1, 3, np.inf))

    check_traced(distances, points(7), 2.5)


@pytest.mark.heavy
def test_on_the_device_with_changing_sizes():
    def distances(a):
        return cdist(a, a[:3]), pdist(a, "cosine")

    check(distances, points(37))
    compiled = fusecl.compile(distances, dynamic=True)
    for count in (30, 21):
        assert_same(compiled(points(count)), distances(points(count)))


def test_a_gradient_is_not_spoiled_by_the_pairs_that_pdist_drops():
    x, direction = np.random.default_rng(0).normal(size=(2, 5, 3))
    difference = (pdist(x + 1e-6 * direction).sum() - pdist(x - 1e-6 * direction).sum()) / 2e-6
    assert (run(grad(lambda x: pdist(x).sum()), x) * direction).sum() == pytest.approx(difference)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: cdist(x, x, "yule"), "metric 'yule'"),
        (lambda x: pdist(x, "mahalanobis", VI=np.eye(6)), "`VI`"),
        (lambda x: cdist(x, x.T), "number of columns"),
        (lambda x: squareform(x[:, :4]), "symmetric"),
        (lambda x: squareform(x[:, 0]), "all pairs"),
        (lambda x: pdist(x[0]), "must be a matrix"),
        (lambda x: pdist(x, p=3), "takes no `p`"),
        (lambda x: pdist(x, w=-abs(x[0])), "negative"),
    ],
)
def test_bad_input(function, message):
    with pytest.raises(fusecl.Error, match=message):
        run(function, points(4))
