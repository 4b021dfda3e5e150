"""The portable schedule of attention on a GPU."""

import itertools
import math
from dataclasses import dataclass

from fusecl.codegen.kernels.attention.operands import matrices, template_values
from fusecl.codegen.kernels.kernel import Fused, Kernel
from fusecl.codegen.kernels.matmul.matrices import Matrix
from fusecl.codegen.kernels.matmul.products import Hooks
from fusecl.ir.index import Expr, unflatten

_MOST_REGISTER_BYTES = 256
"""Of a work-item's scores and sums. Intel's GPUs have twice that for everything."""
_DRIVER_BYTES = 64
"""Local memory that a driver may take for itself."""
_MOST_SCHEDULES = 3


@dataclass(frozen=True)
class Pieces:
    """The vectors in which a work-group copies part of a matrix."""

    outers: int
    steps: int
    along_steps: bool
    width: int

    @staticmethod
    def of(matrix: Matrix, outers: int, steps: int) -> "Pieces":
        return Pieces(outers, steps, *matrix.direction(4))

    @property
    def count(self) -> int:
        return self.outers * self.steps // self.width

    def turns(self, group_size: int) -> int:
        return -(-self.count // group_size)

    def place(self, number: Expr) -> tuple[Expr, Expr]:
        """A vector's outer and step."""
        if not self.along_steps:
            step, vector = unflatten(number, (self.steps, self.outers // self.width))
            return vector * self.width, step
        # Eight steps fill a sector of global memory, and more would meet in the banks of local memory.
        run = math.gcd(self.steps, 8)
        coarse, outer, fine = unflatten(number, (self.steps // run, self.outers, run // self.width))
        return outer, coarse * run + fine * self.width


@dataclass(frozen=True)
class GpuAttention:
    rows: int
    keys: int
    columns: int
    """A work-group's queries, its block of keys, and its part of the values, a multiple of that wide."""
    depth: int
    """How many steps of either product a stage of local memory holds."""
    item_rows: int
    """For these a work-item has four keys of a block, and four of every `keys` columns."""

    @property
    def items(self) -> tuple[int, int]:
        """How the work-items are arranged: down and across."""
        return self.rows // self.item_rows, self.keys // 4

    @property
    def group_size(self) -> int:
        return math.prod(self.items)

    @property
    def stage_pitch(self) -> int:
        """A spare vector puts neighbouring lines in different banks."""
        return self.columns + 4

    @property
    def weight_pitch(self) -> int:
        return self.rows + 4

    @property
    def unrolled_steps(self) -> int:
        """Compilers hoist the loads of unrolled steps, and then run out of registers."""
        return min(4, self.depth)

    @property
    def weighed_rows(self) -> int:
        """By one work-item."""
        return -(-self.rows // self.group_size)

    def steps(self, channels: int) -> int:
        """Of the first product, in whole stages."""
        return -(-channels // self.depth) * self.depth

    def local_elements(self, channels: int) -> int:
        queries, weights = self.steps(channels) * self.rows, self.keys * self.weight_pitch
        return queries + self.depth * self.stage_pitch + weights + self.rows

    def row(self, own_row: Expr, number: Expr) -> Expr:
        """Which of the group's rows one of a work-item's is."""
        return (own_row + number // 4 * self.items[0]) * 4 + number % 4

    def row_vectors(self, first: Expr) -> list[Expr]:
        return [first + vector * self.items[0] for vector in range(self.item_rows // 4)]

    def stage_vectors(self, step: Expr, own_vector: Expr, outers: int) -> list[Expr]:
        first = step * (self.stage_pitch // 4) + own_vector
        return [first + vector * self.items[1] for vector in range(outers // self.keys)]

    def weight_line(self, key: Expr) -> Expr:
        """Where a key's weights start, in vectors. Neighbouring work-items write neighbouring lines."""
        return (key % 4 * self.items[1] + key // 4) * (self.weight_pitch // 4)

    def kernel(self, fused: Fused) -> Kernel:
        hooks = Hooks(fused)
        queries, keys, values = matrices(hooks)
        return hooks.tiled_kernel(
            "gpu_attention",
            (self.rows, self.columns),
            self.group_size,
            **template_values(hooks, self.keys),
            schedule=self,
            queries=queries,
            keys=keys,
            values=values,
            steps=self.steps(hooks.product.channels),
            item_vectors=self.columns // self.keys,
            Pieces=Pieces,
            Vector=hooks.type(4),
        )


def gpu_attention_schedules(hooks: Hooks) -> list[GpuAttention]:
    """Those that fit the device, the likely fastest first."""
    scores, values, target = hooks.product, hooks.weighing, hooks.dialect.target
    itemsize = hooks.dialect.computed(scores.dtype).itemsize

    def fits(s: GpuAttention) -> bool:
        return (
            s.group_size <= target.max_work_group
            and s.rows <= max(s.group_size, 4)
            and s.item_rows <= s.rows
            and s.depth <= s.keys
            and 4 * s.item_rows * (1 + s.columns // s.keys) * itemsize <= _MOST_REGISTER_BYTES
            and s.local_elements(scores.channels) * itemsize + _DRIVER_BYTES <= target.local_memory
        )

    def cycles(s: GpuAttention) -> float:
        per_unit = -(-math.prod(values.grid(s.rows, s.columns)) // target.compute_units)
        # For one score: the products, with their reads of local memory, copies and barriers, and the softmax.
        overhead = 4 / s.item_rows + 16 / s.rows + 4 / s.depth
        score = (s.steps(scores.channels) + s.columns) * (1 + overhead) + 30 + 1000 / s.keys
        item = -(-scores.columns // s.keys) * 4 * s.item_rows * score
        return item * max(per_unit * max(s.group_size, 32), 256)

    sizes = itertools.product((64, 32, 16, 8, 4), (64, 32, 16, 4), (1, 2, 3), (32, 16, 8, 4), (8, 4))
    candidates = (GpuAttention(rows, keys, n * keys, depth, own) for rows, keys, n, depth, own in sizes)
    best: dict[tuple[int, int, int], GpuAttention] = {}
    for schedule in sorted(filter(fits, candidates), key=cycles):
        best.setdefault((schedule.rows, schedule.keys, schedule.item_rows), schedule)
    return list(best.values())[:_MOST_SCHEDULES]
