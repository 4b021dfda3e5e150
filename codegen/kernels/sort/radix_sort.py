"""A GPU's sort of long rows: a stable pass for each byte of the key, from the lowest."""

from collections.abc import Iterator

from fusecl.codegen.kernels.kernel import Kernel
from fusecl.codegen.kernels.sort.sorting import Sorting, Tiles

_DIGITS = 256
_COUNTER_BYTES = 48
"""For each member: sixteen short counts, their padding, and a term of the team's sums."""


def radix_sort(sorting: Sorting) -> Iterator[Kernel]:
    """Each team has one part of a row. All count their digits, and so learn where to move their elements."""
    rows, index, shifts = sorting.rows, sorting.index_dtype, sorting.keys.shifts
    held = Tiles(sorting, 3 * _DIGITS * index.itemsize, _COUNTER_BYTES)
    team, tile = held.team, held.team * held.share
    wanted = -(-4 * sorting.target.busy_items // (team * rows))
    part_length = -(-sorting.length // (wanted * tile)) * tile
    parts = -(-sorting.length // part_length)
    values = held.values | {"keys": sorting.keys, "share": held.share, "digits": _DIGITS}
    values |= {"parts": parts, "part_length": part_length}
    values["counts"] = sorting.buffer(4, index, rows * _DIGITS * parts)
    values["totals"] = sorting.buffer(5, index, rows * _DIGITS)
    buffers = held.between(len(shifts))
    for number, shift in enumerate(shifts):
        values |= {"source": buffers[number], "to": buffers[number + 1]}
        for step, groups in ("count", parts), ("add_up", _DIGITS), ("move", parts):
            operands = sorting.operands() if step == "add_up" else sorting.operands(shift=shift)
            yield operands.kernel("radix_sort", step, rows * groups, team, **values)
