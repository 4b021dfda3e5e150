"""Matmul and convolution on every kind of device, and in every schedule that tuning may choose."""

import dataclasses
import re

import numpy as np
import pytest
from harness import assert_same
from targets import device_like

import fusecl
from fusecl import nn
from fusecl.tuning import Tuner


def sample(dtype, *shape):
    """Whole numbers, so that floats are exact too."""
    limits = (np.iinfo(dtype).min, np.iinfo(dtype).max) if np.dtype(dtype).itemsize == 1 else (-3, 3)
    return np.random.default_rng(shape).integers(*limits, shape, endpoint=True).astype(dtype)


def conv(**options):
    return lambda x, w: np.maximum({3: nn.conv1d, 4: nn.conv2d, 5: nn.conv3d}[x.ndim](x, w, **options), -5)


def linear(x, w):
    return nn.linear(x, w)


PRODUCTS = {
    "ragged": (lambda a, b: a @ b + a[:, :1], "f4 f4", (131, 67), (67, 53)),
    "aligned": (lambda a, b: a @ b, "f4 f4", (160, 288), (288, 144)),
    "transposed": (lambda a, b: a.mT @ b.mT, "f4 f4", (3, 72, 40), (3, 24, 72)),
    "shared rows": (lambda a, b: a @ b[::-1], "f8 f8", (2, 1, 19, 9), (9, 21)),
    "doubles": (lambda a, b: a @ b - 1, "f8 f8", (131, 68), (68, 90)),
    "turned doubles": (lambda a, b: a.mT @ np.abs(b).mT, "f8 f8", (2, 71, 40), (2, 25, 71)),
    "half": (lambda a, b: a @ b, "f2 f2", (3, 40, 136), (3, 136, 72)),
    "ragged half": (lambda a, b: a.T @ b, "f2 f2", (37, 48), (37, 35)),
    "int64": (lambda a, b: (a << 61) @ b, "i8 i8", (18, 7), (7, 19)),
    "uint8 by int8": (linear, "u1 i1", (33, 160), (50, 160)),
    "ragged int8": (linear, "i1 i1", (21, 67), (19, 67)),
    "int8 by uint8": (linear, "i1 u1", (9, 12), (17, 12)),
    "uint8": (linear, "u1 u1", (9, 13), (17, 13)),
    "3x3": (conv(padding=1), "f4 f4", (2, 32, 14, 15), (40, 32, 3, 3)),
    "first layer": (conv(stride=2, padding=3), "f4 f4", (1, 3, 29, 37), (24, 3, 7, 7)),
    "1x1": (conv(stride=2), "f2 f2", (2, 48, 9, 9), (33, 48, 1, 1)),
    "long taps": (conv(padding=20, dilation=2), "f4 f4", (1, 5, 70), (9, 5, 21)),
    "groups": (conv(padding=1, groups=3), "f4 f4", (1, 18, 4, 5, 6), (21, 6, 3, 2, 3)),
    "depthwise": (conv(padding=1, groups=20), "f4 f4", (2, 20, 9, 17), (20, 1, 3, 3)),
    "int8 3x3": (conv(padding=1), "u1 i1", (1, 32, 9, 10), (24, 32, 3, 3)),
    "ragged int8 3x3": (conv(padding=2, dilation=2), "i1 i1", (1, 7, 9, 10), (19, 7, 3, 3)),
    "int8 depthwise": (conv(stride=2, groups=5), "i1 i1", (1, 5, 9, 10), (10, 1, 3, 3)),
}


def operands(name):
    function, dtypes, *shapes = PRODUCTS[name]
    return function, [sample(dtype, *shape) for dtype, shape in zip(dtypes.split(), shapes, strict=True)]


