"""Random numbers that NumPy or Python draws while tracing. They are constants of the trace."""

import math
import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fusecl.ir.errors import UnsupportedError
from fusecl.tracer.arrays.array import Form, TracedArray, as_node, as_traced, is_weak, wrap
from fusecl.tracer.arrays.storage import Storage
from fusecl.tracer.session import Session
from fusecl.tracer.state import kinds
from fusecl.tracer.statements.body import Body, refuse_effect
from fusecl.tracer.trace import Trace, located, warn_user

SHARED: Any = np.random.rand.__self__  # type: ignore[attr-defined]
"""The generator behind `np.random`."""
_MOST_DRAWN = 2**24


class FrozenRandomWarning(UserWarning):
    """Random numbers were drawn while tracing, so every call uses the same ones."""


def warn_of_frozen_draws(what: str) -> None:
    message = (
        f"the function draws from {what} while it is traced, so every call will reuse the same numbers. "
        "Draw them outside, and pass them as an argument"
    )
    warn_user(message, FrozenRandomWarning)


def warn_of(session: Session, generator: Any, function: str) -> None:
    """A shared generator is watched, and needs no warning here."""
    if generator is not SHARED and generator is not random.random.__self__:  # type: ignore[attr-defined]
        read = session.captures.read_of(generator)
        warn_of_frozen_draws(f"{f'`{read.binding.name}`' if read else 'a generator'} by `{function}`")


def is_generator(value: Any) -> bool:
    return kinds.is_a(value, (*kinds.GENERATORS, random.Random))


def _shared_states() -> dict[str, bytes]:
    states = {"np.random": np.random.get_state(legacy=False), "random": random.getstate()}
    return {name: pickle.dumps(state) for name, state in states.items()}


@contextmanager
def watching_shared_generators() -> Iterator[None]:
    """Any library may draw from these."""
    before = _shared_states()
    yield
    for name, state in _shared_states().items():
        if state != before[name]:
            warn_of_frozen_draws(f"`{name}`")


def drawn(session: Session, generator: Any, draw: Callable[[], Any]) -> Any:
    """`draw()`. In the body of `fori_loop` or `scan` it is called for all steps, and each picks one."""
    birthplace = session.birthplace(generator)
    outside = set(birthplace.nest()) if birthplace else set()
    loops = [x for x in session.here.nest() if x.most_steps > 1 and x not in outside]
    if any(type(x) is Body and x.is_optional for x in session.here.nest()) or not all(
        x.counter for x in loops
    ):
        raise refuse_effect("draws random numbers", "Draw them all before, and index them by the step")
    return _table(draw, loops[::-1]) if loops else draw()


def _table(draw: Callable[[], Any], loops: list[Trace]) -> Any:
    first, ranges = draw(), [x.ranges[x.counter] for x in loops if x.counter]
    shape = [high - low + 1 for low, high in ranges]
    if np.asarray(first).dtype.kind not in "biufc" or math.prod(shape) * np.size(first) > _MOST_DRAWN:
        problem = "random numbers for all steps of this loop cannot be drawn while tracing. Pass them in"
        raise located(UnsupportedError(problem))
    table = np.reshape([first, *(draw() for _ in range(math.prod(shape) - 1))], (*shape, *np.shape(first)))
    counters = [_counter_of(x) - low for x, (low, _) in zip(loops, ranges, strict=True)]
    picked = as_traced(table)[tuple(counters)]
    return wrap(as_node(picked), Form.WEAK if is_weak(first) else picked._form)


def _counter_of(loop: Trace) -> Any:
    assert loop.counter
    return TracedArray(Storage(loop, loop.counter), (), Form.WEAK)
