"""Axes whose length is known only when the function runs. Their arrays are padded to a static bound."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusecl.ir import build, ranges
from fusecl.ir.errors import Error, ShapeError
from fusecl.ir.graph import Node
from fusecl.ir.primitives.elementwise import broadcast_shape
from fusecl.ir.ranges import Affine, Range
from fusecl.ir.region import Shape
from fusecl.ir.sizes import agree, formula_of, is_counted, is_one, is_size, spelled
from fusecl.tracer.arrays.array import Form, as_node, is_traced, wrap
from fusecl.tracer.arrays.bounds import same_value
from fusecl.tracer.arrays.compaction import count_of_flags
from fusecl.tracer.arrays.paths import before
from fusecl.tracer.trace import active_trace

Integer = Any
"""A Python integer, or a traced int64 scalar."""


def difference(a: Integer, b: Integer = 0) -> Range:
    """Bounds on `a - b`."""
    if not is_traced(a) and not is_traced(b):
        return formula_of(a - b).range()
    facts = active_trace(as_node(a if is_traced(a) else b)).ranges
    first, second = (
        ranges.exact_form(as_node(x), facts) if is_traced(x) or is_size(x) else Affine(x) for x in (a, b)
    )
    return ranges.affine_range(first - second, facts)


def at_least(x: Integer, limit: Integer) -> Integer:
    low, high = difference(x, limit)
    return x if low >= 0 else limit if high <= 0 else np.maximum(x, limit)


def at_most(x: Integer, limit: Integer) -> Integer:
    low, high = difference(x, limit)
    return x if high <= 0 else limit if low >= 0 else np.minimum(x, limit)


def may_equal(a: Integer, b: Integer) -> bool:
    low, high = difference(a, b)
    return low <= 0 <= high


def fail_if(failed: Any, error: type[Error], message: str) -> None:
    node = as_node(failed)
    active_trace(node).check(node, error, message)


@dataclass(frozen=True, eq=False)
class Length:
    """The first `n` places count, as in a slice with run-time bounds."""

    n: Integer
    """It is at most `bound`. Below 0 it means 0, which spares a maximum that would hide its form."""
    bound: int
    is_usually_full: bool = False
    """Whether it falls short of `bound` only at the ends of an array, as for `x[i : i + 4]`."""

    def count(self) -> Integer:
        return at_least(self.n, 0)

    def mask(self, shape: Shape, axis: int) -> Node:
        return before(as_node(self.n), shape, axis)

    def size(self) -> int:
        count = as_node(self.count(), np.int64)
        return active_trace(count).root.sizing.counted(count, self.bound)


@dataclass(frozen=True, eq=False)
class Selected:
    """The places where a flat traced mask is true count, as in `x[mask]`."""

    flags: Any

    @property
    def bound(self) -> int:
        return self.flags.size

    def count(self) -> Integer:
        return self.flags.sum()

    def mask(self, shape: Shape, axis: int) -> Node:
        return build.reshape(as_node(self.flags), tuple(n if k == axis else 1 for k, n in enumerate(shape)))

    def size(self) -> int:
        return count_of_flags(as_node(self.flags))


class NeedsCompaction(Exception):
    """What is asked of a selection or a slice takes an ordinary array, whose length is a count."""


Extent = int | Length | Selected


def bound_of(extent: Extent) -> int:
    return extent if isinstance(extent, int) else extent.bound


def count_of(extent: Extent) -> Integer:
    return extent if isinstance(extent, int) else extent.count()


def as_python_integer(x: Integer) -> Integer:
    return wrap(as_node(x), Form.WEAK) if is_traced(x) else x


def as_length(extent: Extent) -> Integer:
    """What the user sees in a shape. A slice's length becomes a size only if an array is made with it."""
    if not isinstance(extent, Length):
        return extent.size() if isinstance(extent, Selected) else extent
    if is_traced(length := as_python_integer(extent.count())):
        length._storage.most = extent.bound
    return length


def are_equal(a: Extent, b: Extent) -> bool:
    """Whether they are sure to be."""
    if a is b or isinstance(a, int) or isinstance(b, int):
        return spelled([a]) == spelled([b])
    if isinstance(a, Length) and isinstance(b, Length):
        pairs = ((a.n, b.n), (a.count(), b.count()))
        return any(difference(x, y) == (0, 0) or same_value(as_node(x), as_node(y)) for x, y in pairs)
    return (
        isinstance(a, Selected) and isinstance(b, Selected) and same_value(as_node(a.flags), as_node(b.flags))
    )


def may_stretch(extent: Extent) -> bool:
    """Whether it may be 1, and so broadcast."""
    return may_equal(count_of(extent), 1)


def require_equal(a: Extent, b: Extent, message: str, unless_one: tuple[Extent, ...] = ()) -> None:
    """Make the call raise NumPy's `ValueError` if they differ, and none of `unless_one` is 1."""
    if are_equal(a, b) or any(map(is_one, unless_one)):
        return
    for extent in (a, b):
        if isinstance(extent, Selected):
            raise NeedsCompaction
    if isinstance(a, int) and isinstance(b, int):
        if agree(a, b) or 1 in unless_one:
            return
        raise ShapeError(f"{message}: {a} and {b}")
    if is_counted(a) or is_counted(b):
        raise NeedsCompaction
    if 1 in unless_one:
        return
    differ = count_of(a) != count_of(b)
    for extent in filter(may_stretch, unless_one):
        differ = differ & (count_of(extent) != 1)
    fail_if(differ, ShapeError, message)


def tighter(a: Extent, b: Extent) -> Extent:
    """Of two that are equal."""
    if isinstance(a, Length) and isinstance(b, Length):
        return min(a, b, key=lambda x: (x.bound, not x.is_usually_full))
    return a if isinstance(a, int) else b


def broadcast(a: Extent, b: Extent) -> Extent:
    if is_one(a) or is_one(b):
        return b if is_one(a) else a
    if isinstance(a, int) and isinstance(b, int):
        return broadcast_shape([(a,), (b,)])[0]
    if is_counted(a) or is_counted(b):
        raise NeedsCompaction
    if 1 in (a, b):
        return b if a == 1 else a
    if are_equal(a, b):
        return tighter(a, b)
    require_equal(a, b, "operands could not be broadcast together, as their lengths differ", (a, b))
    if not (isinstance(a, Length) and isinstance(b, Length)):
        return tighter(a, b)
    if not (may_stretch(a) and may_stretch(b)):
        return b if may_stretch(a) else a
    longer = max(a, b, key=bound_of)
    return dataclasses.replace(longer, n=as_python_integer(np.where(a.n == 1, b.n, a.n)))
