"""The trace in progress, and the line of the user's code that is running."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

from fusecl.ir import build
from fusecl.ir.errors import Error
from fusecl.ir.graph import Node, Source, unseen_ancestors

_current: ContextVar[Trace | None] = ContextVar("trace", default=None)
_inside_operation: ContextVar[bool] = ContextVar("inside_operation", default=False)


class Trace:
    """The nodes of one function, in the order it made them. A loop body has a trace of its own."""

    def __init__(self, parent: Trace | None = None) -> None:
        self.parent = parent
        self.inputs: list[Node] = []
        self.nodes: list[Node] = []
        self.captured: dict[Node, Node] = {}
        """The parent's nodes that are used here, and the input that stands for each."""
        self.named: dict[str, Node] = {}
        self.checks: list[tuple[Node, str]] = []
        """Bools that are true if a run-time index is out of range, each with its message."""
        self._seen: set[Node] = set()

    def add_input(self, node: Node) -> Node:
        self.inputs.append(node)
        self._seen.add(node)
        return node

    def record(self, node: Node) -> Node:
        self.nodes += unseen_ancestors([node], self._seen)
        return node

    def reach(self, node: Node, owner: Trace) -> Node | None:
        """`node` of the trace `owner` as this trace sees it, or None if `owner` does not enclose it."""
        if owner is self:
            return node
        outer = self.parent and self.parent.reach(node, owner)
        if outer is None:
            return None
        if outer not in self.captured:
            self.captured[outer] = self.add_input(build.parameter("captured", outer.dtype, outer.shape))
        return self.captured[outer]

    @contextmanager
    def activated(self) -> Iterator[None]:
        tokens = _current.set(self), _inside_operation.set(False)
        try:
            yield
        finally:
            _current.reset(tokens[0])
            _inside_operation.reset(tokens[1])


def current_trace() -> Trace | None:
    return _current.get()


@functools.cache
def _is_library(module: str) -> bool:
    return module.partition(".")[0] in ("fusecl", "numpy", "contextlib")


def user_source() -> Source | None:
    frame: FrameType | None = sys._getframe(1)
    while frame and _is_library(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    return Source(frame.f_code.co_filename, frame.f_lineno) if frame else None


@contextmanager
def operation() -> Iterator[None]:
    """One call from the user's code: its nodes and its errors get the user's line."""
    if _inside_operation.get():
        yield
        return
    source, token = user_source(), _inside_operation.set(True)
    try:
        with build.at(source):
            yield
    except Error as error:
        if source and not hasattr(error, "source"):
            error.source = source  # type: ignore[attr-defined]
            error.args = (f"{source}: {error}",)
        raise
    finally:
        _inside_operation.reset(token)
