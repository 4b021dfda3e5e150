"""On a CPU, each lane of a vector has a column of its own, so that butterflies need no shuffles."""

from fusecl.codegen.kernels.fft.columns import Columns
from fusecl.codegen.kernels.kernel import Fused, Kernel

_ELEMENTS_OF_AN_ITEM = 16384
_FEWEST_TRANSPOSED = 4
_TILES_OF_A_LINE = 4


def cpu_fft_kernel(fused: Fused) -> Kernel:
    columns = Columns(fused)
    most = min(fused.dialect.target.lanes(columns.dtype), columns.count)
    if columns.inner == 1 and columns.length >= _FEWEST_TRANSPOSED:
        most = min(most, columns.length)
    width = 1 << most.bit_length() - 1
    # A tile stays within a line of columns that are evenly spaced, unless that wastes too many lanes.
    last = next((n for n in reversed(columns.batch) if n > 1), 1)
    if last % width == 0 or last >= _TILES_OF_A_LINE * width:
        line = last
    else:
        line = columns.inner if columns.inner >= width else last if last >= width else columns.count
    tiles = columns.count // line * -(-line // width)
    share = max(1, _ELEMENTS_OF_AN_ITEM // (width * columns.length))
    return columns.kernel(
        "cpu_fft",
        "body",
        -(-tiles // share),
        1,
        **{"width": width, "line": line, "tiles": tiles, "share": share},
        reads_along=1 < width <= columns.given and columns.reads_along(),
        writes_along=1 < width <= columns.kept and columns.inner == 1,
    )
