"""A product's operands as the two matrices that GPU templates copy tiles from."""

import math
from dataclasses import dataclass

from fusecl.codegen.c.literals import c_name
from fusecl.codegen.elements.terms import Load
from fusecl.codegen.kernels.matmul.products import Hooks, Product
from fusecl.ir.access import Bound, undecided
from fusecl.ir.graph import Node
from fusecl.ir.index import ZERO, Expr, Index, Var, unflatten


@dataclass(frozen=True)
class Matrix:
    """`matrix[outer, step]`, where `outer` is a row of the left operand or a column of the right.

    Steps run through the channels of one tap after another, and past the last they are zeros. With 8-bit
    operands a step is a word. Past the last `outer` may be anything, since those sums are never stored.
    """

    hooks: Hooks
    product: Product
    is_left: bool

    @property
    def operand(self) -> Node:
        return self.product.left if self.is_left else self.product.right

    @property
    def extent(self) -> int:
        return self.product.rows if self.is_left else self.product.columns

    def _place(self, batch: Expr, outer: Expr, step: Expr, byte: Expr = ZERO) -> tuple[Index, list[Bound]]:
        product, tap, channel = self.product, ZERO, step
        if math.prod(product.taps) > 1:
            tap, channel = step // product.steps_per_tap, step % product.steps_per_tap
        taps, channel = unflatten(tap, product.taps), channel * product.unit + byte
        bounds = [
            (step, product.steps),
            *[(channel, product.channels)] * bool(product.channels % product.unit),
        ]
        if not self.is_left:
            return product.right_index(batch, taps, channel, outer), bounds
        index = product.left_index(batch, unflatten(outer, product.row_shape), taps, channel)
        return index, [*bounds, *product.unpadded(index)]

    def _probe(self, along_steps: bool, width: int) -> tuple[Load | None, list[Bound], Var]:
        """Any vector along one of the two axes."""
        lane = Var("lane", width)
        outer, step = (
            Var("vector", -(-n // width)).expr * width + lane.expr if is_along else Var("place", n).expr
            for n, is_along in ((self.extent, not along_steps), (self.product.steps, along_steps))
        )
        byte = Var("byte", self.product.unit).expr
        index, bounds = self._place(Var("batch", self.product.batches).expr, outer, step, byte)
        term = self.hooks.term(self.operand, index)
        is_direct = isinstance(term, Load) and not self.hooks.emitter.memory.unpadding(term.buffer)
        return term if isinstance(term, Load) and is_direct else None, undecided(bounds), lane

    def has_runs(self, along_steps: bool, width: int) -> bool:
        """Whether each vector of `width` is one aligned run of memory, and is all zeros or all data."""
        (load, bounds, lane), unit = self._probe(along_steps, width), self.product.unit
        if load is None or (unit > 1 and not along_steps) or load.buffer.size % (width * unit):
            return False
        within = {v: ZERO for v in load.variables if v is lane or v.name == "byte"}
        start = load.offset.substitute(within)
        steps = [load.offset.stride(variable) for variable in within if variable is not lane]
        return (
            (width == 1 or load.offset.stride(lane) == unit)
            and steps == [1] * (unit > 1)
            and all(n % (width * unit) == 0 for n in (start.constant, *dict(start.terms).values()))
            and all(expr.variables.isdisjoint(within) for expr, _ in bounds)
        )

    def direction(self, width: int) -> tuple[bool, int]:
        """Whether neighbouring work-items copy along the steps, and how many steps or outers each takes."""
        for along_steps in (True, False):
            if self.has_runs(along_steps, width):
                return along_steps, width
        load, _, lane = self._probe(False, 2)
        if load is None:
            return True, 1
        first, second = (
            load.offset.substitute({v: ZERO + k * (v is lane) for v in load.variables}) for k in (0, 1)
        )
        return abs(second.constant - first.constant) > 2 * self.product.unit, 1

    def load(self, batch: Expr, outer: Expr, step: Expr, along_steps: bool = True, width: int = 1) -> str:
        unit = self.product.unit
        lane = self.hooks.lane(width * unit)
        outer, step = (outer, step + lane // unit) if along_steps else (outer + lane // unit, step)
        return self.hooks.load_or_zero(
            self.operand, *self._place(batch, outer, step, lane % unit), width * unit
        )

    def address(self, batch: Expr, outer: Expr, step: Expr, width: int) -> tuple[str, str]:
        """For a vector that is a run: a pointer that is always inside the buffer, and when it is data."""
        index, bounds = self._place(batch, outer, step)
        load, memory = self.hooks.term(self.operand, index), self.hooks.emitter.memory
        assert isinstance(load, Load)
        offset, name = self.hooks.offset(load.offset), c_name(memory.index_dtype)
        last = load.buffer.size - width * self.product.unit
        if load.offset.low < 0 or load.offset.high > last:
            offset = f"min((u{name})({offset}), (u{name}){last})"
        # Past the last `outer` all would read the buffer's end, and the cache serves one place slowly.
        bounds = undecided([*bounds, (outer, self.extent)])
        tests = [f"(u{name})({expr}) < {limit}" for expr, limit in bounds]
        return f"{memory.pointer(load.buffer)} + ({offset})", " && ".join(tests)
