"""A digest of all that was read to make a model, by which its stored plans are found."""

import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[bytes | memoryview], object] | None] = ContextVar("listener", default=None)


def note(content: bytes | memoryview) -> None:
    """Of the very bytes that the model is made from, since the file may change afterwards."""
    if listener := _listener.get():
        listener(content)


@contextmanager
def fingerprinting() -> Iterator[Callable[[], str]]:
    """What it gives returns the digest, once the block has ended. A thread hashes while the reader parses."""
    digest = hashlib.sha256()

    def add(content: bytes | memoryview) -> None:
        digest.update(f"{len(content)}:".encode())
        digest.update(content)

    with ThreadPoolExecutor(1) as thread:
        token = _listener.set(lambda content: thread.submit(add, content))
        try:
            yield digest.hexdigest
        finally:
            _listener.reset(token)
