"""What every way to run a `stockham` node needs. A *column* is one of its transforms."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fusecl.codegen.c.printer import literally
from fusecl.codegen.elements import terms
from fusecl.codegen.elements.lowering import index_of, variables_for
from fusecl.codegen.elements.scopes import Scope, Value, lane_in
from fusecl.codegen.kernels.fft.butterflies import Arithmetic, Pair
from fusecl.codegen.kernels.fft.paired_memory import PairedMemory
from fusecl.codegen.kernels.fft.stages import Stage, stages_of
from fusecl.codegen.kernels.kernel import Fused
from fusecl.codegen.kernels.operands import Operands
from fusecl.ir.access import Read
from fusecl.ir.graph import DType, is_literal
from fusecl.ir.index import ZERO, Expr, Index, Var, flatten, unflatten
from fusecl.ir.primitives.fourier import Domain, length_along

_NEAR = 2
"""The stride of a part of neighbouring complex values."""
_LONGEST_REPEATED = 48
"""A producer of more nodes is written once, in a loop, or the kernel would take long to build."""


class Columns(Operands):
    """A template knows this as `operands`."""

    def __init__(self, fused: Fused) -> None:
        super().__init__(fused, PairedMemory)
        (self._root,) = fused.roots
        re, im, self._table, *self._others = self._root.inputs
        self._parts, self._axis, self.dtype, shape = (re, im), self._root.attrs["axis"], re.dtype, re.shape
        self.has_short_producer = len(fused.body.nodes) <= _LONGEST_REPEATED
        self.batch = (*shape[: self._axis], *shape[self._axis + 1 :])
        self.count, self.inner = math.prod(self.batch), math.prod(shape[self._axis + 1 :])
        self.given, self.kept = length_along(shape, self._axis), self._root.attrs["kept"]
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
        """Whether neighbours in the operands' memory mostly belong to one column."""
        variables = variables_for(self._parts[0].shape)
        roots = [self._lowering.value(x, index_of(variables)) for x in self._parts]
        loads = [x for x in terms.in_order(roots, lambda term: term.parts()) if isinstance(x, terms.Load)]

        def streamed(variable: Var) -> int:
            return sum(x.buffer.size for x in loads if 0 < abs(x.offset.stride(variable) or 0) <= _NEAR)

        across = [streamed(x) for k, x in enumerate(variables) if x.extent > 1 and k != self._axis]
        along = streamed(variables[self._axis]) if self.given > 1 else 0
        return (along, self.inner == 1) > (across[-1] if across else 0, False)

    def element(self, column: Expr, position: Expr) -> Pair:
        return self._pair([(x, ()) for x in self._parts], self._index(column, position))

    def store(self, column: Expr, position: Expr, z: Pair) -> None:
        """An element, or a vector if the place has a lane."""
        index, dtype = self._index(column, position), self._root.dtype
        offset, lane = flatten(index, self._root.shape[: len(index)]), lane_in(index)
        width, parts = lane.extent if lane else 1, math.prod(self._root.shape[len(index) :])
        names = [self._define(x, dtype, width) for x in self._finished(z, index, width)]
        lanes = [f"{name}.s{k:x}" if lane else name for k in range(width) for name in names]
        places = [offset.substitute({lane: ZERO + k}) for k in range(width)] if lane else [offset]
        run = width if lane and places == [places[0] + k for k in range(width)] else parts
        for k in range(0, len(lanes), run):
            value = f"({self.dialect.type(dtype, run)})({', '.join(lanes[k : k + run])})"
            value, address = (
                self.dialect.encoded(value, dtype, run),
                f"{self.result()} + ({places[k // parts] * parts})",
            )
            if run > 1 and self.dialect.target.is_cpu:
                self.code.insert(f"{self.write(self.dialect.stored(dtype), run, address, value)};\n")
            else:
                self.code.insert(f"*(__global {self.stored_type(dtype, run)}*)({address}) = {value};\n")

    def butterfly(self, stage: Stage, number: Expr, xs: Sequence[Pair], width: int) -> list[Pair]:
        """Its results. Those of the last stage are scaled."""
        type_name = self.dialect.type(self.dtype, width)

        def spread(text: str) -> str:
            return f"({type_name})({text})" if width > 1 else text

        def literal(value: float) -> str:
            return spread(literally(self.dialect.literal(value, self.dtype)))

        def twiddle(row: Expr) -> Pair:
            return Pair(*map(spread, self._pair([(self._table, (ZERO + k,)) for k in (0, 1)], (row,))))

        on = Arithmetic(lambda text: self._define(text, self.dtype, width), literal, self._root.attrs["sign"])
        results = stage.results(on, twiddle, number, list(map(on.named, xs)))
        return [on.scaled(z, self._scale) for z in results] if stage is self.stages[-1] else results

    def _index(self, column: Expr, position: Expr) -> Index:
        place = unflatten(column, self.batch)
        return (*place[: self._axis], position, *place[self._axis :])[: self._parts[0].ndim]

    def _define(self, text: str, dtype: DType, width: int) -> str:
        self.code.insert(
            f"const {self.dialect.type(dtype, width)} {(name := self.emitter.name('t'))} = {text};\n"
        )
        return name

    def _finished(self, z: Pair, index: Index, width: int) -> Sequence[str]:
        """What is stored for `z`."""
        if not (epilogue := self._root.attrs.get("epilogue")):
            return z
        with self._scope() as scope:
            own = [Value(self._define(part, self.dtype, width), self.dtype, width, scope) for part in z]
            others = self._values([(x, ()) for x in self._others], index) if self._others else []
            values = dict(zip(epilogue.graph.inputs, [*own, *others], strict=True))
            for node in epilogue.graph.nodes:
                if is_literal(node):
                    values[node] = self.emitter.literal(node.attrs["value"][()], node.dtype)
                else:
                    values[node] = self.emitter.apply(
                        node.op, *(values[x] for x in node.inputs), dtype=node.dtype
                    )
        return [literally(self.emitter.widened(values[x], width)) for x in epilogue.graph.outputs.values()]

    def _pair(self, parts: Sequence[Read], index: Index) -> Pair:
        with self._scope():
            values = self._values(parts, index)
        width = lane.extent if (lane := lane_in(index)) else 1
        return Pair(*(literally(self.emitter.widened(value, width)) for value in values))

    def _values(self, parts: Sequence[Read], index: Index) -> list[Value]:
        """Operands at `index`, each followed by indices of its own. What they share is computed once."""
        variables = variables_for(
            [max(n, at.high + 1) for n, at in zip(parts[0][0].shape, index, strict=False)]
        )
        roots = [self._lowering.value(x, (*index_of(variables), *rest)) for x, rest in parts]
        return [value for (value,) in self.emitter.values(roots, [dict(zip(variables, index, strict=True))])]

    @contextmanager
    def _scope(self) -> Iterator[Scope]:
        scope = self.emitter.root = Scope()
        yield scope
        for statement in scope.statements:
            self.code.insert(statement)
