"""Every rule, on the interpreter: derivatives against float64 finite differences, batching against a loop."""

import itertools
import math
import zlib

import numpy as np
import pytest
from compaction import flagged_first
from harness import assert_same
from interpreted import run, traced
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from fusecl import nn
from fusecl.ir import batching
from fusecl.ir.graph import all_nodes
from fusecl.ir.primitives import PRIMITIVES, Kind
from fusecl.tracer.annotations import reorder
from fusecl.tracer.control_flow import cond, fori_loop, scan, while_loop
from fusecl.tracer.transforms import tangents, vectorize
from fusecl.tracer.transforms.control_cotangents import REVERSE
from fusecl.tracer.transforms.control_tangents import FORWARD
from fusecl.transforms import grad, jvp, vmap

REPEATED = np.array([2, 0, 2, 3, 2, 0])
CASES = {}


def case(name, function, *shapes):
    """`function` takes float64 arrays of these shapes, with elements between 0.1 and 0.9."""
    CASES[name] = function, shapes


def unary(ufunc, shift=0.0):
    case(ufunc.__name__, lambda x: ufunc(x + shift), (2, 3))


def as_complex(name, function):
    def parts(a, b):
        z = function(a + 1j * (b - 0.5))
        return np.stack([z.real, z.imag])

    case(f"complex {name}", parts, (4,), (4,))


def at(ufunc, index):
    def scattered(x, values):
        x = x.copy()
        ufunc.at(x, index, values)
        return x

    case(f"{ufunc.__name__}.at of {len(index)}", scattered, (5,), (len(index),))


for ufunc in (np.negative, np.sqrt, np.cbrt, np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p):
    unary(ufunc)
for ufunc in (np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.sinh, np.cosh, np.tanh, np.arcsinh):
    unary(ufunc, -0.5)
    as_complex(ufunc.__name__, ufunc)
for ufunc in (np.absolute, np.arctanh, nn.erf, nn.relu, nn.gelu, nn.silu, nn.softmax, nn.log_softmax):
    unary(ufunc, -0.5)
unary(np.arccosh, 1)
case("given slopes", lambda x, y: special.xlogy(x, y) * special.j0(y), (2, 3), (3,))
case("special", lambda x: np.array([math.erfc(x[0]), math.gamma(x[1] - 1), math.lgamma(x[2])]), (3,))
for ufunc in (np.absolute, np.conjugate, np.sqrt, np.log, np.arccosh, np.angle, np.cumprod, np.fft.fft):
    as_complex(ufunc.__name__, ufunc)
as_complex("arithmetic", lambda z: z**z / (z * z[::-1] + 2))
as_complex("parts", lambda z: np.round(z) * z + np.nan_to_num(z))
as_complex("matmul", lambda z: z.reshape(2, 2) @ z.reshape(2, 2).conj().T)

for ufunc in (np.add, np.subtract, np.multiply, np.divide, np.remainder, np.fmod, np.maximum, np.minimum):
    case(ufunc.__name__, lambda a, b, f=ufunc: f(3 * a - 1.5, b), (2, 1, 3), (4, 1))
for ufunc in (np.hypot, np.arctan2, np.copysign, np.nextafter, np.logaddexp):
    case(ufunc.__name__, lambda a, b, f=ufunc: f(a - 0.5, b - 0.5), (2, 3), (3,))
