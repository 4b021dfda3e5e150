"""Memory stays flat, and running out of it is an error like any other."""

import gc
import sys

import numpy as np
import psutil
import pyopencl as cl
import pytest
from numpy.testing import assert_array_equal

import fusecl
from fusecl.ir.errors import OutOfMemoryError
from fusecl.runtime.device import connect

MIB = 2**20


def held(device):
    """Python's live allocations, the process's resident bytes, and the device's statistics."""
    gc.collect()
    return sys.getallocatedblocks(), psutil.Process().memory_info().rss, device.memory_stats()


def zeros(device, mebibytes):
    return fusecl.to_device(np.zeros(mebibytes * MIB, np.uint8), device)


@pytest.mark.parametrize("calls", [1000, pytest.param(50_000, marks=pytest.mark.heavy)])
def test_calls_leave_memory_flat(device, calls):
    compiled = fusecl.compile(lambda x, at, scale: x[at] * scale - x.max(), device=device)
    x, at = np.ones(10_000, np.float32), np.arange(10_000)
    resident = fusecl.to_device((x, at), device)

    def held_after(count):
        chained = resident[0]
        for _ in range(count // 2):
            compiled(x, at, 2.0)
            chained = compiled(chained, resident[1], 2.0)
        assert_array_equal(chained.numpy(), x)
        return held(device)

    before, after = held_after(500), held_after(calls)
    assert after[0] - before[0] < 250
    assert after[1] - before[1] < 4 * MIB
    assert after[2] == before[2]


@pytest.mark.heavy
def test_functions_that_are_dropped_leave_memory_flat(device):
    def held_after(numbers):
        for number in numbers:
            x, weights = np.ones(MIB // 4, np.int32), np.arange(MIB // 4, dtype=np.int32)
            result = fusecl.compile(lambda x, w=weights, k=number: x * k + w, device=device)(x)
            assert_array_equal(result, weights + number)
        return held(device)

    before, after = held_after(range(100)), held_after(range(100, 1100))
    print(before, after)
    assert after[0] - before[0] < 1000
    assert after[1] - before[1] < 32 * MIB
    assert after[2] == before[2] and after[2].in_use == 0


def test_a_dropped_function_frees_its_constants_at_once(device):
    weights = np.arange(1000, dtype=np.float32)
    compiled = fusecl.compile(lambda x: x * weights, device=device)
    compiled(weights)
    assert device.memory_stats().in_use == weights.nbytes
    del compiled
    assert device.memory_stats().in_use == 0


def test_sizes_that_never_return_do_not_pile_up(device):
    for extra in range(60):
        fusecl.to_device(np.zeros(MIB + extra, np.uint8), device)
    assert device.memory_stats().reserved <= 18 * MIB
    device.release_memory()
    assert device.memory_stats() == (0, 0, 0)


@pytest.fixture(params=["by its stated size", "by the driver"])
def small_device(request, device, monkeypatch):
    """It is full at 10 MiB."""
    pool, make = connect(device).pool, cl.Buffer

    def refusing(context, flags, size=0, hostbuf=None):
        if pool._in_use + pool._idle + (size or hostbuf.nbytes) > 10 * MIB:
            raise cl.MemoryError(
                cl._cl._ErrorRecord("create", cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, "")
            )
        return make(context, flags, size, hostbuf)

    if request.param == "by the driver":
        monkeypatch.setattr(cl, "Buffer", refusing)
    else:
        pool.capacity = 10 * MIB
    return device


def test_a_full_device_gives_up_the_pool_and_tries_again(small_device):
    zeros(small_device, 8)
    assert small_device.memory_stats().reserved == 8 * MIB
    array = zeros(small_device, 6)
    assert small_device.memory_stats().reserved == array.size


def test_a_full_device_frees_arrays_in_garbage_cycles(small_device):
    gc.collect()
    cycle = [zeros(small_device, 8)]
    cycle.append(cycle)
    del cycle
    assert zeros(small_device, 6).size == small_device.memory_stats().reserved


def test_the_error_gives_the_need_and_the_limit_and_the_next_call_works(small_device):
    increment = fusecl.compile(lambda x: (x + 1, x + 2))
    x, ballast = zeros(small_device, 3), zeros(small_device, 2)
    limit = connect(small_device).pool.capacity
    with pytest.raises(MemoryError, match=f"{3 * MIB:,} bytes are needed.* {limit:,}") as caught:
        increment(x)
    assert isinstance(caught.value, fusecl.Error)
    # The traceback is alive, as a notebook keeps it.
    assert small_device.memory_stats().in_use == 5 * MIB
    del ballast
    assert increment(x)[1].numpy().min() == 2


def test_a_tensor_past_the_largest_buffer_is_refused_before_any_work(device, builds):
    largest = connect(device).pool.largest
    x = np.ones(int(largest**0.5) + 2, np.uint8)
    with pytest.raises(OutOfMemoryError, match=f"{x.size**2:,} bytes.* {largest:,}"):
        fusecl.compile(lambda x: x[:, None] + x, device=device)(x)
    huge = np.broadcast_to(np.uint8(1), (x.size, x.size))
    for use in (fusecl.compile(np.max, device=device), lambda x: fusecl.to_device(x, device)):
        with pytest.raises(OutOfMemoryError, match="largest buffer"):
            use(huge)
    assert not builds and device.memory_stats() == (0, 0, 0)


@pytest.mark.heavy
def test_an_index_space_past_two_to_the_31(device):
    side = 46_400
    assert side * side > 2**31
    steps = (np.arange(side) % 101).astype(np.uint8)

    @fusecl.compile
    def table(x):
        return (x[:, None] + x[::-1]).ravel()

    @fusecl.compile
    def marked(x):
        x[-5] = 255

    @fusecl.compile
    def summary(x):
        return x.argmax(), x.sum(dtype=np.int64), x[-side:].copy()

    stored = table(fusecl.to_device(steps, device))
    marked(stored)
    position, total, last = map(np.asarray, summary(stored))
    expected = steps[-1] + steps[::-1]
    replaced, expected[-5] = int(expected[-5]), 255
    assert (position, total) == (side * side - 5, 2 * side * int(steps.sum()) - replaced + 255)
    assert_array_equal(last, expected)
