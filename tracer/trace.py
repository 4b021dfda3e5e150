"""The trace in progress, and the line of the user's code that is running."""

from __future__ import annotations

import functools
import itertools
import linecache
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from fusecl.ir import build, errors
from fusecl.ir.errors import Error, EscapedTracerError, TracedValueError, UnsupportedError
from fusecl.ir.graph import Failure, Node, Source, is_literal, unseen_ancestors
from fusecl.ir.ranges import Affine, Facts

MAX_NODES = 100_000
_OR = "; or "

_current: ContextVar[Trace | None] = ContextVar("trace", default=None)
_inside_operation: ContextVar[bool] = ContextVar("inside_operation", default=False)
_model_part: ContextVar[Source | None] = ContextVar("model_part", default=None)


class TooLongError(UnsupportedError):
    """Unrolling makes too many operations."""


def too_long() -> TooLongError:
    return TooLongError(
        f"the trace would grow past {MAX_NODES:,} operations, because a Python loop is unrolled. Write it "
        "over a range, or with fusecl.fori_loop, or in whole-array operations"
    )


class Trace:
    """The nodes of one function, in the order it made them. A loop body has a trace of its own."""

    sizing: Any
    """Of the outermost trace."""
    compacts_early = False
    """Whether `x[mask]` is compacted where it is made, and not only where that is needed."""

    def __init__(self, parent: Trace | None = None, is_body: bool = False) -> None:
        self.parent = parent
        self.root: Trace = parent.root if parent else self
        self.is_staged: bool = is_body or (parent is not None and parent.is_staged)
        """Whether this is inside a loop or a branch."""
        self.inputs: list[Node] = []
        self.nodes: list[Node] = []
        self.captured: dict[Node, Node] = {}
        """The parent's nodes that are used here, and the input that stands for each."""
        self.named: dict[str, Any] = {}
        """The values tagged by `name`."""
        self.checks: list[tuple[Node, Failure]] = []
        """Bools that are true if the call must raise, each with what it raises."""
        self.tokens: list[Node] = []
        """They put callbacks in order. The first stands for all that came before this trace."""
        self.passed_checks = 0
        """How many of `checks` the host looks at before the latest callback."""
        self._lines: dict[Failure, Source | None] = parent._lines if parent else {}
        """Where each failure inside a loop or a branch comes from."""
        self.ranges: Facts = parent.ranges if parent else Facts()
        """What is known about the values of integer nodes."""
        self.snapshots: dict[object, Node] = {}
        """The latest constant made from each large concrete array."""
        self.lift: Callable[[Any], Any] = parent.lift if parent else lambda value: value
        """Gives the traced array that stands for a plain one, once traced values are written to that."""
        self.carries: dict[Node, Node] = {}
        """For an input that changes from step to step, its first value."""
        self.counter: Node | None = None
        self.most_steps = 1
        """How often this runs for each run of its parent."""
        self.is_repeated = False
        """Whether this is the body of a loop, or a function under `vmap`."""
        self.extra_counter: Node | None = None
        """An input that `repetition` has added. Whoever repeats this trace has to feed it."""
        self.assumed: list[Affine] = list(parent.assumed) if parent else []
        """Sums that are not negative here, by the conditions of the branches around."""
        self.is_raising = False
        """Whether an exception is being made, in whose message traced values may stand by their type."""
        self.numbers: dict[Any, int] = {}
        self.spoiled: list[Any] = []
        """These two hold storages, in the outermost trace."""
        self._seen: set[Node] = set()

    def compact_early(self) -> NoReturn:
        """For a selection that cannot be compacted now, as it has views or is from outside a loop."""
        raise NotImplementedError

    def add_input(self, node: Node) -> Node:
        self.inputs.append(node)
        self._seen.add(node)
        return node

    def repetition(self) -> Node:
        """An int64 that tells apart the runs of this trace within one run of its parent."""
        if not (self.counter or self.extra_counter):
            self.extra_counter = self.add_input(build.parameter("repetition", np.int64, ()))
        return self.counter or self.extra_counter  # type: ignore[return-value]

    def record(self, node: Node) -> Node:
        if node not in self._seen:
            self.nodes += unseen_ancestors([node], self._seen)
            if len(self.nodes) > MAX_NODES:
                raise too_long()
        return node

    def reach(self, node: Node, owner: Trace) -> Node:
        """`node` of the trace `owner` as this trace sees it."""
        if owner is self:
            return node
        if self.parent is None:
            raise escaped(node)
        outer = self.parent.reach(node, owner)
        if outer not in self.captured:
            self.captured[outer] = self.add_input(build.parameter("captured", outer.dtype, outer.shape))
            self.ranges.same[self.captured[outer]] = outer
        return self.captured[outer]

    def borrow(self, storage: Any) -> None:
        """An array of an outer trace is about to be used. The body of a Python statement takes it over."""
        if self.parent and storage.trace is not self:
            self.parent.borrow(storage)

    def nest(self) -> Iterator[Trace]:
        """This trace and those around it, from the inside."""
        trace: Trace | None = self
        while trace:
            yield trace
            trace = trace.parent

    def inputs_behind(self, node: Node) -> list[Node]:
        """The inputs that `node` depends on, those of the outermost trace where they stand for such."""
        outer = {inner: outer for outer, inner in self.captured.items()} | self.carries
        found: list[Node] = []
        for x in (x for x in unseen_ancestors([node], set()) if x.op == "input"):
            found += self.parent.inputs_behind(outer[x]) if self.parent and x in outer else [x]
        return list(dict.fromkeys(found))

    def needs_value(self, node: Node, what: Callable[[str], str]) -> TracedValueError:
        """`what` makes the message, from a remark on the arguments that `node` depends on."""
        inputs = self.inputs_behind(node)
        names = ", ".join(dict.fromkeys(f"`{x.attrs['name']}`" for x in inputs))
        kind = "argument " if all(x in self.root.inputs for x in inputs) else "variable "
        error = TracedValueError(what(f" (it depends on the {kind}{names})" if names else ""))
        error.inputs = inputs  # type: ignore[attr-defined]
        return error

    def rarely(self, condition: Node) -> Node:
        """Only a loop's steps gain from the hint."""
        is_in_loop = any(x.most_steps > 1 for x in self.nest())
        is_worthwhile = is_in_loop and not (condition.shape or is_literal(condition))
        return build.make("rarely", condition) if is_worthwhile else condition

    def check(self, failed: Node, error: Callable[[str], Exception], message: str) -> None:
        """Make the call raise `error` if any element of `failed` is true."""
        flag = build.reduce(self.rarely(failed), "bitwise_or", range(failed.ndim))
        failure = Failure(error, f"{user_source()}: {message}")
        self.checks.append((flag, failure))
        if self.is_staged:
            self._lines[failure] = user_source()

    def merged_checks(self, limit: int) -> list[tuple[Node, Failure]]:
        """A flag for each line of a loop or a branch, and class of error.

        Other failures get a flag each if there are at most `limit`, or else one for each class of error.
        """
        are_many = len({failure for _, failure in self.checks if failure not in self._lines}) > limit
        keys = [(x.error, line) if (line := self._lines.get(x)) or are_many else x for _, x in self.checks]
        # While there are flags to spare, only neighbours share one, so that the first to fail is known.
        runs = [number for number, (_, run) in enumerate(itertools.groupby(keys)) for _ in run]
        groups: dict[object, list[tuple[Node, Failure]]] = {}
        for key, run, check in zip(keys, runs, self.checks, strict=True):
            groups.setdefault(run if runs[-1] < limit else key, []).append(check)
        merged = []
        for group in groups.values():
            flags, failures = zip(*group, strict=True)
            messages = dict.fromkeys(part for x in failures for part in x.message.split(_OR))
            failure = Failure(failures[0].error, _OR.join(messages))
            if failures[0] in self._lines:
                self._lines[failure] = self._lines[failures[0]]
            either = functools.reduce(functools.partial(build.make, "bitwise_or"), flags)
            merged.append((self.record(either), failure))
        return merged

    @contextmanager
    def activated(self) -> Iterator[None]:
        tokens = _current.set(self), _inside_operation.set(False)
        try:
            yield
        finally:
            _current.reset(tokens[0])
            _inside_operation.reset(tokens[1])


