"""Each traced function against its NumPy reference, and the values that are known in advance."""

import numpy as np
import pytest
from harness import check, check_traced
from interpreted import run, traced

from fusecl import nn
from fusecl.ir import errors


def noise(*shape, dtype=np.float32):
    rng = np.random.default_rng(shape)
    if np.dtype(dtype).kind == "f":
        # On a grid, sums of products are exact in any order.
        return (np.rint(rng.normal(size=shape) * 32) / 32).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


IMAGE, BYTES, ROWS = noise(2, 4, 7, 9), noise(2, 4, 7, 9, dtype=np.int8), noise(3, 17)
LINE, VOLUME, FOUR = noise(2, 4, 11), noise(1, 2, 5, 4, 6), noise(4)
SCALES = np.abs(FOUR) + np.float32(0.1)

CASES = {
    "conv1d": (lambda x, w: nn.conv1d(x, w, stride=2, padding="same"), LINE, noise(3, 4, 4)),
    "conv2d": (lambda x, w, b: nn.relu(nn.conv2d(x, w, b, padding=1)), IMAGE, noise(5, 4, 3, 3), noise(5)),
    "conv2d uneven": (
        lambda x, w: nn.conv2d(x, w, None, (2, 1), ((0, 3), (1, 0)), 2, 2),
        IMAGE,
        noise(6, 2, 2, 3),
    ),
    "conv2d depthwise": (lambda x, w: nn.conv2d(x, w, groups=4), IMAGE, noise(4, 1, 3, 3)),
    "conv2d unbatched": (lambda x: nn.conv2d(x, noise(3, 4, 1, 1), noise(3)), IMAGE[0]),
    "conv2d empty batch": (nn.conv2d, IMAGE[:0], noise(3, 4, 2, 2)),
    "conv2d float16": (nn.conv2d, IMAGE.astype(np.float16), noise(3, 4, 3, 3, dtype=np.float16)),
    "conv2d promoted": (nn.conv2d, BYTES, noise(3, 4, 2, 2, dtype=np.float64)),
    "conv2d int8": (
        lambda x, w: nn.conv2d(x, w, padding=1),
        BYTES.view(np.uint8),
        noise(5, 4, 3, 3, dtype=np.int8),
    ),
    "conv3d": (lambda x, w: nn.conv3d(x, w, padding=(1, 0, 1)), VOLUME, noise(3, 2, 2, 3, 3)),
    "transpose1d": (lambda x, w: nn.conv_transpose1d(x, w, stride=3, padding=[(0, 2)]), LINE, noise(4, 2, 2)),
    "transpose2d": (lambda x, w, b: nn.conv_transpose2d(x, w, b, 2, 1, 1, 2), IMAGE, noise(4, 2, 3, 3), FOUR),
    "transpose2d int8": (
        lambda x, w: nn.conv_transpose2d(x, w, stride=(1, 2)),
        BYTES,
        noise(4, 2, 2, 2, dtype=np.int8),
    ),
    "transpose3d": (lambda x, w: nn.conv_transpose3d(x, w, dilation=2), VOLUME, noise(2, 2, 2, 1, 2)),
    "linear": (nn.linear, ROWS, noise(4, 17), FOUR),
    "linear vector": (nn.linear, ROWS[0], noise(4, 17), FOUR),
    "linear int8": (nn.linear, BYTES, noise(5, 9, dtype=np.int8), np.arange(5, dtype=np.int32)),
    "max_pool1d": (lambda x: nn.max_pool1d(x, 3, 2, dilation=2, ceil_mode=True), LINE),
    "max_pool2d": (lambda x: nn.max_pool2d(x, 3, 2, 1), IMAGE),
    "max_pool2d int8": (lambda x: nn.max_pool2d(x, 3, 1, ((0, 2), (1, 0))), BYTES),
    "max_pool2d float16": (lambda x: nn.max_pool2d(x, 2), IMAGE.astype(np.float16)),
    "max_pool2d indices": (lambda x: nn.max_pool2d(x, 3, 2, 1, return_indices=True), np.round(IMAGE)),
    "max_pool3d": (lambda x: nn.max_pool3d(x, 2, padding="same"), VOLUME),
    "avg_pool1d": (lambda x: nn.avg_pool1d(x, 2, 1, dilation=3), LINE[0]),
    "avg_pool2d": (lambda x: nn.avg_pool2d(x, 3, 2, 1, True, count_include_pad=False), IMAGE),
    "avg_pool2d int8": (lambda x: nn.avg_pool2d(x, 2, 1, 1, count_include_pad=False), BYTES),
    "avg_pool2d float16": (lambda x: nn.avg_pool2d(x, 3), IMAGE.astype(np.float16)),
    "avg_pool3d": (lambda x: nn.avg_pool3d(x, 2), VOLUME),
    "global pools": (lambda x: (nn.global_max_pool(x), nn.global_avg_pool(x, keepdims=False)), IMAGE),
    "global pools int8": (lambda x: (nn.global_max_pool(x), nn.global_avg_pool(x)), BYTES),
    "activations": (lambda x, a: (nn.leaky_relu(x, a), nn.sigmoid(40 * x), nn.silu(x), nn.erf(x)), ROWS, 0.2),
    "gelu": (lambda x: (nn.gelu(x), nn.gelu(x, approximate="tanh")), ROWS),
    "softmax": (lambda x: (nn.softmax(100 + x), nn.log_softmax(x, axis=0)), ROWS),
    "softmax float16": (nn.softmax, ROWS.astype(np.float16)),
    "batch_norm": (nn.batch_norm, IMAGE, FOUR, SCALES, FOUR[::-1], -FOUR),
    "batch_norm training": (lambda x, m, v: nn.batch_norm(x, m, v, training=True), IMAGE, FOUR, SCALES),
    "layer_norm": (lambda x, w: nn.layer_norm(x, (7, 9), w, w), IMAGE, noise(7, 9)),
    "attention": (
        lambda q, k: nn.scaled_dot_product_attention(q, k, k, is_causal=True),
        IMAGE,
        noise(4, 5, 9),
    ),
    "attention masked": (lambda q, m: nn.scaled_dot_product_attention(q, q, q, m), LINE, noise(4, 4) > 0.5),
    "nearest": (lambda x: nn.interpolate(x, scale_factor=(2, 0.6)), BYTES),
    "bilinear": (lambda x: nn.interpolate(x, (10, 4), mode="bilinear", align_corners=True), IMAGE),
    "channel_shuffle": (lambda x: nn.channel_shuffle(x, 2), IMAGE),
    "quantize": (lambda x, s: nn.quantize(x, s, 3, dtype=np.uint8), IMAGE, 0.01),
    "quantize per channel": (lambda x, s: nn.quantize(x, s / 64, np.arange(4)), IMAGE, SCALES),
    "dequantize": (lambda x, s, z: nn.dequantize(x, s, z), BYTES, SCALES, noise(4, dtype=np.int8)),
    "requantized conv": (
        lambda x, w: nn.quantize(nn.relu(nn.dequantize(nn.conv2d(x, w), SCALES)), 150.0),
        BYTES,
        noise(4, 4, 3, 3, dtype=np.int8),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_against_the_reference(name):
    check(*CASES[name])


@pytest.mark.parametrize("seed", range(60))
def test_random_windows_with_uneven_padding(seed):
    rng = np.random.default_rng(seed)
    size, stride, dilation = (tuple(rng.integers(1, 4, 2)) for _ in range(3))
    padding = [tuple(rng.integers(0, taps, 2)) for taps in size]
    ceil, counted = rng.integers(0, 2, 2)
    x, w = (IMAGE, noise(4, 2, *size)) if seed % 2 else (BYTES // 64, noise(4, 2, *size, dtype=np.int8))
    check_traced(lambda x, w: nn.conv2d(x, w, None, stride, padding, dilation, 2), x, w)
    check_traced(lambda x, w: nn.conv_transpose2d(x, w, None, stride, padding, 0, 2, dilation), x, w)
    check_traced(lambda x: nn.max_pool2d(x, size, stride, padding, dilation, ceil, True), x)
    check_traced(lambda x: nn.avg_pool2d(x, size, stride, padding, ceil, counted, dilation=dilation), x)


def test_a_strided_filter_with_relu():
    x = np.array([[1, 2, 3, 4, 5], [2, 2, 3, 4, 6], [3, 3, 3, 5, 1], [1, 1, 1, 1, 1]], np.float32)
    w = np.array([[[[1, 2, 1], [2, 1, 2]]]], np.float32)
    result = check(lambda x: nn.relu(nn.conv2d(x, w, stride=(2, 1))), x[None])
    assert result.tolist() == [[[20, 27, 38], [17, 19, 19]]]


def test_padding_never_wins_a_max_pool_but_zeros_do():
    def pools(x):
        return nn.max_pool1d(x, 3, 1, 1), nn.max_pool1d(np.pad(x, ((0, 0), (1, 1))), 3, 1)

    padded, zeros = check(pools, np.array([[-3, -2, -5, -4]], np.float32))
    assert (padded.tolist(), zeros.tolist()) == ([[-2, -2, -2, -4]], [[0, -2, -2, 0]])


def test_channel_shuffle_along_any_axis():
    assert check(lambda x: nn.channel_shuffle(x, 2, axis=0), np.arange(6)).tolist() == [0, 3, 1, 4, 2, 5]


def test_an_8_bit_average_rounds_ties_to_even():
    x = np.array([[0, 1, 1, 2, -1, 0, -1, -2, 127, 127, -128, -128]], np.int8)
    assert check(lambda x: nn.avg_pool1d(x, 2), x).tolist() == [[0, 2, 0, -2, 127, -128]]


def test_8_bit_sums_are_exact_beyond_float32():
    x, w = np.full(1001, 255, np.uint8), np.full((1, 1001), -127, np.int8)
    result = check(nn.linear, x, w)
    assert (result.dtype, result.tolist()) == (np.int32, [-255 * 127 * 1001])
    (product,) = (node for node in traced(nn.linear, x, w).graph.nodes if node.op == "matmul")
    assert [operand.dtype for operand in product.inputs] == [np.uint8, np.int8]


def test_float16_sums_in_float32():
    x = np.full((1, 1, 4096), 100, np.float16)
    assert check(lambda x: nn.avg_pool1d(x, 4096) + nn.global_avg_pool(x), x).item() == 200


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32])
def test_quantize_rounds_to_even_and_saturates(dtype):
    x = np.array([0.25, 0.75, 1.25, 1e12, -np.inf, np.nan], np.float32)
    limits = np.iinfo(dtype)
    result = check(lambda x: nn.quantize(x, 0.5, 1, dtype=dtype), x)
    assert result.tolist() == [1, 3, 3, limits.max, limits.min, 1]


def test_a_run_time_scale_has_an_exact_reciprocal():
    scales = np.append(np.exp(noise(2000)), np.float32([0.5, 1, 2]))
    # The product keeps every bit of the reciprocal, so that one ulp would show.
    result = check(
        lambda s: nn.quantize(np.full(len(scales), 2**29, np.float32), s, axis=0, dtype="u4"), scales
    )
    np.testing.assert_array_equal(result, np.minimum(np.rint(2**29 * (1 / scales)).astype(int), 2**32 - 1))


def test_a_transposed_convolution_multiplies_no_inserted_zeros():
    graph = traced(lambda x, w: nn.conv_transpose2d(x, w, stride=2), IMAGE, noise(4, 3, 4, 4)).graph
    assert [node.attrs["window"].size for node in graph.nodes if node.op == "conv"] == [(2, 2)] * 4


W = noise(3, 4, 3, 3)
MISTAKES = [
    (lambda x: nn.conv2d(x, noise(3, 5, 3, 3)), errors.ShapeError, "do not fit with groups=1"),
    (lambda x: nn.conv2d(x[0, 0], W), errors.ShapeError, "2 spatial axes"),
    (lambda x: nn.conv2d(x, W[0]), errors.ShapeError, "kernel axes"),
    (lambda x: nn.conv2d(x, W, FOUR), errors.ShapeError, "bias has shape"),
    (lambda x: nn.conv2d(x, W, dilation=5), errors.ShapeError, "does not fit"),
    (lambda x: nn.conv2d(x, W, stride=0), errors.ArgumentError, "stride must be an int of at least 1"),
    (lambda x: nn.conv2d(x, W, stride=1.5), errors.ArgumentError, "stride must be an int"),
    (lambda x: nn.conv2d(x, W, padding=(1, 1, 1)), errors.ArgumentError, "3 entries"),
    (lambda x: nn.conv2d(x, W, padding="full"), errors.ArgumentError, "not understood"),
    (lambda x: nn.conv2d(x > 0, W), errors.DTypeError, "dtype bool"),
    (lambda x: nn.conv_transpose2d(x, W), errors.ShapeError, "in_channels, out_channels / groups"),
    (lambda x: nn.conv_transpose2d(x, x[0, :, None], output_padding=1), errors.ArgumentError, "less than"),
    (lambda x: nn.conv_transpose2d(x, x[0, :, None], padding=9), errors.ShapeError, "less padding"),
    (lambda x: nn.max_pool2d(x, 8), errors.ShapeError, "does not fit"),
    (lambda x: nn.max_pool2d(x, 2, padding=2), errors.ArgumentError, "whole windows"),
    (lambda x: nn.avg_pool2d(x.astype(np.int32), 2), errors.DTypeError, "int8 or uint8"),
    (lambda x: nn.global_avg_pool(x[0, 0]), errors.ShapeError, "at least 3 axes"),
    (lambda x: nn.linear(x, ROWS), errors.ShapeError, "do not fit"),
    (lambda x: nn.gelu(x, "fast"), errors.ArgumentError, "'tanh'"),
    (lambda x: nn.softmax(x, 4), errors.AxisError, "out of bounds"),
    (lambda x: nn.softmax(x, 1, axis=1), errors.ArgumentError, "only one"),
    (lambda x: nn.batch_norm(x, None, None), errors.ArgumentError, "training=True"),
    (lambda x: nn.layer_norm(x, 7), errors.ShapeError, "last extents"),
    (
        lambda x: nn.scaled_dot_product_attention(x, x, x, dropout_p=0.1),
        errors.UnsupportedError,
        "dropout_p=0",
    ),
    (lambda x: nn.scaled_dot_product_attention(x, x, ROWS), errors.ShapeError, "query, key and value"),
    (lambda x: nn.interpolate(x), errors.ArgumentError, "either size or scale_factor"),
    (lambda x: nn.interpolate(x, 3, mode="linear"), errors.ShapeError, "1 non-empty"),
    (lambda x: nn.interpolate(x, 3, mode="bicubic"), errors.ArgumentError, "unknown"),
    (lambda x: nn.channel_shuffle(x, 3), errors.ShapeError, "must divide"),
    (lambda x: nn.quantize(x, 0.0), errors.ArgumentError, "positive"),
    (lambda x: nn.quantize(x, 1.0, 200), errors.ArgumentError, "fit in int8"),
    (lambda x: nn.quantize(x, SCALES, axis=0), errors.ShapeError, "one value a channel"),
    (lambda x: nn.dequantize(x, 1.0), errors.DTypeError, "must be integer"),
]


@pytest.mark.parametrize(("function", "error", "words"), MISTAKES)
def test_a_mistake_gives_the_same_error_on_both_paths(function, error, words):
    with pytest.raises(error, match=rf"test_layers\.py:\d+: .*{words}") as plain:
        function(IMAGE)
    with pytest.raises(error) as compiled:
        run(function, IMAGE)
    assert str(compiled.value) == str(plain.value)
