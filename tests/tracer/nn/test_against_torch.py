"""Both forms of each function against PyTorch, over seeded random options."""

import numpy as np
import pytest
from harness import assert_same
from interpreted import run

from fusecl import nn

pytestmark = pytest.mark.heavy
seeds = pytest.mark.parametrize("seed", range(30))
ranks = pytest.mark.parametrize("rank", [1, 2, 3])


def agree(name, *arrays, **options):
    import torch

    expected = getattr(torch.nn.functional, name)(*map(torch.tensor, arrays), **options)
    expected = tuple(x.numpy() for x in expected) if isinstance(expected, tuple) else expected.numpy()

    def ours(*args):
        return getattr(nn, name)(*args, **options)

    assert_same(ours(*arrays), expected)
    assert_same(run(ours, *arrays), expected)


def draw(rng, rank, low, high):
    """One int for each axis, `high` included."""
    return tuple(rng.integers(low, high, rank, endpoint=True).tolist())


def images(rng, channels, spatial):
    batch = (2,) if rng.random() < 0.8 else ()
    return rng.normal(size=(*batch, channels, *spatial))


@seeds
@ranks
def test_conv(rank, seed):
    rng = np.random.default_rng([rank, seed])
    (groups, inward, outward), size = draw(rng, 3, 1, 3), draw(rng, rank, 1, 3)
    x, w = (
        images(rng, groups * inward, draw(rng, rank, 7, 9)),
        rng.normal(size=(groups * outward, inward, *size)),
    )
    window = {"stride": draw(rng, rank, 1, 3), "padding": draw(rng, rank, 0, 3)}
    window = window if seed % 5 else {"padding": "same"}
    agree(
        f"conv{rank}d", x, w, rng.normal(size=len(w)), dilation=draw(rng, rank, 1, 3), groups=groups, **window
    )


@seeds
@ranks
def test_conv_transpose(rank, seed):
    rng = np.random.default_rng([rank, seed])
    groups, inward, outward = draw(rng, 3, 1, 3)
    size, stride, dilation, spatial = (np.array(draw(rng, rank, 1, 4)) for _ in range(4))
    x, w = images(rng, groups * inward, spatial), rng.normal(size=(groups * inward, outward, *size))
    agree(
        f"conv_transpose{rank}d",
        x,
        w,
        rng.normal(size=groups * outward),
        stride=stride.tolist(),
        padding=draw(rng, rank, 0, ((spatial - 1) * stride + (size - 1) * dilation) // 2),
        output_padding=draw(rng, rank, 0, stride - 1),
        groups=groups,
        dilation=dilation.tolist(),
    )


def pool_options(rng, rank):
    size = draw(rng, rank, 1, 4)
    return {
        "kernel_size": size,
        "stride": draw(rng, rank, 1, 4),
        "padding": draw(rng, rank, 0, np.array(size) // 2),
        "ceil_mode": bool(rng.integers(2)),
    }


@seeds
@ranks
def test_max_pool_with_ties_nans_and_infinities(rank, seed):
    rng = np.random.default_rng([rank, seed])
    x = np.round(images(rng, 2, draw(rng, rank, 7, 10)))
    x = np.select([x > 1, x < seed % 3 - 0.5], [np.nan if seed % 2 else 2, -np.inf], x)
    agree(
        f"max_pool{rank}d", x, dilation=draw(rng, rank, 1, 2), return_indices=True, **pool_options(rng, rank)
    )


@seeds
@ranks
def test_avg_pool(rank, seed):
    rng = np.random.default_rng([rank, seed])
    x, divisor = (
        images(rng, 2, draw(rng, rank, 4, 9)),
        {} if rank == 1 or seed % 7 else {"divisor_override": 5},
    )
    agree(f"avg_pool{rank}d", x, count_include_pad=bool(seed % 2), **divisor, **pool_options(rng, rank))


@seeds
@ranks
def test_interpolate(rank, seed):
    rng = np.random.default_rng([rank, seed])
    x = rng.normal(size=(1, 2, *draw(rng, rank, 2, 9)))
    target = (
        {"size": draw(rng, rank, 1, 14)}
        if seed % 2
        else {"scale_factor": rng.choice([0.5, 0.7, 1.5, 2, 3.3])}
    )
    for mode in ("nearest", "nearest-exact"):
        agree("interpolate", x.astype(np.float32), mode=mode, **target)
    for corners in (False, True):
        agree(
            "interpolate",
            x,
            mode=("linear", "bilinear", "trilinear")[rank - 1],
            align_corners=corners,
            **target,
        )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("relu", "leaky_relu", "gelu", "silu", "sigmoid")),
        ("gelu", {"approximate": "tanh"}),
        ("softmax", {"dim": 1}),
        ("log_softmax", {"dim": -1}),
        ("layer_norm", {"normalized_shape": (6, 5), "eps": 0.1}),
        ("channel_shuffle", {"groups": 3}),
    ],
)
def test_functions_of_one_array(name, options):
    agree(name, 3 * np.random.default_rng(0).normal(size=(2, 6, 5)), **options)


def test_linear():
    rng = np.random.default_rng(0)
    agree("linear", rng.normal(size=(2, 3, 5)), rng.normal(size=(4, 5)), rng.normal(size=4))


@pytest.mark.parametrize("training", [False, True])
def test_batch_norm(training):
    rng = np.random.default_rng(0)
    x, (mean, variance, weight, bias) = rng.normal(size=(3, 4, 5)), rng.uniform(0.5, 2, (4, 4))
    import torch

    running = torch.tensor(mean), torch.tensor(variance)

    torch.nn.functional.batch_norm(torch.tensor(x), *running, training=training, momentum=0.3)
    nn.batch_norm(x, mean, variance, training=training, momentum=0.3)
    assert_same((mean, variance), tuple(values.numpy() for values in running))
    agree("batch_norm", x, mean, variance, weight, bias, training=training)


def test_attention():
    rng = np.random.default_rng(0)
    arrays = rng.normal(size=(2, 3, 4)), rng.normal(size=(2, 5, 4)), rng.normal(size=(2, 5, 6))
    allowed = (rng.random((3, 5)) < 0.7) & (np.arange(3) > 0)[:, None]
    agree("scaled_dot_product_attention", *arrays, scale=0.3)
    agree("scaled_dot_product_attention", *arrays, is_causal=True)
    agree("scaled_dot_product_attention", *arrays, allowed)
    agree("scaled_dot_product_attention", *arrays, rng.normal(size=(3, 5)))


def test_quantize_then_dequantize():
    rng = np.random.default_rng(0)
    x, scale = rng.normal(size=(50, 4)).astype(np.float32), rng.uniform(0.005, 0.1, 4).astype(np.float32)
    zero_point = rng.integers(-20, 20, 4, np.int32)
    import torch

    expected = torch.fake_quantize_per_channel_affine(
        *map(torch.tensor, (x, scale, zero_point)), 1, -128, 127
    )
    result = run(lambda x, s, z: nn.dequantize(nn.quantize(x, s, z), s, z), x, scale, zero_point)
    np.testing.assert_array_equal(result, expected.numpy())
