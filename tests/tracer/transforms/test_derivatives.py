"""What `grad`, `jvp`, `vjp` and `stop_gradient` promise beyond single rules, on the interpreter."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from harness import assert_same
from interpreted import run, traced

from fusecl import nn
from fusecl.ir.errors import Error
from fusecl.ir.graph import all_nodes
from fusecl.tracer.control_flow import fori_loop, scan, while_loop
from fusecl.transforms import grad, jvp, stop_gradient, value_and_grad, vjp, vmap

X = np.array([1.0, 2.0, 3.0])


def cube(x):
    return (x**3).sum()


def nodes_of(function, *args):
    return list(all_nodes(traced(function, *args).graph.pruned()))


@dataclass
class Layer:
    w: np.ndarray
    b: np.ndarray | None


def test_nested_parameters_argnums_and_aux():
    def loss(params, x, *, scale):
        y = params["layer"].w * x + params["rest"][0]
        return scale * y.sum(), {"y": y}

    def call(w, c, x):
        params = {"rest": (c, c), "layer": Layer(w, None)}
        return value_and_grad(loss, (0, -1), has_aux=True)(params, x, scale=2)

    (value, aux), (of_params, of_x) = run(call, X, np.float64(1), X + 1)
    assert_same((value, aux, of_x), (np.float64(46), {"y": np.array([3.0, 7, 13])}, 2 * X))
    assert_same((of_params["rest"], of_params["layer"].w), ((np.float64(6), np.float64(0)), 2 * X + 2))
    assert of_params["layer"].b is None


def test_a_gradient_has_the_type_of_its_argument():
    halves = X.astype(np.float16)
    assert_same(run(grad(lambda a, b: (a * b).sum(), (0, 1)), halves, X), (X.astype(np.float16), X))
    slope = run(grad(lambda k, x: (k * x).sum()), 0.5, X.astype(np.float32))
    assert type(slope) is float and slope == 6


def test_third_derivative():
    assert run(grad(grad(grad(np.sin))), 0.5) == pytest.approx(-np.cos(0.5), rel=1e-14)


def test_inner_and_outer_variables_stay_apart():
    assert run(grad(lambda x: x * grad(lambda y: x + y)(x)), 3.0) == 1
    assert run(grad(lambda x: grad(lambda y: x * y * y)(x)), 3.0) == 12


def test_hessian_by_vmap_of_jvp_and_of_a_pullback():
    def both(x):
        pullback = vjp(grad(cube), x)[1]
        return vmap(lambda v: jvp(grad(cube), (x,), (v,))[1])(np.eye(3)), vmap(pullback)(np.eye(3))[0]

    assert_same(run(both, X), (np.diag(6 * X),) * 2)


def test_vjp_and_jvp_with_trees_and_aux():
    def function(a, b):
        return {"sum": a + b, "product": a * b, "where": np.argmax(a)}, a[0]

    def call(a, b):
        _, pullback, first = vjp(function, a, b, has_aux=True)
        a[:] = 0
        return pullback({"product": np.ones(3), "where": None, "sum": X}), first

    assert_same(run(call, X.copy(), 2 * X), ((3 * X, 2 * X), np.float64(1)))
    _, tangent, first = run(lambda a: jvp(function, [a, a], [X, -X], has_aux=True), X)
    assert_same((tangent, first), ({"sum": 0 * X, "product": 0 * X, "where": np.int64(0)}, np.float64(1)))


def test_gradient_descent_inside_a_loop():
    def descend(x):
        return fori_loop(0, 3, lambda _, y: y - 0.25 * grad(lambda z: ((z - x) ** 2).sum())(y), 0 * x)

    assert_same(run(descend, X), 0.875 * X)
    assert_same(run(grad(lambda x: descend(x).sum()), X), np.full(3, 0.875))


def test_complex_gradients_follow_jax():
    assert run(grad(lambda z: (z * z.conjugate()).real), np.complex128(3 + 4j)) == 6 - 8j
    assert run(grad(lambda z: z * z, holomorphic=True), np.complex128(3 + 4j)) == 6 + 8j


def test_allow_int_gives_zeros():
    gradients = run(grad(lambda x, n: (x * n).sum(), (0, 1), allow_int=True), X, np.arange(3))
    assert_same(gradients, (np.arange(3.0), np.zeros(3, int)))


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda x: np.maximum(x, 0), [-1, 0, 1], [0, 0.5, 1]),
        (lambda x: np.minimum(x[0], x[1]), [2, 2], [0.5, 0.5]),
        (np.max, [3, 1, 3, 3, 3], [0.25, 0, 0.25, 0.25, 0.25]),
        (np.abs, [-1, 0, 1], [-1, 0, 1]),
        (lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))), [0], [0.5]),
        (vmap(grad(lambda x: np.logaddexp(0, x))), [0], [0.25]),
        (lambda x: np.interp(x, [0, 1, 2], [0, 2, 5]), [0, 1], [2, 3]),
        (lambda x: np.frexp(x)[0], [3], [0.25]),
        (nn.relu, [-1, 0, 1], [0, 0, 1]),
        (nn.sigmoid, [0, -800, 800], [0.25, 0, 0]),
        (lambda x: np.logaddexp(0, x), [0, -800, 800], [0.5, 0, 1]),
        (lambda x: nn.max_pool1d(x[None], 2), [5, 5, 1, 2], [1, 0, 0, 1]),
        (lambda x: nn.max_pool1d(x[None], 2, 1, 1), [-np.inf] * 3, [2, 1, 1]),
        (lambda x: nn.max_pool1d(x[None], 17), [4] * 17, [1] + [0] * 16),
        (lambda x: np.sort(x)[0], [2, 1, 1], [0, 1, 0]),
        (np.prod, [2, 0, 3], [0, 6, 0]),
        (np.prod, [0, 0, 3], [0, 0, 0]),
        (np.cumprod, [2, 0, 3], [1, 8, 0]),
        (lambda x: x[0] ** x[1], [0, 2], [0, 0]),
        (lambda x: x ** np.arange(3.0), [0, 0, 0], [0, 1, 0]),
        (lambda x: x**1.5, [0, 4], [0, 3]),
        (lambda x: np.hypot(x[0], x[1]), [0, 0], [0, 0]),
        (np.sinc, [0], [0]),
        (lambda x: np.where(x > 0, np.sqrt(x), 0), [-1, 0, 4], [0, 0, 0.25]),
        (lambda x: np.log(x[x > 0]), [-1, 0, 4], [0, 0, 0.25]),
        (np.nansum, [1, np.nan], [1, 0]),
    ],
)
def test_gradient_at_ties_kinks_and_zeros(function, x, expected):
    assert_same(run(grad(lambda x: function(x).sum()), np.array(x, float)), np.array(expected, float))


def test_stop_gradient_holds_for_every_enclosing_derivative():
    def square(x):
        return x * stop_gradient({"x": x})["x"]

    assert run(value_and_grad(square), 3.0) == (9, 3)
    assert run(grad(grad(lambda x: x * square(x))), 3.0) == 6
    assert run(lambda x: jvp(square, (x,), (1.0,)), 3.0) == (9, 3)
    assert_same(run(grad(lambda x: vmap(square)(x).sum()), X), X)
    assert run(grad(lambda z: square(z).real), np.complex128(1 + 2j)) == 1 + 2j


def test_stop_gradient_leaves_no_node():
    def loss(x):
        return fori_loop(0, 2, lambda _, y: y * stop_gradient(y), x).sum() * stop_gradient(x[0])

    assert_same(run(grad(loss), X), X**3)
    for function in (loss, value_and_grad(loss), lambda x: vjp(loss, x)[1](1.0)):
        assert "stop_gradient" not in {node.op for node in nodes_of(function, X)}


def test_stop_gradient_copies_numpy_arrays():
    stopped = stop_gradient([X, 2.0])
    assert_same(stopped, [X, 2.0])
    assert not np.shares_memory(stopped[0], X)


def scaled_in_place(k, u):
    u *= k
    return (u * u).sum()


def test_a_differentiated_argument_is_copied_and_the_others_are_written():
    k, u = np.array(2.0), X.copy()
    assert_same(run(grad(scaled_in_place, 1), k, u), 8 * X)
    assert_same(u, X)
    assert_same(run(grad(scaled_in_place), k, u), np.array(56.0))
    assert_same(u, 2 * X)


def test_writes_reach_views_closures_and_scratch_arrays():
    def through_a_view(k, u):
        return grad(lambda k, head: scaled_in_place(k, head) * 0 + u.sum())(k, u[:2]), u.copy()

    def into_scratch(k):
        u = np.ones(3)
        head = u[:2]
        return grad(scaled_in_place)(k, u), head

    assert_same(run(through_a_view, 2.0, X.copy()), (3.0, np.array([2.0, 4, 3])))
    assert_same(run(into_scratch, 2.0), (12.0, np.full(2, 2.0)))


def test_an_index_out_of_range_still_raises():
    with pytest.raises(IndexError, match="out of bounds"):
        run(grad(lambda x, i: x[i]), X, np.int64(3))


def doubled_until_large(x):
    return while_loop(lambda x: x < 10, lambda x: 2 * x, x)


def test_a_while_loop_that_no_gradient_crosses_is_fine():
    assert run(grad(lambda x: x * stop_gradient(doubled_until_large(x))), 3.0) == 12
    assert run(grad(lambda x: (x * x, doubled_until_large(x)), has_aux=True), 3.0) == (6, 12)


@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (lambda x: grad(cube)(x.astype(int)), TypeError, "argument 0 has the dtype int64"),
        (lambda x: grad(lambda x, p: x.sum(), 1)(x, {"n": 3}), TypeError, r"argument 1\['n'\] .* 1.0 for 1"),
        (grad(np.sin), TypeError, r"scalar, but the result has shape \(3,\)"),
        (grad(lambda x: (x.sum(), x)), TypeError, "has_aux=True"),
        (grad(cube, has_aux=True), TypeError, "must return a pair"),
        (grad(np.argmax), TypeError, "float result"),
        (grad(lambda x: x.sum() * 1j), TypeError, "holomorphic=True"),
        (grad(cube, holomorphic=True), TypeError, "must be complex"),
        (grad(cube, 1), ValueError, "the call has 1"),
        (grad(cube, (0, -1)), ValueError, "distinct"),
        (lambda x: grad(cube, "x"), ValueError, "argnums must be"),
        (lambda x: grad(cube(x)), TypeError, "takes a function"),
        (grad(lambda x: doubled_until_large(x[0])), NotImplementedError, r"derivatives.py:\d+: .*while_loop"),
        (
            grad(lambda x: fori_loop(0, x[0].astype(int), lambda _, y: y * y, x[1])),
            NotImplementedError,
            "bounds",
        ),
        (grad(lambda x: stop_gradient(SimpleNamespace(x=x)).x.sum()), TypeError, "dtype object"),
        (lambda x: jvp(cube, x, x), TypeError, "as tuples"),
        (lambda x: jvp(cube, (x,), (x, x)), TypeError, "nested like primals"),
        (
            lambda x: jvp(cube, (x,), (x[1:],)),
            ValueError,
            r"primals\[0\] and tangents\[0\] must agree in shape",
        ),
        (lambda x: jvp(cube, (x,), (x.astype("f4"),)), TypeError, "agree in dtype"),
        (lambda x: vjp(cube, 3), TypeError, r"primals\[0\] has the dtype int64"),
        (lambda x: vjp(np.sin, x)[1](1.0), ValueError, "result and cotangent must agree in shape"),
    ],
)
def test_errors(function, kind, message):
    with pytest.raises(kind, match=message) as caught:
        run(function, X)
    assert isinstance(caught.value, Error)


def test_a_conv_net_runs_backwards_through_conv_and_matmul_and_never_scatters():
    def loss(x, w, v):
        pooled = nn.max_pool2d(nn.relu(nn.conv2d(x, w, padding=1)), 2)
        return (nn.linear(nn.avg_pool2d(pooled, 3, 1).reshape(2, -1), v) ** 2).sum()

    args = np.ones((2, 3, 8, 8)), np.ones((4, 3, 3, 3)), np.ones((5, 16))
    ops = [node.op for node in nodes_of(grad(loss, (0, 1, 2)), *args)]
    assert (ops.count("conv"), ops.count("matmul"), ops.count("scatter")) == (2, 4, 0)


@pytest.mark.parametrize("function", [lambda x: np.sort(x, 0), lambda x: x[np.arange(4), x.argmax(1)]])
def test_gathers_without_repeats_are_scattered_in_parallel(function):
    nodes = nodes_of(grad(lambda x: (function(x) ** 2).sum()), np.ones((4, 5)))
    assert [node.attrs["unique"] for node in nodes if node.op == "scatter"] == [True]


def test_loops_over_rows_keep_memory_linear_in_their_length():
    def filled(x):
        def step(i, x):
            x[i] = np.sin(x[i - 1])
            return x

        return fori_loop(1, len(x), step, x).sum()

    def scanned(x):
        return scan(lambda h, row: (np.sin(h + row),) * 2, x[0], x)[1].sum()

    x = np.ones((100, 4))
    for loss in (filled, scanned):
        nodes = nodes_of(value_and_grad(loss), x)
        assert max(node.size for node in nodes) == x.size
        assert sum(node.op == "for" for node in nodes) == 2
