"""Device memory, kept for reuse. On a CPU it is host memory, so that results need no copy."""

from __future__ import annotations

import contextlib
import gc
import threading
import weakref
from collections import OrderedDict, deque
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from fusecl.ir.errors import OutOfMemoryError
from fusecl.runtime.pinning import pages, pin

_SIGNIFICANT_BITS, _SMALLEST_STEP_BITS = 3, 10
_MOST_SLACK = 8
ALIGNMENT = 128
_ALWAYS_KEPT = 16 * 2**20
_MOST_PINNED, _PINNED_SHARE = 2**30, 16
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


@dataclass(eq=False, slots=True, weakref_slot=True)
class Block:
    buffer: cl.Buffer
    nbytes: int
    host: NDArray[np.uint8] | None
    is_counted: bool = True
    """False while it is a NumPy array of the caller's."""


class Lease:
    """A block until nothing refers to this any more."""

    block: Block
    checks: tuple[Any, ...] = ()
    """What the contents have yet to pass. The `Array`s that view one block share them."""
    is_shared = False
    """Whether another library can reach the block at any time, so that work on it must be waited for."""

    @property
    def __array_interface__(self) -> dict[str, Any]:
        assert self.block.host is not None
        return self.block.host.__array_interface__


class Pool:
    """It owns every block, because queued kernels use a block's memory after its lease has ended.

    Ctrl-C strikes at calls, so there is none between the statements that move a block and count it.
    """

    def __init__(self, queue: cl.CommandQueue, shares_memory: bool) -> None:
        self._queue, self.shares_memory = queue, shares_memory
        self.largest, self.capacity = queue.device.max_mem_alloc_size, queue.device.global_mem_size
        self._lent: dict[int, tuple[weakref.ref[Lease], Block]] = {}
        """By the reference's id. One whose lease ended before it was lent a block could not be hashed."""
        self._ended: deque[weakref.ref[Lease]] = deque()
        """A lease can end inside any allocation, in any thread. A `__del__` would also swallow Ctrl-C."""
        self._free: OrderedDict[int, list[Block]] = OrderedDict()
        """By size, with the size that was freed longest ago first."""
        self._in_use = self._peak = self._idle = 0
        self._lock = threading.RLock()

    def stats(self) -> MemoryStats:
        with self._lock:
            self._collect()
            return MemoryStats(self._in_use, self._peak, self._in_use + self._idle)

    def release(self) -> None:
        with self._lock:
            self._collect()
            self._shrink(0)
            self._peak = self._in_use

    def check(self, nbytes: int) -> None:
        if nbytes > self.largest:
            raise OutOfMemoryError(
                f"an array of {nbytes:,} bytes is needed, but the device's largest buffer has "
                f"{self.largest:,}. Work on it in parts, or use a narrower dtype"
            )

    def take(self, nbytes: int) -> Lease:
        lease = Lease()
        watch = weakref.ref(lease, self._ended.append)
        key = id(watch)
        with self._lock:
            if self._ended:
                self._collect()
            if blocks := self._free.get(nbytes):
                block = blocks[-1]
                del blocks[-1]
                self._idle -= nbytes
            else:
                block = self._allocate(nbytes)
            self._lent[key], lease.block = (watch, block), block
            self._in_use += nbytes
            if self._in_use > self._peak:
                self._peak = self._in_use
        return lease

    def give_to_host(self, lease: Lease) -> NDArray[np.uint8]:
        """The block's bytes. It comes back here when the array and all its views are gone."""
        with self._lock:
            self._in_use -= lease.block.nbytes
            lease.block.is_counted = False
        return np.asarray(lease)

    def _collect(self) -> None:
        while self._ended:
            if loan := self._lent.get(key := id(self._ended[0])):
                block = loan[1]
                blocks = self._free.setdefault(block.nbytes, [])
                self._free.move_to_end(block.nbytes)
                blocks += [block]
                del self._lent[key]
                self._in_use -= block.nbytes * block.is_counted
                self._idle += block.nbytes
                block.is_counted = True
            del self._ended[0]
        if self._idle > _ALWAYS_KEPT:
            self._shrink(max(_ALWAYS_KEPT, 2 * self._peak))

    def _shrink(self, kept: int) -> None:
        if self._idle > kept:
            self._queue.finish()  # Queued kernels may still use the blocks' host memory.
        while self._idle > kept:
            oldest = next(iter(self._free))
            if blocks := self._free[oldest]:
                del blocks[-1]
                self._idle -= oldest
            else:
                del self._free[oldest]

    def _allocate(self, nbytes: int) -> Block:
        self.check(nbytes)
        self._shrink(max(_ALWAYS_KEPT, self._peak))
        if block := self._new_block(nbytes):
            return block
        self._shrink(0)
        if block := self._new_block(nbytes):
            return block
        gc.collect()  # Python does not know what the Arrays in its garbage cycles hold.
        self._collect()
        self._shrink(0)
        if block := self._new_block(nbytes):
            return block
        raise OutOfMemoryError(
            f"the device is out of memory: {nbytes:,} bytes are needed, and {self._in_use:,} of its "
            f"{self.capacity:,} are in use here. Drop some Arrays or compiled functions, or use smaller "
            "inputs"
        )

    def _new_block(self, nbytes: int) -> Block | None:
        if self._in_use + self._idle + nbytes > self.capacity:
            return None
        size, flags = max(nbytes, 1), cl.mem_flags.READ_WRITE
        try:
            if self.shares_memory:
                spacious = np.empty(size + ALIGNMENT, np.uint8)
                host = spacious[-spacious.ctypes.data % ALIGNMENT :][:size]
                buffer = cl.Buffer(self._queue.context, flags | cl.mem_flags.USE_HOST_PTR, hostbuf=host)
                return Block(buffer, nbytes, host)
            buffer = cl.Buffer(self._queue.context, flags, size)
            # Drivers allocate at the first use, and that is when they would fail.
            cl.enqueue_fill_buffer(self._queue, buffer, bytes(1), 0, 1)
            return Block(buffer, nbytes, None)
        except MemoryError:
            return None
        except cl.Error as error:
            if error.code in _EXHAUSTED:
                return None
            raise


