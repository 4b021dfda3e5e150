"""Against SciPy in float64. An error may be some ulp of the result, or the effect of some on an operand."""

import math

import mpmath
import numpy as np
import pytest
from harness import assert_same, check, check_traced, on_device
from interpreted import run
from scipy import special, stats
from sweeps import heavy
from targets import device_like

import fusecl
from fusecl import grad, jvp, vmap

UNARY = """erf erfc erfcx erfinv erfcinv ndtr log_ndtr ndtri gamma gammaln loggamma gammasgn rgamma digamma
expit log_expit logit entr j0 j1 y0 y1 i0 i1 k0 k1 i0e i1e k0e k1e expm1 log1p exp2 cbrt""".split()  # noqa: SIM905
BINARY = ["beta", "betaln", "xlogy", "xlog1py", "rel_entr", "kl_div", "gammainc", "gammaincc"]
EDGES = [0.0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 5, 8, 10, np.inf, -np.inf, np.nan]
ABSOLUTE = {"digamma", "j0", "j1", "y0", "y1", "gammaln", "loggamma"}
"""Near a zero, their error is in ulp of 1."""


ARBITERS = {
    "erfcx": lambda x: mpmath.erfc(x) * mpmath.exp(x * x),
    "gammasgn": lambda x: mpmath.sign(mpmath.gamma(x)),
    **{"rgamma": mpmath.rgamma, "digamma": mpmath.digamma, "j0": mpmath.j0, "j1": mpmath.j1},
    **{"y0": lambda x: mpmath.bessely(0, x), "y1": lambda x: mpmath.bessely(1, x)},
    "kl_div": lambda x, y: x * mpmath.log(x / y) - x + y,
    "gammainc": lambda a, x: mpmath.gammainc(a, 0, x, regularized=True),
    "gammaincc": lambda a, x: mpmath.gammainc(a, x, regularized=True),
    "betainc": lambda a, b, x: mpmath.betainc(a, b, 0, x, regularized=True),
}
"""SciPy loses digits in places, so mpmath decides where the two differ."""


def line(dtype):
    largest = np.log10(np.finfo(dtype).max) - 2
    sizes = [np.logspace(-largest, largest, 301), np.logspace(-3, 3, 700), np.linspace(0.003, 40, 900)]
    near = np.logspace(-17, 0, 150)
    sizes = np.concatenate([*sizes, 1 - near, 1 + near, 2 - near, 0.5 + near / 2, np.linspace(80, 180, 99)])
    return np.concatenate([EDGES, sizes, -sizes]).astype(dtype)


def operands(name, dtype):
    if name in UNARY:
        return [line(dtype)]
    sizes = np.concatenate([np.logspace(-5, 4, 37), np.linspace(0.13, 21, 23)])
    values = np.concatenate([EDGES, sizes, -sizes[37:]])
    if name == "betainc":
        a, b, x = np.meshgrid(
            values[::2], values[1::2], [0, 1, -1, 2, np.nan, 1e-20, 1e-3, 0.2, 0.5, 0.93, 0.999]
        )
        near_the_mode = (
            abs(a) / (abs(a) + abs(b) + 1e-9) * np.random.default_rng(0).uniform(0.9, 1.1, a.shape)
        )
        return [np.append(*pair).astype(dtype) for pair in ((a, a), (b, b), (x, near_the_mode))]
    a, b = (x.ravel() for x in np.meshgrid(values, values))
    large = np.repeat(np.logspace(0, 5, 30), 21)
    around = abs(large + np.sqrt(large) * np.tile(np.linspace(-7, 7, 21), 30))
    return [np.append(*pair).astype(dtype) for pair in ((a, large), (b, around))]


def assert_accurate(name, actual, args):
    ulps = 256 if name == "betainc" else 32  # Its fraction may round in hundreds of steps.
    function, limits = getattr(special, name), np.finfo(args[0].dtype)
    wide = [x.astype(np.float64) for x in args]
    exact = function(*wide)
    size = abs(exact)
    for k, x in enumerate(wide):
        moved = function(*wide[:k], x * (1 - 2.0**-30), *wide[k + 1 :])
        size = size + np.nan_to_num(abs(moved - exact) * 2**30, posinf=0)
    if name in ABSOLUTE:
        size = size + np.where(abs(wide[0]) > 0.5, 0.5 / np.sqrt(abs(wide[0])), 0)
    if name in ("beta", "betaln"):
        # SciPy subtracts these logarithms.
        logarithms = 1 + np.nan_to_num(sum(abs(special.gammaln(x)) for x in wide), posinf=0)
        size = size + (logarithms * abs(exact) if name == "beta" else logarithms)
    expected = exact.astype(limits.dtype)
    is_right = np.isfinite(expected) & (abs(actual - exact) <= ulps * (limits.eps * size + limits.tiny))
    is_right |= (actual == expected) | np.isnan(actual) & np.isnan(expected) | is_scipys_quirk(name, *wide)
    for k in np.flatnonzero(~is_right & np.isfinite(actual)) if name in ARBITERS else ():
        with mpmath.workdps(40):
            exact[k] = ARBITERS[name](*(mpmath.mpf(x[k]) for x in wide))
        is_right[k] = abs(actual[k] - exact[k]) <= ulps * limits.eps * max(
            size[k], abs(special.entr(abs(exact[k]))), abs(exact[k])
        )
    assert actual.dtype == limits.dtype
    assert is_right.all(), np.stack([*wide, actual, exact], 1)[~is_right][:8].tolist()


