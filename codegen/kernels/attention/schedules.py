"""The schedules of `attend`: scores are made a block of keys at a time, and never stored.

Each row keeps its largest score and its total weight so far, and rescales its sums when the largest grows.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from fusecl.codegen.kernels.attention.gpu import GpuAttention, gpu_attention_schedules
from fusecl.codegen.kernels.attention.operands import matrices, template_values
from fusecl.codegen.kernels.kernel import Fused, Kernel
from fusecl.codegen.kernels.matmul.products import Hooks
from fusecl.codegen.kernels.matmul.tensor_cores import WARP, Tile, cores_for


@dataclass(frozen=True)
class CpuAttention:
    rows: int
    vectors: int
    """A register tile, for both products."""
    keys: int

    def kernel(self, fused: Fused) -> Kernel:
        hooks = Hooks(fused)
        product, weighing = hooks.product, hooks.weighing
        width = fused.dialect.target.lanes(product.dtype)
        batches, tiles, value_panels = weighing.grid(self.rows, width * self.vectors)
        return hooks.kernel(
            "cpu_attention",
            batches * tiles,
            1,
            **template_values(hooks, self.keys),
            schedule=self,
            tiles=tiles,
            key_vectors=self.keys // width,
            key_panels=self.keys // (width * self.vectors),
            value_panels=value_panels,
            value_vectors=-(-weighing.columns // (width * value_panels)),
            width=width,
            Vector=hooks.type(width),
        )


@dataclass(frozen=True)
class TensorAttention:
    warps: int
    warp_rows: int
    keys: int
    columns: int

    def tiles(self, hooks: Hooks) -> list[Tile]:
        cores, (queries, keys, values) = cores_for(hooks.product, hooks.dialect), matrices(hooks)
        assert cores
        depth = -(-hooks.product.steps // cores.steps) * cores.steps
        return [
            Tile.of(queries, cores, self.warps * self.warp_rows, depth),
            Tile.of(keys, cores, self.keys, depth),
            Tile.of(values, cores, self.columns, self.keys, pairs_steps=cores.step_bytes == 4),
        ]

    def kernel(self, fused: Fused) -> Kernel:
        hooks = Hooks(fused)
        queries, keys, values = self.tiles(hooks)
        return hooks.tiled_kernel(
            "tensor_attention",
            (queries.outers, self.columns),
            WARP * self.warps,
            **template_values(hooks, self.keys),
            schedule=self,
            cores=queries.cores,
            queries=queries,
            keys=keys,
            values=values,
            stage_bytes=keys.nbytes + values.nbytes,
            downs=self.warp_rows // 16,
            halves=list(itertools.product(range(self.warp_rows // 16), range(2))),
            key_pairs=self.keys // 8,
            column_pairs=self.columns // 8,
        )


def attention_schedules(fused: Fused) -> Iterator[CpuAttention | GpuAttention | TensorAttention]:
    """The likely fastest first."""
    hooks, target = Hooks(fused), fused.dialect.target
    scores, values = hooks.product, hooks.weighing
    if target.is_cpu:
        vectors = target.tile_vectors
        panel = vectors * target.lanes(scores.dtype)
        whole = -(-scores.columns // panel) * panel
        for keys in dict.fromkeys(min(n, whole) for n in (512, 256, 1024)):
            yield CpuAttention(target.tile_rows(vectors), vectors, keys)
        return
    if (cores := cores_for(scores, fused.dialect)) and not cores.is_double:
        columns = min(128, -(-values.columns // 16) * 16)
        is_large = scores.batches * scores.rows >= 128 * target.compute_units and columns <= 64
        shapes = [(4, 32, 32 if cores.splits else 64), (4, 32, 32), (8, 16, 64)] * is_large
        for schedule in dict.fromkeys(
            TensorAttention(*s, columns) for s in [*shapes, (4, 16, 64), (4, 16, 32), (2, 16, 16)]
        ):
            queries, *stage = (tile.nbytes for tile in schedule.tiles(hooks))
            if queries + 2 * sum(stage) <= target.most_local_memory:
                yield schedule
    yield from gpu_attention_schedules(hooks)
