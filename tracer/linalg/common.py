"""What the factorisations share: stacks, blocks and a few measures of size."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fusecl.ir.costs import LAUNCH_ELEMENTS
from fusecl.ir.region import Shape
from fusecl.tracer import trees
from fusecl.tracer.control_flow.staged import scan
from fusecl.tracer.functions.common import Array, fresh, positions

_GRAIN = 8
_MOST_IN_A_GROUP = 2 * LAUNCH_ELEMENTS
_LONGEST_COLUMN = LAUNCH_ELEMENTS
"""One team gets through it in about the time of a launch."""


def each(function: Callable[..., Any], batch: Shape, *stacks: Array) -> Any:
    """`function` on the members of arrays whose shapes start with `batch`, in a parallel loop."""
    if not batch:
        return function(*stacks)
    rows = [x.reshape(math.prod(batch), *x.shape[len(batch) :]) for x in stacks]
    _, results = scan(lambda _, members: (None, function(*members)), None, rows)
    return trees.map_leaves(lambda x: x.reshape(*batch, *x.shape[1:]), results)


def is_long(width: int, length: int, dtype: np.dtype) -> bool:
    """Whether a GPU should make such a panel anew in each step, which is one launch and not several."""
    parts = 1 + (dtype.kind == "c")
    return type(length) is int and length <= _LONGEST_COLUMN and width * length * parts > _MOST_IN_A_GROUP


def for_each_row(a: Array, k: Any) -> Array:
    """`a[k]` in every row. Unlike a broadcast, it keeps what follows from being computed once and stored."""
    return a[np.maximum(places(len(a)) - len(a), k)]


class Blocks(NamedTuple):
    number: int
    size: int

    @staticmethod
    def of(length: int, largest: int) -> "Blocks":
        """Equal blocks of whole vectors, which cover `length` with little to spare."""
        number = -(-length // largest)
        return Blocks(number, length if number == 1 else -(-length // (number * _GRAIN)) * _GRAIN)

    @property
    def length(self) -> int:
        return self.number * self.size

    def ends(self, block: Any) -> tuple[Any, Any]:
        return block * self.size, block * self.size + self.size


def places(length: int) -> Array:
    return positions((length,), 0)


def within(index: Array, length: int) -> Array:
    """For an index that is inside, but not provably so. It then needs neither a check nor a wrap."""
    return np.minimum(np.maximum(index, 0), length - 1)


def zeros(shape: Shape | int, dtype: Any) -> Array:
    return fresh(np.broadcast_to(fresh(0, dtype), shape))


def identity(rows: int, columns: int, dtype: Any) -> Array:
    return fresh(places(rows)[:, None] == places(columns), dtype)


def identity_like(a: Array, dtype: Any = None) -> Array:
    """One matrix, even if `a` is a stack."""
    return identity(a.shape[-2], a.shape[-1], dtype or a.dtype)


def enlarged(x: Array, *shape: int) -> Array:
    """A copy, with zeros after the end of each axis."""
    return np.pad(x, [(0, wanted - n) for n, wanted in zip(x.shape, shape, strict=True)])


def as_strips(x: Array, width: int) -> Array:
    """A stack of a matrix's columns, `width` at a time. Zeros fill the last."""
    rows, count = len(x), -(-x.shape[1] // width)
    return enlarged(x, rows, count * width).reshape(rows, count, width).swapaxes(0, 1)


def from_strips(strips: Array, columns: int) -> Array:
    count, rows, width = strips.shape
    return strips.swapaxes(0, 1).reshape(rows, count * width)[:, :columns]


def adjoint(a: Array) -> Array:
    return np.conjugate(np.matrix_transpose(a))


def rough_size(x: Array) -> Array:
    """Within √2 of `abs`, and cheaper. LAPACK chooses its pivots by it."""
    return abs(x.real) + abs(x.imag) if x.dtype.kind == "c" else abs(x)


def squared(x: Array) -> Array:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def or_one(x: Array) -> Array:
    """A divisor that is never zero."""
    return np.where(x == 0, x.dtype.type(1), x)


def unit_of(a: Array) -> Array:
    """A power of two near the largest element. Dividing by it is exact, and keeps squares in range."""
    _, exponent = np.frexp(np.max(np.maximum(abs(a.real), abs(a.imag))))
    limits = np.finfo(a.dtype)
    return np.ldexp(limits.dtype.type(1), np.clip(exponent - 1, limits.minexp, limits.maxexp - 2))