def is_scipys_quirk(name, a, *others):
    """Where docs/scipy.md says that the results differ."""
    if name in ("beta", "betaln"):
        b = others[0]
        is_pole = ((a <= 0) & (a == np.floor(a)), (b <= 0) & (b == np.floor(b)))
        return (is_pole[0] & is_pole[1]) | ~np.isfinite(a + b) & ~((a > 0) & (b > 0))
    return np.zeros(a.shape, bool)


@pytest.fixture(autouse=True)
def _quietly():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "name", [x for x in (*UNARY, *BINARY) if x not in ("y0", "y1", "gammainc", "gammaincc")]
)
def test_the_whole_domain(name, dtype):
    args = operands(name, dtype)
    assert_accurate(name, run(getattr(special, name), *args), args)


def on_the_device(names, dtype):
    for name in names:
        args = operands(name, dtype)
        assert_accurate(name, np.asarray(on_device(getattr(special, name), *args)), args)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("y1", "f4"), ("gammaincc", "f8"), ("betainc", "f4")],
)
def test_some_on_the_device(name, dtype):
    on_the_device([name], dtype)


def test_float32_needs_no_float64():
    def several(x):
        tail = stats.norm.cdf(x).astype(np.float32)
        return special.ndtri(x), special.k1e(x), special.gamma(x), special.betainc(2.5, 3.0, x), tail

    x = np.linspace(0.01, 0.99, 50, dtype=np.float32)
    assert_same(fusecl.compile(several, device=device_like("small"))(x), several(x))


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", [*UNARY, *BINARY, "betainc"])
def test_all_on_the_device(name, dtype):
    on_the_device([name], dtype)


@pytest.mark.parametrize("name", [*UNARY[::2], "xlogy", *heavy(*UNARY[1::2], *BINARY, "betainc")])
def test_slopes_and_curvatures(name):
    function = getattr(special, name)
    count = function.nin
    points = np.array([0.07, 0.4, 0.93, 1.7, 4.2, 9.5, 14.0, -0.3, -2.6, 0.0])
    args = [points[[3, 1, 4, 5, 2, 6, 1, 3, 4, 4]] + k for k in range(count - 1)] + [points]

    def slope(f, k):
        return lambda *xs: grad(lambda *ys: f(*ys).sum(), k)(*xs)

    def difference(f, k, step=1e-6):
        at = [f(*args[:k], args[k] + h, *args[k + 1 :]) for h in (step, -step)]
        return (at[0] - at[1]) / (2 * step)

    has_kink = name in ("i0e", "i1e", "gammasgn", "cbrt", "gamma", "gammaln", "digamma", "beta", "betaln")
    for k in range(count - 1 if "inc" in name and count > 1 else 0, count):
        expected = difference(function, k)
        kept = np.isfinite(expected) & np.isfinite(function(*args)) & ~(has_kink & (points == 0))
        assert kept.sum() > 2
        np.testing.assert_allclose(run(slope(function, k), *args)[kept], expected[kept], 1e-6, 1e-8)
        kept &= (points != 0) | (name != "rgamma")
        expected = difference(lambda *xs, k=k: run(slope(function, k), *xs), k)
        np.testing.assert_allclose(run(slope(slope(function, k), k), *args)[kept], expected[kept], 1e-5, 1e-7)


def test_the_tail_of_a_huge_shape():
    """SciPy's series stops too early here."""
    with mpmath.workdps(30):
        a, x = mpmath.mpf(768_000_000), mpmath.mpf(767_874_000)
        scale = mpmath.loggamma(a)
        area = mpmath.quad(lambda t: mpmath.exp((a - 1) * mpmath.log(t) - t - scale), [x - 300_000, x])
    assert run(special.gammainc, float(a), float(x)) == pytest.approx(float(area), 1e-12, 0)


def test_factorials_are_exact():
    for dtype, count in (("f4", 14), ("f8", 23)):
        expected = [math.factorial(n) for n in range(count)]
        assert run(special.gamma, np.arange(1, count + 1, dtype=dtype)).tolist() == expected


