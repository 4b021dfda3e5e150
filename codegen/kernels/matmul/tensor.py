"""The schedule of a matmul or a convolution on tensor cores."""

import math
from dataclasses import dataclass

from fusecl.codegen.c.dialect import Dialect
from fusecl.codegen.kernels.kernel import Fused, Kernel
from fusecl.codegen.kernels.matmul.matrices import Matrix
from fusecl.codegen.kernels.matmul.products import Hooks, Product
from fusecl.codegen.kernels.matmul.tensor_cores import SLICE_BYTES, WARP, Cores, Tile, cores_for
from fusecl.ir.index import Expr

_SHORTEST_SPLIT_SUM = 32
"""In a shorter sum float32's own error is so small that the split product's would be over twice that."""


@dataclass(frozen=True)
class TensorSchedule:
    rows: int
    columns: int
    depth: int
    """A work-group's tile, and how many instructions' worth of steps one stage of local memory holds."""
    warp_rows: int
    warp_columns: int
    stages: int
    slices: int = 1
    """Sets of warps that each take a share of the steps, where tiles alone are too few."""

    @property
    def group_size(self) -> int:
        return WARP * self.slices * self.rows * self.columns // (self.warp_rows * self.warp_columns)

    @property
    def warps(self) -> tuple[int, int, int]:
        """How they are arranged: slices, down and across."""
        return self.slices, self.rows // self.warp_rows, self.columns // self.warp_columns

    @property
    def fragments(self) -> tuple[int, int]:
        """How many times a warp reads 16 rows, and 16 columns, for one instruction's steps."""
        return self.warp_rows // 16, self.warp_columns // 16

    @property
    def sums_pitch(self) -> int:
        """Sums from row to row, once they are in local memory."""
        return self.columns + 8

    def sums_vector(self, slice: int, row: Expr, vector: Expr) -> Expr:
        """Where four of a slice's sums then are, in vectors."""
        return (row + slice * self.rows) * (self.sums_pitch // 4) + vector

    def sums_bytes(self, cores: Cores) -> int:
        return self.slices * self.rows * self.sums_pitch * cores.sum_bytes

    def most_bytes(self, cores: Cores) -> int:
        line, padding = self.depth * SLICE_BYTES, 4 * cores.sum_bytes
        stage = sum(max(n * (line + padding), (n + 8) * line) for n in (self.rows, self.columns))
        return max(self.stages * stage, self.sums_bytes(cores))

    def kernel(self, fused: Fused) -> Kernel:
        hooks = Hooks(fused)
        product, cores = hooks.product, cores_for(hooks.product, fused.dialect)
        assert cores
        left, right = (
            Tile.of(Matrix(hooks, product, is_left), cores, outers, self.depth * cores.steps)
            for is_left, outers in ((True, self.rows), (False, self.columns))
        )
        stage_bytes, rounds = left.nbytes + right.nbytes, -(-product.steps // left.steps)
        return hooks.tiled_kernel(
            "tensor_product",
            (self.rows, self.columns),
            self.group_size,
            schedule=self,
            cores=cores,
            tiles=(left, right),
            rounds=rounds,
            needed=hooks.rounds(left.steps),
            stages=min(self.stages, rounds + 1),
            stage_bytes=stage_bytes,
            local_bytes=max(min(self.stages, rounds) * stage_bytes, self.sums_bytes(cores)),
            turns=self.depth // self.slices,
            tile_vectors=self.rows * self.columns // 4,
        )


_SCHEDULES = (
    TensorSchedule(128, 128, 4, 64, 64, 3),
    TensorSchedule(128, 64, 4, 64, 32, 3),
    TensorSchedule(128, 64, 2, 64, 32, 3),
    TensorSchedule(64, 64, 4, 32, 32, 3),
    TensorSchedule(64, 64, 2, 32, 32, 3),
    TensorSchedule(32, 32, 8, 32, 32, 3, 4),
    TensorSchedule(32, 16, 16, 32, 16, 3, 8),
    TensorSchedule(16, 16, 16, 16, 16, 4, 8),
)


def tensor_schedules(product: Product, dialect: Dialect) -> list[TensorSchedule]:
    """Those that fit the device, the likely fastest first. None if tensor cores do not suit the product."""
    cores, target = cores_for(product, dialect), dialect.target
    if not cores or (cores.splits and product.steps < _SHORTEST_SPLIT_SUM):
        return []

    def cycles(s: TensorSchedule) -> float:
        groups = math.prod(product.grid(s.rows, s.columns))
        per_unit, area = -(-groups // target.compute_units), s.rows * s.columns
        # For one stage: the tensor cores, reading fragments, and fetching from the cache.
        multiplying = area / 128 * s.depth * 1.6 * (3 if cores.splits else 2.5 if cores.is_double else 1)
        reading = area * s.depth * (1 / s.warp_rows + 1 / s.warp_columns) / 4
        fetching = (s.rows + s.columns) * s.depth
        stage = max(multiplying, reading, fetching) + 0.25 * (reading + fetching)
        rounds = -(-product.steps // (s.depth * cores.steps))
        together = min(per_unit, max(1, target.most_local_memory * 9 // 8 // s.most_bytes(cores)))
        return per_unit * (rounds * max(stage, 350 / together) + (2000 + area / 4) / together)

    most_sums = 2048 if cores.splits or cores.is_double else 4096
    fitting = (
        s
        for s in _SCHEDULES
        if s.most_bytes(cores) <= target.most_local_memory and s.warp_rows * s.warp_columns <= most_sums
    )
    return sorted(fitting, key=cycles)
