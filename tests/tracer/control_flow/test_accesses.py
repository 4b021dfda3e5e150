"""An access at a run-time index is one node, and is checked only if it could fail."""

import numpy as np
import pytest
from harness import check, check_traced, on_device
from interpreted import run, traced

from fusecl import cond, fori_loop, vmap, while_loop
from fusecl.ir.graph import all_nodes

A = np.arange(36.0).reshape(6, 6)
ROWS = np.array([2, 0, -1])
PLACES = [
    *("a[i, 1:]", "a[i][j]", "a.T[i]", "a[::2][i]", "a[1:][rows]", "a[i][::-1][rows]", "a[i][[0, 2]]"),
    *("a[None, i][0, 1::2]", "a.reshape(6, 2, 3)[i, :, j]", "a.ravel()[i * 7 + j]", "a[:1][i - 2]"),
    *("a[:, ::-1].T[j, None][:, 2:][0]", "a.view(np.int64)[i]", "a[i].view(np.int64)[1:][j]"),
]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("statement", ["result = {}", "{} = 7", "{} += 7"])
def test_a_path_is_one_gather_or_scatter_on_its_base(place, statement):
    scope = {"np": np}
    exec(f"def f(a, i, j, rows, result=None):\n {statement.format(place)}\n return result", scope)
    args = A, np.int64(2), np.int64(-2), ROWS
    check_traced(scope["f"], *args)
    graph = traced(scope["f"], *args).graph.pruned()
    on_base = [x.op for x in graph.nodes if graph.inputs[0] in x.inputs]
    assert on_base == ["gather"] * (statement != "{} = 7") + ["scatter"] * (statement[0] == "{")
    assert not any(x.op == "update" for x in graph.nodes)


def test_paths_that_do_not_compose():
    def program(a, z, x, i, rows):
        a[i].reshape(2, 3).ravel()[rows] += 1
        a.ravel()[rows] *= 2
        a.reshape(4, 9)[i] -= 1
        z.real[i], z.imag[rows] = 5, 6
        x[None][i - 2] = 3
        return np.broadcast_to(a[i], (3, 6))[:, i], a[:, :0][i], x[None][rows * 0], a[:1][rows * 0]

    check(program, A, A * 1j, np.array(1.0), np.int64(2), ROWS)


@pytest.mark.parametrize(
    "index",
    [
        *("i + 1", "n - 1 - i", "-i", "-i - 1", "i // 2", "(i + 9) % n", "(3 * i) & 7", "i >> 1", "i ^ 1"),
        *(
            "np.clip(i - 4, 0, n - 1)",
            "abs(i - 4)",
            "2 * (i // 2) + 1",
            "j - i + 1",
            "j - i - n",
            "i - j + 7",
        ),
        *("k + i - j", "np.minimum(j + 5, n - 1)", "k - j", "np.add(j, 0).astype('i4') - i"),
    ],
)
def test_usual_indices_are_not_checked(index):
    place = eval(f"lambda i, j, k, n: {index}")

    def program(x):
        def rows(i, total):
            def tiles(j, total):
                return fori_loop(j, np.minimum(j + 2, 8), lambda k, t: t + x[place(i, j, k, 8)], total)

            return fori_loop(i + 1, 8, tiles, total)

        return fori_loop(0, 7, rows, 0.0 * x[0])

    x = 2.0 ** np.arange(9 if index == "j - i + 1" else 8)
    check_traced(program, x)
    graph = traced(program, x).graph
    assert not graph.checks
    assert any(node.op == "select" for node in all_nodes(graph)) == (index == "-i")


def _nest(x, ends):
    def inner(j, total):
        total += x[j + ends[0]]
        total += cond(j > 0, lambda: x[j + ends[1]], lambda: x[0])
        total += vmap(lambda k: x[k])(ends[2:3] + j)[0]
        return total + x[j + ends[3]]

    def outer(i, total):
        total = fori_loop(0, 3, inner, total + x[i + ends[4]])
        return while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, c[1] + x[c[0] + ends[5]]), (0, total))[1]

    return fori_loop(0, 3, outer, x[0])


@pytest.mark.parametrize(
    ("ends", "line"),
    [
        *((np.eye(6, dtype=int)[k] * 5, line) for k, line in enumerate([2, 3, 4, 5, 8, 9])),
        ([4, 0, 0, 5, 0, 0], 5),
        ([5, 0, 0, 5, 0, 0], 2),
        ([0, 0, 0, 0, 5, 5], 9),
    ],
)
def test_the_first_index_that_is_out_of_range_names_its_line(ends, line):
    expected = rf"^test_accesses.py:{_nest.__code__.co_firstlineno + line}: [^;]*$"
    for call in (run, on_device):
        with pytest.raises(IndexError, match=expected):
            call(_nest, np.ones(6), np.array(ends))


@pytest.mark.parametrize(
    "get", [lambda a, at: a[at].sum(), lambda a, at: fori_loop(0, 99, lambda i, s: s + a[at[i]], a[0])]
)
def test_a_line_that_runs_twice_does_not_hide_a_failure_in_between(get):
    def between(a, good, bad):
        return get(a, good) + a[bad[0]] + get(a, bad)

    with pytest.raises(IndexError, match=rf"^test_accesses.py:{between.__code__.co_firstlineno + 1}: "):
        on_device(between, np.ones(3), np.zeros(99, int), np.full(99, 5))
