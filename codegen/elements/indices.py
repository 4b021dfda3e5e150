"""Finds index arithmetic among terms, so that run-time indices keep their strides and masks limit loops."""

import operator
from collections.abc import Collection, Iterator, Sequence

from fusecl.codegen.c.dialect import LONG
from fusecl.codegen.elements.terms import Literal, Position, Size, Term
from fusecl.ir.graph import DType
from fusecl.ir.index import ZERO, Expr, Var

LARGEST_INDEX = 2**30
"""Half of what an int holds, which leaves room for offsets that stray before they are clamped."""
_DEEPEST_SUM = 4
_SUMS = {"add": operator.add, "subtract": operator.sub}
_DIVISIONS = {"floor_divide": operator.floordiv, "remainder": operator.mod}


def as_index(term: Term) -> Expr | None:
    if term.dtype != LONG:
        return None
    if isinstance(term, Literal):
        return ZERO + int(term.value) if abs(int(term.value)) <= LARGEST_INDEX else None
    return term.exprs[0] if isinstance(term, Position) else None


def elementwise(op: str, dtype: DType, operands: Sequence[Term]) -> Term:
    """Arithmetic on indices stays an index, and a mask on padding stays outermost."""
    if op == "cast" and _masks_padding(operands[0]):
        mask, value, fill = operands[0].operands
        if isinstance(fill, Literal) and not fill.value and fill.dtype.kind != "f":
            return Term("select", dtype, [mask, elementwise(op, dtype, [value]), Literal(0, dtype)])
    if any(isinstance(x, Position) for x in operands):
        exprs = [expr for x in operands if (expr := as_index(x)) is not None]
        if op == "cast" and exprs and dtype.kind in "if" and dtype.itemsize >= 4:
            return Position(exprs[0], dtype)
        found = _combined(op, *exprs) if len(exprs) == len(operands) == 2 else None
        if found is not None and max(-found.low, found.high) <= LARGEST_INDEX:
            return Position(found, LONG)
    return Term(op, dtype, operands)


def _masks_padding(term: Term) -> bool:
    if term.op != "select":
        return False
    mask, value, _ = term.operands
    return (
        isinstance(mask.operands[1], Size)
        if mask.op == "less"
        else mask.op == "within" and _masks_padding(value)
    )


def _combined(op: str, a: Expr, b: Expr) -> Expr | None:
    if op in _SUMS:
        return _SUMS[op](a, b)
    if op == "multiply" and not (a.terms and b.terms):
        return a * b.constant if a.terms else b * a.constant
    return _DIVISIONS[op](a, b.constant) if op in _DIVISIONS and not b.terms and b.constant > 0 else None


def separated(term: Term, depth: int = _DEEPEST_SUM) -> tuple[Expr, Term | None]:
    """`term` as an index plus the rest, as in `start + arange(n)`, where the rest does not vary with it."""
    if (expr := as_index(term)) is not None:
        return expr, None
    if term.op not in _SUMS or not depth:
        return ZERO, term
    (a, first), (b, second) = (separated(x, depth - 1) for x in term.operands)
    rest = Term(term.op, LONG, [first or Literal(0, LONG), second]) if second else first
    expr = _SUMS[term.op](a, b)
    return (expr, rest) if rest is None or expr.variables - rest.variables else (ZERO, term)


def conjuncts(mask: Term) -> Iterator[Term]:
    pending = [mask]
    while pending:
        if (term := pending.pop()).op == "bitwise_and":
            pending += term.operands
        else:
            yield term


def unmasked(term: Term, filling: Collection[object]) -> tuple[Term, list[Term]]:
    """What `term` selects unless it is one of the literals in `filling`, and the masks that say when."""
    masks: list[Term] = []
    while term.op == "select" and isinstance(other := term.operands[2], Literal) and other.value in filling:
        masks += conjuncts(term.operands[0])
        term = term.operands[1]
    return term, masks


def limits(masks: Sequence[Term], variables: Collection[Var]) -> dict[Var, Term]:
    """For some of `variables`, a value from which on a mask is false. It depends on none of them."""
    found = {}
    for mask in (mask for mask in masks if mask.op == "less"):
        position, end = as_index(mask.operands[0]), mask.operands[1]
        own = position.variables.intersection(variables) if position else frozenset()
        if position and len(own) == 1 and end.variables.isdisjoint(variables):
            (variable,) = own
            rest = position - variable.expr
            if position.stride(variable) == 1 and rest.low >= 0:
                # In this order it cannot overflow.
                end = elementwise("maximum", LONG, [end, Literal(0, LONG)]) if rest != ZERO else end
                found[variable] = (
                    elementwise("subtract", LONG, [end, Position(rest, LONG)]) if rest != ZERO else end
                )
    return found
