"""Transfers to and from a GPU, through a ring of pinned memory. The host fills one part while another moves."""

import threading
from collections import deque

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

_PARTS = 4
_PART_BYTES = 4 * 2**20

Bytes = NDArray[np.uint8]


class Staging:
    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue, self._lock = queue, threading.Lock()
        flags, size = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, _PARTS * _PART_BYTES
        self._buffer = cl.Buffer(queue.context, flags, size)
        access = cl.map_flags.READ | cl.map_flags.WRITE
        pinned, _ = cl.enqueue_map_buffer(queue, self._buffer, access, 0, (_PARTS, _PART_BYTES), np.uint8)
        self._ring: deque[Bytes] = deque(pinned)
        self._moves: deque[cl.Event] = deque()

    def _next_part(self) -> Bytes:
        while len(self._moves) >= _PARTS:
            self._moves[0].wait()
            self._moves.popleft()
        self._ring.rotate()
        return self._ring[0]

    def upload(self, buffer: cl.Buffer, source: Bytes) -> None:
        """It returns once `source` is read, without waiting for the work that was queued before."""
        with self._lock:
            for start in range(0, source.size, _PART_BYTES):
                piece = source[start : start + _PART_BYTES]
                part = self._next_part()[: piece.size]
                part[:] = piece
                self._moves.append(cl.enqueue_copy(self._queue, buffer, part, dst_offset=start, is_blocking=False))
                self._queue.flush()

    def download(self, buffer: cl.Buffer, destination: Bytes) -> None:
        with self._lock:
            arriving: deque[tuple[Bytes, Bytes, cl.Event]] = deque()
            for start in range(0, destination.size, _PART_BYTES):
                piece = destination[start : start + _PART_BYTES]
                part = self._next_part()[: piece.size]
                self._moves.append(cl.enqueue_copy(self._queue, part, buffer, src_offset=start, is_blocking=False))
                arriving.append((piece, part, self._moves[-1]))
                while len(arriving) > (1 if start + _PART_BYTES < destination.size else 0):
                    piece, part, move = arriving.popleft()
                    move.wait()
                    piece[:] = part