class Differentiated(Trace):
    """The trace of a function whose derivative is wanted."""


def is_differentiated(trace: Trace | None) -> bool:
    return trace is not None and (isinstance(trace, Differentiated) or is_differentiated(trace.parent))


def current_trace() -> Trace | None:
    return _current.get()


def escaped(node: Node) -> EscapedTracerError:
    origin = f" made at {node.source}" if node.source else ""
    return EscapedTracerError(
        f"a traced array{origin} was used outside the compiled function, loop body or thread that it belongs "
        "to. Return it from there, and do not keep it in a global, an attribute or an outer list"
    )


def active_trace(node: Node) -> Trace:
    """The trace in progress, which is about to use `node`."""
    trace = _current.get()
    if trace is None:
        raise escaped(node)
    return trace


@functools.cache
def is_library(module: str) -> bool:
    return module.partition(".")[0] in ("fusecl", "numpy", "scipy", "optree", "contextlib", "copy")


def user_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame and is_library(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    return frame


@contextmanager
def attributed_to(label: str) -> Iterator[None]:
    """A model has no lines, so its nodes name the part that they come from: the outermost one."""
    token = _model_part.set(_model_part.get() or Source(label, 0))
    try:
        yield
    finally:
        _model_part.reset(token)


def user_source() -> Source | None:
    if part := _model_part.get():
        return part
    frame = user_frame()
    return Source(frame.f_code.co_filename, frame.f_lineno) if frame else None


def warn_user(message: str, category: type[Warning]) -> None:
    """At the user's line, however deep in fusecl the cause is found."""
    warnings.warn_explicit(message, category, *(user_source() or ("<unknown>", 0)))


def user_line() -> str:
    """For a message."""
    source = user_source()
    line = linecache.getline(*source).strip().rstrip(":") if source else ""
    return f"`{line}`" if line else "this line"


class IntegerOverflowError(Error, OverflowError):
    """A Python integer that the array's dtype cannot hold."""


_COUNTERPARTS: dict[type, type[Error]] = {
    np.exceptions.AxisError: errors.AxisError,
    IndexError: errors.IndexingError,
    ValueError: errors.ArgumentError,
    TypeError: errors.DTypeError,
    OverflowError: IntegerOverflowError,
}


def _as_our_error(error: BaseException) -> Error | None:
    if isinstance(error, Error):
        return error
    if isinstance(error.__cause__, Error):
        return error.__cause__
    is_numpy_type_error = isinstance(error, TypeError) and type(error).__module__.startswith("numpy")
    counterpart = _COUNTERPARTS.get(TypeError if is_numpy_type_error else type(error))
    return counterpart(str(error)) if counterpart else None


def located(error: Error, source: Source | None = None) -> Error:
    """`error`, with the user's line before its message."""
    source = source or user_source()
    if source and source.line and not hasattr(error, "source"):
        error.source = source  # type: ignore[attr-defined]
        error.args = (f"{source}: {error}",)
        if isinstance(error, errors.AxisError):
            # NumPy's class prints its own fields and not `args`.
            np.exceptions.AxisError.__init__(error, error.args[0])
    return error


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
    except Exception as error:
        ours = _as_our_error(error)
        if ours is None or located(ours, source) is error:
            raise
        raise ours.with_traceback(error.__traceback__) from None
    finally:
        _inside_operation.reset(token)
