"""Programs give on `Array`s what they give on NumPy arrays, and change their arguments alike."""

import copy
import operator

import numpy as np
import pytest
from harness import assert_same
from targets import device_like

import fusecl
from fusecl import Array, to_device
from fusecl.runtime import replay
from fusecl.tracer import trees
from fusecl.tracer.arrays.array import TracedArray

RANDOM = np.random.default_rng(0)


def operands(rows):
    a, b = RANDOM.normal(size=(2, rows, 6)).astype(np.float32)
    return {"a": a, "b": b, "i": RANDOM.integers(-3, 4, (rows, 6), np.int32), "z": a + 1j * b}


def compare(program, names):
    """`r` is the result, which is the program itself if that is an expression."""
    code = program if "r = " in program or ";" in program else f"r = {program}"
    ours, theirs = {k: to_device(x) for k, x in names.items()}, copy.deepcopy(names)
    for scope in (theirs, ours):
        with np.errstate(all="ignore"):
            exec(code, {"np": np, "copy": copy}, scope)
    assert_same(ours, theirs)
    for got, want in zip(*(trees.flatten(x.get("r"))[0] for x in (ours, theirs)), strict=True):
        assert type(got) is (Array if isinstance(want, np.ndarray | np.generic) else type(want))


ON_DEVICE = [
    "a * 2 + b[0]",
    "a[i > 0]",
    "a[1:] += a[:-1];",
    "a[[0, 2], 1:3] = b[:2, :2];",
    "a.T @ b",
    "a.T.sum(axis=1, keepdims=True)",
]
OTHERS = [
    *("2 - a", "a / i", "i // 2", "i % -3", "divmod(i, 2)", "-a", "abs(z)", "~i", "+a", "i << 2", "1 | i"),
    *("a**2", "abs(a) ** 0.5", "a**-1", "i**3", "2**a", "(i > 0) ** 2", "a * 1j", "i + 0.5", "i + True"),
    *("a + np.float64(2)", "a + np.arange(6)", "a + [1, 2, 3, 4, 5, 6]", "a[:, :1] * b[:1]", "a - a.mean()"),
    *("i < 2**40", "i == -(2**70)", "i.astype(np.uint8) > -1", "i.astype(np.uint64) > i", "a != b"),
    *("a.T + 1", "a.T * b.T", "a[:0] + 1", "a[::-1] - b", "a.T[:, None] + b.T[None, :2]"),
    *("a += 1;", "a *= b;", "a += a;", "a -= a[0];", "a /= a[0, 0];", "a += i;", "i **= 2;", "i ^= i[::-1];"),
    *("t = a.T; t += b.T;", "a[:, ::2] *= 3;", "a[:, 1] += b[:, 2];", "a @= b[:6];", "a[i > 0] += 1;"),
    *("a[1]", "a[1, 2]", "a[..., None, -1]", "a[[1, 0]]", "a[:, [1, -1]]", "a[i, i]", "a[2, i[0]]", "a[[]]"),
    *(
        "a[1:, i[0] > 0]",
        "a[None, 1, ..., [0, 1]]",
        "a[i[0, 0]]",
        "a[: i[0, 0]]",
        "a[True]",
        "a[a[0, 0] > 0]",
    ),
    *("a[np.eye(len(a), 6, dtype=bool)]", "a[[i[0, 0], i[0, 1]]]", "a.T[i.T > 0]", "a[a[:, 0] > 0]"),
    *("a[0] = 1;", "a[:] = b[0];", "a[:2] = [[1], [2]];", "i[...] = a * 5;", "a[::-1] = a;", "a[0] = b[:1];"),
    *("a[i > 0] = 0;", "a[i > 0] = b[i > 0];", "a[:, [0, 1]] = a[:, [1, 0]];", "a.T[i.T > 0] = 7;"),
    *("a[[1, 1], [2, 2]] = [3, 4];", "i[i[0], 0] = 9;", "a[1:, i[0] > 0] = b[1:, :1];", "a[True] = 1;"),
    *("a[0, 0], a[1, 1] = a[1, 1], a[0, 0];", "a[0], a[1] = a[1], a[0];", "r = a[0, 0]; a[0, 0] = 5"),
    *(
        "r = s = a.sum(); s += 1",
        "r = s = a[0, 0]; s += 1",
        "r = s = a[0, 0, ...]; s += 1",
        "r = a[0]; a += 1",
    ),
    *("r = a.reshape(-1); r[0] = 9", "r = a.T.reshape(-1); r[1] = 9", "r = a[:, 0].ravel(); r[0] = 9"),
    *("r = a.flatten(); r[0] = 9", "r = a.T + 1; r.ravel()[1] = 9", "r = a.T + 1; r.T.ravel()[1] = 9"),
    *("r = a.T.astype(float); r.ravel('K')[1] = 9", "r = a.T.reshape(-1, 2, order='A'); r[1] = 9"),
    *(
        "r = a.astype(a.dtype, copy=False); r[0] = 9",
        "r = copy.copy(a.T); r[0] = 9",
        "r = a.conj(); r[0] = 9",
    ),
    *("z.real[0] = 1; z.imag = 2", "z.T.imag *= 2;", "a.view(np.int32)[0] = 1;", "a.imag", "z.conj()"),
    *("for row in a[:3]: row += 1;", "list(a[0])", "a[0, 0] in a", "9.5 in a", "[0] * abs(i[0, 0])"),
    *("a.flat[::7] += 1;", "a.T.flat[1:6] = [1, 2];", "a.T.flat[3]", "a.flat = 2;", "list(a[:1].T.flat)"),
    *("a.sum()", "i.sum(0)", "a.mean((0, 1))", "a.std(1, ddof=1)", "a.var(0, np.float64)", "a[:3].prod(0)"),
    *("a.max(-1)", "a.T.argmax()", "a.argmin(0)", "i.all(1)", "i.any(keepdims=True)", "a.min(initial=-9.0)"),
    *(
        "a.reshape(-1, 3, 2).sum((0, 2))",
        "a.reshape(-1, 3, 2).max(1)",
        "a.sum(())",
        "r = a.reshape(-1, 3, 2).T.sum(1); r.T.ravel()[1] = 9",
        "a.T.argmin(0)",
        "a.sum(1, where=i > 0)",
    ),
    *("a.sum(0, out=b[0]);", "i.cumsum()", "i.cumsum(0)", "a.cumprod(axis=1)", "a.argsort(0, stable=True)"),
    *("a.sort();", "a[:, 1].sort();", "a.sort(0);", "a.fill(2);", "a.put([0, 7], [1, 2]);", "i.nonzero()"),
    *(
        "a.clip(0, 1)",
        "a.clip(max=b)",
        "i.clip(0, 2**40)",
        "a.clip()",
        "a.round(1)",
        "i.round()",
        "a.trace()",
    ),
    *("a.dot(b[0])", "a @ b.T[:, :2]", "a.diagonal(1)", "a.swapaxes(0, 1)", "a[:1].squeeze()", "a.mT"),
    *(
        "a.take([1, 7])",
        "a.take(i[:2], 1)",
        "a.take(2)",
        "a.repeat(2, 1)",
        "a.repeat(abs(i[0]), 1)",
        "a.repeat(2)",
    ),
    *(
        "a.compress([True, False, True], 1)",
        "abs(i[0]).choose(a[:4])",
        "i.cumsum().clip(0, 0).searchsorted(1)",
    ),
    *(
        "a.item(7)",
        "a.item(1, -1)",
        "i[:1, :1].item()",
        "a[0].tolist()",
        "complex(z[0, 0])",
        "round(a[0, 0])",
    ),
    *("(a.nbytes, a.itemsize, a.T[::2].strides)", "{1: 2}[i.clip(1, 1)[0, 0]]", "a.transpose(1, 0)"),
]


