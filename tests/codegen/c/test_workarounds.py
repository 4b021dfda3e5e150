"""What each workaround is for. Sizes of 1 and 64 give scalar code and vector code."""

import functools

import numpy as np
import pytest
from targets import device_like

import fusecl

both_widths = pytest.mark.parametrize("size", [1, 64])


@functools.cache
def _driver():
    """The default device as itself, since `--schedules` hides which driver it has."""
    return fusecl.Device(fusecl.default_device()._device)


def _assert_exact(function, *args):
    with np.errstate(all="ignore"):
        expected = function(*args)
    np.testing.assert_array_equal(fusecl.compile(function, device=_driver())(*args), expected, strict=True)


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8"])
@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: ~np.maximum(a, b),
        lambda a, b: np.array(-1).astype(a.dtype) - np.minimum(a, b),
        lambda a, b: np.maximum(-a - 1, b),
        lambda a, b: ~np.where(a > b, a, b),
    ],
)
def test_the_complement_of_an_extreme(function, dtype):
    _assert_exact(function, np.array([85, 63, 51], dtype), np.array([1, 70, 2], dtype))


@both_widths
@pytest.mark.parametrize("function", [lambda a: -a >> 31, lambda a: a * -1 // 7, lambda a: (0 - a) >> 40])
def test_the_sign_of_the_least_integer_negated(function, size):
    _assert_exact(function, np.full(size, -(2**31), "i4"))


@both_widths
def test_a_float_made_whole_loses_the_sign_of_zero(size):
    _assert_exact(lambda x: 1 / x.astype("i4").astype("f4"), np.full(size, -0.5, "f4"))


@both_widths
def test_zero_over_an_integer_that_is_zero(size):
    _assert_exact(lambda n: 0 / n.astype("f4"), np.zeros(size, "i4"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_ldexp_rounds_a_denormal_once(dtype):
    x = np.random.default_rng(0).normal(size=1023).astype(dtype)
    _assert_exact(lambda x, n: np.ldexp(x, n), x, np.finfo(dtype).minexp - np.arange(1023, dtype="i4") % 8)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_huge_angle_leaves_its_neighbours_alone(dtype):
    def waves(x):
        return np.sin(x), np.cos(x), np.tan(x)

    x = np.resize(np.array([1e-4, np.finfo(dtype).max, 0.004, np.inf, 1e-6, np.nan, 3e4], dtype), 64)
    with np.errstate(invalid="ignore"):
        expected = waves(x)
    np.testing.assert_allclose(fusecl.compile(waves, device=_driver())(x), expected, 4 * np.finfo(dtype).eps)


@both_widths
def test_the_largest_exponential_is_finite(size):
    _assert_exact(lambda x: np.isfinite(np.exp(x)), np.full(size, np.log(np.finfo("f8").max)))


def _exact_points(dtype):
    """Functions with their arguments, and results that the dtype holds or that are correctly rounded."""
    info = np.finfo(dtype)
    twos = np.arange(info.minexp, info.maxexp)
    tens = np.arange(int(np.log10(float(info.tiny))), int(np.log10(float(info.max))) + 1)
    roots, cube_roots = (np.arange(1, min(2 ** ((info.nmant + 1) / n), 5000)) for n in (2, 3))
    bases, counts = np.mgrid[2:40, 0:54].reshape(2, -1).astype("f8")
    bases, counts = (x[counts * np.log2(bases) <= info.nmant] for x in (bases, counts))
    powers = np.array([int(base) ** int(count) for base, count in zip(bases, counts, strict=True)], "f8")
    return {
        "log2": (np.log2, [np.ldexp(1.0, twos)], twos),
        "log10": (np.log10, [[float(f"1e{k}") for k in tens]], tens),
        "exp2": (np.exp2, [twos], np.ldexp(1.0, twos)),
        "two to a power": (lambda k: 2.0**k, [twos], np.ldexp(1.0, twos)),
        "there and back": (lambda k: np.ceil(np.log2(2.0**k)), [twos], twos),
        "power": (np.power, [bases, counts], powers),
        "power of a negative": (np.power, [-bases, counts], powers * (-1) ** counts),
        "power of a fraction": (np.power, [1.5 + counts[:6] * 0, counts[:6]], 1.5 ** counts[:6]),
        "power of a half": (np.power, [roots**2, roots * 0 + 0.5], roots),
        "sqrt": (np.sqrt, [roots**2 / 16], roots / 4),
        "cbrt": (np.cbrt, [-(cube_roots**3) / 8], -cube_roots / 2),
        "hypot": (np.hypot, [cube_roots * 3, cube_roots * 4], cube_roots * 5),
    }


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("step", [1, 3], ids=["side by side", "apart"])
@pytest.mark.parametrize("kind", ["native", "gpu"])
@pytest.mark.wide
def test_functions_are_exact_where_their_result_is_a_float(kind, dtype, step):
    points = _exact_points(dtype)

    def evaluate(arguments):
        return {name: points[name][0](*(x[::step] for x in own)) for name, own in arguments.items()}

    arguments = {
        name: [np.repeat(np.array(x, dtype), step) for x in point[1]] for name, point in points.items()
    }
    results = fusecl.compile(evaluate, device=device_like(kind))(arguments)
    wrong = {name: int(np.sum(results[name] != point[2].astype(dtype))) for name, point in points.items()}
    assert wrong == dict.fromkeys(points, 0)


@pytest.mark.parametrize(("dtype", "digits"), [("f4", 5), ("f8", 14)])
def test_logarithms_beside_a_power_stay_on_their_side(dtype, digits):
    tens, twos = np.arange(1, digits + 1), np.arange(1, 3 * digits)
    below = fusecl.compile(lambda x: np.floor(np.log10(x)))((10**tens - 1).astype(dtype))
    above = fusecl.compile(lambda x: np.ceil(np.log2(x)))((2**twos + 1).astype(dtype))
    assert (below.tolist(), above.tolist()) == ((tens - 1).tolist(), (twos + 1).tolist())


@both_widths
@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: np.fmod(abs(a), b),
        lambda a, b: -a < b,
        lambda a, b: a + a == 0,
        lambda a, b: b // np.maximum(a, 0),
        lambda a, b: b // np.where(a > 0, a, 0),
        lambda a, b: (a < b).astype("i2").view("f2"),
        lambda a, b: (b * 0 + 0.5).astype("f2").view("i2") & 1,
    ],
)
def test_sixteen_bit_arithmetic(function, size):
    _assert_exact(function, np.full(size, -(2**15), "i2"), np.full(size, 2**15 - 1, "i2"))


@both_widths
@pytest.mark.parametrize("dtype", ["i4", "i8"])
@pytest.mark.parametrize("absolute", [abs, lambda a: np.where(a < 0, -a, a), lambda a: np.maximum(a, -a)])
def test_the_least_integer_stays_negative_as_an_absolute_value(absolute, dtype, size):
    least, most = (np.full(size, bound, dtype) for bound in (np.iinfo(dtype).min, np.iinfo(dtype).max))
    _assert_exact(lambda a, b: np.fmod(absolute(a), b), least, most)


@both_widths
def test_an_unsigned_integer_that_is_widened_and_shifted(size):
    _assert_exact(lambda a: a.astype("i8") << 3, np.full(size, 2**32 - 1, "u4"))


def test_steps_that_meet_stay_in_order():
    def double(c, y, lower, upper):
        c = c.copy()
        for i in range(lower, upper):
            _ = y[i]  # Its check is what draws the vectoriser in.
            c[0, i * i % 4] += c[0, i * i % 4]
        return c

    c = np.arange(1, 253, dtype=np.int32).reshape(63, 4)
    arguments = c, c[:, 0].copy(), np.int64(4), np.int64(32)
    np.testing.assert_array_equal(fusecl.compile(double)(*arguments), double(*arguments))


@pytest.mark.parametrize("is_swap", [True, False], ids=["swap", "delay line"])
def test_numbers_that_change_places_in_each_step(is_swap):
    def move(a, b, table, start):
        rows = np.zeros((len(a), 64))
        for k in range(len(a)):
            x, y, z, row = a[k], b[k], a[k] + 1, start.copy()
            for i in range(1, 300):
                row[i % 8] = table[(i ^ 1) % 8]
                x, y, z = (y, x, z) if is_swap else (y, z, table[i % 8])
            a[k], b[k], rows[k] = x + z, y, row
        return rows

    a = np.arange(44.0)
    fusecl.testing.assert_matches_numpy(move, a, -a, np.arange(8.0), np.ones(64))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_tanh_is_accurate_and_reaches_one(dtype):
    limits, tanh = np.finfo(dtype), fusecl.compile(np.tanh)
    x = np.concatenate([np.linspace(-21, 21, 100_001), np.geomspace(limits.tiny, 1, 1000)]).astype(dtype)
    exact = np.tanh(x.astype(np.longdouble))
    assert np.all(abs(tanh(x) - exact) <= 3 * np.spacing(abs(exact).astype(dtype)))
    ends = np.array([0, -0.0, 25, -limits.max, np.inf, -np.inf, np.nan] * 5, dtype)
    np.testing.assert_array_equal(tanh(ends), np.tanh(ends))
    assert np.signbit(tanh(ends)[1::7]).all()
