"""Sizes just below, at and just above each at which the code changes its way, in every form of memory."""

import numpy as np
import pytest
from array_forms import FORMS
from bounds_cases import whole_numbers
from harness import assert_same
from numpy.testing import assert_array_equal
from targets import TARGETS, device_like
from thresholds import around, set_threshold, threshold

import fusecl
from fusecl import nn


def check_forms(function, args, device, forms=FORMS):
    compiled, expected = fusecl.compile(function, device=device), function(*args)
    for form in forms:
        given = [FORMS[form](x) for x in args]
        assert_same(compiled(*given), expected)
        for after, before in zip(given, args, strict=True):
            assert_array_equal(after, before, form)


def check_writes(size, device, dtype="f4", forms=FORMS):
    def bump(x, y):
        x += y

    compiled, y = fusecl.compile(bump, device=device), whole_numbers(dtype, (size,))
    for form in forms:
        x = FORMS[form](y)
        if form == "read-only":
            with pytest.raises(ValueError, match="`x`, which is read-only"):
                compiled(x, y)
        else:
            compiled(x, FORMS["read-only"](y))
        assert_array_equal(x, y if form == "read-only" else y + y, form)


def flipped(x):
    return x[::-1] + x


@pytest.mark.parametrize("dtype", ["u1", "f4", "c16"])
def test_zero_copy(dtype):
    for size in around(threshold("WORTH_SHARING") // np.dtype(dtype).itemsize)[:2]:
        check_forms(flipped, [whole_numbers(dtype, (size,))], device_like("native"))
        check_writes(size, device_like("native"), dtype)


@pytest.mark.parametrize("part", [pytest.param(None, marks=pytest.mark.heavy), 1024])
def test_staging(monkeypatch, part):
    if part:
        set_threshold(monkeypatch, "_PART_BYTES", part)
    device, part = (
        fusecl.Device(fusecl.default_device()._device, TARGETS["gpu"]),
        threshold("_PART_BYTES") // 4,
    )
    for size in (*around(part), *around(part * threshold("staging._PARTS"))):
        x = whole_numbers("f4", (size,))
        for form in FORMS.values():
            assert_array_equal(fusecl.to_device(form(x), device).numpy(), x)
    check_forms(flipped, [x], device)
    check_writes(size, device)


def test_a_gpus_results_share_no_memory_until_they_are_dropped(monkeypatch):
    set_threshold(monkeypatch, "_PART_BYTES", 2**14)
    set_threshold(monkeypatch, "_MOST_RINGS", 3)
    device = fusecl.Device(fusecl.default_device()._device, TARGETS["gpu"])
    negative = fusecl.compile(np.negative, device=device, dynamic=True)
    for size in around(threshold("_WORTH_POOLING") // 4):
        x = np.arange(size, dtype="i4")
        first, second = negative(x)[1:], negative(-x)
        assert_array_equal(first, -x[1:])
        assert_array_equal(second, x)
    address = second.ctypes.data
    del second
    assert negative(x).ctypes.data == address


@pytest.mark.parametrize("least", [pytest.param(None, marks=pytest.mark.heavy), 2**17])
def test_streaming_stores(monkeypatch, least):
    if least:
        set_threshold(monkeypatch, "_LEAST_STREAMED", least)
    device, streams = device_like("native"), []
    for size in around(threshold("_LEAST_STREAMED") // 8):
        x = whole_numbers("f4", (size,))
        check_forms(np.negative, [x], device)
        streams.append("nontemporal" in fusecl.compile(np.negative).lower(x)._plan.source)
    check_writes(size, device)
    assert streams == [False, *["cache_hints" in device._target.features] * 2]


def indexing(x):
    return x.T + 1, x.sum(0), x[(x[:, 0] + 3).astype(np.int32)], x.T @ x


@pytest.mark.parametrize("kind", ["native", pytest.param("gpu", marks=pytest.mark.heavy)])
def test_64_bit_indices(monkeypatch, kind):
    x, sources = whole_numbers("f4", (241, 35)), set()
    for largest in (x.size - 1, x.size):
        set_threshold(monkeypatch, "LARGEST_INDEX", largest)
        check_forms(indexing, [x], device_like(kind))
        sources.add(fusecl.compile(indexing, device=device_like(kind)).lower(x)._plan.source)
    assert len(sources) == 2


@pytest.mark.heavy
@pytest.mark.parametrize("more", [0, 1])
def test_64_bit_indices_at_their_true_size(more):
    x = np.zeros(threshold("LARGEST_INDEX") + more, np.int8)
    x[-2:] = 1, 2
    compiled = fusecl.compile(lambda x: (x.argmax(), x[::-1][:3] + 1))
    assert_same(compiled(FORMS["read-only"](x)), (np.int64(x.size - 1), np.int8([3, 2, 1])))


def conv(size):
    weights = whole_numbers("f4", (32, size, 3, 3))
    return lambda x: nn.conv2d(x, weights, padding=1)


def scattered(x):
    counts = np.zeros(4, np.float32)
    np.add.at(counts, x.astype(np.int32), x)
    return counts


def row_sums(x):
    return x.sum(1), x.argmax(1)


def attention(q, k, v):
    return nn.scaled_dot_product_attention(q, k, v)


def powers(a):
    x = a[0]
    for _ in range(21):
        x = np.sign(x @ np.sign(a))
    return x


def centred(x):
    return x - x.max(1, keepdims=True)


ROWS, PRODUCTS = "split_reductions._LONGEST_ROW", "split_reductions._LONGEST_PRODUCT"
KERNELS = {
    "rows": (ROWS, 1, "native", lambda n: (row_sums, (2, n))),
    "searches": (ROWS, 4, "native", lambda n: (np.argmin, (n,))),
    "columns": ("_LONGEST_WHOLE_COLUMN", 1, "native", lambda n: (lambda x: x.sum(0), (n, 35))),
    "scans": ("_SHORTEST_CHUNK", 4, "gpu", lambda n: (np.cumsum, (n,))),
    "deep products": (PRODUCTS, 2, "native", lambda n: (np.matmul, (5, n), (n, 6))),
    "thin products": ("_SMALLEST_TILE", 1 / 2, "native", lambda n: (np.matmul, (2, 9), (9, n))),
    "register tiles": (None, 64, "native", lambda n: (np.matmul, (n, n), (n, n))),
    "local tiles": (None, 64, "gpu", lambda n: (np.matmul, (n, n), (n, n))),
    "transposed tiles": (None, 64, "gpu", lambda n: (lambda x: x.T.copy(), (n, n))),
    "work-groups": ("gpu._GROUP", 4, "gpu", lambda n: (flipped, (n,))),
    "teams": ("_SHORTEST_SHARED_ROW", 1, "gpu", lambda n: (centred, (9, n))),
    "chunks": ("_LEAST_WORK", 1, "native", lambda n: (np.negative, (n,))),
    "sorted runs": ("merge_sort._RUN", 1, "native", lambda n: (np.sort, (2, n))),
}
"""A threshold, a multiple of it, a kind of device, and for a size the function and its arguments' shapes."""
MORE_KERNELS = {
    "idle products": (PRODUCTS, 1 / 2, "gpu", lambda n: (np.matmul, (5, n), (n, 6))),
    "alternating steps": ("_LEAST_ALTERNATED_WORK", 1 / 1024, "native", lambda n: (powers, (3 * n, 3 * n))),
    "rows on a GPU": (ROWS, 1, "gpu", lambda n: (row_sums, (2, n))),
    "columns on a GPU": ("_SHORTEST_CHUNK", 1, "gpu", lambda n: (lambda x: x.sum(0), (n, 35))),
    "fused rows": ("LAUNCH_ELEMENTS", 1, "native", lambda n: (centred, (2, n))),
    "unrolled sums": ("_LONGEST_UNROLLED", 1, "native", lambda n: (lambda x: x.sum(0), (n, 35))),
    "short sums": ("_ALWAYS_UNROLLED", 1, "native", lambda n: (row_sums, (35, n))),
    "rows in registers": ("_IN_REGISTERS", 1024, "gpu", lambda n: (centred, (2, n))),
    "tiled transposes": ("_SHORTEST_TILED", 1, "native", lambda n: (lambda x: x.T.copy(), (n, 1100))),
    "merges": ("_MERGED_BY_CPU_ITEM", 1, "native", lambda n: (np.sort, (2, n))),
    "merges on a GPU": ("merge_sort._RUN", 2, "gpu", lambda n: (np.sort, (2, n))),
    "scatters": ("scatter._FEW", 1, "native", lambda n: (scattered, (n,))),
    "assembled arrays": ("_TINY", 1, "native", lambda n: (lambda x: np.append(x[1:], x[0]) * x, (n,))),
    "stencils": ("BEYOND_A_CORE_BYTES", 1 / 4, "native", lambda n: (lambda x: flipped(flipped(x) + 1), (n,))),
    "cached panels": ("_CACHED_BYTES", 1 / 128, "native", lambda n: (np.matmul, (20, n), (n, 64))),
    "windows": ("_WIDEST_UNROLLED_WINDOW", 1, "native", lambda n: (nn.conv2d, (1, 3, 9, 20), (16, 3, 2, n))),
    "tiles of rows": ("cpu._MOST_ROWS", 1, "native", lambda n: (nn.conv2d, (1, 3, 3, n + 1), (16, 3, 2, 2))),
    "Winograd's channels": ("_FEWEST_CHANNELS", 1, "native", lambda n: (conv(n), (1, n, 8, 8))),
    "Winograd's image": ("_FEWEST_POSITIONS", 1 / 7, "native", lambda n: (conv(32), (1, 32, 7, n))),
    "keys": ("_FEWEST_KEYS", 1, "native", lambda n: (attention, (19, 8), (n, 8), (n, 5))),
    "queries": ("_FEWEST_ROWS", 1, "gpu", lambda n: (attention, (n, 8), (37, 8), (37, 5))),
    "heads": ("_DEEPEST", 1, "native", lambda n: (attention, (19, n), (37, n), (37, 5))),
    "values": ("_MOST_COLUMNS", 1, "native", lambda n: (attention, (19, 8), (37, 8), (37, n))),
}


@pytest.mark.parametrize(
    "case", [*KERNELS, *(pytest.param(x, marks=pytest.mark.heavy) for x in MORE_KERNELS)]
)
@pytest.mark.wide
def test_kernels(case):
    name, multiple, kind, make = (KERNELS | MORE_KERNELS)[case]
    for size in around(round(multiple * (threshold(name) if name else 1))):
        function, *shapes = make(size)
        check_forms(function, [whole_numbers("f4", shape) for shape in shapes], device_like(kind))
