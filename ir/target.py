"""What the passes and the code generator know about a device."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from fusecl.ir.graph import DType

_MEMBERS_PER_PASS = 512


@dataclass(frozen=True)
class Target:
    kind: Literal["cpu", "gpu"]
    vector_bytes: int = 16
    """A CPU's register width, or a GPU's widest load."""
    compute_units: int = 1
    local_memory: int = 32 * 1024
    max_work_group: int = 256
    max_parameter_bytes: int = 1024
    features: frozenset[str] = frozenset({"fp64"})
    """`fp64`, `atomics64`, `clang`, `cache_hints`, `wgmma`, `avx2_asm`, `avx2_intrinsic`, `vnni_asm`,
    `vnni_intrinsic`, and `dp4a`."""
    compute_capability: int = 0
    """NVIDIA's, as in `sm_90`. It is 0 elsewhere."""

    @property
    def is_cpu(self) -> bool:
        return self.kind == "cpu"

    @property
    def has_byte_dot(self) -> bool:
        return not self.features.isdisjoint({"vnni_asm", "vnni_intrinsic", "dp4a"})

    @property
    def has_pair_sums(self) -> bool:
        """x86's sums of two 8-bit or 16-bit products, at the width of its registers."""
        return not self.features.isdisjoint({"avx2_asm", "avx2_intrinsic"})

    @property
    def most_local_memory(self) -> int:
        """Hopper's driver builds far larger static arrays than the size that it reports."""
        return 200 * 1024 if self.compute_capability == 90 else self.local_memory

    def lanes(self, dtype: DType) -> int:
        """How many sums of `dtype` a vector holds. Narrow values are summed in 32 bits."""
        return min(16, self.vector_bytes // max(dtype.itemsize, 4))

    def loop_lanes(self, itemsize: int) -> int:
        """How many elements a CPU's loop takes at once. Two registers' worth hide each other's latency."""
        return min(16, 2 * self.vector_bytes // itemsize)

    @property
    def tile_vectors(self) -> int:
        """How many vectors wide a CPU's register tile is best."""
        return 4 if self.vector_bytes >= 64 else 2

    def tile_rows(self, vectors: int) -> int:
        """The most rows whose sums stay in registers, beside the factors of one step."""
        registers = 32 if self.vector_bytes >= 64 else 16
        return max(1, (registers - vectors - 1) // vectors)

    def group_size(self, widths: Mapping[int, int], groups: int = 1) -> int:
        """For work-groups that each compute whole arrays. `widths` says how often they do each size."""

        def time(size: int) -> float:
            # Each pass waits for memory, and each further warp repeats the scalar work and the barriers.
            own = sum(
                count * (-(-width // size) + size / _MEMBERS_PER_PASS) for width, count in widths.items()
            )
            return own * max(1, groups * size / self.busy_items)

        return min((min(32 << k, self.max_work_group) for k in range(6)), key=time)

    @property
    def busy_items(self) -> int:
        """How many independent pieces of work keep the whole device busy."""
        return self.compute_units * (4 if self.is_cpu else 1024)
