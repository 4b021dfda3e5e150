"""On a GPU, a team has a tile of columns in its registers, and trades them through local memory."""

from dataclasses import dataclass

from fusecl.codegen.kernels.fft.columns import Columns
from fusecl.codegen.kernels.fft.stages import Stage
from fusecl.codegen.kernels.kernel import Fused, Kernel
from fusecl.ir.index import Expr

_BANKS = 32
_USUAL_TEAM = 256
_LARGEST_TEAM = 512
_LINE_BYTES = 128
_USUAL_TILE_BYTES = 16384
_LARGEST_TILE_BYTES = 32768
"""Of one part. A larger tile would leave too few teams on a compute unit."""
_DRIVERS_BYTES = 256
"""Of local memory, which a driver may take for itself."""


@dataclass(frozen=True)
class Tile:
    columns: int
    pitch: int
    """From one column to the next in local memory."""
    is_skewed: bool
    """Whether a gap after each row of banks keeps the strided writes of an even radix apart."""

    def place(self, column: Expr, position: Expr) -> Expr:
        return column * self.pitch + position + (position // _BANKS if self.is_skewed else 0)

    def butterfly(self, stage: Stage, number: Expr, is_along: bool) -> tuple[Expr, Expr]:
        """The column and the place in it. Neighbouring numbers are in one column if `is_along`."""
        if is_along:
            return number // stage.butterflies, number % stage.butterflies
        return number % self.columns, number // self.columns


def _tile(columns: Columns, count: int, is_along: bool) -> Tile:
    is_skewed = any(stage.radix % 4 == 0 for stage in columns.stages[:2])
    pitch = columns.length + (columns.length // _BANKS if is_skewed else 0)
    # The next column starts in the bank after those that neighbouring members use of this one.
    banks = min(stage.butterflies for stage in columns.stages) if is_along else max(1, _BANKS // count)
    return Tile(count, pitch + (banks - pitch) % _BANKS if count > 1 and pitch > banks else pitch, is_skewed)


def gpu_fft_kernel(fused: Fused) -> Kernel:
    columns, target = Columns(fused), fused.dialect.target
    reads_along, writes_along = columns.reads_along(), columns.inner == 1
    is_along, itemsize = reads_along and writes_along, fused.dialect.computed(columns.dtype).itemsize
    members, room = min(stage.butterflies for stage in columns.stages), target.local_memory - _DRIVERS_BYTES
    members = max(members, (columns.length - 1) // max(stage.radix for stage in columns.stages))
    count = min(
        min(_USUAL_TEAM, target.max_work_group) // members, _USUAL_TILE_BYTES // (columns.length * itemsize)
    )
    if not is_along:
        count = 1 << max(count, _LINE_BYTES // (2 * itemsize)).bit_length() - 1
    count, largest_team = max(1, min(count, columns.count)), min(_LARGEST_TEAM, target.max_work_group)
    most_bytes = min(_LARGEST_TILE_BYTES, largest_team * _LINE_BYTES)
    while count > 1 and (
        count * _tile(columns, count, is_along).pitch * itemsize > room
        or count * (columns.length - 1) * itemsize > most_bytes
    ):
        count //= 2
    tile = _tile(columns, count, is_along)
    trips = -(-count * members // largest_team)
    team = min(largest_team, -(-count * members // (trips * _BANKS)) * _BANKS)
    return columns.kernel(
        "gpu_fft",
        "body",
        -(-columns.count // count),
        team,
        tile=tile,
        planes=2 if 2 * count * tile.pitch * itemsize <= room // 2 else 1,
        orders=[reads_along] * (len(columns.stages) - 1) + [writes_along],
    )
