"""Arrays whose length a loop or a branch changes."""

import numpy as np
import pytest
from harness import assert_same
from padding import Interpreted
from python_checks import collected

import fusecl

VECTORS = [np.array(x) for x in ([2.0, -1, 0.5, 9, 4, -3], [-2.0, -1, -4, 1, -9, -3], [7.0], [0.0, 1])]

PROGRAMS = []
ragged = collected(PROGRAMS)
GUARDED = []
"""These compare the length of their argument with a number, so short ones get another trace."""
guarded = collected(GUARDED)


@ragged
def clips_outliers(x):
    before = -1
    while before != len(x):
        before = len(x)
        x = x[abs(x - x.mean()) <= 1.3 * x.std()]
    return x, before


@ragged
def loses_particles(x):
    x = x[x < 9]
    places, speeds, steps = np.outer(x, [1, 0.5]), x + 0.75, 0
    while len(places) > 1:
        places = places + speeds[:, None]
        is_inside = abs(places).max(axis=1) < 8
        places, speeds, steps = places[is_inside], speeds[is_inside], steps + 1
    return places, speeds, steps


@ragged
def chooses_between_selections(x):
    low, high = np.sort(x[x < 0]), np.sort(x[x > 0])
    return high if x.sum() > 0 else low


@ragged
def returns_early(x):
    large = x[x > 3]
    if not len(large):
        return np.zeros(0)
    return large - large.max()


@ragged
def trims_inside_a_loop(x):
    means = np.zeros_like(x)
    for i in range(len(x)):
        near = x[abs(x - x[i]) < 4]
        if len(near) > 2:
            near = np.sort(near)[1:-1]
        means[i] = near.mean()
    return means


@ragged
def drops_both_ends(x):
    while abs(x).sum() > 5:
        x = x[x < x.max()][1:]
    return x


@ragged
def filters_in_many_steps(x):
    for step in range(100):
        x = x[x < 10 - step / 12]
        x += 0.01
    return x


@guarded
def writes_before_it_filters(x):
    y = x.copy()
    while len(y) > 1:
        y += 0.75
        y = y[y < 9]
    return y


@ragged
def keeps_one_side_of_the_peak(x):
    peak = np.argmax(x)
    return x[:peak] if peak > len(x) // 2 else x[peak + 1 :]


@guarded
def cuts_at_the_peak(x):
    while len(x) > 1:
        x = x[: np.argmax(x)]
    return x


@guarded
def deletes_the_worst(x):
    while len(x) > 1 and x.std() > 2:
        x = np.delete(x, np.argmax(abs(x - x.mean())))
    return x


@ragged
def chooses_between_fixed_lengths(x):
    table = np.arange(3)
    return table[table > 0] if x.sum() > 0 else table


@ragged
def thins_out_backwards(x):
    x = x[x < 9][::-2]
    while abs(x).sum() > 3:
        x = x[x < x.max()]
    return x


@guarded
def keeps_what_fills_no_block(x):
    x = x[x < 9]
    return x[: len(x) % 4] if x.sum() > 0 else x


def checked_at_all_lengths(program, dynamic=True):
    compiled = fusecl.compile(program, dynamic=dynamic)
    for x in VECTORS:
        assert_same(compiled(x), program(x))
    return compiled


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("program", PROGRAMS + GUARDED)
def test_as_padded(program, dynamic, monkeypatch):
    monkeypatch.setattr("fusecl.inspection.lowered.built", Interpreted)
    monkeypatch.setattr("fusecl.passes.sizes.bounds._ROOMY", 2**9)
    checked_at_all_lengths(program, dynamic)


@pytest.mark.wide
@pytest.mark.parametrize("program", PROGRAMS)
def test_one_plan_serves_all_lengths(program):
    assert checked_at_all_lengths(program).cache_info().builds == 1


@pytest.mark.wide
@pytest.mark.parametrize("program", GUARDED)
def test_on_the_device(program):
    checked_at_all_lengths(program)


@pytest.mark.parametrize("part", [lambda x: x[x > 0], lambda x: x[1:]])
def test_a_write_that_may_reach_the_source_is_refused(part):
    def program(x):
        y = part(x) if x.sum() > 0 else x
        y += 1
        return x

    with pytest.raises(fusecl.UnsupportedError, match="may or may not have changed"):
        fusecl.compile(program)(VECTORS[0].copy())


def test_a_write_that_a_later_step_may_read_under_another_name_is_refused():
    def program(x):
        first = y = x[x > 0]
        total = 0.0
        while len(y) > 1:
            total += first.sum()
            y += 0.75
            y = y[y < 9]
        return total

    with pytest.raises(fusecl.UnsupportedError, match="may or may not have changed"):
        fusecl.compile(program)(VECTORS[0])


def test_an_array_that_grows_is_refused():
    def program(x):
        y = x[x > 0]
        while y.sum() < 99:
            y = np.append(y, 1)
        return y

    with pytest.raises(fusecl.TracedValueError, match="length that `y` could have changes with each step"):
        fusecl.compile(program)(VECTORS[0])


def test_a_count_cannot_leave_a_functional_branch():
    with pytest.raises(fusecl.UnsupportedError, match=r"a length that the data decide .* is needed outside"):
        fusecl.compile(lambda x: fusecl.cond(x[0] > 0, lambda: x[x > 0], lambda: x[x < 0]))(VECTORS[0])