def test_slopes_in_the_tails():
    x = np.array([-300, -30, 0, 30], np.float32)
    slope = run(lambda x: jvp(special.log_ndtr, (x,), (np.ones_like(x),))[1], x)
    np.testing.assert_allclose(slope, np.exp(stats.norm.logpdf(x) - stats.norm.logcdf(x)).astype("f4"), 1e-5)
    slope = run(vmap(grad(special.expit)), x)
    np.testing.assert_allclose(slope, special.expit(x) * special.expit(-x), 1e-5)
    assert run(grad(lambda x: special.entr(x)[1:].sum()), np.array([-1.0, 1])).tolist() == [0, -1]


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "i4", "i8", "f2"])
def test_dtypes_are_those_of_scipys_loops(dtype):
    def some(x):
        return special.erf(x), special.expit(x), special.gamma(x), special.xlogy(x, 2.5), special.ndtr(x)

    check_traced(some, np.array([0, 1, 4], dtype))


def test_options_of_ufuncs():
    def written(x, y):
        special.erfc(x, y)
        special.j0(x, out=x, where=x > 1)
        return special.psi(x, dtype=np.float64), special.ndtr(float(x[0])), special.xlogy(x[:, None], y)

    check_traced(written, np.array([0.5, 1.5]), np.zeros(2))


@pytest.mark.heavy
def test_in_a_loop_and_under_vmap():
    def looped(x):
        total = np.zeros_like(x)
        for i in range(len(x)):
            total[i] = special.gammainc(2.5, x[i]) + special.i0e(x[:i]).sum() + special.ndtri(0.01 * (i + 1))
        return total

    x = np.linspace(0.1, 9, 20)
    check(looped, x)
    np.testing.assert_allclose(run(vmap(special.gammainc), x, x[::-1]), special.gammainc(x, x[::-1]), 1e-13)


def test_refusals():
    with pytest.raises(fusecl.UnsupportedError, match=r"special\.erf .* complex"):
        run(special.erf, np.array([1j]))
    with pytest.raises(fusecl.UnsupportedError, match=r"gammainc has no derivative with respect to `a`"):
        run(grad(lambda a: special.gammainc(a, 2.0)), 1.5)


ROWS = np.array(
    [[0, -40, -45], [1000, 1000, 3], [-np.inf] * 3, [np.inf, 1, 2], [np.nan, 1, 2], [-np.inf, -900, -901]]
)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 1)])
def test_sums_of_exponentials(dtype, axis):
    def sums(x):
        weights = np.array([0.5, -2, 0], dtype)
        return [
            *(f(x, axis) for f in (special.logsumexp, special.softmax, special.log_softmax)),
            special.logsumexp(x, axis, keepdims=True, b=0.5),
            special.logsumexp(x[:2], axis, weights),
            special.logsumexp(x[:2], axis, weights, return_sign=True),
        ]

    check_traced(sums, ROWS.astype(dtype))
    check_traced(sums, np.arange(6).reshape(2, 3).astype(dtype) / 2)


def test_logsumexp_keeps_small_terms_and_has_softmax_as_its_gradient():
    assert run(special.logsumexp, ROWS[0]) == pytest.approx(special.logsumexp(ROWS[0]), 1e-14, 0)
    np.testing.assert_allclose(run(grad(special.logsumexp), ROWS[1]), special.softmax(ROWS[1]))
    check_traced(
        lambda x: (special.logsumexp(x), special.logsumexp(x[:0]), special.logsumexp(x[0])), np.arange(3)
    )


@pytest.mark.parametrize("method", ["pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_normal_distribution(method, dtype):
    fixed = stats.norm(1, scale=3)

    def values(x, scale):
        return [
            getattr(stats.norm, method)(x),
            getattr(stats.norm, method)(x, 0.5, scale=scale),
            getattr(stats.norm(loc=x[3], scale=scale), method)(x),
            getattr(fixed, method)(x[x < 1]),
            getattr(stats.norm(2), method)(x[4]),
        ]

    x = np.array([-np.inf, -3, 0, 1e-5, 0.3, 1, 4, np.inf, np.nan], dtype)
    scale = np.array([[-1], [0], [0.75], [np.nan]], dtype)
    # SciPy rounds the quantiles of float32 to float32, and widens them again.
    wide = x.astype("f8") if method in ("ppf", "isf") else x
    assert_same(run(values, x, scale), values(wide, scale))


def test_a_frozen_distribution_refuses_other_methods():
    with pytest.raises(fusecl.UnsupportedError, match=r"norm\.moment"):
        run(lambda x: stats.norm(x).moment(2), ROWS)
