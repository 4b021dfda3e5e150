"""Slices whose bounds are known only when the function runs."""

import itertools
import warnings
from copy import copy

import numpy as np
import pytest
from harness import assert_same, check, check_traced
from interpreted import run, traced
from loop_cases import lu, substitution

from fusecl import cond, fori_loop, grad, nn, scan, vmap, while_loop
from fusecl.ir.errors import DTypeError, TracedValueError
from fusecl.ir.graph import all_nodes

X = np.array([3.0, -1, 4, 2, -5, 9])
A = (np.arange(36.0).reshape(6, 6) * 7 % 11) - 4 + 30 * np.eye(6)
BOUNDS = [(1, 4), (0, 6), (2, 3), (3, 3), (4, 1), (-4, -1), (-9, 9), (5, 9)]


def function(source):
    """Of `x`, `a`, `i` and `j`. Statements are separated by `;`, and the last one is returned."""
    *statements, result = source.split("; ")
    scope = {"np": np, "copy": copy, "cond": cond, "vmap": vmap}
    exec("\n ".join(["def f(x, a, i, j):", *statements, f"return {result}"]), scope)
    return scope["f"]


def agree(program, *args):
    """The same results, or the same class of error."""
    with warnings.catch_warnings(action="ignore"):
        try:
            program(*(x.copy() for x in args))
        except (ValueError, IndexError) as error:
            with pytest.raises(IndexError if isinstance(error, IndexError) else ValueError):
                run(program, *(x.copy() for x in args))
        else:
            check_traced(program, *args)


@pytest.mark.parametrize("step", [1, 2, -1, -3])
@pytest.mark.parametrize("size", [0, 1, 4])
@pytest.mark.wide
def test_bounds_wrap_and_clip(step, size):
    def named(x, i, j):
        marks = np.zeros((5, size))
        parts = [slice(i, j), slice(i, None), slice(None, j), slice(i, i + 2 * step), slice(1, j)]
        for row, part in enumerate(parts):
            part = slice(part.start, part.stop, step)
            marks[row, part] = np.cumsum(x[part]) + 100 * x[part].size
        return marks

    ends = [-(2**63) + 9, *range(-6, 7), 2**63 - 9]
    i, j = np.array(list(itertools.product(ends, ends))).T
    check_traced(vmap(named, (None, 0, 0)), 2.0 ** np.arange(size), i, j)


