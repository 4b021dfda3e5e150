"""Each distribution against SciPy's, and its types and errors against NumPy's."""

import numpy as np
import pytest
from interpreted import run
from scipy import stats

import fusecl

LEAST_P = 1e-5
"""The seeds are fixed. A right sampler would fall below this for one seed in 100,000."""

CASES = [
    ("random", (), stats.uniform()),
    ("uniform", (-2, 5), stats.uniform(-2, 7)),
    ("normal", (1, 3), stats.norm(1, 3)),
    ("exponential", (2,), stats.expon(0, 2)),
    ("integers", (-3, 10), stats.randint(-3, 10)),
    ("gamma", (0.3, 2), stats.gamma(0.3, 0, 2)),
    ("poisson", (3.5,), stats.poisson(3.5)),
    ("binomial", (100, 0.7), stats.binom(100, 0.7)),
]
MORE_CASES = [
    ("standard_normal", (), stats.norm()),
    ("standard_exponential", (), stats.expon()),
    ("lognormal", (0.5, 0.7), stats.lognorm(0.7, 0, np.exp(0.5))),
    ("rayleigh", (2,), stats.rayleigh(0, 2)),
    ("weibull", (1.5,), stats.weibull_min(1.5)),
    ("pareto", (3,), stats.lomax(3)),
    ("power", (2.5,), stats.powerlaw(2.5)),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("standard_cauchy", (), stats.cauchy()),
    ("triangular", (1, 2, 5), stats.triang(0.25, 1, 4)),
    ("wald", (2, 3), stats.invgauss(2 / 3, 0, 3)),
    *(("vonmises", (0, kappa), stats.vonmises(kappa)) for kappa in (1e-9, 2, 1e7)),
    *(("standard_gamma", (a,), stats.gamma(a)) for a in (0.02, 1, 7.5, 1e9)),
    *(("beta", ab, stats.beta(*ab)) for ab in ((0.5, 0.5), (2, 5), (0.05, 3))),
    ("chisquare", (3,), stats.chi2(3)),
    ("noncentral_chisquare", (3, 25), stats.ncx2(3, 25)),
    ("f", (4, 9), stats.f(4, 9)),
    ("noncentral_f", (4, 9, 2), stats.ncf(4, 9, 2)),
    ("standard_t", (2.5,), stats.t(2.5)),
    *(("poisson", (lam,), stats.poisson(lam)) for lam in (0.01, 9.99, 10, 37.2, 1e10)),
    *(
        ("binomial", pair, stats.binom(*pair))
        for pair in ((1, 0.3), (5, 0.9), (19, 0.5), (20, 0.5), (10**6, 1e-5), (10**10, 0.3))
    ),
    ("negative_binomial", (3.5, 0.2), stats.nbinom(3.5, 0.2)),
    ("geometric", (0.2,), stats.geom(0.2)),
    ("logseries", (0.8,), stats.logser(0.8)),
    ("zipf", (2.2,), stats.zipf(2.2)),
]


def p_value(sample, distribution):
    if sample.dtype.kind == "f":
        return stats.kstest(sample, distribution.cdf).pvalue
    tails = np.geomspace(20 / sample.size, 0.01, 8)
    edges = np.unique(distribution.ppf([*tails, *np.linspace(0.02, 0.98, 49), *(1 - tails)]))
    expected = np.diff([0, *distribution.cdf(edges), 1]) * sample.size
    counts = np.bincount(np.searchsorted(edges, sample), minlength=len(expected))
    assert not counts[expected == 0].any()
    return stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue


def sampled(name, parameters, count, are_traced):
    draw = fusecl.compile(lambda rng, given: getattr(rng, name)(*(given or parameters), size=count))
    return draw(np.random.default_rng(0), [np.full(count, x) for x in parameters if are_traced])


