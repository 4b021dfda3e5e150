"""The axes, effects and errors of `vmap`, on the interpreter."""

import numpy as np
import pytest
from harness import assert_same
from interpreted import run, traced

from fusecl.ir.errors import Error
from fusecl.tracer.control_flow import cond, fori_loop, while_loop
from fusecl.transforms import vmap

X = np.arange(6.0).reshape(2, 3)


def test_in_axes_and_out_axes_are_prefixes():
    def function(params, x, *, shift):
        return {"y": params["w"] * x + params["b"][0] + shift, "same": params["b"], "none": None}

    def call(w, b, x):
        in_axes, out_axes = [{"b": None, "w": -1}, 0], {"none": 0, "same": None, "y": 1}
        return vmap(function, in_axes, out_axes)({"w": w, "b": (b, None)}, x, shift=x[:, 0])

    result = run(call, X, X[:, 1], X.T.copy())
    assert_same(result["y"], X * X + X[:, 1:2] + X[0])
    assert_same(result["same"], (X[:, 1], None))
    assert result["none"] is None


def test_nested_vmap_and_static_arguments():
    def term(a, b, mode, n):
        return a * b**n if mode == "power" else a

    outer = vmap(vmap(term, (None, 0, None, None)), (0, None, None, None))
    assert_same(run(lambda a, b: outer(a, b, "power", 2), X[0], X[1]), np.outer(X[0], X[1] ** 2))


def test_shared_results_are_repeated():
    assert_same(run(vmap(lambda x: (1, np.ones(2))), X), (np.ones(2, int), np.ones((2, 2))))
    assert_same(run(vmap(np.sum, None, axis_size=4), X), np.full(4, 15.0))


def test_an_empty_batch():
    assert_same(run(vmap(lambda x: np.sort(x)[1:] @ X), X[:0]), np.zeros((0, 3)))


def test_writes_to_a_mapped_argument_take_effect():
    def centre(column):
        column -= column.mean()

    x = X.copy()
    assert run(vmap(centre, 1), x) is None
    assert_same(x, X - X.mean(0))


def test_each_member_takes_its_own_number_of_turns():
    def collatz(n):
        def step(state):
            n, count = state
            return cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

        return while_loop(lambda state: state[0] != 1, step, (n, 0))[1]

    assert_same(run(vmap(collatz), np.array([1, 6, 7])), np.array([0, 8, 16]))


def test_only_the_indices_that_a_member_uses_are_checked():
    def total(n, table):
        return fori_loop(0, n, lambda i, sum: sum + table[i], 0.0) + cond(
            n < 3, lambda: table[n], lambda: 0.0
        )

    assert_same(run(vmap(total, (0, None)), np.array([3, 1]), X[1]), np.array([12.0, 7]))
    with pytest.raises(IndexError, match="out of bounds"):
        run(vmap(total, (0, None)), np.array([4, 1]), X[1])


@pytest.mark.parametrize("function", [lambda w, x: w @ x, lambda w, x: x @ w.T])
def test_vectors_against_one_matrix_are_one_product(function):
    graph = traced(vmap(function, (None, 0)), X, np.ones((7, 3))).graph
    assert [node.shape for node in graph.nodes if node.op == "matmul"] == [(7, 2)]


@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (lambda x: vmap(np.add)(x, x.T), ValueError, "2 for argument 0, 3 for argument 1"),
        (vmap(np.sin, axis_size=5), ValueError, "2 for argument 0, 5 for axis_size"),
        (lambda x: vmap(np.add)(x, 1.0), ValueError, "axis 0 of argument 1, which has 0 axes"),
        (vmap(np.sin, 2), np.exceptions.AxisError, "in_axes asks for axis 2"),
        (vmap(np.sin, 0, 2), np.exceptions.AxisError, "out_axes asks for axis 2"),
        (vmap(np.sin, (0, 0)), ValueError, "nested like the positional arguments"),
        (vmap(np.sin, 0, (0, 0)), ValueError, "nested like the result"),
        (vmap(np.sin, None), ValueError, "nothing to map"),
        (vmap(np.sin, 0, None), ValueError, "depends on a mapped argument"),
        (lambda x: vmap(np.sin, 0.5), ValueError, "in_axes must be"),
        (lambda x: vmap(np.sin, axis_size=-1), ValueError, "axis_size must be"),
        (lambda x: vmap(np.copyto, (None, 0))(x[0].copy(), x), NotImplementedError, "whole batch shares"),
        (lambda x: vmap(np.copyto)(x, x[::-1]), NotImplementedError, "shares memory"),
    ],
)
def test_errors(function, kind, message):
    with pytest.raises(kind, match=message) as caught:
        run(function, X.copy())
    assert isinstance(caught.value, Error)