class HostPool(Pool):
    """For a GPU's results. Faulting fresh memory in would take longer than their transfer.

    Pinning takes longer still, and locks the memory. So it is for blocks that come back, and only so many.
    """

    def __init__(self, queue: cl.CommandQueue) -> None:
        super().__init__(queue, shares_memory=False)
        self._seen, self._pinned = weakref.WeakSet[Block](), weakref.WeakSet[Block]()

    def array(self, nbytes: int) -> tuple[NDArray[np.uint8], bool]:
        """And whether it is pinned."""
        lease = self.take(min(usual_size(nbytes), self.largest))
        with self._lock:
            if (block := lease.block) in self._seen and block not in self._pinned:
                self._pin(block)
            self._seen.add(block)
        return self.give_to_host(lease)[:nbytes], block in self._pinned

    def _pin(self, block: Block) -> None:
        assert block.host is not None
        if sum(x.nbytes for x in (block, *self._pinned)) <= min(_MOST_PINNED, self.capacity // _PINNED_SHARE):
            with contextlib.suppress(cl.MemoryError):
                block.buffer = pin(self._queue.context, block.host)
                self._pinned.add(block)

    def _new_block(self, nbytes: int) -> Block:
        return Block(cast(cl.Buffer, None), nbytes, pages(nbytes))


def usual_size(nbytes: int) -> int:
    """For arrays whose size keeps changing: one of a few sizes, so that a freed block is used again."""
    step = 1 << max(nbytes.bit_length() - _SIGNIFICANT_BITS, _SMALLEST_STEP_BITS)
    return -(-nbytes // step) * step


def is_roomy(lease: Lease, nbytes: int) -> bool:
    """Whether a copy is worth the memory that it frees."""
    return lease.block.nbytes > _MOST_SLACK * usual_size(nbytes + 1)
