"""Arrays that a function makes for itself and then fills with traced values."""

import functools
import importlib
import random
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import check, check_traced
from interpreted import run, traced
from numpy import float32, zeros
from numpy import zeros as blank

from fusecl.ir.errors import Error, UnsupportedError

X = np.array([3, -1, 4, 1.5], np.float32)
TABLE = np.arange(4.0)


def filled(make, x):
    out = make()
    out[...] = 1
    out[1] = x[0]
    out += x.sum()
    return out


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.zeros(4),
        lambda: np.empty((2, 3), np.float32, order="F"),
        lambda: np.full(3, 2.5),
        lambda: np.zeros_like(TABLE),
        lambda: np.array(TABLE),
        lambda: np.array([[1.0, 2], [3, 4]]),
        lambda: np.eye(3) * 2 + 1,
        lambda: np.sin(np.linspace(0, 1, 5)),
        lambda: np.arange(12.0).reshape(3, 4).T[::2],
        lambda: np.concatenate([TABLE, TABLE]),
        lambda: np.meshgrid(TABLE, TABLE)[1],
        lambda: np.zeros(4, complex).imag,
        lambda: np.mgrid[:3, :4][1] * 1.0,
        lambda: np.r_[1.0, TABLE],
        lambda: np.maximum.reduce([TABLE, -TABLE]),
        lambda: zeros(3),
        lambda: blank(3),
    ],
)
def test_ways_to_make_one_in_a_helper(make):
    check_traced(lambda x: filled(make, x), X)


def test_ways_to_write_one():
    def program(x):
        a, b, c, d, e, f = (np.zeros(4, np.float32) for _ in range(6))
        np.multiply(x, 2, out=a)
        b[x > 0] = 7
        np.add.at(c, x.argsort() // 2, x)
        np.copyto(d, x)
        e.fill(x[2])
        f.flat[1::2] = x[:2]
        return a, b, c, d, e, f

    check(program, X)


def test_views_made_before_the_first_traced_write_follow_it():
    def program(x):
        out = np.zeros((4, 6))
        inner, flat, column, snapshot = out[1:-1, 1:-1], out.ravel(), out.T[2], out.copy()
        inner += x
        flat[::5] += 1
        column *= 2
        return out, inner, flat, column, snapshot

    check(program, X)


def test_lists_of_traced_values_become_arrays():
    def program(x, angle):
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        x[:] = np.maximum.reduce([x, -x, x * angle])
        return rotation @ x[:2], np.float32(angle), np.full(2, x[0]), np.linalg.norm([x[0], 4])

    check(program, X, 0.5)


def test_one_that_holds_no_traced_value_still_steers_python():
    def program(x):
        sizes = np.arange(1, 3)
        sizes *= 2
        assert isinstance(sizes, np.ndarray) and sizes.tolist() == [2, 4]
        return [x[:n] for n in sizes if n > 1], sizes[x.argmax() % 2], sizes

    check_traced(program, X)


def test_a_constant_is_the_value_at_its_use():
    def program(x):
        weights = np.ones(4)
        first = x * weights
        weights[0] = 5
        return first, x * weights

    check_traced(program, X)


def test_a_constant_result_is_a_plain_array_of_the_callers_own():
    result = traced(lambda x: np.zeros(2), X)
    first, second = (result.assemble({}, [X]) for _ in range(2))
    assert type(first) is np.ndarray and not np.shares_memory(first, second)


def test_compiled_extensions_that_allocate_get_plain_arrays():
    check_traced(lambda x: x * np.random.default_rng(0).normal(size=4), X)


def numpy_as_seen():
    return type(np.zeros(2)), type(zeros(2)), np.zeros, np.float32, type(np.arange(2) + 1)


def test_other_threads_see_plain_numpy():
    expected, seen = numpy_as_seen(), []

    def program(x):
        with ThreadPoolExecutor(1) as pool:
            seen.append(pool.submit(numpy_as_seen).result())
        return filled(lambda: np.zeros(2), x)

    run(program, X)
    assert seen == [expected]


def test_a_module_that_is_imported_while_tracing_gets_plain_arrays(tmp_path, monkeypatch):
    (tmp_path / "lazy_tables.py").write_text("import numpy as np\nWEIGHTS = np.arange(4) * 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    result = run(lambda x: x * importlib.import_module("lazy_tables").WEIGHTS, X)
    assert result.tolist() == [0, -2, 16, 9] and type(sys.modules.pop("lazy_tables").WEIGHTS) is np.ndarray


@pytest.mark.parametrize("failure", [None, Error, KeyboardInterrupt])
def test_numpy_is_as_before_after_a_trace(failure):
    def program(x):
        filled(lambda: blank(2), x)
        if failure:
            raise failure

    expected, before = numpy_as_seen(), dict(vars(np))
    try:
        traced(program, X)
    except (Error, KeyboardInterrupt) as error:
        assert type(error) is failure
    assert numpy_as_seen() == expected and type(np) is types.ModuleType
    assert zeros is blank is np.zeros and all(vars(np)[name] is value for name, value in before.items())


def test_a_look_up_survives_the_end_of_another_threads_trace():
    begun = []
    traced(lambda x: begun.append(type(np).__getattribute__), X)
    assert begun[0](np, "zeros") is np.zeros


def test_threads_trace_at_once():
    def job(n):
        return check_traced(lambda x: [filled(lambda: np.zeros(n), x) for _ in range(20)], X)[0].size

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, range(2, 14))) == list(range(2, 14))
    assert type(np) is types.ModuleType


