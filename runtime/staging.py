"""Transfers to and from a GPU, through pinned memory. The host fills one part while another moves."""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from fusecl.runtime.pinning import pages, pin
from fusecl.runtime.threads import mapped

_PARTS = 4
_PART_BYTES = 4 * 2**20
_MOST_RINGS = min(6, os.cpu_count() or 1)
"""The bus is several times as fast as one core's copying."""

Bytes = NDArray[np.uint8]


@dataclass
class _Part:
    memory: Bytes
    landing: cl.Buffer
    """On the device. An upload's destination may be in use until the queued kernels end, but this is not."""
    moves: list[cl.Event] = field(default_factory=list)
    """Dropping the event of a transfer would wait for it."""

    def when_idle(self, size: int) -> Bytes:
        for move in self.moves:
            move.wait()
        return self.memory[:size]


class _Ring:
    """The pinned memory of one thread."""

    def __init__(self, queue: cl.CommandQueue, bus: cl.CommandQueue) -> None:
        self._queue, self._bus = queue, bus
        self._pinned = pin(queue.context, memory := pages(_PARTS * _PART_BYTES))
        landing = partial(cl.Buffer, queue.context, cl.mem_flags.READ_WRITE, _PART_BYTES)
        self._ring = deque(_Part(part, landing()) for part in memory.reshape(_PARTS, -1))
        for part in self._ring:
            # Drivers allocate at the first use, and that is when they would fail.
            cl.enqueue_fill_buffer(bus, part.landing, bytes(1), 0, 1)

    def _next_part(self) -> _Part:
        self._ring.rotate()
        return self._ring[0]

    def upload(self, buffer: cl.Buffer, source: Bytes, starts: range) -> None:
        for start in starts:
            piece, part = source[start : start + starts.step], self._next_part()
            memory = part.when_idle(piece.size)
            memory[:] = piece
            send = partial(cl.enqueue_copy, self._queue, buffer, dst_offset=start)
            if source.size <= _PART_BYTES:
                part.moves = [send(memory, is_blocking=False)]
            else:
                part.moves = [cl.enqueue_copy(self._bus, part.landing, memory, is_blocking=False)]
                self._bus.flush()
                part.moves.append(send(part.landing, byte_count=piece.size, wait_for=part.moves))
            self._queue.flush()

    def download(self, buffer: cl.Buffer, destination: Bytes, starts: range) -> None:
        arriving: deque[tuple[Bytes, _Part]] = deque()
        for start in starts:
            piece, part = destination[start : start + starts.step], self._next_part()
            memory = part.when_idle(piece.size)
            part.moves = [cl.enqueue_copy(self._queue, memory, buffer, src_offset=start, is_blocking=False)]
            arriving.append((piece, part))
            while len(arriving) > (0 if start == starts[-1] else 1):
                piece, part = arriving.popleft()
                piece[:] = part.when_idle(piece.size)


class Staging:
    def __init__(self, queue: cl.CommandQueue) -> None:
        self._new_ring = partial(_Ring, queue, cl.CommandQueue(queue.context))
        self._lock, self._rings = threading.Lock(), [self._new_ring()]
        self._threads = ThreadPoolExecutor(_MOST_RINGS, "fusecl transfers")

    def upload(self, buffer: cl.Buffer, source: Bytes) -> None:
        """It returns once `source` is read, without waiting for the work that was queued before."""
        self._shared_out(_Ring.upload, buffer, source)

    def download(self, buffer: cl.Buffer, destination: Bytes) -> None:
        self._shared_out(_Ring.download, buffer, destination)

    def _shared_out(
        self, move: Callable[[_Ring, cl.Buffer, Bytes, range], None], buffer: cl.Buffer, host: Bytes
    ) -> None:
        starts = range(0, host.size, _PART_BYTES)
        wanted = max(1, min(len(starts), _MOST_RINGS))

        def move_share(k: int) -> None:
            share = starts[k * len(starts) // count : (k + 1) * len(starts) // count]
            move(self._rings[k], buffer, host, share)

        with self._lock:
            with contextlib.suppress(cl.MemoryError):  # A full device does with the rings that it has.
                while len(self._rings) < wanted:
                    self._rings.append(self._new_ring())
            count = min(wanted, len(self._rings))
            mapped(move_share, range(count), self._threads)