@pytest.mark.parametrize("device", ["native", "avx512", "gpu"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_the_usual_schedule_is_exact(name, device):
    function, args = operands(name)
    result = fusecl.compile(function, device=device_like(device))(*args)
    np.testing.assert_array_equal(result, function(*args), strict=True)


def check_every_schedule(monkeypatch, name, **options):
    (function, args), offered, position = operands(name), [None], 0

    def choose(_, kernel, names):
        offered[:] = names
        return names[position]

    monkeypatch.setattr(Tuner, "choose", choose)
    while position < len(offered):
        result = fusecl.compile(function, tune=True, **options)(*args)
        np.testing.assert_array_equal(result, function(*args), offered[position], strict=True)
        position += 1
    assert position > 1


@pytest.mark.parametrize(("name", "device"), [("ragged", "gpu"), ("3x3", "sse")])
def test_every_schedule_is_exact(monkeypatch, name, device):
    check_every_schedule(monkeypatch, name, device=device_like(device))


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["highest", "tf32"])
@pytest.mark.parametrize(
    "name", ["ragged", "transposed", "half", "uint8 by int8", "3x3", "doubles", "turned doubles"]
)
def test_every_schedule_on_tensor_cores_is_exact(monkeypatch, name, precision):
    check_every_schedule(monkeypatch, name, precision=precision)


@pytest.mark.gpu
@pytest.mark.parametrize("depth", [32, 64, 1000, 8192])
@pytest.mark.parametrize("mean", [0, 1])
def test_the_split_product_errs_at_most_twice_as_much_as_float32(depth, mean):
    random = np.random.default_rng(depth)
    a, b = (random.normal(mean, 1, shape).astype(np.float32) for shape in ((2048, depth), (depth, 2048)))
    split, plain = (fusecl.compile(np.matmul, device=device_like(name)) for name in ("native", "gpu"))
    assert "mma.sync" in split.lower(a, b).kernels[0].source
    exact = a.astype(np.float64) @ b
    ours, usual = (np.linalg.norm(product(a, b) - exact) for product in (split, plain))
    assert ours <= 2 * usual


@pytest.mark.parametrize("device", ["native", "gpu"])
def test_infinities_nan_and_the_largest_floats_multiply_as_in_numpy(device):
    a, b = sample("f4", 70, 96), sample("f4", 96, 80)
    a[1, 5], a[2, 6], b[7, 3], a[4] = np.inf, np.nan, -np.inf, 0
    a[4, 0], b[0] = np.finfo(np.float32).max, 0.5
    with np.errstate(all="ignore"):
        expected = (a[:, :, None] * b).sum(axis=1)
    assert_same(fusecl.compile(np.matmul, device=device_like(device))(a, b), expected)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("function", "dtypes", "shapes"),
    [
        (np.matmul, "f4 f4", [(2500, 1100), (1100, 2004)]),
        (np.matmul, "f2 f2", [(2500, 2056), (2056, 2001)]),
        (linear, "u1 i1", [(3000, 528), (1000, 528)]),
        (lambda a, b, c: np.maximum(a @ b + c, 0), "f2 f2 f2", [(9001, 64), (64, 264), (9001, 264)]),
        (lambda a, b, c: a @ b + c, "f4 f4 f4", [(9001, 72), (72, 260), (9001, 260)]),
        (conv(padding=1), "f2 f2", [(9, 48, 50, 51), (56, 48, 3, 3)]),
    ],
)
def test_large_products_are_exact(function, dtypes, shapes):
    """On Hopper these take `wgmma`."""
    args = [sample(dtype, *shape) for dtype, shape in zip(dtypes.split(), shapes, strict=True)]
    expected = function(*(x.astype(np.float64) for x in args))
    np.testing.assert_array_equal(fusecl.compile(function, precision="tf32")(*args), expected)


@pytest.mark.parametrize(("device", "registers"), [("avx2", 16), ("avx512", 32)])
@pytest.mark.parametrize("columns", [16, 32, 48, 64])
def test_a_tile_and_the_factors_of_one_step_fit_in_registers(device, registers, columns):
    shapes = fusecl.Spec((252, 64)), fusecl.Spec((64, columns))
    source = fusecl.compile(np.matmul, device=device_like(device)).lower(*shapes).kernels[-1].source
    rows, vectors = map(int, re.search(r"sums\[(\d+)\]\[(\d+)\];", source).groups())
    assert rows >= 6 and rows * vectors + vectors + 1 <= registers


def test_a_filter_gradient_loads_blocked_channels_as_vectors():
    def loss(w, x):
        return nn.conv2d(nn.conv2d(x, w, padding=1), sample("f4", 16, 64, 3, 3)).sum()

    gradient = fusecl.compile(fusecl.grad(loss), device=device_like("avx512"))
    kernels = gradient.lower(fusecl.Spec((64, 32, 3, 3)), fusecl.Spec((64, 32, 16, 16))).kernels
    (product,) = (kernel for kernel in kernels if "matmul" in kernel.operations)
    assert product.source.count("= vload16(") == 4


@pytest.mark.parametrize("device", ["native", "gpu"])
def test_a_float16_layer_adds_its_bias_before_it_rounds(device):
    x, w = np.ones((40, 2064), np.float16), np.ones((24, 2064), np.float16)
    x[:, 0] = 2  # The sums are 2065, which float16 lacks.
    result = fusecl.compile(nn.linear, device=device_like(device))(x, w, np.full(24, -2048, np.float16))
    assert_same(result, np.full((40, 24), 17, np.float16))


@pytest.mark.parametrize("vector_bytes", [32, 64])
def test_bytes_are_exact_without_vnni_on_both_sides_of_seven_bits(vector_bytes):
    native = fusecl.default_device()
    features = native._target.features - {"vnni_asm", "vnni_intrinsic"}
    narrower = min(vector_bytes, native._target.vector_bytes)
    target = dataclasses.replace(native._target, vector_bytes=narrower, features=features)
    weights = [np.clip(sample("i1", 40, 70), low, high) for low, high in ((-64, 64), (-65, 64), (-64, 65))]
    x = sample("u1", 9, 70)
    x[0] = 255
    for w in weights:
        w[0], w[1] = w.min(), w.max()

    def products(x):
        signed, unsigned = x.astype(np.int8), weights[0].astype(np.uint8)
        return *(linear(x, w) for w in weights), linear(signed, weights[0]), linear(signed, unsigned)

    compiled = fusecl.compile(products, device=fusecl.Device(native._device, target))
    for got, wanted in zip(compiled(x), products(x), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
    bodies = [kernel.source.partition("__kernel")[2] for kernel in compiled.lower(x).kernels]
    assert sum("small_dot4" in body for body in bodies) == target.has_pair_sums
