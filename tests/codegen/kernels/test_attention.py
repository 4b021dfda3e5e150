"""Attention runs as one kernel, with no buffer for the scores, and gives what the plain steps give."""

import re

import numpy as np
import pytest
from harness import assert_same
from targets import device_like

import fusecl
from fusecl import nn
from fusecl.ir.target import Target

DEVICES = ["native", "avx512", "gpu"]


def softmax(x):
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def scaled(q, k, v):
    return softmax(q @ k.mT * 0.25) @ v


def causal(q, k, v):
    return nn.scaled_dot_product_attention(q, k, v, is_causal=True)


def masked(q, k, v):
    """Some rows have no key at all, and others none in their first block."""
    rows, keys = np.ogrid[: q.shape[-2], : k.shape[-2]]
    return nn.scaled_dot_product_attention(q, k, v, attn_mask=keys > rows * 17)


def operands(batch, rows, keys, depth, columns, dtype=np.float32):
    random = np.random.default_rng(rows)
    shapes = (rows, depth), (keys, depth), (keys, columns)
    return [random.normal(size=(*batch, *shape)).astype(dtype) for shape in shapes]


def check_fused(function, args, device, **options):
    compiled = fusecl.compile(function, device=device_like(device), **options)
    assert "Attention" in [node.type for node in compiled.lower(*args).exec_graph()]
    fusecl.testing.assert_matches_numpy(compiled, *args)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("function", "sizes", "dtype"),
    [
        (scaled, ((2, 3), 70, 300, 24, 37), np.float32),
        (causal, ((2,), 64, 64, 32, 32), np.float16),
        (masked, ((), 33, 290, 5, 70), np.float32),
        (masked, ((), 70, 1100, 5, 20), np.float32),  # Several blocks of keys on a CPU.
        (scaled, ((), 17, 33, 7, 3), np.float64),
    ],
)
def test_it_matches_numpy(device, function, sizes, dtype):
    check_fused(function, operands(*sizes, dtype), device)


@pytest.mark.parametrize("device", DEVICES)
def test_infinities_and_nan_end_where_they_do_in_numpy(device):
    q, k, v = operands((), 40, 48, 32, 16)
    q[:] = np.abs(q)
    q[3, 0], k[5, 1], v[7, 2] = np.nan, -np.inf, np.inf
    with np.errstate(all="ignore"):
        expected = scaled(q, k, v)
    assert np.isinf(expected).any() and np.isfinite(expected).any()
    assert_same(fusecl.compile(scaled, device=device_like(device))(q, k, v), expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.wide
def test_sums_of_extreme_values_neither_overflow_nor_vanish(device, dtype):
    check_extreme_values(
        fusecl.compile(scaled, device=device_like(device)), dtype, 2e-3 if dtype is np.float16 else 2e-5
    )


def check_extreme_values(compiled, dtype, tolerance):
    """Some rows weigh all keys alike, some a single one, and some a later one more than those before."""
    q, k, v = (np.zeros((n, 16), dtype) for n in (18, 700, 700))
    q[1::3, 0], k[3, 0], q[2::3, 1], k[650, 1] = 1, 800, 1, 26
    huge, tiny = np.finfo(dtype).max * 0.9, np.finfo(dtype).tiny * 4
    v[:, 0], v[:, 1], v[:350, 2], v[350:, 2], v[3, 15] = huge, -huge / 30, huge, -huge / 2, tiny
    assert "Attention" in [node.type for node in compiled.lower(q, k, v).exec_graph()]
    result, exact = compiled(q, k, v), scaled(*(x.astype(np.float64) for x in (q, k, v)))
    assert (np.abs(result - exact)[:, :3] <= tolerance * np.abs(v).max(0)[:3]).all()
    np.testing.assert_allclose(result[1::3, 15], tiny, rtol=tolerance)


@pytest.mark.parametrize(
    ("items", "depth", "columns", "dtype"), [(64, 128, 200, "f4"), (64, 100, 96, "f8"), (1, 9, 14, "f4")]
)
def test_it_fits_the_least_gpus(items, depth, columns, dtype):
    least = fusecl.Device(
        fusecl.default_device()._device, Target("gpu", local_memory=16384, max_work_group=items)
    )
    compiled, args = fusecl.compile(scaled, device=least), operands((), 37, 70, depth, columns, dtype)
    source = compiled.lower(*args).kernels[-1].source
    declared = "".join(re.findall(r"^ *__local [^*]*?;", source, re.M))
    vectors = sum(map(int, re.findall(r"\[(\d+)\]", declared)))
    assert 0 < vectors * 4 * np.dtype(dtype).itemsize <= 16384
    assert int(re.search(r"reqd_work_group_size\((\d+)", source)[1]) <= items
    fusecl.testing.assert_matches_numpy(compiled, *args)


def test_the_scores_take_no_memory():
    q = fusecl.Spec((4, 20_000, 64))
    assert fusecl.compile(scaled).lower(q, q, q).planned_bytes <= 6 * 4 * 20_000 * 64 * 4


def test_weights_that_are_needed_elsewhere_are_stored():
    def both(q, k, v):
        weights = softmax(q @ k.mT)
        return weights @ v, weights

    args = operands((), 32, 40, 8, 8)
    assert "attend" not in fusecl.compile(both).lower(*args).ir()
    fusecl.testing.assert_matches_numpy(both, *args)


@pytest.mark.parametrize(("device", "images"), [("native", 1), ("gpu", 2)])
def test_a_mask_for_each_window_stays_in_the_kernel(device, images):
    def windowed(q, k, v, masks):
        scores = (q * 0.5) @ k.mT
        masked = scores.reshape(images, 3, 2, 20, 33) + masks[:, None]
        return softmax(masked.reshape(scores.shape)) @ v

    masks = np.random.default_rng(0).normal(size=(3, 20, 33)).astype(np.float32)
    check_fused(windowed, [*operands((3 * images, 2), 20, 33, 8, 8), masks], device)


def test_a_bias_in_a_blocked_layout_stays_in_the_kernel():
    def biased(q, k, v, bias):
        return softmax(np.tanh(q @ k.mT + bias) * 3) @ v

    bias = np.random.default_rng(0).normal(size=(1, 5, 20, 33)).astype(np.float32)
    args = [*operands((1, 5), 20, 33, 8, 8), fusecl.to_device(bias, layout="b_fs_yx_fsv4")]
    check_fused(biased, args, "native", disable=["fold_reorders"])


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "precision"), [("f4", "highest"), ("f4", "tf32"), ("f2", "highest")])
@pytest.mark.parametrize(
    "sizes", [((40,), 500, 333, 64, 64), ((2,), 100, 128, 128, 200), ((), 50, 77, 19, 21)]
)
def test_on_tensor_cores(dtype, precision, sizes):
    args, compiled = [x / 2 for x in operands(*sizes, dtype)], fusecl.compile(scaled, precision=precision)
    assert "mma.sync" in compiled.lower(*args).kernels[-1].source
    exact = scaled(*(x.astype(np.float64) for x in args))
    # TF32 and float16 both keep 11 bits.
    limit = 2**-10 if (dtype, precision) != ("f4", "highest") else 2**-20
    assert np.linalg.norm(compiled(*args) - exact) <= limit * np.linalg.norm(exact)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "precision", "tolerance"),
    [("f4", "highest", 2e-5), ("f4", "tf32", 2e-3), ("f2", "highest", 2e-3)],
)
def test_extreme_values_on_tensor_cores(dtype, precision, tolerance):
    check_extreme_values(fusecl.compile(scaled, precision=precision), dtype, tolerance)
