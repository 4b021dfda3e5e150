"""Transfers to and from a GPU, through pinned memory. The host fills one part while another moves."""

import os
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from fusecl.runtime.threads import mapped

_PARTS = 4
_PART_BYTES = 4 * 2**20
_MOST_RINGS = min(6, os.cpu_count() or 1)
"""The bus is several times as fast as one core's copying."""

Bytes = NDArray[np.uint8]


@dataclass
class _Part:
    memory: Bytes
    move: cl.Event | None = None

    def when_idle(self, size: int) -> Bytes:
        if self.move:
            self.move.wait()
        return self.memory[:size]


class _Ring:
    """The pinned memory of one thread."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        flags, size = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, _PARTS * _PART_BYTES
        self._buffer = cl.Buffer(queue.context, flags, size)
        access: Any = cl.map_flags.READ | cl.map_flags.WRITE
        shape = _PARTS, _PART_BYTES
        pinned, _ = cl.enqueue_map_buffer(queue, self._buffer, access, 0, shape, np.dtype(np.uint8))
        self._ring = deque(map(_Part, pinned))

    def _next_part(self) -> _Part:
        self._ring.rotate()
        return self._ring[0]

    def upload(self, buffer: cl.Buffer, source: Bytes, starts: range) -> None:
        for start in starts:
            piece, part = source[start : start + starts.step], self._next_part()
            pinned = part.when_idle(piece.size)
            pinned[:] = piece
            part.move = cl.enqueue_copy(self._queue, buffer, pinned, dst_offset=start, is_blocking=False)
            self._queue.flush()

    def download(self, buffer: cl.Buffer, destination: Bytes, starts: range) -> None:
        arriving: deque[tuple[Bytes, _Part]] = deque()
        for start in starts:
            piece, part = destination[start : start + starts.step], self._next_part()
            pinned = part.when_idle(piece.size)
            part.move = cl.enqueue_copy(self._queue, pinned, buffer, src_offset=start, is_blocking=False)
            arriving.append((piece, part))
            while len(arriving) > (0 if start == starts[-1] else 1):
                piece, part = arriving.popleft()
                piece[:] = part.when_idle(piece.size)


class Staging:
    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue, self._lock, self._rings = queue, threading.Lock(), [_Ring(queue)]

    def upload(self, buffer: cl.Buffer, source: Bytes) -> None:
        """It returns once `source` is read, without waiting for the work that was queued before."""
        self._shared_out(_Ring.upload, buffer, source)

    def download(self, buffer: cl.Buffer, destination: Bytes) -> None:
        self._shared_out(_Ring.download, buffer, destination)

    def _shared_out(
        self, move: Callable[[_Ring, cl.Buffer, Bytes, range], None], buffer: cl.Buffer, host: Bytes
    ) -> None:
        starts = range(0, host.size, _PART_BYTES)
        count = max(1, min(len(starts) // _PARTS, _MOST_RINGS))

        def move_share(k: int) -> None:
            share = starts[k * len(starts) // count : (k + 1) * len(starts) // count]
            move(self._rings[k], buffer, host, share)

        with self._lock:
            self._rings += [_Ring(self._queue) for _ in range(len(self._rings), count)]
            mapped(move_share, range(count), count)
