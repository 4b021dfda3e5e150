"""Writes the Chebyshev coefficients of `scipy.special`: `python tests/tracer/scipy/fit_series.py`."""

import textwrap
from pathlib import Path

import mpmath as mp

MODULE = Path(__file__).parents[3] / "tracer" / "scipy" / "special" / "coefficients.py"
NODES = 48
HEAD = '''\
"""Written by tests/tracer/scipy/fit_series.py, which defines each function that is fitted."""

# fmt: off
CHEBYSHEV: dict[str, tuple[float, float, tuple[float, ...]]] = {
'''


def erfcx(v):
    x = 4 / v - 4
    return mp.erfc(x) * mp.exp(x * x) / v


def erfinv_over_y(w):
    """At `w = -log(1 - y * y)`."""
    y = mp.sqrt(-mp.expm1(-w))
    log_tail = -w - mp.log1p(y)
    return mp.findroot(lambda x: mp.log(mp.erfc(x)) - log_tail, mp.sqrt(w)) / y


def hankel(order, part, v):
    """P and x Q in `J + iY = (P + iQ) exp(i phase) sqrt(2 / pi x)`, at `v = 1 / x**2`."""
    x = 1 / mp.sqrt(v)
    z = mp.hankel1(order, x) * mp.expjpi(mp.mpf(2 * order + 1) / 4) * mp.expj(-x) * mp.sqrt(mp.pi * x / 2)
    return z.real if part == "p" else z.imag * x


def of_square(function):
    return lambda v: function(mp.sqrt(v))


def of_inverse(function):
    return lambda v: function(1 / v)


def of_order(n):
    """The series are even or odd by the factor `x**n`. Those of Y and K leave out the logarithmic term."""

    def y(x):
        return (mp.bessely(n, x) - 2 / mp.pi * mp.log(x) * mp.besselj(n, x)) * x**n

    def k(x):
        return (mp.besselk(n, x) + (-1) ** n * mp.log(x) * mp.besseli(n, x)) * x**n

    return {
        f"j{n}": (0, 25, of_square(lambda x: mp.besselj(n, x) / x**n)),
        f"y{n}": (0, 25, of_square(y)),
        f"p{n}": (0, 0.04, lambda v: hankel(n, "p", v)),
        f"q{n}": (0, 0.04, lambda v: hankel(n, "q", v)),
        f"i{n}": (0, 4, of_square(lambda x: mp.besseli(n, x) / x**n)),
        f"k{n}": (0, 4, of_square(k)),
        f"i{n}e_near": (0, 8, lambda x: mp.besseli(n, x) * mp.exp(-x) * ((1 + x) / x) ** n),
        f"i{n}e_far": (0, 0.125, of_inverse(lambda x: mp.besseli(n, x) * mp.exp(-x) * mp.sqrt(x))),
        f"k{n}e_far": (0, 0.5, of_inverse(lambda x: mp.besselk(n, x) * mp.exp(x) * mp.sqrt(x))),
    }


FITS = {
    "erfcx": (0, 1, erfcx),
    "erfinv_centre": (0, 6.25, erfinv_over_y),
    "erfinv_tail": (0.9, 1.8, lambda u: erfinv_over_y(mp.exp(2 * u)) / mp.exp(u)),
    "erfinv_far_tail": (1.8, 3.31, lambda u: erfinv_over_y(mp.exp(2 * u)) / mp.exp(u)),
    "log_gamma": (-0.5, 0.5, lambda t: mp.loggamma(2 + t) / t),
    **of_order(0),
    **of_order(1),
}


def coefficients(low, high, function):
    """Of the interpolant at Chebyshev's nodes, without the terms that float64 cannot tell."""
    with mp.workdps(40):
        low, high = mp.mpf(low), mp.mpf(high)
        angles = [mp.pi * (k + 0.5) / NODES for k in range(NODES)]
        values = [function(low + (high - low) * (1 + mp.cos(angle)) / 2) for angle in angles]
        sums = [mp.fdot(values, [mp.cos(n * angle) for angle in angles]) for n in range(NODES)]
        terms = [float(total * (2 if n else 1) / NODES) for n, total in enumerate(sums)]
    count = 1 + max(n for n, term in enumerate(terms) if abs(term) > 2**-56 * max(map(abs, terms)))
    assert count < NODES - 4, "the series converges too slowly"
    return terms[:count]


def entry(name):
    low, high, _ = FITS[name]
    numbers = ", ".join(map(repr, coefficients(*FITS[name])))
    lines = textwrap.indent(textwrap.fill(f"{numbers},", 102), " " * 8)
    return f'    "{name}": ({low}, {high}, (\n{lines}\n    )),\n'


if __name__ == "__main__":
    MODULE.write_text(HEAD + "".join(map(entry, FITS)) + "}\n")
