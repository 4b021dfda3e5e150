"""The portable schedule of a matmul or a convolution on a GPU: an implicit product of matrices, in tiles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from fusecl.codegen.kernels.kernel import Fused, Kernel
from fusecl.codegen.kernels.matmul.matrices import Matrix
from fusecl.codegen.kernels.matmul.products import Hooks, Product
from fusecl.ir.index import Expr, unflatten
from fusecl.ir.target import Target


class Copy(NamedTuple):
    """A vector on its way from global to local memory, through the register `name`."""

    name: str
    matrix: Matrix
    outer: Expr
    step: Expr
    along_steps: bool
    width: int
    place: Expr
    """Of its first element in a stage."""
    guard: str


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

    @property
    def local_elements(self) -> int:
        stages = 2 * self.depth * (self.rows + self.columns + 8)
        return max(stages, self.slices * self.rows * self.columns * (self.slices > 1))

    @property
    def pitch(self) -> int:
        """Elements of one step in local memory: the rows, and then the columns, each with a spare vector."""
        return self.rows + self.columns + 8

    @property
    def items(self) -> tuple[int, int, int]:
        """How the work-items are arranged: slices, down and across."""
        return self.slices, self.rows // self.item_rows, self.columns // self.item_columns

    def copies(self, matrix: Matrix, item: Expr, tile: Expr) -> Iterator[Copy]:
        """What `item` loads of one stage, for the group's `tile` along this operand."""
        side, extent, start = (
            ("left", self.rows, 0) if matrix.is_left else ("right", self.columns, self.rows + 4)
        )
        along_steps, width = matrix.direction(4)
        shape = (extent, self.depth // width) if along_steps else (self.depth, extent // width)
        for copy in range(-(-math.prod(shape) // self.group_size)):
            number = item + copy * self.group_size
            slow, fast = unflatten(number, shape)
            outer, step = (slow, fast * width) if along_steps else (fast * width, slow)
            guard = f"if ({number} < {math.prod(shape)}) " * (number.high >= math.prod(shape))
            place = step * self.pitch + start + outer
            yield Copy(f"{side}{copy}", matrix, tile * extent + outer, step, along_steps, width, place, guard)

    def factors(self, step: Expr, own_row: Expr, own_column: Expr) -> tuple[list[Expr], list[Expr]]:
        """Where a work-item's vectors of rows, and of columns, are in local memory."""
        (_, down, across), start = self.items, step * (self.pitch // 4)
        return (
            [start + own_row + n * down for n in range(self.item_rows // 4)],
            [start + self.rows // 4 + 1 + own_column + n * across for n in range(self.item_columns // 4)],
        )

    def kernel(self, fused: Fused) -> Kernel:
        hooks = Hooks(fused)
        product = hooks.product
        return hooks.tiled_kernel(
            "gpu_product",
            (self.rows, self.columns),
            self.group_size,
            schedule=self,
            left=Matrix(hooks, product, True),
            right=Matrix(hooks, product, False),
            rounds=-(-product.steps // self.depth),
            needed=hooks.rounds(self.depth),
            tile_vectors=self.rows * self.columns // 4,
            Vector=hooks.type(4),
        )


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


def gpu_schedules(product: Product, target: Target) -> list[GpuSchedule]:
    """Those that fit the device, the likely fastest first."""

    def cycles(s: GpuSchedule) -> float:
        groups = math.prod(product.grid(s.rows, s.columns))
        per_unit = -(-groups // target.compute_units)
        # Instructions of one work-item for one tile in local memory, and the wait if too few run together.
        copying = 3 * (s.rows + s.columns) * s.depth / s.group_size + 20
        work = (
            s.depth / s.slices * (s.item_rows * s.item_columns + 2 * (s.item_rows + s.item_columns)) + copying
        )
        return -(-product.steps // s.depth) * max(
            per_unit * max(s.group_size, 32) / 128 * work, 2 * work, 500
        )

    itemsize = max(product.dtype.itemsize, 4)
    fitting = (
        s
        for s in _SCHEDULES
        if s.group_size <= target.max_work_group
        and s.local_elements * itemsize <= target.local_memory
        and s.item_rows * s.item_columns * itemsize <= 256
    )
    return sorted(fitting, key=cycles)
