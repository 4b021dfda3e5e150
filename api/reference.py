"""Runs a function on NumPy, and with it every compiled function that it calls."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from fusecl.arguments import Static
from fusecl.ir.errors import ArgumentError
from fusecl.runtime.array import Array
from fusecl.tracer import trees
from fusecl.tracer.annotations import recording_names

_is_running = ContextVar("is_running", default=False)
is_running = _is_running.get


@contextmanager
def running(is_on: bool) -> Iterator[None]:
    token = _is_running.set(is_on)
    try:
        yield
    finally:
        _is_running.reset(token)


def call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    outputs: Sequence[str] | None,
) -> Any:
    """What `compile(function, outputs=outputs)` has to give."""
    args = [x.value if type(x) is Static else x for x in args]
    if any(type(leaf) is Array for leaf in trees.flatten((args, kwargs))[0]):
        args, kwargs = trees.map_leaves(lambda x: x.numpy() if type(x) is Array else x, (args, kwargs))
    with running(True), np.errstate(all="ignore"):
        if outputs is None:
            return function(*args, **kwargs)
        with recording_names() as named:
            result = function(*args, **kwargs)
    named |= result if isinstance(result, Mapping) else {}
    if missing := [name for name in outputs if name not in named]:
        raise ArgumentError(f"on NumPy there is no output named {missing[0]!r}. The names are {list(named)}")
    return {name: named[name] for name in outputs}
