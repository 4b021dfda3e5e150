"""On a device without float64, programs on float32 and integers give NumPy's values."""

import re
import warnings

import numpy as np
import pytest
from harness import assert_same
from targets import device_like

import fusecl
from fusecl import DeviceError, cond, fori_loop, scan, while_loop
from fusecl.passes import pipeline
from fusecl.testing import assert_matches_numpy

X = np.linspace(-3, 4, 37, dtype=np.float32)
INTS = np.int32([*range(-3, 31), 2**24, 2**24 + 1, 2**31 - 1])
STAMPS = 1_700_000_000_000 + np.arange(37) ** 2
TABLE = np.linspace(0, 1, 37)


def compiled(function):
    return fusecl.compile(function, device=device_like("small"))


def f32(x):
    return x.astype(np.float32)


def clock(x, dt):
    def step(_, state):
        return state[0] + dt, state[1] + x * (1 - dt)

    return fori_loop(0, 1000, step, (1e6, x))[0]


def nested(x, a):
    def outer(i, x):
        x = fori_loop(0, 3, lambda j, x: x + f32(np.float64(i * a + j / 7)) * np.float32(1 - a), x)
        return cond(x[0] > 0, lambda x: x * (a * a), lambda x: x - (1 - a) * 1e8, x)

    return fori_loop(0, 4, outer, x)


PROGRAMS = {
    "cancelling scalars": (lambda x, a: x * (1 - a), X, 0.99999999),
    "scalars past float32": (lambda x, a, b: (x * (a * b), x * (a * a * b * b)), X, 1e300, 1e-300),
    "clip": (lambda x, a: np.clip(x, -a, a), X, 1.5),
    "functions of scalars": (lambda x, a: x * a**0.5 + np.float32(np.exp(a) - np.exp(a - 1e-9)), X, 20.0),
    "scalar results": (lambda x, a: (x, 1 - a, np.log(a), a > 0.999999995, np.int64(a * 1e9)), X, 0.99999999),
    "float16": (lambda x, a: x * (1 - a), X.astype(np.float16), 0.25),
    "complex scalars": (lambda x, a, z: x * (1j * a) + (z - 1) * x, X, 0.5, 1.00000001 + 2j),
    "comparisons": (lambda i, a: (i > 0.5, i > 16777216.5, i <= a, i / 10 >= 0.3, i == a), INTS, 16777216.5),
    "a NumPy scalar": (lambda x: (x * np.sqrt(2.0), x / len(x), x / np.sqrt(len(x))), X),
    "means": (lambda x, i: (x * f32(i.mean()), (x > 0).mean(), x.sum() / (i > 3).sum()), X, INTS),
    "large integers": (lambda t: (f32(t - t.mean()), f32(t.std()), f32(t / 1000 - 1.7e9)), STAMPS),
    "back to integers": (lambda i: ((i * 0.1).astype(int), np.floor(i / 3), np.round(i / 2)), INTS),
    "pixels": (lambda p: f32(p / 255.0), np.arange(256, dtype=np.uint8)),
    "choices": (
        lambda x, a: (np.where(x > 0, 1.0, a) * x, f32(x * TABLE[::-1]), np.pad(x > a, 1) * a),
        X,
        0.1,
    ),
    "waves": (lambda i, f: f32(np.sin(2 * np.pi * f * i + 1)) + f32(np.exp(-i / 9e9)) + 1, INTS, 0.013),
    "a counter": (lambda x, dt: fori_loop(0, 9, lambda i, x: x + x * (i * dt), x), X, 0.01),
    "a carried float": (clock, X, 1e-3),
    "a while loop": (lambda a: while_loop(lambda s: s[0] < 1, lambda s: (s[0] + a, s[1] + 1), (0.0, 0)), 0.1),
    "a scan": (lambda i: scan(lambda m, v: (m * 0.9 + v, m), np.float64(0), i), INTS),
    "nested loops": (nested, X, 0.99999999),
    "a gradient": (lambda x, a: fusecl.grad(lambda x: (x * x * (1 - a)).mean())(x), X, 0.99999999),
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.wide
def test_values(name):
    function, *args = PROGRAMS[name]
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        actual = compiled(function)(*args)
    assert_same(actual, fusecl.compile(function)(*args) if name == "a gradient" else function(*args))
    assert not re.search(r"\bdouble\d*\b", compiled(function).lower(*args)._plan.source)


def test_scalars_are_computed_again_for_each_call_and_cost_the_kernels_nothing():
    function = compiled(lambda x, a: fori_loop(0, 1, lambda _, x: x * (1 - a), x))
    resident = fusecl.to_device(X, device_like("small"))
    for a in (0.5, 0.99999999, -1e30):
        assert_same(function(resident, a).numpy(), X * (1 - a))
    assert "bitwise" not in function.lower(X, 0.5).ir()


@pytest.mark.parametrize(
    ("function", "argument", "cause"),
    [
        (lambda x: f32(x), TABLE, "`x` is a float64 array"),
        (lambda x: x.real, TABLE + 1j, "`x` is a complex128 array"),
        (lambda i: np.exp(i) * 2, INTS, "a float64 result depends on exp"),
        (lambda i: np.log2(i).astype(int), INTS, "an integer depends on log2"),
        (lambda i: fori_loop(0, 3, lambda _, y: np.tanh(y), i / 2), INTS, "a float64 result depends on tanh"),
        (
            lambda i: fori_loop(0, 3, lambda _, y: np.tanh(y.astype(int)), i / 2),
            INTS,
            "an integer depends on tanh",
        ),
    ],
)
def test_what_needs_true_float64_is_refused_with_the_cause(function, argument, cause):
    with pytest.raises(DeviceError, match=f'{cause}.*float64="demote"'):
        compiled(function)(argument)


def test_a_faulty_pass_is_still_blamed(monkeypatch):
    def swapping(graph):
        return graph.rewrite(lambda _, x: x.with_inputs(x.inputs[::-1]) if x.op == "arctan2" else x)

    monkeypatch.setattr(pipeline, "merge_common", swapping)
    with pytest.raises(AssertionError, match="`merge_common`"):
        assert_matches_numpy(compiled(lambda x, a: (np.arctan2(x, 1 - a), a * a)), X, 0.25)
