"""Products that share their matrix or their halves, on both sides of the sizes at which they do."""

import numpy as np
import pytest
from hard_matrices import normal
from harness import check

import fusecl


def logistic_gradient(a, x, y):
    chances = 1 / (1 + np.exp(-(a @ x) / 30))
    return a.T @ (chances - y * x[0]), chances


PAIRS = {
    "apart": (lambda a, x, y: (y @ a, a @ x), True),
    "chained": (lambda a, x, y: (a @ x) @ a, True),
    "mapped": (logistic_gradient, True),
    "by way of a sum": (lambda a, x, y: (a @ x - (a @ x).mean()) @ a, False),
    "flipped": (lambda a, x, y: (a @ x)[::-1] @ a, False),
    "the other way": (lambda a, x, y: a @ (y @ a), False),
}


def has_loop(function, *args):
    return " for " in fusecl.compile(function).lower(*args).ir()


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.wide
def test_pairs(name):
    (function, is_paired), rows = PAIRS[name], 1021 if name == "chained" else 1022
    args = normal((rows, 515)), normal((515,), seed=1), normal((rows,), seed=2)
    assert has_loop(function, *args) == (is_paired and fusecl.default_device().kind == "cpu")
    assert not has_loop(function, args[0][:, :500], args[1][:500], args[2])
    check(function, *args)


@pytest.mark.parametrize(
    ("function", "shape", "is_mirrored"),
    [
        (lambda x: x.T @ x, (20_011, 60), True),
        (lambda x: x[1:] @ x[1:].mT, (3, 70, 256), True),
        (lambda x: x.T @ x, (255, 70), False),
        (lambda x: x[1:].T @ x[:-1], (300, 70), False),
    ],
)
def test_halves(function, shape, is_mirrored):
    x = normal(shape)
    assert ("upper" in fusecl.compile(function).lower(x).ir()) == is_mirrored
    check(function, x)
