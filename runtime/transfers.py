"""Bytes between the host and a device."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from fusecl.ir.layout import TensorDesc, unpack
from fusecl.runtime.bindings import queue_read
from fusecl.runtime.device import Connection
from fusecl.runtime.pool import Lease, is_roomy, usual_size

WORTH_SHARING = 32 * 1024
"""Fewer bytes are quicker to copy than to check for overlap, or to hand over from the pool."""
_WORTH_POOLING = 2**20


def upload(connection: Connection, stored: NDArray[Any], is_sized: bool = False) -> Lease:
    """A copy of a C-contiguous array, which the caller may change as soon as this returns."""
    lease = connection.pool.take(
        min(usual_size(stored.nbytes), max(stored.nbytes, connection.pool.largest))
        if is_sized
        else stored.nbytes
    )
    write_from(connection, lease.block.buffer, stored)
    return lease


def write_from(connection: Connection, buffer: cl.Buffer, stored: NDArray[Any]) -> None:
    if connection.staging:
        connection.staging.upload(buffer, stored.reshape(-1).view(np.uint8))
    elif stored.size:
        cl.enqueue_copy(connection.queue, buffer, stored, is_blocking=True)


class _Unlocked:
    """A read-only array's memory, which pyopencl wraps only if it claims to be writable."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.owner = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


def borrow(connection: Connection, array: NDArray[Any], is_written: bool) -> cl.Buffer | cl.SVM:
    """The array's own memory, on a device that shares it."""
    if connection.reads_any_pointer:
        # Intel's driver would copy into a buffer what is not aligned to 128 bytes.
        return cl.SVM(array if array.flags.writeable else np.asarray(_Unlocked(array)))
    access = cl.mem_flags.READ_WRITE if is_written else cl.mem_flags.READ_ONLY
    return cl.Buffer(connection.context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=array)


def hand_back(connection: Connection, buffer: cl.Buffer, array: NDArray[Any]) -> cl.Event:
    """Queues what makes the device's writes visible in a borrowed array."""
    return queue_read(connection.queue, buffer, array, is_blocking=False)


def read_into(
    connection: Connection, buffer: cl.Buffer, destination: NDArray[Any], is_pinned: bool = False
) -> None:
    if connection.staging and not is_pinned:
        connection.staging.download(buffer, destination.reshape(-1).view(np.uint8))
    elif destination.size:
        cl.enqueue_copy(connection.queue, destination, buffer, is_blocking=True)


def download(
    connection: Connection, lease: Lease, desc: TensorDesc, is_last_use: bool = False
) -> NDArray[Any]:
    """The logical array, in C order. At its last use, a block in shared memory is handed over."""
    blocking = desc.blocking
    nbytes, is_pinned = blocking.size * desc.dtype.itemsize, False
    if (
        is_last_use
        and connection.pool.shares_memory
        and nbytes >= WORTH_SHARING
        and not is_roomy(lease, nbytes)
    ):
        stored = connection.pool.give_to_host(lease)[:nbytes].view(desc.dtype)
    elif connection.staging and nbytes >= _WORTH_POOLING:
        memory, is_pinned = connection.results.array(nbytes)
        stored = memory.view(desc.dtype)
    else:
        stored = np.empty(blocking.size, desc.dtype)
    # If `stored` is the buffer's own memory, this only makes the device's writes visible.
    read_into(connection, lease.block.buffer, stored, is_pinned)
    if blocking.order == tuple(range(len(desc.dims))):
        return stored.reshape(desc.dims)
    return np.ascontiguousarray(unpack(stored, blocking, desc.dims))
