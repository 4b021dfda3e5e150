"""`raise` under a traced condition. The call raises the exception, if the condition turns out true."""

import functools
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from fusecl.ir.graph import Node, Source
from fusecl.tracer.arrays.scratch import any_symbolic
from fusecl.tracer.session import Session, current_session
from fusecl.tracer.statements.body import bodies_around, refuse_effect
from fusecl.tracer.trace import Trace, is_library, located, user_source

_OFTEN_GUARDED = (IndexError, ZeroDivisionError, NameError)
_MISUSES = (ShapeError, ArgumentError, DTypeError)
"""NumPy raises these too, but only on a line that runs."""


class Refusal(BaseException):
    """Carries an error past the user's `except`."""


class Raiser:
    """Makes the user's exception again, for each call that fails."""

    def __init__(self, error: BaseException, note: str) -> None:
        self._class, self._attributes, self._note = type(error), dict(vars(error)), note
        self._args = tuple(repr(x) if any_symbolic([x]) else x for x in error.args)

    def __call__(self, _: str) -> Any:
        error = self._class.__new__(self._class)
        error.args = self._args
        vars(error).update(self._attributes, __notes__=[self._note])
        return error

    def __eq__(self, other: object) -> bool:
        return type(other) is Raiser and other._identity() == self._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[type, str, str]:
        return self._class, repr(self._args), self._note


def raised(make: Callable[[], Any]) -> Any:
    """What a `raise` statement raises."""
    if not (session := current_session()):
        return make()
    was_raising, session.is_raising = session.is_raising, True
    try:
        error = make()
    finally:
        session.is_raising = was_raising
    error = error() if isinstance(error, type) else error
    session.raised = error, user_source()
    return error


def before_try() -> None:
    """An error that depends on values could be caught only in a step that is unrolled."""
    if (session := current_session()) and any(x.is_optional for x in bodies_around(session.here)):
        raise refuse_effect("may catch an exception", "Test for its cause with `if`")


@contextmanager
def catching(classes: Callable[[], Any]) -> Iterator[None]:
    """Around the block of a `try`."""
    session = current_session()
    if not session:
        yield
        return
    session.handlers.append((session.here, classes))
    try:
        yield
    finally:
        session.handlers.pop()


def _origin(error: Exception, session: Session) -> Source | None:
    """Where the program raised it. None for an error that the trace must not leave to the call."""
    if session.raised and session.raised[0] is error:
        return session.raised[1]
    if isinstance(error, _MISUSES):
        session.misuse = error
        return getattr(error, "source", None) if session.retreat.defers_misuse else None
    if not isinstance(error, _OFTEN_GUARDED) or (isinstance(error, NameError) and not _is_unbound(error)):
        return None
    return _line_of(error)


def _line_of(error: Exception) -> Source | None:
    frames = traceback.walk_tb(error.__traceback__)
    own = [(x, line) for x, line in frames if not is_library(x.f_globals.get("__name__", ""))]
    return Source(own[-1][0].f_code.co_filename, own[-1][1]) if own else None


def _is_unbound(error: NameError) -> bool:
    """Blocks become inner functions, in which Python takes a local variable for a free one."""
    return isinstance(error, UnboundLocalError) or "free variable" in str(error)


def as_python_raises(error: Exception) -> Exception:
    if type(error) is NameError and _is_unbound(error):
        unbound = UnboundLocalError(f"`{error.name}` is read, but was never assigned")
        return unbound.with_traceback(error.__traceback__)
    return error


def defer(error: Exception, session: Session, body: Trace) -> bool:
    """Whether `error` is one that the condition may guard against, and now is a check of `body`."""
    source, error = _origin(error, session), as_python_raises(error)
    # A handler would run in every call, and not only in those in which the condition holds.
    if any(isinstance(error, classes()) for _, classes in session.handlers):
        problem = "this is raised under a traced condition, so `except` cannot catch it. Test that with `if`"
        source = source or getattr(error, "source", None) or _line_of(error)
        refusal = UnsupportedError(f"{problem}. It is {error!r}")
        refusal.inputs = getattr(error, "inputs", [])  # type: ignore[attr-defined]
        raise Refusal(located(refusal, source))
    if not source:
        return False
    body.check(build.constant(True), Raiser(error, f"raised at {source}, on the device"), "")
    return True


def unless_raised(proceed: Node, trace: Trace) -> Node:
    """Python would not have come to this loop, which may rely on that to end."""
    flags = [
        build.make("invert", trace.reach(owner.record(flag), owner))
        for owner in trace.nest()
        for flag, failure in owner.checks
        if type(failure.error) is Raiser
    ]
    return functools.reduce(functools.partial(build.make, "bitwise_and"), flags, proceed)