@pytest.mark.parametrize("program", ON_DEVICE)
@pytest.mark.parametrize("rows", [6, 3000])
def test_programs_on_the_device(program, rows):
    compare(program, operands(rows))


@pytest.mark.parametrize("program", OTHERS)
@pytest.mark.parametrize("rows", [6, 3000])
@pytest.mark.wide
def test_programs_on_the_interpreter(program, rows, interpreted_operations):
    compare(program, operands(rows))


@pytest.mark.heavy
@pytest.mark.parametrize("program", OTHERS)
@pytest.mark.parametrize("rows", [6, 3000])
def test_other_programs_on_the_device(program, rows):
    compare(program, operands(rows))


@pytest.mark.parametrize(
    "program",
    [
        *("a + b[:, :2]", "a[9]", "a[0, 0, 0]", "a[[9]]", "a[i * 9]", "a[b]", "a[1.5]", "a[i[0, :2] > 0]"),
        *("a[[0, 9]] = 1", "a[i * 9, 0] = 1", "a[i > 0] = b[0, :2]", "a[0] = b", "i[0] = 2**40", "i + 2**40"),
        *("i += a", "a[0] += b", "i **= i", "a @ b[:2]", "a @= b[:, :2]", "a.reshape(5)", "a.sum(2)", "~a"),
        *("a[:0].max()", "a.diagonal()[0] = 1", "a.imag += 1", "iter(a[0, 0, ...])", "bool(a)", "a + 'text'"),
        *(
            "a.item()",
            "a.item(99)",
            "a.T.reshape(-1, copy=False)",
            "a.astype(int, casting='safe')",
            "a.nothing",
        ),
    ],
)
def test_bad_programs_raise_at_once_and_change_nothing(program, interpreted_operations):
    names = operands(6)
    with pytest.raises(Exception) as expected:
        exec(program, copy.deepcopy(names))
    kinds = (IndexError, OverflowError, TypeError, ValueError, AttributeError)
    placed = to_device(names)
    with pytest.raises(next(x for x in kinds if isinstance(expected.value, x))):
        exec(program, dict(placed))
    assert_same(placed, names)


