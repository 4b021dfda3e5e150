"""`callback` gives what the undecorated function gives, effects included."""

import concurrent.futures
import functools

import numpy as np
import pytest
from interpreted import run, run_traced, traced
from scipy import optimize, special
from targets import device_like

import fusecl
from fusecl import Spec, callback

X = np.arange(6, dtype=np.float32)
LOG = []
heavy = functools.partial(pytest.param, marks=pytest.mark.heavy)


def note(*values):
    LOG.append(values)


def logged(function, *args):
    LOG.clear()
    return function(*args), LOG.copy()


def assert_as_undecorated(program, *args, runner=None):
    runner = runner or fusecl.compile(program)
    expected = logged(program, *args)
    for _ in range(2):
        found = logged(runner, *args)
        np.testing.assert_equal(found, expected)
        assert [[*map(type, x)] for x in found[1]] == [[*map(type, x)] for x in expected[1]]


def unused_and_equal(x):
    callback(note, "first", 1, 2.5, None)
    callback(note, x)
    callback(note, x)
    callback(np.sort, x, like=x)
    callback(note, x[::-2], x.sum(), float(x[1]), {"z": x * 1j, "flags": [x > 2]}, x[:0])


def counted():
    note()
    return len(LOG)


def loops_and_branches(x):
    total = 0
    for i in range(12):
        if x[i % 6] > 2:
            callback(note, i, x * i)
        total += callback(counted, like=0)
    while callback(counted, like=0) < 22:
        x = callback(np.roll, x, 1, like=x) + 1
    return total, x


def functional(x):
    def step(carry, item):
        fusecl.cond(item > 2, lambda: callback(note, "large"), lambda: callback(note, item))
        return fusecl.while_loop(lambda n: n < item, lambda n: (callback(note, n), n + 1)[1], carry), None

    return fusecl.fori_loop(0, 2, lambda i, _: fusecl.scan(step, i, x)[0], 0)


def independent_steps(x):
    out = np.zeros((20, 6), np.float32)
    for i in range(20):
        out[i] = callback(np.sqrt, x, like=x) + callback(counted, like=np.float32(0))
        if i > x[5] * 3:
            break
    return out


def constants_only(x):
    scratch = np.zeros(2)
    for i in range(3):
        scratch[0] = i
        callback(lambda a: note(i, a.copy()), scratch)  # noqa: B023
    for i in range(10):
        callback(note, i)


def nests(x):
    like = {"pair": (x, Spec((), np.int64)), "z": Spec((2, 3), np.complex64), "none": None}
    make = lambda a: {"z": a.reshape(3, 2).T * 1j, "pair": (a + 1, a.argmax()), "none": None}  # noqa: E731
    return callback(make, x, like=like)["z"] * 2, callback(make, x, like=like)["pair"]


def selections(x):
    kept = x[x > 1]
    callback(note, kept, len(kept))
    return callback(np.flip, kept, like=kept) + 1


PROGRAMS = [functional, independent_steps, constants_only, nests, selections]


@pytest.mark.parametrize("program", [unused_and_equal, loops_and_branches, *PROGRAMS])
def test_as_undecorated(program):
    assert_as_undecorated(program, X, runner=functools.partial(run, program))


@pytest.mark.parametrize("program", [unused_and_equal, loops_and_branches, *map(heavy, PROGRAMS)])
def test_as_undecorated_on_the_device(program):
    assert_as_undecorated(program, X)


def test_changing_sizes_share_a_trace():
    def program(x):
        doubled = x * 2
        callback(note, x, doubled, len(x))
        return doubled, callback(np.flip, doubled, like=x)

    compiled = fusecl.compile(program, dynamic=True)
    for shape in (5, 11), (7, 13):
        assert_as_undecorated(program, np.random.default_rng(0).random(shape), runner=compiled)
    assert compiled.cache_info().traces == 1


def test_arrays_on_a_device_without_float64():
    def program(x, rate):
        third = callback(lambda a, r: a.astype(float) / 3 + r, x, rate, like=Spec(6, np.float64))
        callback(note, third, rate * 2)
        return third

    compiled = fusecl.compile(program, device=(device := device_like("small")))
    assert_as_undecorated(
        program, X, 0.1, runner=lambda x, r: compiled(fusecl.to_device(x, device), r).numpy()
    )


def test_an_exception_reaches_the_caller_and_changes_nothing():
    def inspect(x):
        if x[0] > 5:
            raise KeyError("too large")

    @fusecl.compile
    def program(x):
        x += 5
        callback(inspect, x)

    with pytest.raises(KeyError, match="too large"):
        program(x := np.ones(10_000, np.float32))
    assert (x == 1).all()
    program(x := np.zeros(10_000, np.float32))
    assert (x == 5).all()


def out_of_range(x):
    for i in range(10):
        callback(note, i)
        x[0] += x[int(x[1]) * i]


def raises_first(x):
    if x[1] > 0:
        raise IndexError
    for i in range(10):
        callback(note, i)


def raises_last(x):
    callback(note, 0)
    raise IndexError


