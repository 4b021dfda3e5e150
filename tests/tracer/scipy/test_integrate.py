import numpy as np
import pytest
from harness import check, check_traced
from interpreted import run
from scipy.integrate import cumulative_trapezoid, trapezoid

Y = np.arange(12).reshape(3, 4) % 5


@pytest.mark.parametrize("rule", [trapezoid, cumulative_trapezoid])
@pytest.mark.parametrize("dtype", ["i4", "f4", "f8", "c8"])
def test_rules(rule, dtype):
    def areas(y, x):
        return rule(y), rule(y, dx=0.5, axis=0), rule(y, x), rule(y, x[1]), rule(y, x[:, 0], axis=0)

    check_traced(areas, Y.astype(dtype), np.arange(12.0).reshape(3, 4) ** 2)


def test_an_initial_zero():
    check(lambda y: cumulative_trapezoid(y, initial=0), Y.astype("f4"))


def test_bad_input():
    with pytest.raises(ValueError, match="initial"):
        run(lambda y: cumulative_trapezoid(y, initial=1), Y)
    with pytest.raises(ValueError, match="does not fit"):
        run(lambda y: cumulative_trapezoid(y, y[:, 0]), Y)
