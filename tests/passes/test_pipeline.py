"""Every pass keeps the graph valid and its values unchanged, and the plan gives those values too."""

from functools import partial

import numpy as np
import pytest
import random_programs
from resnet import random_weights, resnet
from stages import TARGETS, check_stages

from fusecl import nn
from fusecl.passes.pipeline import OPTIONAL
from fusecl.tracer.annotations import reorder
from fusecl.tracer.control_flow import cond, fori_loop, scan, while_loop

rng = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    return rng.uniform(0.5, 1.5, shape).astype(dtype)


def whole(*shape, dtype=np.int8):
    return rng.integers(-100, 100, shape).astype(dtype)


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def stencil(u):
    for _ in range(3):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def adam(p, m, v, g, rate):
    m[...] = 0.9 * m + 0.1 * g
    v[...] = 0.99 * v + 0.01 * g * g
    p -= rate * m / (np.sqrt(v) + 1)


def swap(a, b):
    a[...], b[...] = b.copy(), a.copy()


def elimination(a):
    for k in range(4):
        a[k + 1 :, k] /= a[k, k] + 9
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :]) / 9


def tally(x, index):
    before = x[:2].copy()
    np.add.at(x, index, x[: len(index)] * 2)
    return before + x[:2]


def assign_blocked(x):
    y = reorder(x, "b_fs_yx_fsv4") + 1
    y[:, 1] = y[:, 4] * 2
    x[:, :, 0] = y[:, :, 1]
    return y


def conv_then_assign(x):
    sums = nn.conv2d(x, W3, stride=3)
    x[0, 0] = 1
    return nn.relu(sums + x[1, 0, 0, 0])


def long_chain(x):
    for k in range(250):
        x = np.sqrt(x + k % 3)
    return x


W3, W1, DEPTHWISE, BYTES = floats(10, 6, 3, 3), floats(6, 10, 1, 1), floats(6, 1, 3, 3), whole(7, 6, 3, 3)
DENSE, IMAGES = floats(19, 37), floats(2, 6, 9, 7)