@pytest.mark.parametrize("program", [out_of_range, raises_first, raises_last])
def test_none_runs_after_a_failure(program):
    def failing(runner):
        with pytest.raises(IndexError):
            runner(X.copy())

    assert logged(failing, functools.partial(run, program)) == logged(failing, program)


@pytest.mark.parametrize(
    ("fn", "like", "error", "message"),
    [
        (
            np.diff,
            X,
            fusecl.ShapeError,
            r"test_callback.py:\d+: .*`diff` has the shape \(5,\), but `like` has \(6,\)",
        ),
        (np.float64, X, fusecl.DTypeError, "dtype float64, but `like` has float32"),
        (lambda x: 1.5, 0, fusecl.DTypeError, "dtype float64, but `like` has int64"),
        (note, X, fusecl.DTypeError, "is None"),
        (np.sort, (X, X), fusecl.DTypeError, "not nested as `like`"),
        (lambda x: (x, x[1:]), (X, X), fusecl.ShapeError, r"result\[1\]"),
        (np.sort, np.float32, fusecl.DTypeError, "`like` holds arrays"),
        (np.sort, Spec(("n",)), fusecl.ShapeError, "cannot name a size"),
        (3, None, fusecl.DTypeError, "takes a function first"),
        (lambda x: x.sort(), None, ValueError, "read-only"),
    ],
)
def test_bad_calls_and_results(fn, like, error, message):
    with pytest.raises(error, match=message):
        run(lambda x: callback(fn, x, like=like), X)


def test_what_a_callback_cannot_do_is_refused():
    with pytest.raises(fusecl.UnsupportedError, match="holds a traced value"):
        traced(lambda x: callback(lambda: note(x)), X)
    with pytest.raises(fusecl.UnsupportedError, match="would repeat its callbacks"):
        traced(lambda x: (callback(note), np.bincount(x.astype(int))), X)


class Recorder:
    def __init__(self):
        self.seen = []

    def record(self, value):
        self.seen.append(value)


def test_each_call_reaches_its_own_objects():
    @fusecl.compile
    def program(recorder, others, x):
        callback(recorder.record, x)
        callback(others.append, x)

    pairs = [(Recorder(), []) for _ in range(2)]
    for k, value in enumerate([0.5, 1.5, 2.5, 3.5]):
        program(*pairs[k % 2], value)
    assert [(x.seen, others) for x, others in pairs] == [([0.5, 2.5],) * 2, ([1.5, 3.5],) * 2]


def test_a_function_that_is_made_inside_still_reaches_outer_variables():
    calls = 0

    def program(x):
        def count():
            nonlocal calls
            calls += 1

        callback(count)

    result = traced(program, X)
    for _ in range(3):
        run_traced(result, X)
    assert calls == 3


def test_a_callback_may_call_its_own_function_from_any_thread():
    def deeper(x):
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(program, x - 1).result(timeout=60) if x[0] > 0 else x

    @fusecl.compile
    def program(x):
        return callback(deeper, x, like=x) + x

    np.testing.assert_array_equal(program(X + 2), (X + 2) + (X + 1) + 2 * X)


def test_members_of_a_batch_take_turns():
    def member(row):
        if row[0] > 1:
            callback(note, row)
        return callback(counted, like=0) + row

    batched = functools.partial(run, fusecl.vmap(member))
    assert_as_undecorated(lambda x: np.stack([member(row) for row in x]), X.reshape(3, 2), runner=batched)


def test_under_a_gradient_it_may_look_but_not_be_passed_through():
    def loss(x):
        callback(note, x)
        return (x * callback(np.flip, fusecl.stop_gradient(x), like=x)).sum()

    for gradient in (fusecl.grad(loss), lambda x: fusecl.vjp(loss, x)[1](np.float32(1))[0]):
        np.testing.assert_equal(logged(run, gradient, X), (X[::-1], [(X,)]))
    for program in (
        lambda x: callback(np.flip, x, like=x).sum(),
        lambda x: callback(np.sum, x, like=x[0]),
        lambda x: fusecl.fori_loop(0, 9, lambda _, y: callback(np.flip, y, like=y), x).sum(),
    ):
        with pytest.raises(fusecl.UnsupportedError, match=r"test_callback.py:\d+: a gradient .*callback"):
            traced(fusecl.grad(program), X)


@pytest.mark.parametrize(
    "program",
    [
        lambda x: special.struve(0, x),
        lambda x: optimize.isotonic_regression(x),
        lambda x: optimize.brentq(np.cos, x[0], x[2]),
        lambda x: np.roots(x),
        lambda x: concurrent.futures.ThreadPoolExecutor(x[0]),
    ],
)
def test_the_error_for_an_unknown_function_names_the_cure(program):
    with pytest.raises(Exception, match=r"fusecl\.callback"):
        traced(program, X)


def test_inspection_shows_it():
    lowered = fusecl.compile(lambda x: callback(np.sort, x * 2, like=x) + 1).lower(X)
    assert "callback" in lowered.ir()
    assert [x.type for x in lowered.exec_graph()].count("Callback") == 1
    assert lowered.explain().count("Eltwise") == 2
    assert "Callback" in lowered.dot()