@pytest.mark.parametrize(("name", "parameters", "distribution"), CASES, ids=[x[0] for x in CASES])
def test_distribution(name, parameters, distribution):
    assert p_value(sampled(name, parameters, 100_000, are_traced=True), distribution) > LEAST_P


@pytest.mark.heavy
@pytest.mark.parametrize("are_traced", [False, True])
@pytest.mark.parametrize(
    ("name", "parameters", "distribution"),
    CASES + MORE_CASES,
    ids=[f"{x[0]}{x[1]}" for x in CASES + MORE_CASES],
)
def test_every_distribution_on_many_numbers(name, parameters, distribution, are_traced):
    count = 50_000 if name in ("vonmises", "noncentral_f") else 1_000_000
    assert p_value(sampled(name, parameters, count, are_traced), distribution) > LEAST_P


@pytest.mark.parametrize(("name", "parameters"), [x[:2] for x in CASES + MORE_CASES], ids=str)
@pytest.mark.wide
def test_types_are_numpys(name, parameters):
    for rng in (np.random.default_rng(0), np.random.RandomState(0)):
        method = getattr(rng, name, None) or rng.randint

        def draws(method=method):
            rows = [method(np.full((2, 1), parameters[0]), *parameters[1:])] if parameters else []
            return method(*parameters), method(*parameters, size=()), method(*parameters, size=(0, 2)), *rows

        for ours, theirs in zip(run(draws), draws(), strict=True):
            assert (np.shape(ours), np.result_type(ours)) == (np.shape(theirs), np.result_type(theirs))
            assert type(ours) is type(theirs)


RNG = np.random.default_rng(0)


def test_float32():
    def draws():
        size = 100_000, np.float32
        return RNG.random(*size), RNG.standard_normal(*size), RNG.standard_exponential(*size)

    for sample, distribution in zip(run(draws), (stats.uniform(), stats.norm(), stats.expon()), strict=True):
        assert sample.dtype == np.float32
        assert p_value(sample, distribution) > LEAST_P
    sample = fusecl.compile(lambda: RNG.standard_gamma(2.5, 100_000, np.float32))()
    assert sample.dtype == np.float32
    assert p_value(sample, stats.gamma(2.5)) > LEAST_P


def test_normal_numbers_have_their_tails():
    beyond = fusecl.compile(lambda rng: (abs(rng.standard_normal(20_000_000, np.float32)) > 4).sum())
    assert (
        stats.binomtest(int(beyond(np.random.default_rng(0))), 20_000_000, 2 * stats.norm.sf(4)).pvalue
        > LEAST_P
    )


def test_out_is_filled():
    def fill(x):
        own = np.empty(4, np.float32)
        RNG.standard_normal(out=x[1])
        RNG.random(dtype=np.float32, out=own)
        return own

    own = run(fill, x := np.zeros((2, 3)))
    assert x[1].all()
    assert not x[0].any()
    assert len(set(own)) == 4


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda x: RNG.normal(3, x), 3),
        (lambda x: RNG.gamma(x), 0),
        (lambda x: RNG.gamma(x + np.inf), np.inf),
        (lambda x: RNG.gamma(x + np.nan), np.nan),
        (lambda x: RNG.poisson(x), 0),
        (lambda x: RNG.binomial(50, x), 0),
        (lambda x: RNG.binomial(50, x + 1), 50),
        (lambda x: RNG.binomial(x.astype(int), 0.5), 0),
        (lambda x: RNG.geometric(x + 1), 1),
        (lambda x: RNG.logseries(x), 1),
        (lambda x: RNG.weibull(x), 0),
        (lambda x: RNG.zipf(x + np.inf), 1),
    ],
)
def test_degenerate_parameters(draw, expected):
    np.testing.assert_array_equal(run(draw, np.zeros(5)), np.full(5, expected))


