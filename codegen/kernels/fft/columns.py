"""What every way to run a `stockham` node needs. A *column* is one of its transforms."""

import math
from collections.abc import Sequence

from fusecl.codegen.c.printer import literally
from fusecl.codegen.elements import terms
from fusecl.codegen.elements.lowering import index_of, variables_for
from fusecl.codegen.elements.scopes import Scope, lane_in
from fusecl.codegen.kernels.fft.butterflies import Arithmetic, Pair
from fusecl.codegen.kernels.fft.paired_memory import PairedMemory
from fusecl.codegen.kernels.fft.stages import Stage, stages_of
from fusecl.codegen.kernels.kernel import Fused
from fusecl.codegen.kernels.operands import Operands
from fusecl.ir.graph import Node
from fusecl.ir.index import ZERO, Expr, Index, Var, flatten, unflatten
from fusecl.ir.primitives.fourier import Domain

_NEAR = 2
"""The stride of a part of neighbouring complex values."""


class Columns(Operands):
    """A template knows this as `operands`."""

    def __init__(self, fused: Fused) -> None:
        super().__init__(fused, PairedMemory)
        (self._root,) = fused.roots
        *self._parts, self._table = self._root.inputs
        self._axis, self.dtype, shape = self._root.attrs["axis"], self._root.dtype, self._parts[0].shape
        self.batch = (*shape[: self._axis], *shape[self._axis + 1 :])
        self.count, self.inner = math.prod(self.batch), math.prod(shape[self._axis + 1 :])
        self.given, self.kept = shape[self._axis], self._root.shape[self._axis]
        """The lengths of an operand's column and of the result's."""
        self.stages, domain = stages_of(self._root), self._root.attrs["domain"]
        self.length = math.prod(self._root.attrs["radices"]) + (domain is not Domain.COMPLEX)
        """The most elements that a column has between two stages."""
        self._scale = self._root.attrs["scale"] / (2 if domain is Domain.TO_HALF else 1)

    @property
    def needed(self) -> str:
        """How many columns matter, in C."""
        limits = [x for k, x in enumerate(self._root.limits or ()) if k != self._axis]
        extent, limit = next((x for x in zip(self.batch, limits, strict=False) if x[0] > 1), (1, None))
        if not limit:
            return str(self.count)
        return self.emitter.memory.size(limit.minimum(extent) * (self.count // extent))

    def reads_along(self) -> bool:
        """Whether neighbours in the operands' memory are mostly in one column, and not in neighbouring ones."""
        variables = variables_for(self._parts[0].shape)
        roots = [self._lowering.value(x, index_of(variables)) for x in self._parts]
        loads = [x for x in terms.in_order(roots, lambda term: term.parts()) if isinstance(x, terms.Load)]

        def streamed(variable: Var) -> int:
            return sum(x.buffer.size for x in loads if 0 < abs(x.offset.stride(variable) or 0) <= _NEAR)

        along = variables.pop(self._axis)
        across = [streamed(x) for x in variables if x.extent > 1]
        return (streamed(along), self.inner == 1) > (across[-1] if across else 0, False)

    def element(self, column: Expr, position: Expr) -> Pair:
        return self._loaded([(x, ()) for x in self._parts], self._index(column, position))

    def offset(self, column: Expr, position: Expr) -> Expr:
        """In the result, in pairs."""
        return flatten(self._index(column, position), self._root.shape[:-1])

    def encoded(self, text: str, width: int) -> str:
        return self.dialect.encoded(text, self.dtype, width)

    def butterfly(self, stage: Stage, number: Expr, xs: Sequence[Pair], width: int) -> list[Pair]:
        """Its results. Those of the last stage are scaled."""
        type_name = self.dialect.type(self.dtype, width)

        def define(text: str) -> str:
            self.code.insert(f"const {type_name} {(name := self.emitter.name('t'))} = {text};\n")
            return name

        def spread(text: str) -> str:
            return f"({type_name})({text})" if width > 1 else text

        def literal(value: float) -> str:
            return spread(literally(self.dialect.literal(value, self.dtype)))

        def twiddle(row: Expr) -> Pair:
            return Pair(*map(spread, self._loaded([(self._table, (ZERO + k,)) for k in (0, 1)], (row,))))

        on = Arithmetic(define, literal, self._root.attrs["sign"])
        results = stage.results(on, twiddle, number, list(map(on.named, xs)))
        return [on.scaled(z, self._scale) for z in results] if stage is self.stages[-1] else results

    def _index(self, column: Expr, position: Expr) -> Index:
        place = unflatten(column, self.batch)
        return (*place[: self._axis], position, *place[self._axis :])

    def _loaded(self, parts: Sequence[tuple[Node, Index]], index: Index) -> Pair:
        """Two operands at `index`, each followed by indices of its own. What they share is computed once."""
        variables = variables_for(
            [max(n, at.high + 1) for n, at in zip(parts[0][0].shape, index, strict=False)]
        )
        roots = [self._lowering.value(x, (*index_of(variables), *rest)) for x, rest in parts]
        scope = self.emitter.root = Scope()
        values = self.emitter.values(roots, [dict(zip(variables, index, strict=True))])
        for statement in scope.statements:
            self.code.insert(statement)
        width = lane.extent if (lane := lane_in(index)) else 1
        return Pair(*(literally(self.emitter.widened(value, width)) for (value,) in values))
