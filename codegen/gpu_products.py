"""The schedule of a matmul or a convolution on a GPU: an implicit product of matrices, in tiles."""

import math
from dataclasses import dataclass

from fusecl.codegen.kernel import Fused, Kernel, finished
from fusecl.codegen.products import WORD, Hooks, Product
from fusecl.codegen.rendering import render
from fusecl.codegen.terms import Load
from fusecl.ir.access import Bound
from fusecl.ir.graph import Node
from fusecl.ir.index import ZERO, Expr, Index, Var, unflatten
from fusecl.ir.target import Target


@dataclass(frozen=True)
class GpuSchedule:
    rows: int
    columns: int
    depth: int
    """A work-group's tile, and how many steps of the sum it holds in local memory."""
    item_rows: int
    item_columns: int
    slices: int = 1
    """Parts of the work-group that each take a share of the steps, where tiles alone are too few."""

    @property
    def group_size(self) -> int:
        return self.rows * self.columns * self.slices // (self.item_rows * self.item_columns)

    def local_bytes(self, itemsize: int) -> int:
        stages = 2 * self.depth * (self.rows + self.columns + 8)
        return itemsize * max(stages, self.slices * self.rows * self.columns * (self.slices > 1))


_SCHEDULES = (
    GpuSchedule(128, 128, 8, 8, 8),
    GpuSchedule(128, 64, 8, 8, 8),
    GpuSchedule(64, 64, 16, 4, 4),
    GpuSchedule(32, 32, 32, 4, 4, 4),
    GpuSchedule(16, 16, 64, 4, 4, 16),
    GpuSchedule(32, 32, 8, 4, 4),
    GpuSchedule(16, 16, 8, 4, 4),
    GpuSchedule(4, 4, 4, 4, 4),
)


class Matrices:
    """The operands as `left[row, step]` and `right[step, column]`, with zeros beyond their edges.

    Steps run through the channels of one tap after another. With 8-bit operands a step is a word.
    """

    def __init__(self, hooks: Hooks) -> None:
        self.hooks, self.product = hooks, hooks.product
        self.unit = WORD if self.product.in_words else 1
        self.steps_per_tap = -(-self.product.channels // self.unit)
        self.steps = self.steps_per_tap * math.prod(self.product.taps)

    def place(
        self, side: str, batch: Expr, outer: Expr, step: Expr, byte: Expr = ZERO
    ) -> tuple[Node, Index, list[Bound]]:
        product = self.product
        tap, channel = (
            (step // self.steps_per_tap, step % self.steps_per_tap)
            if self.steps > self.steps_per_tap
            else (ZERO, step)
        )
        taps, channel = unflatten(tap, product.taps), channel * self.unit + byte
        bounds = (
            [(step, self.steps), (channel, product.channels)]
            if tap.terms or self.unit > 1
            else [(step, self.steps)]
        )
        # Rows and columns past the edge may hold anything, since their sums are never stored.
        if side == "right":
            return product.right, product.right_index(batch, taps, channel, outer), bounds
        index = product.left_index(batch, unflatten(outer, product.row_shape), taps, channel)
        return product.left, index, [*bounds, *product.unpadded(index)]

    def offset(self, side: str, along_steps: bool, width: int) -> tuple[Expr, Var] | None:
        """Where a vector along one of the two axes lies in memory, and its lane."""
        extent = self.product.rows if side == "left" else self.product.columns
        lane, sizes = Var("lane", width), (extent, self.steps)
        outer, step = (
            Var("vector", -(-n // width)).expr * width + lane.expr if is_along else Var("place", n).expr
            for n, is_along in zip(sizes, (not along_steps, along_steps), strict=True)
        )
        operand, index, _ = self.place(side, Var("batch", self.product.batches).expr, outer, step)
        term = self.hooks.term(operand, index)
        return (term.offset, lane) if isinstance(term, Load) else None

    def contiguous(self, side: str, along_steps: bool, width: int) -> bool:
        """Whether vectors of `width` steps, rows or columns are aligned runs in memory."""
        if not (found := self.offset(side, along_steps, width)):
            return False
        (offset, lane), size = found, width * self.unit
        rest = offset.substitute({lane: ZERO})
        return offset.stride(lane) == self.unit and all(
            n % size == 0 for n in (rest.constant, *dict(rest.terms).values())
        )

    def direction(self, side: str) -> tuple[bool, int]:
        """Whether neighbouring work-items load along the steps, and how many elements each takes at once."""
        for along_steps in (True, False):
            if (along_steps or self.unit == 1) and self.contiguous(side, along_steps, 4):
                return along_steps, 4
        found = self.offset(side, False, 2)
        first = found and [
            found[0].substitute({v: ZERO + k * (v is found[1]) for v in found[0].variables}) for k in (0, 1)
        ]
        return not (first and abs((first[1] - first[0]).constant) <= 2 * self.unit), 1

    def load(self, side: str, batch: Expr, outer: Expr, step: Expr, along_steps: bool, width: int) -> str:
        lane = self.hooks.lane(width * self.unit)
        position = lane // self.unit
        outer, step = (outer, step + position) if along_steps else (outer + position, step)
        return self.hooks.load_or_zero(
            *self.place(side, batch, outer, step, lane % self.unit), width * self.unit
        )


def gpu_product_kernel(fused: Fused) -> Kernel:
    hooks = Hooks(fused)
    product, matrices = hooks.product, Matrices(hooks)
    schedule = _schedule(product, matrices.steps, fused.dialect.target)
    grid = product.batches, -(-product.rows // schedule.rows), -(-product.columns // schedule.columns)
    body = render("gpu_product", k=hooks, p=product, m=matrices, s=schedule, grid=grid)
    return finished(
        hooks.emitter, body, math.prod(grid) * schedule.group_size, schedule.group_size, product.flops
    )


def _schedule(product: Product, steps: int, target: Target) -> GpuSchedule:
    def time(s: GpuSchedule) -> float:
        groups = product.batches * -(-product.rows // s.rows) * -(-product.columns // s.columns)
        per_unit = -(-groups // target.compute_units)
        # Instructions of one work-item for one tile in local memory, and the wait if too few run together.
        loads = 3 * (s.rows + s.columns) * s.depth / s.group_size
        work = (
            s.depth / s.slices * (s.item_rows * s.item_columns + 2 * (s.item_rows + s.item_columns)) + loads
        )
        return -(-steps // s.depth) * max(per_unit * max(s.group_size, 32) / 128 * work, 2 * work, 500)

    itemsize = max(product.dtype.itemsize, 4)
    fitting = [
        s
        for s in _SCHEDULES
        if s.group_size <= target.max_work_group
        and s.local_bytes(itemsize) <= target.local_memory
        and s.item_rows * s.item_columns * itemsize <= 256
    ]
    return min(fitting, key=time)