BAD = [
    *((name, (0, -1.0)) for name in ("normal", "lognormal", "laplace", "gumbel", "logistic", "vonmises")),
    *(
        (name, (-1.0,))
        for name in ("exponential", "rayleigh", "weibull", "gamma", "standard_gamma", "poisson")
    ),
    *((name, (0.0,)) for name in ("pareto", "power", "chisquare", "standard_t", "geometric", "zipf")),
    *((name, (1, 0.0)) for name in ("beta", "f", "wald", "negative_binomial")),
    *(("poisson", (x,)) for x in (np.nan, np.inf, 1e19)),
    *(("binomial", pair) for pair in ((-1, 0.5), (100, 1.5), (100, -0.1), (100, np.nan))),
    *(("uniform", pair) for pair in ((1, 0.0), (0, np.inf))),
    ("triangular", (0, 2, 1.0)),
    ("logseries", (1.0,)),
    ("integers", (3, 3)),
    ("integers", (0,)),
    ("dirichlet", ([1.0, -1.0],)),
    ("multinomial", (5, [0.7, 0.7, 0.1])),
    ("multinomial", (-5, [0.5, 0.5])),
    ("normal", (np.zeros(3), np.ones(4))),
]


@pytest.mark.parametrize(("name", "parameters"), BAD, ids=str)
def test_bad_parameters_raise_as_in_numpy(name, parameters):
    with pytest.raises((ValueError, OverflowError)) as numpys:
        getattr(RNG, name)(*parameters)
    with pytest.raises(numpys.type):
        run(lambda: getattr(RNG, name)(*parameters))
    with pytest.raises(numpys.type):
        run(lambda *traced: getattr(RNG, name)(*traced), *map(np.array, parameters))


@pytest.mark.parametrize(
    ("draw", "error"),
    [
        (lambda: RNG.random(-1), ValueError),
        (lambda: RNG.random(2.5), TypeError),
        (lambda: RNG.random(3, np.float16), TypeError),
        (lambda: RNG.random(3, out=np.empty(4)), ValueError),
        (lambda: RNG.random(out=np.empty(4, np.float32)), TypeError),
        (lambda: RNG.normal(np.zeros((2, 3)), size=3), ValueError),
        (lambda: RNG.normal(sigma=2), TypeError),
        (lambda: RNG.normal(1j), TypeError),
        (lambda: RNG.multivariate_normal([0, 0], [[1, 2], [2, 1]], check_valid="raise"), ValueError),
    ],
)
def test_bad_options_raise_as_in_numpy(draw, error):
    for attempt in (draw, lambda: run(draw)):
        with pytest.raises(error):
            attempt()


def test_the_legacy_generator_takes_its_bounds_in_either_order():
    assert p_value(run(lambda: np.random.uniform(1, 0, 1000)), stats.uniform()) > 0


def test_multivariate_normal():
    mean, cov = np.array([1.0, -2.0]), np.array([[2.0, 0.6], [0.6, 0.5]])
    for sample in (
        run(lambda: RNG.multivariate_normal(mean, cov, 200_000)),
        run(lambda mean, cov: RNG.multivariate_normal(mean, cov, 200_000), mean, cov),
    ):
        np.testing.assert_allclose(sample.mean(axis=0), mean, atol=0.02)
        np.testing.assert_allclose(np.cov(sample.T), cov, atol=0.04)


def test_dirichlet_and_multinomial():
    alpha, chances = np.array([0.2, 3.0, 1.0]), np.array([0.1, 0.0, 0.6, 0.3])
    draws = fusecl.compile(lambda rng, p: (rng.dirichlet(alpha, 20_000), rng.multinomial(30, p, 20_000)))
    shares, counts = draws(np.random.default_rng(0), chances)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert min(p_value(x, stats.beta(a, 4.2 - a)) for x, a in zip(shares.T, alpha, strict=True)) > LEAST_P
    assert (counts.sum(axis=1) == 30).all()
    assert not counts[:, 1].any()
    assert min(p_value(counts[:, k], stats.binom(30, chances[k])) for k in (0, 2, 3)) > LEAST_P
