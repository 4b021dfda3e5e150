"""What the passes and the code generator know about a device."""

from dataclasses import dataclass
from typing import Literal

from fusecl.ir.graph import DType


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

    def lanes(self, dtype: DType) -> int:
        """How many sums of `dtype` a vector holds. Narrow values are summed in 32 bits."""
        return min(16, self.vector_bytes // max(dtype.itemsize, 4))

    @property
    def tile_vectors(self) -> int:
        """How many vectors wide a CPU's register tile is best."""
        return 4 if self.vector_bytes >= 64 else 2

    def tile_rows(self, vectors: int) -> int:
        """The most rows whose sums stay in registers, beside the factors of one step."""
        registers = 32 if self.vector_bytes >= 64 else 16
        return max(1, (registers - vectors - 1) // vectors)

    def group_size(self, widest: int, is_alone: bool) -> int:
        """For a work-group that computes whole arrays, of `widest` elements at most."""
        # A lone group waits for memory. On large arrays, more members gain more than their barriers cost.
        largest = 1024 if is_alone and widest >= 2048 else 256
        return min(max(32, 1 << (widest - 1).bit_length()), largest, self.max_work_group)

    @property
    def busy_items(self) -> int:
        """How many independent pieces of work keep the whole device busy."""
        return self.compute_units * (4 if self.is_cpu else 1024)