case("power", lambda a, b: a**b + a**3 + 2**b + a**-1.5, (2, 3), ())
case("ldexp", lambda x: np.ldexp(x, np.array([-1, 0, 3], np.int32)), (2, 3))
case("where", lambda a, b: np.where(a > 0.5, a * b, b), (2, 3), (3,))
case("steps", lambda x: x * (np.floor(4 * x) + np.argmax(x) + (x > 0.5) + x // 0.3), (5,))
case("reorder", lambda x: reorder(x * x, "b_fs_yx_fsv4"), (1, 5, 2, 2))

case("slices", lambda x: x[1:, ::-2] * x[:-1, :3] + x[0, 0] + x[2, 1:4], (3, 5))
case("transposes", lambda x: x.transpose(2, 0, 1)[::-1].reshape(4, 6) * x.reshape(6, 4).T, (2, 3, 4))
case("broadcast", lambda x: np.broadcast_to(x[:, None], (2, 3, 4, 2)), (3, 2))
case("diagonal", lambda x: np.diagonal(x, 1) * np.trace(x), (4, 4))
case("windows", lambda x: sliding_window_view(x, (2, 3))[::2, ::3], (6, 7))
case("reversed windows", lambda x: sliding_window_view(x, 3)[::-1], (6,))
case("long windows", lambda x: sliding_window_view(x, 66).sum(1), (133,))
case("joins", lambda a, b: np.pad(np.concatenate([a, b * b, a[:0]]), 1, "reflect"), (2, 3), (1, 3))
case("empty", lambda a, b: a * b.sum() + a + (b @ b.T).sum(), (3,), (0, 2))

for reduction in (np.sum, np.prod, np.max, np.min, np.std):
    case(reduction.__name__, lambda x, f=reduction: f(x, (0, 2)) * f(x), (3, 2, 3))
for ufunc in (np.add, np.multiply, np.maximum, np.minimum):
    case(f"{ufunc.__name__}.accumulate", lambda x, f=ufunc: f.accumulate(x, 1), (2, 5, 2))

case("take", lambda x: x[REPEATED] * x[REPEATED, REPEATED % 2][:, None], (4, 2))
case("take by data", lambda x, y: x[(4 * y).astype(int)] + x[np.argmax(y) // 2], (4, 2), (7,))
case("pick per row", lambda x: x[np.arange(3), np.argmax(x, 1)], (3, 4))
case("sort", lambda x: np.sort(x, 0) * np.sort(x, 1) + np.median(x), (3, 5))
case("compact", lambda x, y: flagged_first(x, y > 0.5), (7,), (7,))
case("two argsorts", lambda x: x[np.argsort(x, 0), np.argsort(x, 1)], (4, 4))
case("argsort of columns", lambda x: x[0][np.argsort(x, 1)], (3, 4))
case("mask", lambda x: np.sqrt(x[x > 0.5] - 0.5).sum(), (6,))
case("bincount", lambda x: np.bincount(REPEATED, x), (6,))
for ufunc, index in itertools.product(
    (np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum), (REPEATED, np.array([3, 1]))
):
    at(ufunc, index)

case("matmul", lambda a, b: a @ b, (2, 3), (3, 4))
case("matmul of stacks", lambda a, b: a @ b, (2, 1, 2, 3), (3, 3, 2))
case("matmul of stack and matrix", lambda a, b: (a @ b.T) * (b @ a.mT).mT, (2, 4, 3), (2, 3))
case("matmul of vectors", lambda a, v: (a @ v) * (v @ a.T) + v @ v, (2, 3), (3,))
case("einsum", lambda a, b: np.einsum("ijk,kil->lj", a, b), (2, 3, 2), (2, 2, 3))
case("solve", lambda a, b: np.linalg.solve(a + np.eye(3), b) * np.linalg.det(a), (3, 3), (3,))
case("attention", lambda q, k: nn.scaled_dot_product_attention(q, k, k, is_causal=True), (3, 2), (3, 2))
case("layer_norm", lambda x, w: nn.layer_norm(x, (3,), w), (2, 3), (3,))
case("interpolate", lambda x: nn.interpolate(x, scale_factor=2, mode="bilinear"), (1, 1, 2, 3))

case("conv", lambda x, w, b: nn.conv2d(x, w, b, padding=1), (2, 2, 4, 3), (3, 2, 3, 3), (3,))
case("strided conv", lambda x, w: nn.conv2d(x, w, None, (2, 3), (2, 0), (2, 1)), (3, 2, 6, 7), (2, 2, 3, 2))
case("grouped conv", lambda x, w: nn.conv2d(x, w, stride=2, groups=2), (2, 4, 5, 4), (6, 2, 2, 3))
case("depthwise conv", lambda x, w: nn.conv1d(x, w, padding=3, groups=3), (2, 3, 4), (3, 1, 2))
case("conv3d", lambda x, w: nn.conv3d(x, w, padding="same"), (1, 1, 3, 2, 3), (2, 1, 2, 2, 2))
case("conv_transpose", lambda x, w: nn.conv_transpose2d(x, w, None, 2, 1, 1), (1, 2, 3, 2), (2, 2, 3, 3))
case("max_pool", lambda x: nn.max_pool2d(x, 2), (2, 2, 4, 5))
case("overlapping max_pool", lambda x: nn.max_pool2d(x - 1, 3, 2, 1, ceil_mode=True), (1, 2, 6, 5))
case("dilated max_pool", lambda x: nn.max_pool1d(x, 2, 4, 1, 2), (2, 1, 11))
case("wide max_pool", lambda x: nn.max_pool2d(x, 5, 1, 1), (1, 2, 5, 4))
case("avg_pool", lambda x: nn.avg_pool2d(x, 2) * nn.avg_pool2d(x, 3, 2, 1, False, False), (1, 2, 4, 4))


def in_place(x, v):
    x = x.copy()
    inner = x[1:-1]
    inner += v[0] * (x[2:] - inner) ** 2
    x[0] = x[-1] * v[1]
    x[x > 0.6] *= v[2]
    x[REPEATED] = x[1] * v
    x[np.argmax(v)] += 1
    return x * inner.sum()


def stencil(u, k):
    def step(i, u):
        u[1:-1] += k * np.sin(u[2:] - u[:-2]) / (i + 1)
        return u

    return fori_loop(0, 3, step, u)


def recurrence(x, w):
    def step(i, filled):
        filled[i] = np.tanh(filled[i - 1] * w[i])
        return filled

    return fori_loop(1, 5, step, x)


def recurrent(xs, w, reverse=False):
    def cell(carry, x):
        count, h = carry
        h = np.tanh(w @ h + x)
        return (count + 1, h), h * count

    (_, h), ys = scan(cell, (0, np.zeros(2)), xs, reverse=reverse)
    return ys + h


def rotating(x):
    return np.stack(
        fori_loop(0, 3, lambda _, c: (c[2] * 2, c[0] * c[0], c[1] + 1), (x, np.ones(2), np.ones(2)))
    )


def nested(x, y):
    def outer(i, x):
        x = cond(x[0] > 0.5, lambda x: x * y, np.cos, x)
        return fori_loop(0, 2, lambda _, z: np.sin(z * x), x)

    return fori_loop(0, 2, outer, x)


def branches(x, y):
    return np.stack(cond(x.sum() > 1, lambda: (x * y, np.ones(2)), lambda: (np.exp(x), y * y)))


def until_large(x, y):
    return while_loop(lambda x: x.sum() < 6, lambda x: x * (1.3 + y), x)


def counted(x, y):
    return while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, np.sin(c[1] * y)), (0, x))[1]


case("in place", in_place, (6,), (6,))
case("stencil", stencil, (6,), ())
case("recurrence", recurrence, (5,), (5,))
case("scan", recurrent, (3, 2), (2, 2))
case("reversed scan", lambda xs, w: recurrent(xs, w, True), (3, 2), (2, 2))
case("rotating carry", rotating, (2,))
case("nested loops", nested, (2,), (2,))
case("cond", branches, (2,), (2,))
case("other branch", lambda x, y: branches(x / 4, y), (2,), (2,))
case("while", until_large, (2,), (2,))
case("counted while", counted, (2,), (2,))
REVERSIBLE = [name for name in CASES if "while" not in name]


def draws(name, count, batch=()):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    shapes = CASES[name][1]
    return [[np.asarray(rng.uniform(0.1, 0.9, batch + shape)) for shape in shapes] for _ in range(count)]


def slope(function, point, direction, step=1e-6):
    ahead, behind = (
        function(*(np.asarray(x + h * v) for x, v in zip(point, direction, strict=True)))
        for h in (step, -step)
    )
    return (np.asarray(ahead) - behind) / (2 * step)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=2e-6, atol=2e-7 * (1 + np.abs(expected).max(initial=0)))


def scalar(function):
    def loss(*args):
        y = function(*args)
        return np.sum(np.sin(y + np.arange(y.size).reshape(y.shape)))

    return loss


def flat_gradient(function, count):
    return lambda *args: np.concatenate([x.ravel() for x in grad(scalar(function), range(count))(*args)])


@pytest.mark.parametrize("name", CASES)
def test_jvp(name):
    function, (point, direction) = CASES[name][0], draws(name, 2)
    value, tangent = run(lambda *args: jvp(function, args, direction), *point)
    assert_same(value, function(*point))
    assert_close(tangent, slope(function, point, direction))


@pytest.mark.parametrize("name", REVERSIBLE)
def test_grad_of_each_argument(name):
    loss, (point, *directions) = scalar(CASES[name][0]), draws(name, 3)
    for position, x in enumerate(point):
        gradient = run(grad(loss, position), *point)
        assert (gradient.dtype, gradient.shape) == (x.dtype, x.shape)
        for direction in directions:
            alone = [(v - 0.5) * (k == position) for k, v in enumerate(direction)]
            assert_close(np.sum(gradient * alone[position]), slope(loss, point, alone))


@pytest.mark.parametrize("name", REVERSIBLE)
def test_second_derivatives(name):
    point, direction = draws(name, 2)
    gradient, flat = flat_gradient(CASES[name][0], len(point)), np.concatenate([v.ravel() for v in direction])
    expected = slope(lambda *args: run(gradient, *args), point, direction)
    assert_close(run(lambda *args: jvp(gradient, args, direction)[1], *point), expected)
    twice = run(grad(lambda *args: gradient(*args) @ flat, range(len(point))), *point)
    assert_close(np.concatenate([x.ravel() for x in twice]), expected)


def assert_batches_like_a_loop(function, member, batch, in_axes):
    args = [x if axis == 0 else x[0, ...] for x, axis in zip(batch, in_axes, strict=True)]
    rows = [[x[k, ...] if axis == 0 else x for x, axis in zip(args, in_axes, strict=True)] for k in range(3)]
    assert_same(run(vmap(function, in_axes), *args), np.stack([member(*row) for row in rows]))


@pytest.mark.parametrize("name", CASES)
def test_vmap_of_each_set_of_arguments(name):
    function, (batch,) = CASES[name][0], draws(name, 1, batch=(3,))
    for in_axes in itertools.product((0, None), repeat=len(batch)):
        if 0 in in_axes:
            assert_batches_like_a_loop(function, function, batch, in_axes)


@pytest.mark.parametrize("name", REVERSIBLE)
def test_vmap_and_grad_commute(name):
    function, (batch,) = CASES[name][0], draws(name, 1, batch=(3,))
    loss, every = scalar(function), range(len(batch))
    inside = run(vmap(grad(loss, every)), *batch)
    outside = run(grad(lambda *args: vmap(loss)(*args).sum(), every), *batch)
    for actual, expected in zip(inside, outside, strict=True):
        assert_close(actual, expected)


# `result` nodes are handled with their loop or branch, and the others are made only by passes.
NEED_NO_RULE = {
    "callback",
    "winograd_conv",
    "result",
    "attend",
    "fused",
    "pairs",
    "accumulate_rows",
    "compact_rows",
    "sort",
    "stockham",
}


def test_every_primitive_has_a_derivative_or_is_declared_to_have_none():
    ruled = {key if isinstance(key, str) else key[0] for key in tangents.RULES} | {
        *FORWARD,
        *tangents.PARTIALS,
        "with_slopes",
    }
    assert set(FORWARD) == set(REVERSE)
    assert ruled.isdisjoint(tangents.NOT_DIFFERENTIABLE)
    assert ruled | tangents.NOT_DIFFERENTIABLE == set(PRIMITIVES) - NEED_NO_RULE


def test_every_primitive_has_a_batching_rule():
    with_operands = {op for op, primitive in PRIMITIVES.items() if primitive.kind is not Kind.LEAF}
    assert {*batching.RULES, *vectorize.CONTROL_RULES} == with_operands - NEED_NO_RULE


def test_the_cases_reach_every_differentiable_primitive():
    graphs = (traced(function, *draws(name, 1)[0]).graph for name, (function, _) in CASES.items())
    reached = {node.op for graph in graphs for node in all_nodes(graph)}
    only_under_derivatives = {"with_slopes", "known_derivative"}
    assert reached >= set(PRIMITIVES) - tangents.NOT_DIFFERENTIABLE - NEED_NO_RULE - only_under_derivatives
