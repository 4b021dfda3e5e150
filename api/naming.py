"""Named values, in the places where no trace of their own collects them."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from fusecl.tracer import annotations
from fusecl.tracer.boundary import _requested
from fusecl.tracer.trace import Trace

_recorded: ContextVar[dict[str, Any] | None] = ContextVar("recorded", default=None)


def name(x: Any, name: str) -> Any:
    """Tag the present value of `x`, so that `compile(outputs=[name])` can return it. Gives `x` itself."""
    if (recorded := _recorded.get()) is not None:
        recorded[name] = copy.copy(x)
    return annotations.name(x, name)


@contextmanager
def recording_names() -> Iterator[dict[str, Any]]:
    """Collect the values that an undecorated function tags."""
    recorded: dict[str, Any] = {}
    token = _recorded.set(recorded)
    try:
        yield recorded
    finally:
        _recorded.reset(token)


def call_inline(trace: Trace, function: Callable[[], Any], outputs: Sequence[str] | None) -> Any:
    """A compiled function inside another. With `outputs`, the names that it gives are its own."""
    if outputs is None:
        return function()
    outer, trace.named = trace.named, {}
    try:
        return _requested(function(), trace.named, outputs)
    finally:
        trace.named = outer
