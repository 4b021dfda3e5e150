"""Transforms called on their own and inside `compile`, on the device."""

import fit_diffusion
import numpy as np
import pytest
import train_digits
from harness import assert_same
from interpreted import run

import fusecl
from fusecl import nn
from fusecl.transforms import grad, jvp, value_and_grad, vjp, vmap

X = np.array([1, 2, 3], np.float32)


def cube(x):
    return (x**3).sum()


def test_a_transformed_function_is_traced_once():
    traces = []

    def counted(x, scale):
        traces.append(x.shape)
        return scale * cube(x)

    function = value_and_grad(counted)
    assert_same(function(X, 1.0), (np.float32(36), 3 * X**2))
    assert_same(function(2 * X, scale=2.0), (np.float32(576), 24 * X**2))
    assert_same(function(X, 3.0), (np.float32(108), 9 * X**2))
    assert len(traces) <= 2


def test_transforms_of_a_compiled_function():
    compiled = fusecl.compile(cube)
    assert_same(vmap(grad(compiled))(np.stack([X, -X])), np.stack([3 * X**2] * 2))
    assert_same(jvp(grad(compiled), (X,), (X,)), (3 * X**2, 6 * X**2))


def test_keyword_arguments_are_mapped():
    assert_same(vmap(lambda a, b: a.sum() * b, (None,))(X, b=X), 6 * X)


def test_a_pullback_keeps_the_values_that_it_was_made_with():
    x, weights = X.copy(), X.copy()
    value, pullback = vjp(lambda x: x * x * weights, x)
    x[:] = weights[:] = 0
    assert_same((value, pullback(X)), (X**3, (2 * X**3,)))
    assert_same(
        fusecl.compile(lambda rows: vmap(pullback)(rows))(np.eye(3, dtype="f4")), (np.diag(2 * X**2),)
    )


def test_device_arrays_give_device_arrays():
    gradient = grad(cube)(fusecl.to_device(X))
    assert isinstance(gradient, fusecl.Array)
    assert_same(gradient.numpy(), 3 * X**2)


def test_an_integer_argument_is_refused():
    with pytest.raises(fusecl.Error, match=r"1\.0 for 1"):
        grad(lambda x: x * 2.0)(3)


def strided(x, w):
    return nn.max_pool2d(nn.conv2d(x, w, stride=2, padding=1, groups=2), 3, 2, 1)


def depthwise(x, w):
    return nn.avg_pool2d(nn.relu(nn.conv2d(x, w, padding=2, dilation=2, groups=5)), 2)


def attention(q, k):
    return nn.scaled_dot_product_attention(nn.layer_norm(q, (5,)), k, nn.gelu(k), is_causal=True)


def ranked(x, y):
    return np.sort(x, 0) * np.cumprod(y, 1)[np.argsort(y[:, 0]) // 2]


def recurrent(xs, w):
    def cell(h, x):
        h = fusecl.cond(x[0] > 0, np.tanh, np.sin, w @ h + x)
        return h, h

    return fusecl.scan(cell, xs[0], xs)[1]


@pytest.mark.parametrize("is_per_example", [False, True])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (strided, [(3, 6, 9, 10), (20, 3, 3, 3)]),
        (depthwise, [(2, 5, 7, 6), (5, 1, 3, 3)]),
        (attention, [(2, 7, 5), (7, 5)]),
        (ranked, [(6, 5), (6, 5)]),
        (recurrent, [(4, 3), (3, 3)]),
    ],
)
def test_gradients_match_the_interpreter(function, shapes, is_per_example):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(3,) * is_per_example + shapes[0]), rng.normal(size=shapes[1])
    gradient = grad(lambda x, w: np.sin(function(x, w)).sum(), (0, 1))
    gradient = vmap(gradient, (0, None)) if is_per_example else gradient
    assert_same(gradient(x, w), run(gradient, x, w))


def test_the_digits_example_learns(capsys):
    assert train_digits.train() >= 0.97
    assert capsys.readouterr().out.count("held-out accuracy") == train_digits.EPOCHS


def test_the_diffusion_example_finds_the_diffusivity():
    assert fit_diffusion.fit() == pytest.approx(fit_diffusion.TRUE_DIFFUSIVITY, rel=0.01)
