"""Affine windows on an array: all that NumPy can express with strides."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from fusecl.ir.formula import Values
from fusecl.ir.index import ZERO, Expr, Index, Var, dot
from fusecl.ir.sizes import are_same, has_sizes, is_many, is_one, value_of

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Region:
    """Element `i` of the region is element `start + sum(i[k] * steps[k])` of the base.

    `start` and each step have one entry per base axis. Slices, transposes, broadcasts, flips,
    diagonals and sliding windows are all regions, and a region of a region is a region.
    """

    shape: Shape
    start: tuple[int, ...]
    steps: tuple[tuple[int, ...], ...]

    def __post_init__(self) -> None:
        # An axis of one element never steps. Zeroing its step makes equal regions compare equal.
        still = (0,) * len(self.start)
        steps = tuple(step if is_many(n) else still for n, step in zip(self.shape, self.steps, strict=True))
        object.__setattr__(self, "steps", steps)

    @staticmethod
    def of_axes(base_rank: int, shape: Sequence[int], axes: Sequence[int | None]) -> Region:
        """Axis `k` walks base axis `axes[k]`, or repeats one element where that is None."""
        steps = tuple(tuple(int(axis == other) for other in range(base_rank)) for axis in axes)
        return Region(tuple(shape), (0,) * base_rank, steps)

    @staticmethod
    def whole(shape: Shape) -> Region:
        return Region.of_axes(len(shape), shape, range(len(shape)))

    @staticmethod
    def broadcast(base: Shape, shape: Shape) -> Region:
        axes = range(len(base) - len(shape), len(base))
        return Region.of_axes(len(base), shape, [a if a >= 0 and not is_one(base[a]) else None for a in axes])

    @staticmethod
    def box(start: Sequence[int], shape: Sequence[int], strides: Sequence[int] | None = None) -> Region:
        """One slice per axis."""
        rank = len(start)
        strides = strides or (1,) * rank
        steps = tuple(tuple(strides[k] * (k == other) for other in range(rank)) for k in range(rank))
        return Region(tuple(shape), tuple(start), steps)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def has_sizes(self) -> bool:
        return has_sizes(self.shape) or has_sizes(self.start)

    def is_same(self, other: Region) -> bool:
        """Whether they are sure to be equal. It records no guard."""
        return (
            are_same(self.shape, other.shape)
            and are_same(self.start, other.start)
            and self.steps == other.steps
        )

    def is_whole(self, base: Shape) -> bool:
        return are_same(self.shape, base) and self.is_same(Region.whole(base))

    def at(self, values: Values) -> Region:
        """With the sizes of one call."""
        shape, start = (tuple(value_of(n, values) for n in x) for x in (self.shape, self.start))
        return Region(shape, start, self.steps)

    def then(self, inner: Region) -> Region:
        """The region `inner` of this region, as a region of this one's base."""

        def moved(by: Sequence[int]) -> tuple[int, ...]:
            return tuple(
                sum(count * step[axis] for count, step in zip(by, self.steps, strict=True))
                for axis in range(len(self.start))
            )

        start = tuple(a + b for a, b in zip(self.start, moved(inner.start), strict=True))
        return Region(inner.shape, start, tuple(moved(step) for step in inner.steps))

    def locate(self, index: Sequence[Expr]) -> Index:
        """Where `index` of the region lies in the base."""
        return tuple(
            dot(index, [step[axis] for step in self.steps], start) for axis, start in enumerate(self.start)
        )

    def symbolic(self) -> Index:
        """`locate` over variables `i0, i1, ...`, for printing and for bounds."""
        return self.locate([Var(f"i{axis}", max(n, 1)).expr for axis, n in enumerate(self.shape)])

    def fits(self, base: Shape) -> bool:
        if len(base) != len(self.start):
            return False
        if self.has_sizes or has_sizes(base):
            return True  # The tracer has asked, and padding asks again.
        inside = zip(self.symbolic(), base, strict=True)
        return not self.size or all(expr.low >= 0 and expr.high < n for expr, n in inside)

    @property
    def is_writable(self) -> bool:
        """Whether `invert` works: every axis steps, and no two along the same base axis."""
        moving = [step for step, n in zip(self.steps, self.shape, strict=True) if is_many(n)]
        return not self.size or (
            all(any(step) for step in moving)
            and all(sum(map(bool, column)) <= 1 for column in zip(*moving, strict=True))
        )

    def invert(self, index: Sequence[Expr]) -> tuple[Index, list[tuple[Expr, int]]]:
        """The region's index for a base `index`, valid if `0 <= expr < limit` for every returned pair."""
        inner, conditions = [], []
        for step, extent in zip(self.steps, self.shape, strict=True):
            axis = next((axis for axis, stride in enumerate(step) if stride), None)
            if axis is None:
                inner.append(ZERO)
                continue
            distance = (index[axis] - self.start[axis]) * (1 if step[axis] > 0 else -1)
            inner.append(distance // abs(step[axis]))
            conditions.append((inner[-1], extent))
        conditions += [(a - b, 1) for a, b in zip(index, self.locate(inner), strict=True)]
        return tuple(inner), [(e, limit) for e, limit in conditions if e.low < 0 or e.high >= limit]

    def of(self, base: NDArray[Any]) -> NDArray[Any]:
        """The region as a NumPy view."""
        if not self.size:
            return np.empty(self.shape, base.dtype)
        tails: Any = (*(slice(start, None) for start in self.start), ...)
        strides = [sum(a * b for a, b in zip(step, base.strides, strict=True)) for step in self.steps]
        return as_strided(base[tails], self.shape, strides)
