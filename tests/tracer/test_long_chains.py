"""The work of compiling a chain grows in step with its length. Work is counted in calls, not timed."""

import cProfile
import pstats

import numpy as np
import pytest

import fusecl

X = np.arange(120, dtype="f4").reshape(10, 12)
SHAPES = [(6, 20), (8, 15), (10, 12), (4, 30)]


def views(x, k):
    return x[::-1, ::-1] if k % 2 else x.reshape(SHAPES[k // 2 % 4])


def copies(x, k):
    """A reshape of what is transposed and reversed is no view, and its index has divisions."""
    return (x.reshape(SHAPES[k // 3 % 4]), x.T, x[::-1])[k % 3]


def written_views(x, k):
    x = views(x, k)
    x[0, 1] += 1
    return x


def _work(step, length):
    def chain(x):
        for k in range(length):
            x = step(x, k)
        return x + 1

    compiled, profile = fusecl.compile(chain), cProfile.Profile()
    profile.runcall(compiled.lower, X)
    return chain, compiled, pstats.Stats(profile).total_calls


@pytest.mark.parametrize(("step", "length"), [(views, 400), (copies, 400), (written_views, 40)])
@pytest.mark.wide
def test_work_is_linear(step, length):
    _work(step, 4)
    *_, short = _work(step, length)
    chain, compiled, long = _work(step, length * 5 // 2)
    assert long < 2.75 * short
    np.testing.assert_array_equal(compiled(X.copy()), chain(X.copy()))
