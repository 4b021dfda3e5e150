"""Where memory is shared, small arrays cost no wait of their own."""

import numpy as np
import pyopencl as cl
import pytest
from numpy.testing import assert_array_equal

import fusecl
from fusecl.runtime.device import connect


@pytest.mark.parametrize("as_buffers", [False, True])
def test_small_arrays_are_not_copied_by_the_driver(device, as_buffers, monkeypatch):
    connection = connect(device)
    if not connection.pool.shares_memory:
        pytest.skip("the device has memory of its own")
    connection.reads_any_pointer &= not as_buffers

    @fusecl.compile(device=device)
    def step(u, left, right):
        u += left * right
        return u[::-1] + 1, u.max()

    u, x = np.zeros(4, np.float32), np.arange(5, dtype=np.float32)
    step(u, x[:-1], x[1:])
    monkeypatch.setattr(cl, "enqueue_copy", None)
    flipped, largest = step(u, x[:-1], x[1:])
    assert_array_equal((u, flipped), ([0, 4, 12, 24], [25, 13, 5, 1]))
    assert largest == 24
