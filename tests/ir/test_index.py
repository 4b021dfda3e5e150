"""Index expressions against plain integer arithmetic, at every value of their variables."""

import itertools
import random

import numpy as np
import pytest

from fusecl.ir.index import ZERO, Division, Var, flatten, recombine, unflatten


def value_of(expr, values):
    """As a kernel computes it: from its text, dividing only what is not negative."""
    for atom, _ in expr.terms:
        if isinstance(atom, Division):
            assert np.all(value_of(atom.numerator, values) >= 0)
    return eval(str(expr).replace("/", "//"), {}, values)


def random_expression(rng, variables, values, depth):
    """An expression, and its values."""
    if not depth:
        variable = rng.choice(variables)
        return variable.expr, values[variable.name]
    (a, x), (b, y) = (random_expression(rng, variables, values, rng.randrange(depth)) for _ in range(2))
    n, k = rng.choice([1, 2, 3, 4, 6, 8, 12]), rng.randrange(-9, 10)
    return rng.choice(
        [
            (a * n + b, x * n + y),
            (a - b * n + k, x - y * n + k),
            ((a + k) // n, (x + k) // n),
            ((a * k + b) // n, (x * k + y) // n),
            ((a * k + b) % n, (x * k + y) % n),
            (a // n * n + a % n + b, x + y),
        ]
    )


@pytest.mark.parametrize("seed", range(8))
def test_random_expressions(seed):
    rng = random.Random(seed)
    for _ in range(100):
        variables = [Var(name, rng.choice([1, 2, 4, 7, 24]), rng.choice([0, 0, -3, 2])) for name in "ijk"]
        grid = np.meshgrid(*(np.arange(v.low, v.high + 1) for v in variables))
        values = dict(zip("ijk", grid, strict=True))
        expr, expected = random_expression(rng, variables, values, 5)
        for form in (expr, recombine(expr)):
            assert np.all(value_of(form, values) == expected), form
            assert form.low <= expected.min() and expected.max() <= form.high, form

        j = variables[1]
        mirrored = expr.substitute({j: j.expr * -1 + j.low + j.high})
        assert np.all(value_of(mirrored, values) == expected[::-1]), expr
        if (stride := expr.stride(j)) is not None:
            assert np.all(np.diff(expected, axis=0) == stride), expr


@pytest.mark.parametrize("shape", list(itertools.product([1, 2, 6], repeat=3)))
def test_unflatten_is_numpys_and_flatten_undoes_it(shape):
    position = Var("p", int(np.prod(shape)))
    index, places = unflatten(position.expr, shape), np.arange(position.extent)
    for expr, expected in zip(index, np.unravel_index(places, shape), strict=True):
        assert np.all(value_of(expr, {"p": places}) == expected)
    assert flatten(index, shape) == position.expr


def test_ranges_cancel_divisions():
    block, lane = Var("block", 5).expr, Var("lane", 16).expr
    channel = block * 16 + lane
    assert (channel // 16, channel % 16) == (block, lane)
    assert channel // 4 == block * 4 + lane // 4
    assert channel // 80 == ZERO


def test_text():
    i, j = Var("i", 9).expr, Var("j", 9).expr
    assert [str(e) for e in (ZERO, j + i * 9 - 1, i * -1, (i + j) // 4)] == [
        "0",
        "i * 9 + j - 1",
        "-i",
        "((i + j) / 4)",
    ]


def test_a_remainder_is_not_recombined_as_a_quotient():
    """A tile's rows and columns, split into the axes of a convolution and put together as an address."""

    def address(item, step):
        row, column = step * 16 + item // 64 + 12, item % 64
        along_rows = row // 20 * 500 + row // 5 % 4 * 100 + row % 5 * 20
        return along_rows + column // 20 * 100 + column // 10 % 2 * 20 + column % 10

    item, step = np.indices((256, 4))
    expr = recombine(address(Var("i", 256).expr, Var("t", 4).expr))
    assert np.array_equal(value_of(expr, {"i": item, "t": step}), address(item, step))
