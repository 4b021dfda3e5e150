"""Mutation ends here: an array is a path of views into a base that changes version when written."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.graph import DType, Node
from fusecl.ir.primitives.elementwise import broadcast_shape
from fusecl.ir.region import Region
from fusecl.ir.sizes import are_same
from fusecl.tracer.arrays.paths import (
    Access,
    Path,
    Reinterpret,
    Step,
    composed,
    integer,
    is_indexed,
    shape_after,
)
from fusecl.tracer.trace import IntegerOverflowError, Trace, active_trace, user_source

_TOO_LARGE = "a Python integer has grown past 64 bits. Use floats, or np.uint64 if it is meant to wrap"


@dataclass(eq=False, slots=True)
class Storage:
    """What all views of one array share."""

    trace: Trace
    version: Node
    order: tuple[int, ...] | None = None
    """The axes as NumPy would lay them out, outermost first. None is C order, unless the operands differ."""
    is_dense: bool = True
    """False if NumPy's strides may be other than `order` says."""
    aliases: list[Storage] = field(default_factory=list)
    """The storages that NumPy may or may not have made one with this. A write spoils them."""
    refusal: str | None = None
    """Why the contents are no longer known."""
    originals: tuple[Storage, ...] = ()
    """For a variable after a branch or in a loop: the arrays that it may be. A write finds its own."""
    identity: Storage | None = None
    """The number of the array that it is, if it has `originals`."""
    is_borrowed: bool = False
    name: str = ""
    """Of a variable through which it is written, for reports."""
    overflow: Storage | None = None
    """For a Python integer: whether it has left 64 bits, which fails the call where it is used."""
    most: int | None = None
    """For the length of a slice: its bound."""
    selections: int = 0
    """How many arrays see it through a mask."""

    def current(self) -> Node:
        if self.refusal:
            raise UnsupportedError(self.refusal)
        trace = active_trace(self.version)
        if self.overflow:
            trace.check(self.overflow.current(), IntegerOverflowError, _TOO_LARGE)
        return trace.reach(self.version, self.trace)

    def number(self) -> Node:
        """What tells this array from others when the function runs."""
        if self.identity:
            return self.identity.current()
        numbers = self.trace.root.numbers
        return integer(numbers.setdefault(self, len(numbers)))

    def may_alias(self, other: Storage) -> None:
        """Note that the new storage `other` may be this one."""
        other.link([self, *self.aliases, *self.originals])

    def link(self, others: Iterable[Storage]) -> None:
        for other in others:
            self.aliases.append(other)
            other.aliases.append(self)

    def replace(self, version: Node) -> None:
        self.version = self.trace.record(version)
        for other in self.aliases:
            other.spoil()
        # A body that has borrowed this array leaves the originals to its end.
        for original in () if self.is_borrowed else self.originals:
            self.trace.borrow(original)
            if original.refusal or original.trace is not self.trace:
                original.spoil()
            else:
                is_same = build.make("equal", self.number(), original.number())
                original.version = self.trace.record(build.make("select", is_same, version, original.version))

    def spoil(self) -> None:
        if not self.refusal:
            self.trace.root.spoiled.append(self)
            self.refusal = (
                f"the write at {user_source()} may or may not have changed an array that is used later: "
                "whether NumPy makes the two share memory depends on strides or values that are not "
                "known when compiling. Call .copy() on the one that is written"
            )


def read(base: Node, path: Path) -> Node:
    """Steps with a run-time index among them make one gather."""
    if not is_indexed(path):
        return functools.reduce(_read_step, path, base)
    if not isinstance(path[-1], Reinterpret):
        shape = shape_after(path[-1])
        if 0 in shape:
            return build.full(shape, 0, _dtype_after(base, path))
        if access := composed(base.shape, path):
            array = _with_an_axis(read(base, access.rest))
            return build.broadcast(build.make("gather", array, *access.indices), shape)
    return _read_step(read(base, path[:-1]), path[-1])


def write(base: Node, path: Path, value: Node) -> Node:
    """The next version of `base`, with `value` at the end of `path`. A run-time index makes one scatter."""
    if not path:
        return build.broadcast(value, base.shape)
    if not is_indexed(path):
        outer = itertools.accumulate(path[:-1], _read_step, initial=base)
        for array, step in reversed(list(zip(outer, path, strict=True))):
            value = _write_step(array, step, value)
        return build.broadcast(value, base.shape)
    if 0 in shape_after(path[-1]):
        return base
    if access := composed(base.shape, path):
        _require_writable(path[len(access.rest) :])
        value = build.broadcast(value, shape_after(path[-1]))
        return write(base, access.rest, _scatter(read(base, access.rest), access, value))
    return write(base, path[:-1], _write_step(read(base, path[:-1]), path[-1], value))


def _dtype_after(base: Node, path: Path) -> DType:
    return next((step.dtype for step in reversed(path) if isinstance(step, Reinterpret)), base.dtype)


def _with_an_axis(array: Node) -> Node:
    return array if array.shape else build.reshape(array, (1,))


def _scatter(array: Node, access: Access, value: Node) -> Node:
    first, *others = access.indices
    shape = broadcast_shape(x.shape for x in access.indices)
    if are_same([math.prod(shape)], [value.size]):
        value = build.reshape(value, shape)
    else:
        first = build.broadcast(first, value.shape)
    combine, unique = (access.take.combine, access.take.unique) if access.take else (None, True)
    written = build.make(
        "scatter", _with_an_axis(array), value, first, *others, combine=combine, unique=unique
    )
    return build.reshape(written, array.shape)


def _require_writable(path: Path) -> None:
    if not all(step.is_writable for step in path if isinstance(step, Region)):
        raise UnsupportedError("the elements of this view overlap, so it cannot be written. Use .copy()")


def _read_step(base: Node, step: Step) -> Node:
    if isinstance(step, Region):
        return build.view(base, step)
    if isinstance(step, Reinterpret):
        return _bitcast(base, step.dtype) if step.op == "bitcast" else build.make(step.op, base)
    return build.reshape(base, shape_after(step))


def _write_step(base: Node, step: Step, inner: Node) -> Node:
    if isinstance(step, Region):
        _require_writable((step,))
        return build.update(base, inner, step)
    inner = build.broadcast(inner, shape_after(step))
    if not isinstance(step, Reinterpret):
        return build.reshape(inner, base.shape)
    if step.op == "bitcast":
        return _bitcast(inner, base.dtype)
    parts = [inner if part == step.op else build.make(part, base) for part in ("real", "imag")]
    return build.make("complex", *parts)


def _bitcast(x: Node, dtype: DType) -> Node:
    if "b" in (x.dtype.kind, dtype.kind):
        return build.cast(x, dtype)
    return build.make("bitcast", x, dtype=np.dtype(dtype))
