"""Numbers of the state that the host computes are the ones that a kernel would give."""

import math
import types

import numpy as np
import pytest

import fusecl
from fusecl import compile


def tick(clock, dt):
    clock.t += dt
    clock.left = 2.0 * (clock.left - dt * clock.t)
    clock.steps += 1
    return clock.t, clock.left, clock.steps


def tick_quietly(clock, dt):
    tick(clock, dt)


def new_clock(steps=0):
    return types.SimpleNamespace(t=0.1, left=-0.0, steps=steps)


def test_they_are_pythons_and_need_no_kernel():
    compiled, ours, theirs = compile(tick_quietly), new_clock(), new_clock()
    for dt in (0.0, 0.2, 1e-300, 1e308, 1e308, -math.inf):
        compiled(ours, dt)
        tick_quietly(theirs, dt)
        assert repr(ours) == repr(theirs)
    assert not compiled.lower(ours, 0.1)._traced.outputs


@pytest.mark.parametrize("float64", ["keep", "demote"])
def test_a_number_that_is_stored_and_returned_is_the_same(float64):
    compiled, clock = compile(tick, float64=float64), new_clock(2**63 - 2)
    for _ in range(3):
        assert compiled(clock, 0.2) == (clock.t, clock.left, clock.steps)


@pytest.mark.parametrize("place", [np.asarray, fusecl.to_device])
def test_a_failed_call_stores_none(place):
    def step(clock, x, i):
        clock.t += 1.0
        return x[i]

    clock = new_clock()
    with pytest.raises(IndexError):
        compile(step)(clock, place(np.ones(3, np.float32)), np.int64(3))
    assert clock.t == 0.1
