"""A digest of all that was read to make a model, by which its stored plans are found."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fusecl.runtime import threads

PIECE_BYTES = 8 * 2**20

_digests: ContextVar[list[bytes] | None] = ContextVar("digests", default=None)


def _digest(piece: memoryview) -> bytes:
    return hashlib.sha256(piece).digest()


def note(*contents: bytes | memoryview) -> None:
    """Of the very bytes that the model is made from, since the file may change afterwards."""
    if (digests := _digests.get()) is None:
        return
    pieces = [memoryview(x)[at : at + PIECE_BYTES] for x in contents for at in range(0, len(x), PIECE_BYTES)]
    digests += threads.mapped(_digest, pieces)


def so_far() -> str:
    return hashlib.sha256(b"".join(_digests.get() or ())).hexdigest()


@contextmanager
def fingerprinting() -> Iterator[None]:
    token = _digests.set([])
    try:
        yield
    finally:
        _digests.reset(token)
