"""A kernel's arithmetic for one element: scalar expressions over index variables, with no loop order yet."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from fusecl.codegen.c.dialect import BOOL, LONG
from fusecl.ir.access import Bound
from fusecl.ir.formula import Formula
from fusecl.ir.graph import DType
from fusecl.ir.index import ZERO, Expr, Var

_LONGEST_UNROLLED = 64
_LARGEST_UNROLLED = 200


@dataclass(frozen=True)
class Buffer:
    slot: int
    dtype: DType
    size: int
    scale: int = 1
    base: Expr = ZERO
    """Where each lane or worker has a copy, element `k` of this one is at `base + k * scale`."""

    def at(self, offset: Expr) -> Load:
        return Load(
            self, offset if self.base is ZERO and self.scale == 1 else offset * self.scale + self.base
        )


class Term:
    """An elementwise primitive. Subclasses are the leaves, and the terms that bind variables."""

    __slots__ = ("dtype", "exprs", "op", "operands", "variables")

    def __init__(
        self, op: str, dtype: DType, operands: Sequence[Term] = (), exprs: Sequence[Expr] = ()
    ) -> None:
        self.op, self.dtype, self.operands, self.exprs = op, dtype, tuple(operands), tuple(exprs)
        parts: tuple[Term | Expr, ...] = (*operands, *exprs)
        self.variables: frozenset[Var] = frozenset().union(*(part.variables for part in parts))

    def parts(self) -> Sequence[Term]:
        """The operands, and the terms inside."""
        return self.operands


class Literal(Term):
    def __init__(self, value: Any, dtype: DType) -> None:
        super().__init__("literal", dtype)
        self.value = value


class Load(Term):
    def __init__(self, buffer: Buffer, offset: Expr) -> None:
        super().__init__("load", buffer.dtype, exprs=[offset])
        self.buffer, self.offset = buffer, offset
        self.may_stray = offset.low < 0 or offset.high >= buffer.size
        """A `select` computes both sides, and a block has unused lanes, so an offset can leave the buffer."""

    def kept_inside(self) -> Load:
        """For where the offset has been tested."""
        load = Load(self.buffer, self.offset)
        load.may_stray = False
        return load


class Position(Term):
    """An index as a value."""

    def __init__(self, expr: Expr, dtype: DType) -> None:
        super().__init__("position", dtype, exprs=[expr])


class Size(Term):
    """A run-time size, which is an argument of the kernel."""

    def __init__(self, formula: Formula) -> None:
        super().__init__("size", LONG)
        self.formula = formula


class Within(Term):
    def __init__(self, bounds: Sequence[Bound]) -> None:
        super().__init__("within", BOOL, exprs=[expr for expr, _ in bounds])
        self.bounds = bounds


class Given(Term):
    """A value that a template provides: its accumulator."""

    def __init__(self, dtype: DType) -> None:
        super().__init__("given", dtype)


class Indexed(Term):
    """`body`, with each of `own` set to an operand's value, clamped into the variable's range."""

    def __init__(self, body: Term, indices: dict[Var, Term]) -> None:
        super().__init__("indexed", body.dtype, list(indices.values()))
        self.body, self.own = body, tuple(indices)
        self.variables |= body.variables.difference(indices)

    def parts(self) -> Sequence[Term]:
        return (*self.operands, self.body)


class Fold(Term):
    """`combine` over all values of `own`. The body is one term, or for a search a value and its position."""

    def __init__(
        self, combine: str, dtype: DType, own: Sequence[Var], body: Sequence[Term], index: Sequence[Expr]
    ) -> None:
        super().__init__("fold", dtype)
        self.combine, self.body = combine, tuple(body)
        self.own = tuple(variable for variable in own if variable.extent > 1)
        parts: tuple[Term | Expr, ...] = (*body, *index)
        self.variables = frozenset().union(*(part.variables for part in parts)).difference(own)
        self.count = math.prod(variable.extent for variable in own)
        self.limits: dict[Var, Term] = {}
        """Where some of `own` may stop, since all later terms are masked."""
        self.contracts = False
        """Whether the body is a product of floats that may be fused with the sum."""
        self.inside = in_order(body, lambda term: term.parts())
        inner = [term for term in self.inside if not term.variables.isdisjoint(own)]
        self.unrolled_size: int = self.count * (1 + sum(getattr(term, "unrolled_size", 1) for term in inner))
        self.is_short = self.count <= _LONGEST_UNROLLED and self.unrolled_size <= _LARGEST_UNROLLED

    def parts(self) -> Sequence[Term]:
        return self.body


@dataclass(frozen=True)
class Store:
    target: Load
    value: Term


def in_order(roots: Iterable[Term], parts: Callable[[Term], Sequence[Term]]) -> list[Term]:
    """Every term once, after its `parts`."""
    seen: dict[Term, None] = {}
    stack = list(roots)[::-1]
    while stack:
        if missing := [part for part in parts(stack[-1]) if part not in seen]:
            stack += reversed(missing)
        else:
            seen[stack.pop()] = None
    return list(seen)