PROGRAMS = {
    "residual block": (lambda x: nn.relu(nn.conv2d(nn.relu(nn.conv2d(x, W3, padding=1)), W1) + x), IMAGES),
    "weights as arguments": (lambda x, w: nn.conv2d(x, w, stride=2) * 2, IMAGES, W3),
    "two convs summed": (lambda x: nn.conv2d(x, W3) + nn.conv2d(x + 1, W3), IMAGES),
    "depthwise": (lambda x: nn.conv2d(x, DEPTHWISE, groups=6).mean((2, 3)), IMAGES),
    "transposed conv": (lambda x: nn.conv_transpose2d(x, W1.repeat(3, 2), stride=2), IMAGES),
    "conv1d": (lambda x: nn.avg_pool1d(nn.conv1d(x, W3[:, :, 0]), 2), IMAGES[:, :, 0].copy()),
    "conv3d": (lambda x: nn.conv3d(x, W3[..., None]), floats(1, 6, 4, 4, 3)),
    "int8 conv": (lambda x: nn.max_pool2d(nn.conv2d(x, BYTES) >> 9, 2), whole(1, 6, 7, 7)),
    "int8 matmul": (lambda a, b: a.astype(np.int32) @ b.astype(np.int32), whole(9, 13), whole(13, 21)),
    "pool with indices": (lambda x: nn.max_pool2d(x, 3, 2, 1, return_indices=True), IMAGES),
    "softmax": (softmax, floats(33, 47)),
    "softmax of columns": (lambda x: softmax(x * 2, 0), floats(33, 33)),
    "layer norm": (lambda x, y: nn.layer_norm(x + y, (47,)) + 9, floats(33, 47), floats(33, 47)),
    "attention": (lambda q, k: softmax(q @ k.mT) @ k, floats(2, 17, 8), floats(2, 19, 8)),
    "dense": (lambda x: np.tanh(x @ DENSE / 9 + 1), floats(21, 19)),
    "thin products": (lambda a, v: (a @ v, v @ a.T, v @ v, v[:, None] @ v[None]), DENSE, floats(37)),
    "nearest centre": (lambda x, c: ((x[:, None] - c) ** 2).sum(2).argmin(1), floats(99, 5), floats(7, 5)),
    "long sum": (lambda x: (x.sum(), x.max(), x.argmin(), x.argmax()), floats(70_001)),
    "long search of a matrix": (lambda x: (x.argmax(), (x > 1).argmin()), floats(301, 303)),
    "long columns": (lambda x: (x.mean(0), x.min(0)), floats(1031, 7)),
    "long sum of several axes": (lambda x: (x.sum((0, 2)), x.sum((0, 1))), floats(301, 3, 101)),
    "long float16 sum": (np.mean, floats(20_001, dtype=np.float16)),
    "long product": (np.matmul, floats(2, 5, 17_001), floats(17_001, 6)),
    "long scan": (lambda x: (x.cumsum(0), np.maximum.accumulate(x, 1)), floats(5003, 2)),
    "sort": (lambda x: np.sort(x * 2, axis=0), floats(9, 5)),
    "stencil": (stencil, floats(13, 14)),
    "adam": (adam, floats(99), floats(99), floats(99), floats(99), 0.1),
    "swap": (swap, floats(99), floats(99)),
    "elimination": (elimination, floats(12, 12)),
    "scatter": (tally, floats(99), np.array([0, 5, 0, 1])),
    "assignment to a blocked array": (assign_blocked, IMAGES),
    "pad and concatenate": (lambda x: np.concatenate([np.pad(x, 1), np.ones((2, 39), "f4")]) * 2, DENSE),
    "repeated results": (lambda x: (x * 2, x * 2, (x * 2).ravel(), x.copy(), x.T, np.ones(3)), DENSE),
    "scalars": (lambda s, t: (s * t, t, np.float32(2)), np.float32(3), 0.5),
    "empty": (lambda x: (x.sum(0), x + 1, x.T @ x), floats(0, 3)),
    "complex": (lambda z: (z * z.conj() + 1j, z.sum(), z.copy()), floats(9) + 1j * floats(9)),
    "long chain": (long_chain, floats(5)),
    "many operands": (lambda *xs: sum(xs), *floats(70, 3)),
    "loop with a conv": (lambda x: fori_loop(0, 2, lambda _, y: nn.conv2d(y, W3[:6], padding=1), x), IMAGES),
    "loop with a counter": (lambda x: fori_loop(0, 5, lambda i, s: s + x[i], x[0]), DENSE),
    "loop over a scalar": (lambda s: while_loop(lambda t: t < 99, lambda t: t * 2 + s, s), np.float32(3)),
    "loop over complex": (lambda z: fori_loop(0, 3, lambda _, y: y * z, z), floats(9) + 1j * floats(9)),
    "loop that pins": (lambda x: fori_loop(0, 2, lambda _, y: reorder(y + x, "b_fs_yx_fsv4"), x), IMAGES),
    "branch that pins": (lambda x: cond(x.sum() > 0, lambda: reorder(x, "byxf"), lambda: x * 2), IMAGES),
    "loop over an empty array": (lambda x: fori_loop(0, 2, lambda _, y: y + 1, x), floats(0, 3)),
    "conv read before an update": (conv_then_assign, IMAGES),
    "scan": (lambda x: scan(lambda total, row: (total + row, total * row), x[0], x), DENSE),
    "branch": (lambda x: cond(x.sum() > 0, lambda y: (y, y), lambda y: (y * 2, x), x + 1), DENSE),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name, target):
    check_stages(*PROGRAMS[name], target=TARGETS[target])


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_without_the_optional_passes(name):
    check_stages(*PROGRAMS[name], disabled=OPTIONAL)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("depth", [18, 50])
def test_narrow_resnets(depth, target):
    model = partial(resnet, random_weights(depth, width=6))
    check_stages(lambda x: model(x) + 9, floats(1, 3, 40, 40), target=TARGETS[target])


def some_options(seed):
    chosen = np.random.default_rng(seed)
    disabled = [name for name in OPTIONAL if seed % 2 and chosen.random() < 0.25]
    return {"target": list(TARGETS.values())[chosen.integers(3)], "disabled": disabled}


@pytest.mark.parametrize("seed", range(84))
def test_random_networks(seed):
    function, x, stored, forced = random_programs.network(seed)
    check_stages(function, x, stored=[stored], layout=forced, **some_options(seed))


@pytest.mark.parametrize("seed", range(40))
def test_random_mutations(seed):
    function, arguments = random_programs.mutations(seed)
    check_stages(function, *arguments, **some_options(seed))