@pytest.mark.parametrize(
    "source",
    [
        "y = x[i:j]; y.sum(), y.mean(), y.var(), y.std(ddof=1), y.prod(), (y > 0).all(), y.any(), y.size",
        "y = x[i:j]; y.max(), y.min(), y.argmax(), np.argmin(y), y[0], y[-1], y[::-1][j - i - 1]",
        "y = a[i:j, :j]; y.argmax(), y.T.argmin(), y.max(0).sum(), y.argmax(1).sum(), y.shape",
        "y = a[i:j, i:]; y.mean(1).sum(), y.var(0, keepdims=True).sum(), np.linalg.norm(y), y.T.size",
        "y = x[i:j]; [np.linalg.norm(y, n) for n in (1, 2, np.inf)], y.max(initial=0), y.sum(where=y > 0)",
        "y = x[i:j].astype('i1'); y.sum(), y.mean(), y @ y, (2 ** abs(y)).sum(), (y > 0) @ (y < 4)",
        "y = x[i:j].astype('f2'); y.mean(), y.var(), y @ y, np.nanmean(y), np.add(y, 1, dtype='f4').sum()",
        "z = x[i:j] * (1 + 2j); z.real[1:] = 7; z.sum(), np.vdot(z, z), z.var(), np.linalg.norm(z)",
        "a[i, :j] @ x[:j], (a[:, i:j] @ x[i:j]), x[i:j].dot(a[i:j]), a[:, :j] @ a[:j], (a[i:j] @ a).sum(0)",
        "(a[i:, :j] @ a[:j, :i]).sum(), (a[i:] @ x).sum(), np.inner(a[:, i:j], x[i:j])",
        "x[i:] @ x[:j], np.count_nonzero(x[i:j] > 2)",
        "x[i:j] @ np.arange(3.0)",
        "(x[i:j] * x[: j - 1]).sum()",
        "(x[i:j] * x[:i] + a[:, :i]).sum(1)",
        "x[i:j] * np.arange(3.0)",
        "x[i:j] = np.arange(3.0); x",
        "x[:3] = x[i:j]; x",
        "x[:i] = a[0, i:j]; x",
        "x[1:4] += x[i:j]; x",
        "x[i:j] = 7; a[i:j, ::-1] = x; a[0, i:j] = a[None, 1, i:j]; x",
        "x[i:][1:] = x[i:][:-1]; x[:j] += x[:j][::-1]; x[i:j] *= x[i:j] > 0; x",
        "y = a[i:j]; y[:, 1:][::2] -= 1; y.T[:i] *= 2; a[0] = 5; y.sum(0), y[:, i].sum()",
        "y = x[i:j].copy(); y[1:] = 0; z = np.zeros_like(y); z[:1] = 4; z += y; z.sum(), np.asarray(y).sum()",
        "a[i:, i:] -= np.outer(a[i:, 0], a[1, i:]) + x[i:, None]; np.subtract.outer(x[i:j], x).sum(0)",
        "x[i:j] = np.where(x[i:j] > 0, np.flip(x[i:j]), np.clip(x[i:j], -2, i)); np.diff(x[:j]).sum()",
        "a[i:j, :j] = np.cumsum(a[i:j, :j], 1); np.multiply(x[:j], 2, out=x[:j], where=x[:j] > 0); x",
        "k = np.array([5, 0, 0, 2, 1, 99]); x[k[i:j]].sum(), a[k[:i], k[:i]].sum(), a[:j, k[:i]].sum()",
        "k = np.array([5, 0, 3, 2, 1, 4]); x[k[i:j]] = a[0, i:j]; a[k[:2], :j] += 1; a[i:, [1, 0]].sum(0)",
        "k = np.array([5, 0, 0, 2, 0, 4]); np.add.at(x, k[i:j], a[0, i:j]); x[i:][np.array([0, -1])]",
        "y = x[i:j]; y[y < 0] = 0; y[y > 2] *= 2; y[y > 0].sum(), a[x > 0, i:j].sum(), a[x > 0][:, :j].sum()",
        "out = np.zeros(6); out[i:j] = x[i:j]; y = out[:j]; y += 1; out, np.arange(6.0)[i:j] @ x[i:j]",
        "y = x[i:j]; cond(i < j, lambda y: y.sum(), lambda _: (y * 2).sum(), y)",
        "y = x[i:j]; copy(y).fill(0); y.sum(0, np.float32), np.add.reduce(y), y.nbytes, np.ptp(y)",
        "x[i.astype('i1') : j.astype('u8')].sum(), x[i.astype('u1') :].sum(), x[i : 10**30].sum()",
    ],
)
@pytest.mark.wide
def test_like_numpy(source):
    for i, j in BOUNDS:
        agree(function(source), X, A, np.int64(i), np.int64(j))


def test_on_the_device():
    def program(x, a, i, j):
        a[i:j, :j] += np.outer(x[i:j], x[:j])
        x[j:i:-1] = np.cumsum(x[i:j])
        return a[:, i:j] @ x[i:j], a[i:j, i:].argmax(), x[:j].var(), (x[i : i + 2] * x[:2]).sum()

    for i, j in ((1, 4), (-5, -1)):
        check(program, X, A, np.int64(i), np.int64(j))


def test_what_lies_beyond_a_slice_never_counts():
    def program(x, a, j):
        return x[:j] @ a[:j, :j] @ x[:j], x[:j].max(), x[:j].argmin(), x[:j].var(), np.cumsum(x[:j])[-1]

    a = np.full((6, 6), np.nan)
    a[1:4, 1:4] = A[:3, :3]
    check_traced(lambda a, j: program(a[1, 1:], a[1:, 1:], j), a, np.int64(3))


def test_triangular_loops_need_no_checks_and_no_clipping():
    for program, args in ((lu, [A]), (substitution, [A, X])):
        check(program, *args)
        graph = traced(program, *args).graph
        assert not graph.checks
        assert not {"minimum", "maximum", "update"} & {node.op for node in all_nodes(graph)}
        assert max(max(x.shape, default=0) for x in all_nodes(graph) if x.op == "gather") == 5


