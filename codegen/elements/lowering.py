"""`value(node, index)`: a view rewrites the index, a reduction binds variables, and an operand loads."""

from collections.abc import Generator, Mapping, Sequence

from fusecl.codegen.c.dialect import FLOAT, HALF, INT, LONG
from fusecl.codegen.elements.indices import elementwise, limits, separated, unmasked
from fusecl.codegen.elements.terms import Buffer, Fold, Indexed, Literal, Position, Size, Term, Within
from fusecl.ir import access
from fusecl.ir.access import Bound, Read
from fusecl.ir.graph import DType, Node
from fusecl.ir.index import ZERO, Index, Var, flatten
from fusecl.ir.layout import offset_of
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.primitives.reduction import ARG_COMBINERS, identity

_NOWHERE = -1
"""The index of an element beyond a run-time extent."""

Steps = Generator[Read, Term, Term]
"""Yields the reads that a term needs, so that a long chain needs no recursion."""


def variables_for(shape: Sequence[int]) -> list[Var]:
    return [Var(f"axis{axis}", extent) for axis, extent in enumerate(shape)]


def index_of(variables: Sequence[Var]) -> Index:
    return tuple(variable.expr for variable in variables)


def cast(term: Term, dtype: DType) -> Term:
    return term if term.dtype == dtype else Term("cast", dtype, [term])


def sum_dtype(dtype: DType) -> DType:
    return FLOAT if dtype == HALF else dtype


def masked(term: Term, bounds: Sequence[Bound], other: Term) -> Term:
    bounds = access.undecided(bounds)
    return Term("select", term.dtype, [Within(bounds), term, other]) if bounds else term


def _address(
    operands: Sequence[Term], shape: Sequence[int], margin: int
) -> tuple[Index, dict[Var, Term], list[Term]]:
    """A run-time index is clamped into its variable's range, which is wider than its axis by `margin`."""
    place, unknown, masks = [], {}, []
    for operand, extent in zip(operands, shape, strict=True):
        term, own_masks = unmasked(operand, [_NOWHERE])
        expr, rest = separated(term) if extent > 1 or margin else (ZERO, None)
        if rest:
            variable = Var("at", extent + expr.high - expr.low + 2 * margin, -expr.high - margin)
            unknown[variable], expr = rest, expr + variable.expr
        place.append(expr)
        masks += own_masks
    return tuple(place), unknown, list(dict.fromkeys(masks))


def _fold(combine: str, dtype: DType, own: Sequence[Var], body: Sequence[Term], index: Index) -> Fold:
    fold = Fold(combine, dtype, own, body, index)
    fold.limits = limits(unmasked(body[0], [identity(combine, body[0].dtype)])[1], fold.own)
    return fold


class Lowering:
    def __init__(self, buffers: Mapping[Node, Buffer], given: Mapping[Node, Term] | None = None) -> None:
        self._buffers, self._given = buffers, given or {}
        self._terms: dict[Read, Term] = {}

    def value(self, node: Node, index: Index) -> Term:
        return self._run(self._read(node, index))

    def addressed(self, scatter: Node, index: Index) -> tuple[Index, dict[Var, Term], list[Term]]:
        """Where a scatter points, what the variables that stand for run-time indices are, and its masks."""
        operands = [self.value(*read) for read in access.reads(scatter, index)]
        return _address(operands, scatter.shape, margin=1)

    def _run(self, steps: Steps) -> Term:
        stack: list[tuple[Read | None, Steps]] = [(None, steps)]
        answer: Term | None = None
        while True:
            try:
                read = next(stack[-1][1]) if answer is None else stack[-1][1].send(answer)
            except StopIteration as finished:
                done, _ = stack.pop()
                if done is None:
                    return finished.value
                answer = self._terms[done] = finished.value
                continue
            if (answer := self._terms.get(read)) is None:
                stack.append((read, self._lower(*read)))

    @staticmethod
    def _read(node: Node, index: Index) -> Steps:
        return (yield node, index)

    def _lower(self, node: Node, index: Index) -> Steps:
        if node in self._given:
            return self._given[node]
        if node.op == "input":
            return self._buffers[node].at(offset_of(node.blocking, index))
        if node.op in ("constant", "empty"):
            return Literal(node.attrs["value"][()] if node.op == "constant" else 0, node.dtype)
        if node.op == "iota":
            return Position(index[0], LONG)
        if node.op == "size":
            return Size(node.attrs["formula"])
        if node.op == "update":
            return (yield from self._update(node, index))
        if node.op == "gather":
            return (yield from self._gather(node, index))
        if node.op == "conv":
            return (yield from self._depthwise(node, index))
        if kind_of(node) is Kind.REDUCTION:
            return (yield from self._reduction(node, index))
        operands = []
        for read in access.reads(node, index):
            operands.append((yield read))
        return (
            operands[0]
            if kind_of(node) is Kind.VIEW or node.op in ("reorder", "copy")
            else elementwise(node.op, node.dtype, operands)
        )

    def _update(self, node: Node, index: Index) -> Steps:
        base, value = node.inputs
        inner, bounds = node.attrs["region"].invert(index)
        if access.never_holds(bounds):
            return (yield base, index)
        new = yield value, inner
        return masked(new, bounds, (yield base, index)) if bounds and base.op != "empty" else new

    def _gather(self, node: Node, index: Index) -> Steps:
        operands = []
        for read in access.reads(node, index):
            operands.append((yield read))
        place, indices, _ = _address(operands, node.inputs[0].shape, margin=0)
        body = yield node.inputs[0], place
        return Indexed(body, indices) if indices else body

    def _reduction(self, node: Node, index: Index) -> Steps:
        combine, shape = node.attrs["combine"], access.reduced_shape(node)
        own = variables_for(shape)
        read, bounds = access.term(node, index, index_of(own))
        term = yield read
        if combine in ARG_COMBINERS:
            position = flatten(index_of(own), shape)
            dtype = INT if position.high < 2**31 else LONG
            return cast(_fold(combine, dtype, own, [term, Position(position, dtype)], index), LONG)
        dtype = sum_dtype(term.dtype)
        term = masked(cast(term, dtype), bounds, Literal(identity(combine, dtype), dtype))
        fold = _fold(combine, dtype, own, [term], index)
        fold.contracts = "contracts" in node.attrs and term.op == "multiply" and dtype.kind == "f"
        return cast(fold, node.dtype)

    def _depthwise(self, node: Node, index: Index) -> Steps:
        (x, w), window, dtype = node.inputs, node.attrs["window"], sum_dtype(node.dtype)
        own = variables_for(window.size)
        place = window.locate(index[2:], index_of(own))
        pixel = yield x, (index[0], index[1] // (w.shape[0] // x.shape[1]), *place)
        weight = yield w, (index[1], ZERO, *index_of(own))
        pixel = masked(cast(pixel, dtype), list(zip(place, x.shape[2:], strict=True)), Literal(0, dtype))
        return cast(
            Fold("add", dtype, own, [Term("multiply", dtype, [pixel, cast(weight, dtype)])], index),
            node.dtype,
        )
