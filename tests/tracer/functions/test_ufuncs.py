import functools
import itertools
import operator

import numpy as np
import pytest
from harness import check, check_traced
from interpreted import run, traced

from fusecl.tracer.dispatch import IMPLEMENTATIONS
from fusecl.tracer.functions.ufunc_calls import ELEMENTWISE

DTYPES = ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16")
FLOATS = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.5, -3.0, 7.0, np.inf, -np.inf, np.nan]
BINARY = [ufunc for ufunc in ELEMENTWISE if (ufunc.nin, ufunc.nout) == (2, 1)]
WRONG_ALONG_ROWS = (np.arctan2, np.power)
"""With AVX-512, NumPy's own `reduce` of these skips elements along the last axis."""
by_name = {"ids": lambda ufunc: ufunc.__name__}


def special(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        return np.array([complex(x, y) for x in FLOATS[::2] for y in (0, -2, np.inf, np.nan)], dtype)
    if dtype.kind == "f":
        return np.array([*FLOATS, np.finfo(dtype).smallest_subnormal * 5, 60000], dtype)
    return np.array([0, 1, 2, 3, 6, 100, -1, -7, -128]).astype(dtype)


def test_every_numeric_ufunc_is_implemented():
    ufuncs = {value for value in vars(np).values() if isinstance(value, np.ufunc)}
    assert ufuncs - set(IMPLEMENTATIONS) == {np.isnat}


@pytest.mark.parametrize("ufunc", ELEMENTWISE, **by_name)
def test_special_values_in_every_dtype(cases, ufunc):
    for dtype in DTYPES:
        x = special(dtype)
        y = special("i4" if ufunc is np.ldexp else dtype)[:, None]
        if x.dtype.kind in "biu" and ufunc is np.reciprocal:
            x = x[1:2] if dtype == "?" else x[1:]
        if x.dtype.kind == "i" and ufunc is np.power:
            y = y[:6]
        cases.agrees(ufunc, *(x, y)[: ufunc.nin])


@pytest.mark.parametrize("ufunc", [np.add, np.divide, np.less, np.logical_and, np.fmax, np.divmod], **by_name)
def test_promotion(cases, ufunc):
    for left, right in itertools.product(DTYPES, DTYPES):
        cases.agrees(ufunc, special(left)[:4, None], special(right)[-4:])
    for dtype, number in itertools.product(DTYPES, (True, 3, -3, 300, 2**40, 1.5, 2j, np.int8(3))):
        cases.agrees(lambda x, number=number: (ufunc(x, number), ufunc(number, x)), special(dtype))
    for dtype in DTYPES:
        cases.agrees(ufunc, special(dtype), 1.5)


@pytest.mark.parametrize("compare", [operator.lt, operator.ge, operator.eq, operator.ne])
def test_integers_compare_exactly(compare):
    signed, unsigned = np.array([-1, 0, 2**63 - 1, 2**62 + 1]), np.array([[2**64 - 1], [0], [2**62]], "u8")
    check(lambda a, b: (compare(a, b), compare(b, a)), signed, unsigned)
    for x, n in itertools.product((signed, unsigned, special("i1")), (-1, 128, 2**63, 2**70, -(2**70))):
        check_traced(lambda x, n=n: (compare(x, n), compare(n, x)), x)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 7, 20, -1, -2, -3, 0.5, 1.5, -0.5, -1.5, 2.0, 0.3, np.inf])
def test_constant_powers(cases, exponent):
    for dtype in ("i1", "u8", "f2", "f4", "f8"):
        x = special(dtype)
        # Whether NumPy itself takes a square root here depends on its version.
        x = x[x != -np.inf] if exponent == 0.5 else x
        cases.agrees(lambda x: x**exponent, x)
    cases.agrees(lambda z: z**exponent, np.array([1 + 2j, -3, 0.5j], "c8"))


def test_small_powers_need_no_power_primitive():
    graph = traced(lambda x: x**2 + x**-1.5 + x**0.5 + x**-3, special("f4")).graph
    assert "power" not in {node.op for node in graph.nodes}


def test_bools_use_bitwise_primitives():
    graph = traced(lambda x: (x + x, x * x, np.maximum(x, x), np.minimum(x, x)), special("?")).graph
    assert {node.op for node in graph.nodes} == {"bitwise_or", "bitwise_and"}


