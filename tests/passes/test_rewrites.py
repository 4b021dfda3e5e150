"""What the passes that rewrite arithmetic do, and what they must leave alone."""

from dataclasses import replace

import numpy as np
import pytest
from harness import assert_same
from stages import AVX2, GPU, check_stages, kernels, lower, operations, trace

from fusecl import nn
from fusecl.ir.interpreter import interpret
from fusecl.passes.pipeline import OPTIONAL, run_passes

rng = np.random.default_rng(0)
X = rng.standard_normal((5, 6), np.float32)
IMAGES, FILTERS = rng.standard_normal((1, 3, 5, 5), np.float32), rng.standard_normal((4, 3, 3, 3), np.float32)
SCALE, SHIFT = rng.uniform(1, 2, (2, 4, 1, 1)).astype(np.float32)


def after(stage, function, *args, **options):
    return operations(lower(function, *args, stage=stage, **options))


def test_prune_drops_what_no_result_needs():
    assert after("prune", lambda x: (np.exp(x), x + 1)[1], X) == ["add"]


def test_nothing_is_launched_for_empty_arrays():
    assert kernels(check_stages(lambda x: (x + 1, np.exp(x.T)), X[:0])) == []


def test_equal_subexpressions_are_computed_once():
    assert after("merge_common", lambda x: np.exp(x + 1) * np.exp(x + 1), X) == ["add", "exp", "multiply"]


def test_zeros_of_different_sign_are_not_merged():
    graph = lower(lambda x: (np.copysign(x, 0.0), np.copysign(x, -0.0)), X, stage="merge_common")
    assert [bool(np.signbit(y).all()) for y in interpret(graph, [X]).values()] == [False, True]