@pytest.mark.parametrize(
    "program",
    [
        lambda x, copy: copy.__setitem__(0, x[0]),
        lambda x, copy: copy.__setitem__(slice(None), x),
        lambda x, copy: copy.__iadd__(x),
        lambda x, copy: np.exp(x, out=copy),
    ],
)
@pytest.mark.parametrize("make", [TABLE.copy, lambda: TABLE * 2])
def test_a_copy_of_a_global_array_takes_traced_values(program, make):
    def write(x):
        program(x, copy := make())
        return copy

    check_traced(write, X.astype(float))


def test_writes_to_closed_over_arrays_reach_them():
    state = np.zeros(4)

    def count(x):
        state[0] += 1
        return x + state

    for program in (count, lambda x: np.asarray(state).__iadd__(x), lambda x: state.__iadd__(x)):
        run(program, X)
    assert state.tolist() == [7, -2, 8, 3]


def test_a_write_to_what_a_cache_holds_names_the_line_and_the_cure():
    cached = functools.cache(np.zeros)
    program = lambda x: cached(4).__iadd__(x)  # noqa: E731
    with pytest.raises(Error, match=rf"test_scratch.py:{program.__code__.co_firstlineno}: .*np\.array"):
        traced(program, X)


@pytest.mark.parametrize(
    "body",
    [
        "x * np.float32(b)",
        "np.mean([x, x * 3], axis=0).astype(np.float32)",
        "np.maximum.reduce([x, -x])",
        "np.linalg.norm(*[[x[0], x[1]]])",
        "np.mean(\n[x, x],\n0,\n)",
        "x * (x.dtype.type is np.float32) * [np.float32][0](2)",
    ],
)
def test_a_function_needs_no_source_file(body):
    check_traced(eval(f"lambda x, b: {body}", {"np": np}), np.arange(3, dtype=np.float32), 0.5)


@pytest.mark.parametrize(
    "shuffle",
    [
        lambda x: np.random.default_rng(0).shuffle(x),
        lambda x: np.random.default_rng(0).shuffle(x[1:], axis=1),
        lambda x: np.random.default_rng(0).shuffle(x=x[0]),
        lambda x: np.random.RandomState(0).shuffle(x),
    ],
)
def test_a_seeded_generator_shuffles_traced_rows_as_numpy_does(shuffle):
    check_traced(shuffle, np.arange(30).reshape(6, 5))


def test_pythons_shuffle_of_traced_rows_is_refused_before_any_is_lost():
    with pytest.raises(UnsupportedError, match="permutation"):
        traced(lambda x: random.Random(0).shuffle(x), np.arange(8).reshape(4, 2))


def test_plain_rows_are_shuffled():
    def program(x):
        rows = np.arange(8).reshape(4, 2)
        np.random.default_rng(0).shuffle(rows)
        return x @ rows

    check_traced(program, X)


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[:6].reshape(2, 3),
        lambda a: a[5:].reshape(2, 3)[::-1, 1:],
        lambda a: a[1:9].reshape(2, 2, 2).T,
        lambda a: a[2:10].reshape(2, 4)[:, ::-2],
    ],
)
def test_a_reshaped_part_of_one_can_be_written(view):
    def program(x):
        buffer = np.arange(11.0)
        part = view(buffer)
        part[...] = part * x[0]
        return buffer

    check(program, X)


def test_a_strided_view_of_one_sees_traced_values():
    def program(x):
        buffer = np.zeros(4)
        windows, kept = np.lib.stride_tricks.as_strided(buffer, (3, 2), (8, 8)), [buffer]
        buffer[:] = x
        return windows * 1, np.concatenate(kept), kept

    check(program, X)


@pytest.mark.parametrize(
    "program",
    [
        lambda x: filled(lambda: np.ndarray(3), x),
        lambda x: filled(functools.partial(np.zeros, 3), x),
        lambda x: float32(x[0]) + x.dtype.type(x[1]),
        lambda x: TABLE[x.argmax()] + (TABLE * 2)[x.argmin()],
    ],
)
def test_it_does_not_matter_how_a_call_is_spelled(program):
    check_traced(program, X)


@pytest.mark.parametrize(
    ("program", "shape"),
    [
        (lambda x: x * np.arange(len(x)), 2**22),
        (lambda x: x * np.linspace(0, 1, len(x), endpoint=False), 10**6),
        (lambda x: np.where(np.tri(len(x), dtype=bool), x, 0), (4096, 4096)),
        (lambda x: x + np.eye(500, 700, 3), (500, 700)),
    ],
)
def test_a_regular_array_is_no_large_constant(program, shape):
    x = np.ones(shape, np.float32)
    assert sum(node.nbytes for node in traced(program, x).graph.nodes if node.op == "constant") < 20_000
    check_traced(program, x)
