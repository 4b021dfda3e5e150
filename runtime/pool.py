"""Device memory, kept for reuse. On a CPU it is host memory, so that results need no copy."""

from __future__ import annotations

import threading
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from fusecl.ir.errors import OutOfMemoryError

_ALIGNMENT = 128
_ALWAYS_KEPT = 16 * 2**20
_EXHAUSTED = {
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
}


class MemoryStats(NamedTuple):
    """In bytes."""

    in_use: int
    """Held by `Array`s, compiled functions' constants and running calls."""
    peak: int
    reserved: int
    """In use, or kept for reuse."""


@dataclass(eq=False, slots=True)
class Block:
    buffer: cl.Buffer
    nbytes: int
    host: NDArray[np.uint8] | None


class Lease:
    """A block until nothing refers to this any more."""

    __slots__ = ("_pool", "block", "is_counted")

    def __init__(self, pool: Pool, block: Block) -> None:
        self._pool, self.block, self.is_counted = pool, block, True

    @property
    def __array_interface__(self) -> dict[str, Any]:
        assert self.block.host is not None
        return self.block.host.__array_interface__

    def __del__(self) -> None:
        # This can run inside any allocation, in any thread, so it takes no lock.
        self._pool.returned.append((self.block, self.is_counted))


class Pool:
    def __init__(self, queue: cl.CommandQueue, shares_memory: bool) -> None:
        self._queue, self.shares_memory = queue, shares_memory
        self.largest, self.capacity = queue.device.max_mem_alloc_size, queue.device.global_mem_size
        self.returned: deque[tuple[Block, bool]] = deque()
        self._free: dict[int, list[Block]] = {}
        """By size, with the size that was freed longest ago first."""
        self._in_use = self._peak = self._idle = 0
        self._lock = threading.RLock()

    def stats(self) -> MemoryStats:
        with self._lock:
            self._collect()
            return MemoryStats(self._in_use, self._peak, self._in_use + self._idle)

    def check(self, nbytes: int) -> None:
        if nbytes > self.largest:
            raise OutOfMemoryError(
                f"an array of {nbytes:,} bytes is needed, but the device's largest buffer has {self.largest:,}. "
                "Work on it in parts, or use a narrower dtype"
            )

    def take(self, nbytes: int) -> Lease:
        with self._lock:
            self._collect()
            if blocks := self._free.get(nbytes):
                block = blocks.pop()
                self._idle -= nbytes
            else:
                block = self._allocate(nbytes)
            self._in_use += nbytes
            self._peak = max(self._peak, self._in_use)
            return Lease(self, block)

    def give_to_host(self, lease: Lease) -> NDArray[np.uint8]:
        """The block's bytes. It comes back here when the array and all its views are gone."""
        with self._lock:
            self._in_use -= lease.block.nbytes
            lease.is_counted = False
        return np.asarray(lease)

    def _collect(self) -> None:
        while self.returned:
            block, was_counted = self.returned.popleft()
            self._in_use -= block.nbytes * was_counted
            self._idle += block.nbytes
            blocks = self._free[block.nbytes] = self._free.pop(block.nbytes, [])
            blocks.append(block)
        if self._idle > _ALWAYS_KEPT:
            self._release(max(_ALWAYS_KEPT, 2 * self._peak))

    def _release(self, kept: int) -> None:
        if self._idle > kept:
            self._queue.finish()  # Queued kernels may still use the blocks' host memory.
        while self._idle > kept:
            oldest = next(iter(self._free))
            if blocks := self._free[oldest]:
                self._idle -= blocks.pop().nbytes
            else:
                del self._free[oldest]

    def _allocate(self, nbytes: int) -> Block:
        self.check(nbytes)
        self._release(max(_ALWAYS_KEPT, self._peak))
        for _ in range(2):
            if self._in_use + self._idle + nbytes <= self.capacity and (block := self._new_block(nbytes)):
                return block
            self._release(0)
        raise OutOfMemoryError(
            f"the device is out of memory: {nbytes:,} bytes are needed, and {self._in_use:,} of its "
            f"{self.capacity:,} are in use here. Drop some Arrays or compiled functions, or use smaller inputs"
        )

    def _new_block(self, nbytes: int) -> Block | None:
        size, flags = max(nbytes, 1), cl.mem_flags.READ_WRITE
        try:
            if self.shares_memory:
                spacious = np.empty(size + _ALIGNMENT, np.uint8)
                host = spacious[-spacious.ctypes.data % _ALIGNMENT :][:size]
                return Block(
                    cl.Buffer(self._queue.context, flags | cl.mem_flags.USE_HOST_PTR, hostbuf=host),
                    nbytes,
                    host,
                )
            buffer = cl.Buffer(self._queue.context, flags, size)
            # Drivers allocate at the first use, and that is when they would fail.
            cl.enqueue_fill_buffer(self._queue, buffer, np.uint8(0), 0, 1)
            return Block(buffer, nbytes, None)
        except MemoryError:
            return None
        except cl.Error as error:
            if error.code in _EXHAUSTED:
                return None
            raise
