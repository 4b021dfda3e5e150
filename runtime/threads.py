"""Spreads work that lets other threads run, such as reading and hashing."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def mapped(
    function: Callable[[_Item], _Result], items: Collection[_Item], workers: int | None = None
) -> list[_Result]:
    if len(items) > 1:
        with ThreadPoolExecutor(workers) as pool:
            try:
                results = pool.map(function, items)
            except RuntimeError:
                pass  # No pool takes work once the main thread has ended, though other threads go on.
            else:
                return list(results)
    return list(map(function, items))
