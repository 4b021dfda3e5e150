"""Spreads work that lets other threads run, such as reading and hashing."""

from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def mapped(
    function: Callable[[_Item], _Result], items: Collection[_Item], pool: ThreadPoolExecutor | None = None
) -> list[_Result]:
    """However it ends, no thread is still at work then."""
    if len(items) > 1:
        futures: list[Future[_Result]] = []
        with nullcontext(pool) if pool else ThreadPoolExecutor() as workers:
            try:
                futures.extend(workers.submit(function, item) for item in items)
            except RuntimeError:
                pass  # No pool takes work once the main thread has ended, though other threads go on.
            else:
                return [future.result() for future in futures]
            finally:
                wait([future for future in futures if not future.cancel()])
    return list(map(function, items))
