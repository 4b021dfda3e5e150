"""The steps from a base to a view of it, and the indices into the base that several steps amount to."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fusecl.ir import build
from fusecl.ir.graph import DType, Node, is_literal
from fusecl.ir.ranges import Affine
from fusecl.ir.region import Region, Shape
from fusecl.ir.sizes import has_sizes, is_many
from fusecl.tracer.trace import Trace, active_trace


@dataclass(frozen=True)
class Shift:
    """Element `i` is element `i + offsets` of the base, for run-time scalars. A region must follow.

    `a[i]` is a shift by `i` and then `[0]`, and `a[i : i + n]` is the same shift and then `[:n]`.
    """

    shape: Shape
    offsets: tuple[Node | None, ...]
    trace: Trace


@dataclass(frozen=True)
class Take:
    """Indexing by arrays, with one index for each axis of the base. It is no view, so no array keeps it."""

    shape: Shape
    indices: tuple[Node, ...]
    is_static: bool
    combine: str | None
    unique: bool
    """These two are as for a scatter."""


@dataclass(frozen=True)
class Limit:
    """The last step of an access that touches only the first `lengths` elements along each axis."""

    shape: Shape
    lengths: tuple[Node | None, ...]


@dataclass(frozen=True)
class Reinterpret:
    """The same memory under another dtype. `op` is `real`, `imag` or `bitcast`."""

    shape: Shape
    dtype: DType
    op: str


Step = Region | Shape | Shift | Take | Limit | Reinterpret
"""A shape stands for a reshape."""
Path = tuple[Step, ...]


def shape_after(step: Step) -> Shape:
    return step if isinstance(step, tuple) else step.shape


def is_indexed(path: Path) -> bool:
    """Whether the path takes a gather or a scatter."""
    return any(type(step) in (Shift, Take) for step in path)


def _are_shifted(path: Path) -> bool:
    return {type(step) for step in path} & {Shift, Take} == {Shift}


def extend(path: Path, step: Step) -> Path:
    last = path[-1] if path else None
    if isinstance(last, Region) and isinstance(step, Region):
        return (*path[:-1], last.then(step))
    if isinstance(last, tuple) and isinstance(step, tuple):
        return (*path[:-1], step)
    casts = [x for x in path if isinstance(x, Reinterpret)]
    if casts and type(step) is not Reinterpret and _are_shifted((*path, step)):
        # `z.real[i]` is `z[i].real`, which leaves the rest of `z` alone.
        moves = extend(tuple(x for x in path if not isinstance(x, Reinterpret)), step)
        return (*moves, *(dataclasses.replace(x, shape=shape_after(step)) for x in casts))
    return (*path, step)


def integer(value: int) -> Node:
    return build.size(value)


def node_of(index: Affine) -> Node:
    """The sum as int64 nodes. Its scalars are added up first, as they are the same for all elements."""
    total: Node | None = None
    scalars = [(x, factor) for x, factor in index.terms.items() if not x.shape]
    constant = [(integer(index.constant), 1)] if index.constant else []
    ordered = sorted([*scalars, *constant], key=lambda term: term[1] < 0)
    for x, factor in (*ordered, *(term for term in index.terms.items() if term[0].shape)):
        scale = abs(factor) if total else factor
        term = x if scale == 1 else build.make("multiply", x, integer(scale))
        total = build.make("add" if factor > 0 else "subtract", total, term) if total else term
    return total or integer(0)


def before(length: Node, shape: Shape, axis: int) -> Node:
    """The mask of the first `length` places along an axis."""
    return build.make("less", build.iota(shape, axis), length)


def _moved(index: Sequence[Affine], region: Region) -> list[Affine]:
    return [
        sum((x * step[axis] for x, step in zip(index, region.steps, strict=True)), Affine.of(integer(start)))
        for axis, start in enumerate(region.start)
    ]


def _before_reshape(index: Sequence[Affine], old: Shape, new: Shape) -> list[Affine] | None:
    """None if axes were merged and the index is an array, where dividing each element would cost more."""
    if has_sizes((*old, *new)):
        return None
    found, pending = list[Affine](), list(zip(index, new, strict=True))
    flat, covered = Affine(), 1
    for extent in reversed(old):
        while covered % extent:
            x, n = pending.pop()
            flat, covered = flat + x * covered, covered * n
        covered //= extent
        if extent == 1:
            found.append(Affine())
        elif covered == 1:
            found.append(flat)
            flat = Affine()
        elif any(x.shape for x in flat.terms):
            return None
        else:
            operands = node_of(flat), integer(extent)
            found.append(Affine.of(build.make("remainder", *operands)))
            flat = Affine.of(build.make("floor_divide", *operands))
    return found[::-1]


def _offset(x: Node | None, owner: Trace) -> Affine:
    return Affine() if x is None else Affine.of(x if is_literal(x) else active_trace(x).reach(x, owner))


def _substituted(index: Sequence[Affine], step: Step, shape: Shape) -> list[Affine] | None:
    """The index before `step`, into an array of `shape`. None if it cannot be said."""
    if isinstance(step, Region):
        return _moved(index, step)
    if isinstance(step, Shift):
        offsets = (_offset(x, step.trace) for x in step.offsets)
        return [x + offset for x, offset in zip(index, offsets, strict=True)]
    return _before_reshape(index, shape, step) if isinstance(step, tuple) else None


class Access(NamedTuple):
    """The end of a path as the operands of one gather or scatter."""

    rest: Path
    """It leads to the array that is indexed. That is the base, unless a step could not be passed."""
    indices: list[Node]
    take: Take | None


def _limited(indices: list[Node], limit: Limit) -> None:
    for axis, length in enumerate(limit.lengths):
        if length is not None:
            from_end = axis - len(limit.shape)
            walks = (k for k, x in enumerate(indices) if x.ndim >= -from_end and is_many(x.shape[from_end]))
            k = next(walks, len(indices) - 1)
            indices[k] = build.make("select", before(length, limit.shape, axis), indices[k], integer(-1))


def composed(base: Shape, path: Path) -> Access | None:
    """None if the path does not end in steps that amount to run-time indices. Its view is not empty."""
    shape, steps = shape_after(path[-1]), list(path)
    limit = steps.pop() if isinstance(steps[-1], Limit) else None
    take = steps[-1] if isinstance(steps[-1], Take) else None
    if take:
        steps.pop()
        indices = list(take.indices)
    else:
        indices = [build.iota(shape, axis) for axis in range(len(shape))]
    if not (take and take.is_static) or is_indexed(tuple(steps)):
        index, is_shifted = list(map(Affine.of, indices)), False
        while steps:
            outer = _substituted(index, steps[-1], shape_after(steps[-2]) if len(steps) > 1 else base)
            if outer is None:
                break
            index, is_shifted = outer, isinstance(steps.pop(), Shift) or is_shifted
        if not (take or is_shifted):
            return None
        indices = list(map(node_of, index or [Affine()]))
    if isinstance(limit, Limit):
        _limited(indices, limit)
    return Access(tuple(steps), indices, take)
