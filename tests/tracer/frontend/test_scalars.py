"""`math`, `cmath` and the built-in functions give and raise on traced values what they do in Python."""

import cmath
import math

import numpy as np
import pytest
from harness import assert_same
from interpreted import run
from scipy import special

import fusecl

REALS = [0.0, -0.5, 0.5, 1.0, -1.0, 2.5, -3.5, 800.0, math.inf, math.nan]
UNARY = "sqrt log log2 log10 log1p exp exp2 expm1 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
OTHER_UNARY = "cbrt fabs degrees radians isnan isinf isfinite floor ceil trunc erf erfc modf frexp"
PAIRS = [(2.0, 3.0), (-2.0, 0.5), (0.0, -1.0), (5.5, -2.0), (math.nan, 1.0), (1.0, math.nan), (1e200, 2.0)]


def assert_as_in_python(function, *args):
    def program(*args):
        result = function(*args)
        return result, [isinstance(result, cls) for cls in (bool, int, float, complex, np.generic)]

    try:
        expected = program(*args)
    except (ValueError, OverflowError, ZeroDivisionError) as error:
        with pytest.raises(type(error)):
            run(program, *args)
    else:
        assert_same(run(program, *args), expected)


@pytest.mark.parametrize(
    "function", [*(getattr(math, x) for x in f"{UNARY} {OTHER_UNARY}".split()), int, float, bool, round, abs]
)
def test_of_one_real(function):
    for x in REALS:
        assert_as_in_python(function, x)
    assert_as_in_python(function, np.float64(0.75) if function is math.trunc else np.float32(0.75))


@pytest.mark.parametrize("function", [math.gamma, math.lgamma])
def test_the_poles_and_the_range_of_gamma(function):
    for x in [*REALS, -0.0, -math.inf, -1e300, -200.5, 1e-310, -1e-310, 171.6, 171.7, 1e308]:
        assert_as_in_python(function, x)


def test_special_functions_on_the_device():
    def each(xs):
        out = np.zeros((3, len(xs)))
        for i, x in enumerate(xs):
            out[0, i], out[1, i], out[2, i] = math.gamma(x), math.lgamma(x), math.erfc(x)
        return out

    xs = np.array([*range(1, 24), 0.5, -0.5, -3.25, -3 + 1e-9, -160.5, 1e-300, 26.2, 171.6, math.inf])
    compiled = fusecl.compile(each)
    np.testing.assert_allclose(compiled(xs), each(xs), rtol=1e-13)
    assert compiled(xs)[0, :23].tolist() == [math.factorial(k) for k in range(23)]
    for x, error in [(-2, ValueError), (172, OverflowError)]:
        with pytest.raises(error):
            compiled(np.full_like(xs, x))


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (math.erfc, lambda x: -2 / math.sqrt(math.pi) * math.exp(-x * x)),
        (math.gamma, lambda x: math.gamma(x) * special.digamma(x)),
        (math.lgamma, special.digamma),
    ],
)
def test_the_slopes_of_special_functions(function, slope):
    for x in np.array([1e-100, 0.3, 1, 5, 150.5, -0.5, -7.25]):
        np.testing.assert_allclose(run(fusecl.grad(lambda x: function(x)), x), slope(x), rtol=1e-13)


@pytest.mark.parametrize(
    "function",
    [math.pow, math.atan2, math.hypot, math.fmod, math.copysign, math.isclose, math.log, min, max, complex],
)
def test_of_two_reals(function):
    for x, y in PAIRS[: 4 if function is math.log else None]:
        assert_as_in_python(function, x, y)


@pytest.mark.parametrize(
    "name", [*(x for x in UNARY.split() if hasattr(cmath, x)), "phase", "polar", "isnan"]
)
def test_of_a_complex_number(name):
    for z in (0.5 - 2j, -1.5 + 0.25j, 0j, -4.0):
        assert_as_in_python(getattr(cmath, name), z)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: divmod(a, b),
        lambda a, b: a / b,
        lambda a, b: math.gcd(a, b) + math.lcm(a, b),
        lambda a, b: math.isqrt(a * 3037000499**2 // 12),
        lambda a, b: math.factorial(a),
        lambda a, b: max(a, b, 2) - min([a, b]),
        lambda a, b: 2 ** -abs(a % 7 + 1),
    ],
)
def test_of_integers(function):
    for a, b in [(1, 5), (-1, 4), (0, -3), (1, 0)]:
        assert_as_in_python(lambda a, b: function(int(a), int(b)), np.int32(a), np.int32(b))


@pytest.mark.parametrize("function", [sum, min, max, any, all, math.prod, math.fsum])
@pytest.mark.parametrize(
    "values", [[3.0, math.nan, -1], [math.nan, 2, 1], np.uint8([200, 100, 0]), [True, True]]
)
def test_of_an_array(function, values):
    with np.errstate(all="ignore"):
        assert_same(run(lambda x: function(x), np.array(values)), function(np.array(values)))
