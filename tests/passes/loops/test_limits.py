"""Products and temporaries of slices that move with a loop's counter stop where the slices do."""

import numpy as np
import pytest
from hard_matrices import normal
from harness import check

import fusecl
from fusecl import fori_loop


def blocked(a):
    def step(block, a):
        start, end = 40 * block, 40 * block + 40
        a[start:, start:end] -= a[start:, :start] @ a[:start, start:end]
        a[end:, end:] -= a[end:, start:end] @ a[start:end, end:]
        return a

    return fori_loop(0, len(a) // 40, step, a)


def shrinking(a):
    def sweep(turn, a):
        def step(k, a):
            sums = a[k + turn :] @ a[k]
            a[k, k + turn :] += sums / (1 + abs(sums).max(initial=0))
            return a

        return fori_loop(0, len(a), step, a)

    return fori_loop(0, 2, sweep, a)


@pytest.mark.parametrize(("function", "n"), [(blocked, 330), (shrinking, 75)])
def test_they_are_limited_and_right(function, n):
    a = normal((n, n)) / n
    assert "step0" in fusecl.compile(function).lower(a).ir()
    check(function, a)


def test_a_product_stops_at_its_depth():
    assert "depth=step0 * 40" in fusecl.compile(blocked).lower(np.ones((330, 330))).ir()
