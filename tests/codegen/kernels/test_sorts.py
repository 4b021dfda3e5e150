"""Sorts give the bits of NumPy's stable sort, on both sides of each size at which they change their way."""

import numpy as np
import pytest
from ordered_values import awkward, bits_of
from stages import TARGETS, check_stages, kernels
from targets import device_like
from thresholds import around, set_threshold, threshold

import fusecl
from fusecl.codegen.kernels.sort import networks

heavy = pytest.mark.heavy


def check(x, device, axis=-1):
    def both(x, y):
        return np.sort(x, axis), np.argsort(y, axis)

    values, order = fusecl.compile(both, device=device_like(device))(x, x)
    np.testing.assert_array_equal(order, np.argsort(x, axis, kind="stable"))
    assert bits_of(values) == bits_of(np.sort(x, axis, kind="stable"))


def through(network, elements):
    vectors = list(elements)
    for step in network.steps:
        if isinstance(step, networks.Exchange):
            vectors[step.low], vectors[step.high] = np.sort([vectors[k] for k in step], 0)
        else:
            joined = np.concatenate([vectors[k] for k in step.vectors])
            for k, lanes in zip(step.vectors, step.lanes, strict=True):
                vectors[k] = joined[list(lanes)]
    return np.concatenate([vectors[k] for k in network.results])


@pytest.mark.parametrize("vectors", [2, 4, 8])
@pytest.mark.parametrize("width", [2, 4, 8, 16])
def test_networks(vectors, width):
    x = np.random.default_rng(0).integers(99, size=(vectors * width, 50))
    bitonic = np.concatenate([np.sort(x[:3], 0), np.sort(x[3:], 0)[::-1]])
    for network, given in ((networks.sorting_network, x), (networks.merging_network, bitonic)):
        result = through(network(vectors, width), given.reshape(vectors, width, -1))
        np.testing.assert_array_equal(result, np.sort(x, 0))


@pytest.mark.parametrize(
    ("device", "dtype", "shape"),
    [
        ("native", "f4", (2, 40_001)),
        ("native", "f8", (301, 7)),
        ("avx2", "u8", (3, 77)),
        ("gpu", "i1", (301, 37)),
    ],
)
def test_some_sorts(device, dtype, shape):
    check(awkward(dtype, shape), device)


@heavy
@pytest.mark.parametrize("device", ["native", "sse", "gpu"])
@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_dtypes(device, dtype):
    for shape in (9, 5), (2, 70_001):
        check(awkward(dtype, shape), device)


def test_a_radix_sort(monkeypatch):
    set_threshold(monkeypatch, "_SHORTEST_RADIX_SORT", 1)
    x = awkward("i1", (2, 40_001))
    order = fusecl.compile(np.argsort, device=device_like("gpu"))(x)
    np.testing.assert_array_equal(order, np.argsort(x, kind="stable"))


@heavy
@pytest.mark.parametrize("device", ["gpu", "small"])
@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4"])
def test_radix_sorts(device, dtype, monkeypatch):
    set_threshold(monkeypatch, "_SHORTEST_RADIX_SORT", 1)
    check(awkward(dtype, (3, 50_001)), device)


@heavy
def test_lengths_around_the_shortest_radix_sort():
    for length in around(threshold("_SHORTEST_RADIX_SORT")):
        check(awkward("u1", length), "gpu")


@heavy
def test_demoted_float64_in_small_groups():
    x = awkward("f4", (2, 9001)).astype(np.float64)
    compiled = fusecl.compile(np.sort, device=device_like("small"), float64="demote")
    np.testing.assert_array_equal(compiled(x), np.sort(x))


@heavy
@pytest.mark.parametrize("device", ["native", "gpu"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_lengths(device, dtype):
    tile = threshold("sorting._LARGEST_TEAM") * threshold("_LARGEST_SHARE")
    sizes = (2, 16, tile) if device == "gpu" else (2, threshold("_RUN"), threshold("_MERGED_BY_CPU_ITEM"))
    for length in (*(n for size in sizes for n in around(size)), 700_001):
        check(awkward(dtype, (3, length)), device)


@heavy
@pytest.mark.parametrize("device", ["native", "gpu"])
def test_inputs_with_a_pattern(device):
    rising, compiled = np.arange(100_003.0), fusecl.compile(np.sort, device=device_like(device))
    for x in rising, -rising, rising * 0, rising * np.nan, rising % 2, np.abs(rising - 50_000):
        np.testing.assert_array_equal(compiled(x), np.sort(x))


@heavy
@pytest.mark.parametrize("device", ["native", "gpu"])
def test_other_axes_and_64_bit_indices(device, monkeypatch):
    check(awkward("f4", (3, 5000, 2)), device, 1)
    set_threshold(monkeypatch, "LARGEST_INDEX", 99)
    check(awkward("f4", (2, 40_001)), device)
    set_threshold(monkeypatch, "_SHORTEST_RADIX_SORT", 1)
    check(awkward("f8", (2, 40_001)), device)


@heavy
@pytest.mark.parametrize("device", ["native", "gpu"])
@pytest.mark.parametrize("length", [5, 600_001])
def test_a_long_producer(device, length):
    def order(x):
        for step in 3, 5, 7, 11, 13, 17, 19:
            x = x * step ^ x >> 3
        return np.argsort(x[::-1].T, kind="stable")

    x = awkward("i4", (length, 2))
    np.testing.assert_array_equal(fusecl.compile(order, device=device_like(device))(x), order(x))


@pytest.mark.parametrize(
    ("function", "sorts"),
    [
        (lambda x: np.sort(x * 2, 1), ["sort"]),
        (fusecl.vmap(np.sort), ["sort"]),
        (lambda x: (np.sort(x), np.argsort(x)), ["argsort"]),
        (lambda x: x[np.arange(3)[::-1, None, None], np.arange(4)[:, None], np.argsort(x)], ["argsort"]),
    ],
)
def test_values_are_sorted_directly_unless_the_order_is_needed(function, sorts):
    x = np.random.default_rng(0).normal(size=(3, 4, 5))
    found = kernels(check_stages(function, x, target=TARGETS["gpu"]))
    assert [name for names in found for name in names if "sort" in name] == sorts
