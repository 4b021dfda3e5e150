"""Lets a template that only moves elements read its operands, whatever has been fused into them."""

from collections.abc import Sequence

from fusecl.codegen.c.dialect import BOOL, vector_name
from fusecl.codegen.c.printer import literally
from fusecl.codegen.c.rendering import Writer
from fusecl.codegen.elements.lowering import index_of, variables_for
from fusecl.codegen.elements.memory import Memory
from fusecl.codegen.elements.scopes import Scope, lane_in
from fusecl.codegen.kernel_ir.statements import Define
from fusecl.codegen.kernels.kernel import Fused, Kernel, finished
from fusecl.ir.formula import Formula
from fusecl.ir.graph import DType, Node
from fusecl.ir.index import Index, Var


class Operands:
    """For one kernel. Its template knows this as `operands`."""

    def __init__(self, fused: Fused, memory: type[Memory] = Memory) -> None:
        self._fused, self._lowering, self.emitter = fused, fused.lowering(), fused.emitter(memory)
        self.dialect, self.lane, self.pointer = fused.dialect, self.emitter.lane, self.emitter.memory.pointer
        self.code = Writer(self.emitter.index_type)

    def define(self, **sizes: int | Formula) -> None:
        """Constants of the kernel. Kernels that differ only in these are built once."""
        memory = self.emitter.memory
        for name, size in sizes.items():
            value = memory.size(size) if isinstance(size, Formula) else memory.number(size)
            self.code.insert(Define(self.emitter.index_type, name, value))

    def result(self) -> str:
        return self.pointer(self._fused.outputs[0], writes=True)

    def read(self, dtype: DType, width: int, address: str, space: str = "global") -> str:
        """A vector at an address that need not be aligned."""
        if "clang" in self.dialect.target.features:
            return f"*(__{space} {self.dialect.helper('unaligned', dtype, width)}*)({address})"
        return f"vload{width}(0, {address})"

    def write(self, dtype: DType, width: int, address: str, value: str, space: str = "global") -> str:
        if "clang" in self.dialect.target.features:
            return f"{self.read(dtype, width, address, space)} = {value}"
        return f"vstore{width}({value}, 0, {address})"

    def stored_type(self, dtype: DType, width: int = 1) -> str:
        return vector_name(self.dialect.stored(dtype), width)

    def load(self, operand: Node, index: Index) -> str:
        """An element, or a vector if `index` has a lane. Past the operand's end it is unspecified."""
        variables = _variables(operand, index)
        term = self._lowering.value(operand, index_of(variables))
        scope = self.emitter.root = Scope()
        value = self.emitter.value(term, dict(zip(variables, index, strict=True)))
        for statement in scope.statements:
            self.code.insert(statement)
        return literally(self.emitter.widened(value, _width(index)))

    def load_stored(self, operand: Node, index: Index) -> str:
        """The same, as memory holds it."""
        return self.dialect.encoded(self.load(operand, index), operand.dtype, _width(index))

    def store_lanes(self, index: Index, lanes: Sequence[str]) -> str:
        """Writes scalars to the result. It gives no text, so that a template can call it in a line."""
        dtype, width, variables = (
            self._fused.roots[0].dtype,
            len(lanes),
            _variables(self._fused.roots[0], index),
        )
        vector = f"{'-' * (dtype == BOOL)}({self.dialect.type(dtype, width)})({', '.join(lanes)})"
        scope = self.emitter.root = Scope()
        value = self.emitter.define(vector if width > 1 else lanes[0], dtype, width, scope)
        target, place = self._fused.target(0, index_of(variables)), dict(zip(variables, index, strict=True))
        self.emitter.store(scope, target, place, value)
        for statement in scope.statements:
            self.code.insert(statement)
        return ""

    def kernel(self, template: str, definition: str, groups: int, team: int, /, **values: object) -> Kernel:
        """`team` is the size of a work-group."""
        body = self.code.filled(template, definition, operands=self, team=team, **values)
        return finished(self.emitter, body, groups * team, team, self._fused.roots[0].size)


def _variables(node: Node, index: Index) -> list[Var]:
    return variables_for([max(n, at.high + 1) for n, at in zip(node.shape, index, strict=True)])


def _width(index: Index) -> int:
    return lane.extent if (lane := lane_in(index)) else 1
