"""The schedule of a large matmul or convolution on Hopper's `wgmma`.

That instruction takes one operand from registers, in any layout, and the other from local memory, where its
steps must be contiguous. Rows usually have theirs so, and so the kernel computes the transposed product.
"""

import dataclasses
import math
from dataclasses import dataclass

from fusecl.codegen.kernels.kernel import Fused, Kernel
from fusecl.codegen.kernels.matmul.matrices import Matrix
from fusecl.codegen.kernels.matmul.products import Hooks, Product
from fusecl.codegen.kernels.matmul.tensor_cores import SLICE_BYTES, WARP, Cores, Tile, cores_for
from fusecl.ir.plan import HOPPER_ONLY

_LINE_BYTES = 128
_TURNS = _LINE_BYTES // SLICE_BYTES
_SWIZZLE_BYTES = 8 * _LINE_BYTES
_COLUMNS_PER_WARP = 16
_LONG_SUM = 32


@dataclass(frozen=True)
class WarpgroupSchedule:
    rows: int
    columns: int
    stages: int = 4

    @property
    def item_sums(self) -> int:
        return self.rows * _COLUMNS_PER_WARP // WARP

    @property
    def sums_pitch(self) -> int:
        """Sums from row to row, once they are in local memory."""
        return self.columns + 4

    def instructions(self, product: Product, cores: Cores) -> str:
        """One stage's. The operands are the sums, and then four registers and a descriptor for each turn."""

        def registers(first: int, count: int) -> str:
            return "{" + ", ".join(f"%{first + n}" for n in range(count)) + "}"

        total, left, right, _ = cores.instruction.split(".")[3:]
        shape = f"m64n{self.rows}k{cores.steps * product.unit}"
        name = f"wgmma.mma_async.sync.aligned.{shape}.{total}.{right}.{left}"
        sums, flags = registers(0, self.item_sums), {"f16": "1, 1, 1, 0", "tf32": "1, 1, 1"}.get(left, "1")
        firsts = (self.item_sums + 5 * turn for turn in range(_TURNS))
        return " ".join(f"{name} {sums}, {registers(first, 4)}, %{first + 4}, {flags};" for first in firsts)

    def kernel(self, fused: Fused) -> Kernel:
        hooks = Hooks(fused)
        product, cores = hooks.product, cores_for(hooks.product, fused.dialect)
        assert cores
        left, right = (
            Tile.of(Matrix(hooks, product, is_left), cores, outers, _LINE_BYTES // cores.step_bytes)
            for is_left, outers in ((True, self.rows), (False, self.columns))
        )
        left = dataclasses.replace(left, is_swizzled=True)
        stage_bytes = -(-(left.nbytes + right.nbytes) // _SWIZZLE_BYTES) * _SWIZZLE_BYTES
        rounds = -(-product.steps // left.steps)
        return hooks.tiled_kernel(
            "warpgroup_product",
            (self.rows, self.columns),
            WARP * self.columns // _COLUMNS_PER_WARP,
            schedule=self,
            cores=cores,
            tiles=(left, right),
            rounds=rounds,
            needed=hooks.rounds(left.steps),
            stages=min(self.stages, rounds + 1),
            stage_bytes=stage_bytes,
            local_bytes=max(min(self.stages, rounds) * stage_bytes, self.rows * self.sums_pitch * 4),
            turns=_TURNS,
            marker=HOPPER_ONLY,
        )


def warpgroup_schedules(fused: Fused) -> list[WarpgroupSchedule]:
    """The likely fastest first. None unless the product is large enough to fill the device with them."""
    target = fused.dialect.target
    if "wgmma" not in target.features:
        return []
    hooks = Hooks(fused)
    product, cores = hooks.product, cores_for(hooks.product, fused.dialect)
    if not cores or cores.splits or cores.is_double:
        return []
    if not Matrix(hooks, product, True).has_runs(True, 16 // cores.step_bytes):
        return []
    is_long = product.steps * cores.step_bytes >= _LONG_SUM * _LINE_BYTES

    def fills_device(s: WarpgroupSchedule) -> bool:
        groups = math.prod(product.grid(s.rows, s.columns))
        is_full = product.rows >= s.rows and product.columns > s.columns // 2
        # In a long sum, a wide tile saves more in loads than a few idle units cost.
        fewest = target.compute_units * (2 / 3 if is_long and s.columns > 64 else 1)
        # The large tile has a unit to itself, so nothing hides its start and its end.
        return is_full and groups >= fewest and (is_long or s.rows <= 128)

    shapes = WarpgroupSchedule(256, 128), WarpgroupSchedule(128, 128, 3), WarpgroupSchedule(128, 64)
    return list(filter(fills_device, shapes))