@pytest.mark.parametrize("ufunc", [np.sign, np.fmax, np.modf, np.heaviside, np.square, np.fabs], **by_name)
def test_signs_of_zeros(ufunc):
    args = (np.array(FLOATS[:-1], "f4"),) * ufunc.nin
    np.testing.assert_array_equal(np.signbit(run(ufunc, *args)), np.signbit(ufunc(*args)))


@pytest.mark.parametrize("ufunc", [ufunc for ufunc in BINARY if ufunc is not np.ldexp], **by_name)
def test_folds(cases, ufunc):
    axis = 0 if ufunc in WRONG_ALONG_ROWS else 1
    for dtype in ("?", "i1", "u4", "f4", "f8"):
        x = np.array([[3, 1, 2], [2, 0, 1], [1, 2, 2]], dtype)
        for fold in (
            lambda x: (ufunc.reduce(x), ufunc.reduce(x, axis, keepdims=True, initial=1)),
            lambda x: ufunc.reduce(x, None),
            lambda x: ufunc.reduce(x[:0]),
            lambda x: ufunc.reduce(x, axis, where=x != 2, initial=1),
            lambda x: ufunc.accumulate(x, 1),
            lambda x: ufunc.reduceat(x, [0, 2, 1]),
            lambda x: ufunc.outer(x, x[0]),
        ):
            cases.agrees(fold, x)


@pytest.mark.parametrize("ufunc", WRONG_ALONG_ROWS, **by_name)
def test_folds_along_rows_go_in_order(ufunc):
    x = np.array([[3, 1.5, 2], [2, 0.5, 3]])
    np.testing.assert_allclose(run(lambda x: ufunc.reduce(x, 1), x), functools.reduce(ufunc, x.T), 1e-12)


@pytest.mark.parametrize("ufunc", [np.fmax, np.fmin, np.maximum, np.logaddexp, np.logaddexp2], **by_name)
def test_folds_of_special_values(ufunc):
    x = np.array(list(itertools.product([np.nan, np.inf, -np.inf, 1, 900], repeat=3)), "f4")
    check_traced(lambda x: (ufunc.reduce(x, 1), ufunc.accumulate(x, 1)), x)


@pytest.mark.parametrize(
    "expression",
    [
        "np.add(a, b, out=a)",
        "np.add(v, w, m)",
        "np.multiply(m, v, out=m, where=mask)",
        "np.sqrt(abs(m), out=m[::-1], casting='unsafe')",
        "np.add(a, 1.5, out=a)",
        "np.add(a, b, dtype='f4')",
        "np.add(a, b, dtype='i2', casting='unsafe')",
        "np.add(a, 1, casting='no')",
        "np.add(a, b, signature='dd->d')",
        "np.divmod(a, 3, out=(a, b))",
        "np.add(s, s), np.add(e, u), np.add(v, [1, 2, 3, 4]), np.add([s, s, s], u)",
        "poke(np.positive(a)), poke(np.floor(a)), poke(a**1)",
        "np.add.at(u, idx, v)",
        "np.add.at(m, (idx, idx), 1)",
        "np.maximum.at(v, idx, 200), np.add.at(idx, [0, 0, 1], abs(u) / 2)",
        "np.negative.at(v, idx), np.fmax.at(m, (idx, idx), w), np.floor_divide.at(n, idx, 2)",
        "np.subtract.at(m, [0, 0, 2], v)",
        "np.maximum.at(u, idx, v), np.multiply.at(w, idx, v)",
        "np.add.reduce(m, out=v)",
    ],
)
def test_options(cases, expression):
    cases.sweep(expression)


@pytest.mark.parametrize(
    "expression",
    [
        "m + n",
        "np.add(m, m, out=v)",
        "np.add(v, v, out=v, where=mask)",
        "np.add(v, v, out=v, where=w)",
        "idx**-1",
    ],
)
def test_mistakes(cases, expression):
    cases.refused(expression)


@pytest.mark.parametrize(
    "ufunc",
    [np.sign, np.fmin, np.logaddexp, np.heaviside, np.isfinite, np.modf, np.frexp, np.logical_xor],
    **by_name,
)
def test_compositions_on_the_device(ufunc):
    x = np.array(FLOATS, "f4")
    check(ufunc, *(x, x[:, None])[: ufunc.nin])