def test_a_window_that_is_sure_to_fit_is_an_ordinary_array():
    def program(x):
        def step(i, y):
            return y + x[2 * (i // 2) : 2 * (i // 2) + 2] * x[i + 2 : i : -1]

        return fori_loop(0, 4, step, x[:2])

    def counted(x):
        return fori_loop(0, 4, lambda i, y: y + np.sort(x[i : i + 3]) * x[5 - i : 3 - i : -1].max(), x[:3])

    for each in (program, counted):
        check(each, X)
        assert not traced(each, X).graph.checks


def test_a_window_anywhere_is_an_array_unless_it_is_cut_short():
    def program(x, i):
        window = x[i : i + 3]
        carried = while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, x[c[0] : c[0] + 3]), (0, window))
        return window * 2, len(window), np.stack([window, x[:3]]), window.reshape(3, 1), carried, [*window]

    for i in (0, 3, -5):
        check(program, X, np.int32(i))
    with pytest.raises(ValueError, match=r"slice from test_slices.py:\d+ is cut short"):
        run(program, X, np.int32(4))


def test_a_window_anywhere_can_be_transformed_and_scanned():
    def program(a, i):
        rows = a[i : i + 3]
        sums = vmap(np.sum)(rows) + nn.softmax(rows)[:, 0]
        return sums, grad(np.linalg.norm)(rows), scan(lambda c, x: (c + x, c), a[0], rows)

    check_traced(program, A, np.int64(2))


def _differences(loss, x):
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(loss(x + step) - loss(x - step)) / 2e-6 for step in steps], x.shape)


@pytest.mark.parametrize(
    "source",
    [
        "(np.log(x[i:j]) * x[0] * a[0, :1]).sum() + np.log(x[i:j]).var() + np.sqrt(x[i:j]).max()",
        "np.log(x[i:j]) @ a[i:j, :j] @ x[:j] + (np.log(x[i:j, None] + 0 * a[0]) @ a).sum()",
        "np.log(np.cumsum(x[i:j])).prod() + np.cumprod(np.log(x[i:j])).sum() + np.linalg.norm(x[i:j])",
        "y = x * 1; y[i:j] = x[0]; a = a * 1; a[:j, i:j] *= np.log(x[i:j]); (y * y).sum() + (a * a).sum()",
        "(np.log(x[i:j]) * x[i : i + 1]).sum() + np.sqrt(x[np.array([1, 3, 2, 2, 0, 1])[i:j]]).sum()",
        "(np.log(x[x > 0]) * a[0, 0]).sum()",
    ],
)
def test_gradients_ignore_the_padding(source):
    def loss(both, i=2, j=4):
        return function(source)(both[0], both[1:], i, j)

    both = np.vstack([[-3, -1, 4, 2, -5, -9], A / 9])
    actual = run(grad(loss), both, np.int64(2), np.int64(4))
    np.testing.assert_allclose(actual, _differences(loss, both), 1e-5, 1e-5)


def test_transforms_of_triangular_loops():
    def loss(a):
        return substitution(lu(a), np.array(X)) @ X

    np.testing.assert_allclose(run(grad(loss), A), _differences(loss, A), 1e-5, 1e-7)
    assert_same(run(vmap(loss), np.stack([A, A.T])), np.array([loss(A), loss(A.T)]))


@pytest.mark.parametrize(
    "program",
    [
        lambda x, j: x[:j],
        lambda x, j: np.sort(x[:j]).sum(),
        lambda x, j: np.concatenate([x[:j], x]),
        lambda x, j: fori_loop(0, 2, lambda i, y: y, x[:j]),
        lambda x, j: x[:j].reshape(-1, 1).sum(),
        lambda x, j: np.array([x[:j], x[:j]]),
    ],
)
def test_a_slice_is_an_array_like_any_other(program):
    for j in (0, 1, 3):
        check_traced(program, X, np.int64(j))


def test_python_cannot_have_the_length_of_a_slice():
    with pytest.raises(
        TracedValueError, match=r"test_slices.py:\d+: .*only known when the function runs.*`x1`"
    ):
        traced(lambda x, j: [*x[:j]], X, np.int64(3))


def test_bounds_must_be_integers():
    with pytest.raises(DTypeError, match="slice indices must be integers"):
        traced(lambda x: x[x[0] :].sum(), X)
