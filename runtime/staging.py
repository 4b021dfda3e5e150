"""Transfers to and from a GPU, through pinned memory. The host fills one part while another moves."""

import threading
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

_PARTS = 4
_PART_BYTES = 4 * 2**20

Bytes = NDArray[np.uint8]


@dataclass
class _Part:
    memory: Bytes
    move: cl.Event | None = None

    def when_idle(self, size: int) -> Bytes:
        if self.move:
            self.move.wait()
        return self.memory[:size]


class Staging:
    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue, self._lock = queue, threading.Lock()
        flags, size = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, _PARTS * _PART_BYTES
        self._buffer = cl.Buffer(queue.context, flags, size)
        access: Any = cl.map_flags.READ | cl.map_flags.WRITE
        shape = _PARTS, _PART_BYTES
        pinned, _ = cl.enqueue_map_buffer(queue, self._buffer, access, 0, shape, np.dtype(np.uint8))
        self._ring = deque(map(_Part, pinned))

    def _next_part(self) -> _Part:
        self._ring.rotate()
        return self._ring[0]

    def upload(self, buffer: cl.Buffer, source: Bytes) -> None:
        """It returns once `source` is read, without waiting for the work that was queued before."""
        with self._lock:
            for start in range(0, source.size, _PART_BYTES):
                piece, part = source[start : start + _PART_BYTES], self._next_part()
                pinned = part.when_idle(piece.size)
                pinned[:] = piece
                part.move = cl.enqueue_copy(self._queue, buffer, pinned, dst_offset=start, is_blocking=False)
                self._queue.flush()

    def download(self, buffer: cl.Buffer, destination: Bytes) -> None:
        with self._lock:
            arriving: deque[tuple[Bytes, _Part]] = deque()
            for start in range(0, destination.size, _PART_BYTES):
                piece, part = destination[start : start + _PART_BYTES], self._next_part()
                pinned = part.when_idle(piece.size)
                part.move = cl.enqueue_copy(self._queue, pinned, buffer, src_offset=start, is_blocking=False)
                arriving.append((piece, part))
                while len(arriving) > (1 if start + _PART_BYTES < destination.size else 0):
                    piece, part = arriving.popleft()
                    piece[:] = part.when_idle(piece.size)
