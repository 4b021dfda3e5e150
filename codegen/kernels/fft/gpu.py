"""On a GPU, a team has a tile of columns in its registers, and trades them through local memory."""

from dataclasses import dataclass

from fusecl.codegen.kernels.fft.columns import Columns
from fusecl.codegen.kernels.fft.stages import Stage
from fusecl.codegen.kernels.kernel import Fused, Kernel
from fusecl.ir.index import Expr
from fusecl.ir.target import Target

_BANKS = 32
_USUAL_TEAM = 256
_LARGEST_TEAM = 512
_RUN_BYTES = 64
"""What neighbouring columns should cover together, where the elements of each are apart."""
_USUAL_TILE_BYTES = 16384
"""Of one part. A larger tile leaves fewer teams on a compute unit."""
_MEMBER_BYTES = 128
"""Of registers, for one part."""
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
    banks = _members(columns) if is_along else max(1, _BANKS // count)
    return Tile(count, pitch + (banks - pitch) % _BANKS if count > 1 and pitch > banks else pitch, is_skewed)


def _members(columns: Columns) -> int:
    """How many share a column, so that each has one butterfly of the largest radix."""
    return min(stage.butterflies for stage in columns.stages)


def _fitted_tile(columns: Columns, target: Target, itemsize: int, is_along: bool) -> Tile:
    part_bytes = _members(columns) * max(stage.radix for stage in columns.stages) * itemsize
    count = min(min(_USUAL_TEAM, target.max_work_group) // _members(columns), _USUAL_TILE_BYTES // part_bytes)
    if not is_along:
        count = 1 << max(count, _RUN_BYTES // (2 * itemsize)).bit_length() - 1
    count = max(1, min(count, columns.count))
    in_registers = min(_USUAL_TEAM, target.max_work_group) * _MEMBER_BYTES
    while count > 1 and (
        count * part_bytes > in_registers
        or count * _tile(columns, count, is_along).pitch * itemsize > target.local_memory - _DRIVERS_BYTES
    ):
        count //= 2
    return _tile(columns, count, is_along)


def gpu_fft_kernel(fused: Fused) -> Kernel:
    columns, target = Columns(fused), fused.dialect.target
    reads_along, writes_along = columns.reads_along(), columns.inner == 1
    itemsize = fused.dialect.computed(columns.dtype).itemsize
    tile = _fitted_tile(columns, target, itemsize, reads_along and writes_along)
    wanted, largest = tile.columns * _members(columns), min(_LARGEST_TEAM, target.max_work_group)
    trips = -(-wanted // largest)
    return columns.kernel(
        "gpu_fft",
        "body",
        -(-columns.count // tile.columns),
        min(largest, -(-wanted // (trips * _BANKS)) * _BANKS),
        tile=tile,
        # A second plane halves the barriers, but should not keep other teams off the compute unit.
        planes=2 if 4 * tile.columns * tile.pitch * itemsize <= target.local_memory else 1,
        orders=[reads_along] * (len(columns.stages) - 1) + [writes_along],
    )
