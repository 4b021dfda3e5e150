"""Between the host and a device that has memory of its own."""

import child_process
import numpy as np
import pyopencl as cl
import pytest
from numpy.testing import assert_array_equal
from targets import TARGETS
from thresholds import set_threshold

import fusecl
from fusecl.runtime.device import connect

MEGABYTE = np.arange(2**18, dtype="i4")


@pytest.fixture
def gpu(monkeypatch):
    set_threshold(monkeypatch, "_PART_BYTES", 2**17)
    return fusecl.Device(fusecl.default_device()._device, TARGETS["gpu"])


def test_only_results_that_come_back_are_pinned_and_only_so_many(gpu, monkeypatch):
    set_threshold(monkeypatch, "_MOST_PINNED", 2 * MEGABYTE.nbytes)
    add, pinned = fusecl.compile(np.add, device=gpu), connect(gpu).results._pinned
    for turn, count in enumerate([0, 2, 2]):
        results = [add(MEGABYTE, np.int32(turn + k)) for k in range(3)]
        assert_array_equal(results, MEGABYTE + turn + np.arange(3)[:, None])
        assert len(pinned) == count
        del results
    gpu.release_memory()
    assert not pinned


def test_an_upload_crosses_the_bus_while_the_queue_is_busy(gpu):
    negative, x = fusecl.compile(np.negative, device=gpu), MEGABYTE[: 2**16]
    negative(earlier := fusecl.to_device(x, gpu)).block_until_ready()
    cl.enqueue_barrier(gpu.queue, [gate := cl.UserEvent(gpu.queue.context)])
    try:
        result = negative(earlier)
        del earlier  # The next array gets its memory, which a queued kernel has yet to read.
        later = fusecl.to_device(x + 1, gpu)
        connect(gpu).staging._rings[0]._bus.finish()
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert_array_equal([result.numpy(), later.numpy()], [-x, x + 1])


def test_a_full_device_transfers_with_the_pinned_memory_that_it_has(gpu, monkeypatch):
    def refuse(*_):
        raise cl.MemoryError(cl._cl._ErrorRecord("create", cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, ""))

    connect(gpu)
    set_threshold(monkeypatch, "_MOST_RINGS", 3)
    set_threshold(monkeypatch, "pin", refuse)
    for _ in range(2):
        assert_array_equal(fusecl.to_device(MEGABYTE, gpu).numpy(), MEGABYTE)


@pytest.mark.gpu
def test_a_forked_child_has_a_copy_of_a_pinned_result():
    output = child_process.run("""
        import os, numpy as np, fusecl

        negative, x = fusecl.compile(np.negative), np.ones(2**20)
        negative(x)
        result = negative(x)
        if os.fork() == 0:
            print(result.sum(), flush=True)
            result[:] = 0
            os._exit(0)
        os.wait()
        print(result.sum())
    """)
    assert output.count("-1048576.0") == 2
