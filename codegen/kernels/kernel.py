"""One `fused` node on its way to becoming a kernel, and the result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fusecl.codegen.c.dialect import INT, LONG, Dialect
from fusecl.codegen.elements.emitter import Emitter
from fusecl.codegen.elements.indices import LARGEST_INDEX
from fusecl.codegen.elements.lowering import Lowering
from fusecl.codegen.elements.memory import Memory
from fusecl.codegen.elements.terms import Buffer, Load, Term
from fusecl.codegen.kernel_ir.statements import Param, Statement
from fusecl.ir.graph import Node, is_literal
from fusecl.ir.index import Index
from fusecl.ir.layout import offset_of
from fusecl.ir.primitives import Kind, Placement, kind_of, placement_of, shown_name

_UNSHOWN = ("empty", "input", "fused", "result", "constant")


@dataclass(frozen=True)
class Kernel:
    """It has no name yet, and some of its numbers may still become arguments."""

    parameters: tuple[Param, ...]
    body: Sequence[Statement]
    arguments: tuple[int | np.generic, ...]
    global_size: int
    local_size: int
    flops: int


def buffer_of(node: Node, slot: int | None) -> Buffer:
    assert slot is not None
    return Buffer(slot, node.dtype, node.blocking.size)


def operation_names(nodes: Iterable[Node]) -> tuple[str, ...]:
    shown = (x for x in nodes if kind_of(x) is not Kind.VIEW and not is_literal(x) and x.op not in _UNSHOWN)
    return tuple("_".join(filter(None, [shown_name(x), x.attrs.get("combine")])) for x in shown)


class Fused:
    def __init__(
        self,
        node: Node,
        slots: Sequence[int | None],
        dialect: Dialect,
        scalars: frozenset[int],
        locate: Callable[[Node, int | None], Buffer] = buffer_of,
    ) -> None:
        """`slots` are those of the results, and `scalars` all slots that are passed by value."""
        self.body, self.dialect, self._scalars = node.attrs["body"], dialect, scalars
        self.in_place: bool = node.attrs["in_place"]
        self.roots: list[Node] = list(self.body.outputs.values())
        pairs = list(zip(self.body.inputs, node.inputs, strict=True))
        self.buffers = {inner: locate(inner, outer.slot) for inner, outer in pairs}
        self.constants = {inner: outer.attrs["value"] for inner, outer in pairs if outer.op == "constant"}
        self.outputs = [locate(root, slot) for root, slot in zip(self.roots, slots, strict=True)]
        self.given: dict[Node, Term] = {}
        """The operands that are known without a load, as a loop's counter is."""
        self.is_in_loop = False
        """Whether it is a part of a loop's kernel, and not a kernel itself."""
        self.anchor = next((x for x in self.body.nodes if placement_of(x) is Placement.TEMPLATE), None)

    @property
    def operations(self) -> tuple[str, ...]:
        return operation_names(self.body.nodes) or ("copy",)

    @property
    def traffic(self) -> int:
        users, needed = self.body.users(), dict[Node, int]()

        def read_by(user: Node, x: Node) -> int:
            is_pointwise = kind_of(user) in (Kind.VIEW, Kind.ELEMENTWISE) or user.op == "gather"
            return needed[user] if is_pointwise else x.size

        for x in reversed([*self.body.inputs, *self.body.nodes]):
            needed[x] = x.size if x in self.roots else min(x.size, sum(read_by(user, x) for user in users[x]))
        written = [root.inputs[1] if self.in_place else root for root in self.roots]
        return sum(needed[x] * x.dtype.itemsize for x in self.body.inputs[self.in_place :]) + sum(
            x.size * x.dtype.itemsize for x in written
        )

    def lowering(self) -> Lowering:
        return Lowering(self.buffers, self.given)

    def emitter(self, memory: type[Memory] = Memory) -> Emitter:
        largest = max(x.blocking.size for x in (*self.body.inputs, *self.body.nodes))
        return Emitter(
            self.dialect, memory(self.dialect, self._scalars, LONG if largest > LARGEST_INDEX else INT)
        )

    def target(self, output: int, index: Index) -> Load:
        return self.outputs[output].at(offset_of(self.roots[output].blocking, index))


def finished(
    emitter: Emitter, body: Sequence[Statement], global_size: int, local_size: int, flops: int
) -> Kernel:
    parameters = emitter.memory.parameters
    return Kernel(tuple(parameters.values()), body, tuple(parameters), global_size, local_size, flops)