@pytest.mark.parametrize(
    ("function", "left"),
    [
        (lambda x: np.exp(x * 1 / 1 - 0), ["exp"]),
        (lambda x: np.exp(np.negative(-x)), ["exp"]),
        (lambda x: np.exp(x.astype(np.float64).astype(np.float32)), ["exp"]),
        (lambda x: x / 4, ["multiply"]),
        (lambda x: x / 3, ["divide"]),
        (lambda x: x / 2.0**-140, ["divide"]),
        (lambda x: x + 0, ["add"]),
        (lambda x: x * 0, ["multiply"]),
        (lambda x: x - x, ["subtract"]),
        (lambda x: x.astype(np.float16).astype(np.float32), ["cast", "cast"]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_simplify_keeps_every_bit(function, left):
    x = np.float32([0.0, -0.0, 0.1, 1e-40, -3e38, np.inf])
    graph = lower(function, x, stage="simplify")
    assert operations(graph) == left
    with np.errstate(all="ignore"):
        assert interpret(graph, [x])["0"].tobytes() == function(x).tobytes()


def test_arithmetic_moves_before_a_broadcast():
    graph = lower(lambda x: np.exp(np.broadcast_to(x, (99, 5, 6))), X, stage="simplify")
    assert [node.size for node in graph.nodes if node.op == "exp"] == [30]


def test_a_product_of_widened_bytes_takes_the_bytes():
    graph = lower(lambda a: a.astype(np.int32) @ a.T.astype(np.int32), X.astype(np.int8), stage="simplify")
    assert [operand.dtype for operand in graph.outputs["0"].inputs] == [np.int8, np.int8]


def test_constants_fold_unless_they_would_grow():
    assert after("fold_constants", lambda x: x + np.exp(np.ones_like(x)), X) == ["add"]
    assert after("fold_constants", lambda x: np.ones_like(x), X) == ["view"]


def test_weights_of_one_value_are_packed_when_compiling():
    assert kernels(check_stages(lambda x: nn.conv2d(x, np.ones_like(FILTERS)), IMAGES)) == [
        ["conv", "reorder"]
    ]


@pytest.mark.parametrize(
    ("following", "left"),
    [
        (lambda y: (y - SHIFT) / np.sqrt(SCALE) * SCALE + SHIFT, ["add"]),
        (lambda y: nn.batch_norm(y, SHIFT.ravel(), SCALE.ravel()), ["add"]),
        (lambda y: SHIFT - y * 3, ["add"]),
        (lambda y: y * SCALE, []),
        (lambda y: SCALE / y, ["divide"]),
        (lambda y: y * SCALE[:3, 0, 0], ["multiply"]),
        (lambda y: y * np.inf, ["multiply"]),
        (lambda y: y * SCALE + y, ["multiply", "add"]),
    ],
)
def test_only_finite_per_channel_arithmetic_folds_into_weights(following, left):
    def function(x):
        return following(nn.conv2d(x, FILTERS))

    assert after("fold_scale_shift", function, IMAGES) == ["conv", *left]
    check_stages(function, IMAGES)


def test_thin_products_become_sums():
    assert "matmul" not in after("expand_thin_products", lambda x: x @ x[0], X)
    assert "matmul" in after("expand_thin_products", lambda x: x @ x.T, X)


@pytest.mark.parametrize("target", [AVX2, GPU])
@pytest.mark.parametrize("function", [np.sum, np.argmax, lambda x: x.mean(0)])
def test_a_long_reduction_starts_with_a_kernel_that_has_many_results(function, target):
    graph = lower(function, np.zeros((100_003, 8), np.float32), target=target)
    assert next(node for node in graph.nodes if node.op == "fused").size > 32


def test_disabled_passes_do_not_run():
    ran = {name for name, _ in run_passes(trace(np.exp, X), AVX2, disabled=OPTIONAL)}
    assert ran & set(OPTIONAL) == {"fuse"}
    assert kernels(lower(lambda x: np.exp(x) + x, X, disabled=["fuse"])) == [["exp"], ["add"]]


HALF_IMAGES, HALF_FILTERS, HALF_X = (x.astype(np.float16) for x in (IMAGES, FILTERS, X))


@pytest.mark.parametrize(
    ("function", "x", "factor"),
    [
        (lambda x: nn.conv2d(x, HALF_FILTERS, HALF_FILTERS[:, 0, 0, 0]), HALF_IMAGES, np.float16),
        (lambda x: nn.linear(x, x, x[:, 0]), HALF_X, np.float16),
        (lambda x: nn.conv2d(x, FILTERS).astype(np.float16), HALF_IMAGES, np.float32),
        (lambda x: x.astype(np.float32) @ x.astype(np.float32).T, HALF_X, np.float32),
    ],
)
def test_factors_stay_float16_only_where_nothing_shows_it(function, x, factor):
    check_stages(function, x, target=GPU)
    graph = lower(function, x, target=GPU, stage="narrow_factors")
    (product,) = (node for node in graph.nodes if node.op in ("conv", "matmul"))
    assert (product.dtype, *(operand.dtype for operand in product.inputs)) == (np.float32, factor, factor)


@pytest.mark.parametrize(("gain", "factor"), [(1, np.float16), (1e-6, np.float32)])
def test_batch_norm_folds_into_float16_filters_that_can_hold_it(gain, factor):
    scale, shift = (gain * SCALE).astype(np.float16), SHIFT.astype(np.float16)

    def function(x):
        return nn.conv2d(x, HALF_FILTERS) * scale + shift

    graph = lower(function, HALF_IMAGES, target=GPU, stage="narrow_factors")
    assert [op for op in operations(graph) if op != "cast"] == ["conv", "add"]
    assert next(node for node in graph.nodes if node.op == "conv").inputs[1].dtype == factor
    check_stages(function, HALF_IMAGES, target=GPU)


def grown(x, join):
    pieces, joined = [x], x
    for _ in range(5):
        pieces.append(np.tanh(joined).sum(1, keepdims=True) * x)
        joined = join(joined, pieces)
    return joined * 2


@pytest.mark.parametrize(
    "join",
    [lambda _, pieces: np.concatenate(pieces, 1), lambda joined, pieces: np.hstack([joined, pieces[-1]])],
)
def test_a_growing_concatenation_copies_each_piece_once(join):
    assert after("share_prefixes", lambda x: grown(x, join), X).count("update") == 6
    for target in AVX2, GPU:
        check_stages(lambda x: grown(x, join), X, target=target)


def test_concatenations_that_are_all_needed_at_the_end_stay_apart():
    def function(x):
        pieces = [x + k for k in range(4)]
        joined = [np.concatenate(pieces[:k]) for k in (2, 3, 4)]
        return [np.exp(part) for part in joined]

    assert after("share_prefixes", function, X).count("update") == 9


@pytest.mark.parametrize(("dtype", "channels"), [(np.float16, 8), (np.float32, 4)])
def test_an_images_channels_are_padded_for_tensor_cores(dtype, channels):
    def function(x):
        return nn.conv2d(x, FILTERS.astype(dtype), padding=1)

    images, target = rng.standard_normal((1, 3, 256, 256)).astype(dtype), replace(GPU, compute_capability=90)
    graph = lower(function, images, target=target, stage="pad_channels")
    assert next(node for node in graph.nodes if node.op == "conv").inputs[0].shape[1] == channels
    assert_same(list(interpret(graph, [images]).values()), [function(images)])
