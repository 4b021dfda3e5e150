"""Products and running sums keep what NumPy's order of evaluation gives them."""

import numpy as np
import pytest
from harness import assert_same
from targets import device_like

import fusecl

on_both_kinds = pytest.mark.parametrize("kind", ["native", "gpu"])


def _check(kind, function, *args):
    with np.errstate(all="ignore"):
        expected = function(*args)
    assert_same(fusecl.compile(function, device=device_like(kind))(*args), expected)


@pytest.mark.parametrize(
    ("kind", "dtype"), [("native", "f2"), ("native", "f4"), ("gpu", "f8"), ("native", "c8")]
)
@pytest.mark.wide
def test_products_whose_parts_would_overflow(kind, dtype):
    def products(seesaw, twos):
        return seesaw.prod(), seesaw[:256].prod(), twos.prod(), np.cumprod(seesaw), np.cumprod(twos)

    _check(kind, products, np.tile([4, 0.25], 8500).astype(dtype), np.array([0] + [2] * 5000, dtype))


@on_both_kinds
def test_products_along_columns_and_several_axes(kind):
    def products(x, cube):
        return x.prod(0), np.nanprod(np.where(x[0] > 1, np.nan, x), 0), np.cumprod(x, 0), cube.prod((0, 2))

    column = np.array([2.0**-120, *[2] * 240, *[0.5] * 240, *[2] * 119], "f4")
    _check(
        kind,
        products,
        column[:, None] * np.ones(3, "f4"),
        np.resize(np.float32([2**30, 2**-30]), (9, 2, 130)),
    )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_products_of_special_values(dtype):
    info = np.finfo(dtype)
    edges = [0, -0.0, np.inf, -np.inf, np.nan, info.smallest_subnormal, -info.tiny, info.max, 1.5, -0.7]
    rows = np.array([(a, 1, b, -1) for a in edges for b in edges], dtype)
    with np.errstate(all="ignore"):
        expected = rows.prod(1)
    np.testing.assert_allclose(
        fusecl.compile(lambda x: x.prod(1))(rows), expected, 0, info.smallest_subnormal
    )


def test_a_product_of_demoted_doubles():
    x = np.append(np.tile([4, 0.25], 200), 3)
    assert fusecl.compile(lambda x: x.prod(), float64="demote")(x) == 3


def test_a_determinant_whose_first_pivots_would_overflow():
    _check("native", lambda x: np.linalg.det(x), np.diag(np.float32([1e30, 1e30, 1e-30, 1e-29])))


def test_large_values_whose_sums_numpy_keeps_finite():
    def totals(halves, large):
        pooled = fusecl.nn.avg_pool2d(halves.reshape(1, 1, 20, 20), 4)
        pairs = np.logaddexp(large, large), np.hypot(large, large / 2), np.hypot.reduce(large / 2)
        return halves.mean(), halves.reshape(20, 20).mean(1), pooled, *pairs, np.median(large)

    _check("native", totals, np.full(400, 60_000, "f2"), np.full(8, 1.6e38, "f4"))


@pytest.mark.parametrize("shape", [(129,), (100_003,), (5000, 3)])
def test_a_running_sum_in_stages_never_turns_back(shape):
    generator = np.random.default_rng(0)
    x = (generator.random(shape) ** 20 * (generator.random(shape) < 0.5)).astype("f4")
    running = fusecl.compile(lambda x: np.cumsum(x, 0), device=device_like("gpu"))
    for sign in (1, -1):
        steps = sign * np.diff(sums := running(sign * x), axis=0)
        assert (steps >= 0).all() and not steps[x[1:] == 0].any()
        np.testing.assert_allclose(sums, sign * np.cumsum(x, 0, "f8"), 1e-5)


def test_a_running_sum_in_stages_meets_infinities_where_numpy_does():
    x = np.ones(1000, "f4")
    x[[100, 500]] = -np.inf, np.inf
    _check("gpu", lambda x: np.cumsum(x), x)
