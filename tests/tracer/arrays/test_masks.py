"""`x[mask]` for a mask that is known only when the function runs."""

import numpy as np
import pytest
from harness import check
from interpreted import run


def data():
    return (np.arange(35, dtype=np.float32).reshape(5, 7) * 5 % 13) - 6


def test_masked_assignment():
    def program(x, y):
        x[x < -4] = 0
        x[x > 3] *= 2
        x[y > 0] = np.sqrt(y[y > 0]) + x[y > 0]
        y[x[:, 0] == 0] = x[1]
        y[:, x[0] > 0] -= 1
        y.T[1:][x.T[1:] < 0] = y.max()

    check(program, data(), data()[::-1].copy())


def test_reductions_of_a_selection():
    def program(x):
        some = x[x > 0]
        return some.sum(), some.mean(), some.std(), some.min(), some.size, (some > 3).any(), x[x > 99].sum()

    check(program, data())


def test_selected_rows_keep_their_other_axes():
    def program(x):
        rows = x[x[:, 0] > -3]
        return rows.mean(axis=0), np.linalg.norm(rows, axis=1).max(), (rows[:, 1:] * x[0, 1:]).sum(0)

    check(program, data())


def test_elements_that_are_not_selected_never_count():
    def program(x, table):
        index = x.astype(np.int64)
        valid = (index >= 0) & (index < len(table))
        return np.log(x[x > 0]).sum(), (1 / x[x != 0]).max(), table[index[valid]].sum()

    check(program, data(), np.arange(3.0))


def test_the_extreme_of_nothing_raises():
    with pytest.raises(ValueError, match="selects nothing"):
        run(lambda x: x[x > 99].max(), data())


@pytest.mark.parametrize(
    "program",
    [
        lambda x: x[x > 0],
        lambda x: {"kept": x[x > 0] * 2},
        lambda x: len(x[x > 0]),
        lambda x: x[x > 0][0],
        lambda x: np.sort(x[x > 0]).sum(),
        lambda x: np.nonzero(x),
        lambda x: np.argwhere(x),
    ],
)
def test_a_shape_may_depend_on_data(program):
    check(program, data())


@pytest.mark.parametrize(
    "program",
    [
        lambda x: (x[x > 0] + x[x < 9]).sum(),
        lambda x: (x[x > 0] + np.arange(3)).sum(),
        lambda x: x.__setitem__(x > 0, np.arange(3)),
    ],
)
def test_counts_that_must_agree_are_checked(program):
    with pytest.raises(ValueError, match=rf"test_masks.py:{program.__code__.co_firstlineno}: .*must agree"):
        run(program, data())


def test_negative_exponents_that_the_mask_drops_do_not_raise():
    def powers(a):
        guarded = np.power(2, a, where=a >= 0, out=np.zeros_like(a))
        a[a >= 0] = 3 ** a[a >= 0]
        return guarded, (2 ** a[a[:, 0] > 0]).sum()

    check(powers, np.array([[-1, 2], [1, 0]]))
    with pytest.raises(ValueError, match="negative integer powers"):
        run(lambda a: (2 ** a[a < 2]).sum(), np.array([-1, 2]))