def test_a_kernel_raises_at_once():
    with pytest.raises(fusecl.IndexingError):
        to_device(np.ones(3))[to_device(np.array([0, 3]))]


def test_it_has_the_members_of_a_traced_array():
    assert {x for x in dir(TracedArray) if not x.startswith("_")} <= set(dir(Array))


def test_new_shapes_and_numbers_build_nothing(monkeypatch):
    def work(shape, number):
        a = to_device(np.full(shape, 2, np.float32))
        a *= number
        a[..., number % shape[-1]] = number
        assert (a + a[0]).sum(-1).shape == shape[:-1] and float(a.T[..., ::-1].flatten()[0])

    work((3, 4), 3)
    work((2, 2), 4)
    monkeypatch.setattr(replay, "built_program", lambda *_: pytest.fail("a program was built"))
    for number, shape in enumerate([(5,), (1,), (1, 1), (7, 2, 3), (1, 9, 1, 2), (30, 40)], 5):
        work(shape, number)


def test_a_device_without_float64():
    x = np.arange(6, dtype=np.int32)
    a = to_device(x, device_like("small"))
    assert_same((a > 2.5, a == x.astype(float)), (x > 2.5, x == x))


def test_operands_must_be_on_one_device():
    here, there = to_device(np.ones(2)), to_device(np.ones(2), device_like("sse"))
    for operation in (operator.add, lambda x, y: x.__setitem__(..., y)):
        with pytest.raises(fusecl.DeviceError, match="to_device"):
            operation(here, there)
    assert (here == there).all() and there.to_device(here.device).device is here.device


def test_an_array_that_a_trace_does_not_see_is_a_constant():
    hidden = iter([to_device(np.ones(2))]).__next__
    assert_same(fusecl.compile(lambda x: hidden()[::-1] * 2 + x)(np.ones(2)), np.full(2, 3.0))
