"""Which programs become how many kernels."""

from functools import partial

import numpy as np
import pytest
from classify_int8 import quantize_resnet
from resnet import random_weights, resnet
from stages import TARGETS, kernels, lower

from fusecl import nn
from fusecl.ir.graph import all_nodes
from fusecl.testing import assert_matches_numpy

rng = np.random.default_rng(0)
FILTERS, BIAS = rng.standard_normal((32, 32, 3, 3), np.float32), rng.standard_normal(32, np.float32)
MATRIX = rng.standard_normal((512, 64), np.float32)
ROWS, IMAGES = np.zeros((1024, 512), np.float32), np.zeros((1, 32, 14, 14), np.float32)
PHOTO = np.zeros((1, 3, 224, 224), np.float32)


@pytest.fixture(params=TARGETS)
def target(request):
    return TARGETS[request.param]


@pytest.fixture(scope="module")
def weights():
    return random_weights(width=32)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def layer_norm(x, residual):
    h = x + residual
    return (h - h.mean(-1, keepdims=True)) / np.sqrt(h.var(-1, keepdims=True) + 1e-5)


def momentum(p, g, m):
    m = 0.9 * m + np.tanh(g)
    return p - 0.1 * m, m


@pytest.mark.parametrize(
    "program",
    [
        (softmax, ROWS),
        (layer_norm, ROWS, ROWS),
        (momentum, ROWS, ROWS, ROWS),
        (lambda x: nn.gelu(x @ MATRIX + MATRIX[0]), ROWS),
        (lambda x: np.exp(x.T[::2]).reshape(-1)[5:] + 1, ROWS),
        (lambda x, c: ((x[:, None] - c) ** 2).sum(2).min(1), np.zeros((200_000, 4)), np.zeros((8, 4))),
    ],
    ids=["softmax", "layer norm", "two results", "dense layer", "views", "nearest centre"],
)
def test_one_kernel(program, target):
    assert len(kernels(lower(*program, target=target))) == 1


def test_bias_residual_and_relu_join_the_conv(target):
    graph = lower(
        lambda x, y: nn.relu(nn.conv2d(x, FILTERS, BIAS, padding=1) + y), IMAGES, IMAGES, target=target
    )
    *before, last = kernels(graph)
    assert last[:4] == ["conv", "add", "add", "maximum"]
    assert before == ([] if target.is_cpu else [["reorder"]])


def test_costly_work_is_not_repeated_by_a_broadcast(target):
    assert kernels(lower(lambda x: x * np.exp(x[0]), ROWS, target=target)) == [["view", "exp"], ["multiply"]]


def test_a_cpu_stores_a_padded_array_that_a_long_window_slides_over(target):
    def smoothed(x):
        return np.lib.stride_tricks.sliding_window_view(np.pad(x, 15), 31).sum(1)

    assert len(kernels(lower(smoothed, ROWS.ravel(), target=target))) == (2 if target.is_cpu else 1)


def test_a_chain_of_stencils_does_not_grow(target):
    def smooth(u):
        for _ in range(12):
            u = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) * 0.3
        return u

    assert sum(kernel.count("add") for kernel in kernels(lower(smooth, ROWS, target=target))) == 12 * 3


def test_a_long_program_is_cut_into_kernels_of_bounded_length():
    def iterate(x):
        for _ in [None] * 1500:
            x = np.sin(x) + 1
        return x

    lengths = [len(kernel) for kernel in kernels(lower(iterate, ROWS))]
    assert sum(lengths) == 3000 and max(lengths) < 500


@pytest.mark.parametrize("quantized", [False, True])
def test_resnet_18_has_a_kernel_a_layer(weights, quantized, target):
    sample = rng.standard_normal((1, 3, 32, 32), np.float32)
    model = quantize_resnet(weights, sample) if quantized else partial(resnet, weights)
    found = kernels(lower(model, PHOTO, target=target))
    convs = [position for position, kernel in enumerate(found) if "conv" in kernel]
    assert len(found) <= 26 and len(convs) == 20
    assert [kernel for kernel in found[convs[0] : convs[-1]] if "conv" not in kernel] == [["pool"]]


def moments(x):
    return x.sum(0), (x * x).sum(0)


@pytest.mark.parametrize("program", [lambda x: x / (x.max() - x.min()), moments], ids=["range", "moments"])
def test_like_reductions_of_one_array_read_it_in_one_kernel(program, target):
    graph = lower(program, ROWS, target=target)
    readers = [x for x in graph.nodes if x.op == "fused" and graph.inputs[0] in x.inputs]
    assert sum(any(inner.op == "reduce" for inner in all_nodes(x.attrs["body"])) for x in readers) == 1


def test_a_reduction_does_not_wait_for_its_like_past_a_write():
    def program(x):
        before = x.min(1)
        x[0] = -x[0]
        return before, x.max(1)

    assert_matches_numpy(program, rng.standard_normal((300, 700)))
