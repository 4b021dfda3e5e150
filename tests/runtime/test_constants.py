"""Constants with equal contents are one copy, on the device and in the traced graphs."""

import gc
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusecl
from fusecl.ir.graph import all_nodes


@pytest.fixture
def weights():
    return np.random.default_rng(0).integers(-9, 9, 5000).astype(np.float32)


def rows(count, weights):
    return np.ones((count, weights.size), np.float32)


def test_traces_and_functions_share_a_copy_until_the_last_is_dropped(device, weights):
    twin = weights.copy()
    scaled = fusecl.compile(lambda x: x * weights, device=device)
    shifted = fusecl.compile(lambda x: x + twin, device=device)
    for count in (2, 3):
        assert_array_equal(scaled(rows(count, weights)), rows(count, weights) * weights)
    shifted(weights)
    assert device.memory_stats().in_use == weights.nbytes
    del scaled
    fusecl.to_device(np.zeros_like(weights), device)  # It would take the block, if that were free.
    assert_array_equal(shifted(weights), 2 * weights)
    shifted.cache_clear()
    assert device.memory_stats().in_use == 0


def test_packed_weights_are_shared_between_batch_sizes(device):
    matrix = np.random.default_rng(0).integers(-9, 9, (256, 256)).astype(np.float32)
    layer = fusecl.compile(lambda x: x @ matrix, device=device)
    for count in (64, 128, 192):
        x = np.ones((count, 256), np.float32)
        assert_array_equal(layer(x), x @ matrix)
    assert device.memory_stats().in_use < 2 * matrix.nbytes


@pytest.mark.parametrize("checksums_collide", [False, True])
def test_an_array_that_changed_between_traces_gives_a_new_copy(
    device, weights, checksums_collide, monkeypatch
):
    if checksums_collide:
        monkeypatch.setattr(zlib, "crc32", lambda *_: 0)
    old, x = weights.copy(), np.ones_like(weights)
    first, second = (fusecl.compile(lambda x: x * weights, device=device) for _ in range(2))
    graph = first.lower(x)
    first(x)
    weights[1234] += 1
    assert_array_equal(second(x), weights)
    assert_array_equal(first(x), old)
    assert graph.constant_bytes == weights.nbytes == device.memory_stats().in_use / 2


def test_each_device_has_its_own_copy(device, weights):
    other = fusecl.Device(device._device, device._target)
    functions = [fusecl.compile(lambda x: x * weights, device=each) for each in (device, other)]
    for function in functions:
        assert_array_equal(function(weights), weights * weights)
    assert device.memory_stats().in_use == other.memory_stats().in_use == weights.nbytes


def test_nothing_writes_to_a_shared_copy(device, weights):
    def updated(x):
        y = weights.copy()
        y[3:9] = x[:6]
        return y

    def carried(x):
        return fusecl.fori_loop(0, 300, lambda _, y: y[::-1] + x, weights)

    x = fusecl.to_device(np.ones_like(weights), device)
    reader, clear = fusecl.compile(lambda x: x * weights), fusecl.compile(lambda y: y.fill(0))
    reader(x)
    for function in (updated, carried, lambda x: weights):
        clear(fusecl.compile(function)(x))
        assert_array_equal(reader(x).numpy(), weights)


def test_threads_that_build_at_once_share_a_copy(device, weights):
    functions = [fusecl.compile(lambda x: x * weights, device=device) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda f: f(weights), functions):
            assert_array_equal(result, weights * weights)
    assert device.memory_stats().in_use == weights.nbytes


def test_a_trace_keeps_no_copy_on_the_host(device, weights):
    large = np.tile(weights, 200)
    compiled = fusecl.compile(lambda x: (x[:, None] * large).max(), device=device)
    compiled(weights[:2])
    tracemalloc.start()
    try:
        for count in (3, 4):
            compiled(weights[:count])
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < large.nbytes / 2
    finally:
        tracemalloc.stop()


def test_traced_graphs_share_their_snapshots(weights):
    compiled = fusecl.compile(lambda x: x * (weights + 1))
    graphs = [compiled.lower(rows(count, weights))._traced for count in (2, 3)]
    first, second = (x.attrs["value"] for graph in graphs for x in all_nodes(graph) if x.op == "constant")
    assert first is second and not first.flags.writeable
