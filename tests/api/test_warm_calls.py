"""A call that finds its trace at once still checks all that the first one did."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusecl
from fusecl.arguments import Call, quick_call

X = np.arange(6, dtype=np.float32)


class Particle:
    def __init__(self):
        self.position, self.velocity, self.time = X.copy(), X + 1, 0.0

    def step(self, force, dt):
        self.velocity += dt * force
        self.position += dt * self.velocity
        self.time += dt


@pytest.fixture
def warm():
    class Warm(Particle):
        step = fusecl.compile(Particle.step)

    for _ in range(3):
        Warm().step(X, 0.5)
    return Warm()


@pytest.mark.parametrize(
    "value",
    [X, X[::2], X.reshape(2, 3).T, 1.5, 2j, np.float32(1), np.True_, 1, True, "a", None, Particle()],
    ids=lambda x: type(x).__name__,
)
def test_the_quick_key_is_the_key(value):
    call = Call(fusecl.compile(lambda x: x)._binder, (value,), {})
    key, values, objects = quick_call((value,))
    assert (key, len(values), len(objects)) == (call.key, len(call.values), len(call.objects))


def test_objects_share_a_trace_and_need_no_other_key(warm, monkeypatch):
    monkeypatch.setattr(fusecl.compiled, "Call", None)
    plain = Particle()
    for particle in (warm, plain, warm, plain):
        particle.step(X, 0.5)
    assert_array_equal(warm.position, plain.position)
    assert (warm.time, warm.step.cache_info().builds) == (1.0, 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda p: setattr(p, "position", p.velocity),
        lambda p: setattr(p, "position", p.velocity[::-1]),
        lambda p: setattr(p, "position", np.frombuffer(p.velocity.data, np.float32)),
        lambda p: setattr(p, "position", np.ones(12, np.float32)[::2]),
        lambda p: setattr(p, "position", X.astype(">f4")),
        lambda p: setattr(p, "time", np.float32(1)),
    ],
    ids=["same", "reversed", "same buffer", "strided", "big-endian", "scalar"],
)
def test_a_state_that_has_changed_its_kind(warm, change):
    plain = Particle()
    for particle in (warm, plain):
        change(particle)
        for _ in range(2):
            particle.step(X, 0.5)
    assert_array_equal((warm.position, warm.velocity), (plain.position, plain.velocity))
    assert repr(warm.time) == repr(plain.time)


def test_a_read_only_array_is_refused(warm):
    warm.position.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        warm.step(X, 0.5)
    assert_array_equal(warm.velocity, X + 1)


def test_arguments_that_overlap_are_refused():
    add, x = fusecl.compile(lambda x, y: np.add(x, y, out=x)), X.copy()
    assert_array_equal(add(x[:3], x[3:]), [3, 5, 7])
    with pytest.raises(fusecl.UnsupportedError, match="shares memory"):
        add(x[:3], x[2:5])
