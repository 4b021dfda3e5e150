"""Memory of the host that a GPU reaches by itself, at the speed of the bus."""

import mmap

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray


def pages(nbytes: int) -> NDArray[np.uint8]:
    """Memory that shares no page with other data, since pages are what is pinned."""
    spacious = np.empty(nbytes + 2 * mmap.PAGESIZE, np.uint8)
    return spacious[-spacious.ctypes.data % mmap.PAGESIZE :][:nbytes]


def pin(context: cl.Context, memory: NDArray[np.uint8]) -> cl.Buffer:
    """It stays pinned while the result lives.

    The driver's own pinned memory would be shared with a forked child, and not copied for it.
    """
    return cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR, hostbuf=memory)
