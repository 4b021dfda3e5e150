"""A GPU's running totals along rows. If rows are too few to keep it busy, each is cut into parts."""

from fusecl.codegen.c import operations
from fusecl.codegen.c.literals import spelled
from fusecl.codegen.elements.terms import Buffer
from fusecl.codegen.kernels.kernel import Fused, Kernel
from fusecl.codegen.kernels.operands import Operands
from fusecl.codegen.kernels.sort.sorting import Scratch
from fusecl.ir.index import ZERO, Expr, Index, unflatten
from fusecl.ir.primitives.reduction import neutral

_WIDTH = 4
_SHARE = 2 * _WIDTH
_SMALLEST_TEAM, _LARGEST_TEAM = 32, 256


def scan_kernels(fused: Fused, scratch: Scratch) -> list[Kernel]:
    (root,), dialect, target = fused.roots, fused.dialect, fused.dialect.target
    dtype, combine, axis = root.dtype, root.attrs["combine"], root.attrs["axis"]
    length, rows = root.shape[axis], root.size // root.shape[axis]
    wanted = max(_SMALLEST_TEAM, 1 << (-(-length // _SHARE) - 1).bit_length())
    team = min(wanted, _LARGEST_TEAM, target.max_work_group)
    tile = team * _SHARE
    # The totals of a row's parts fill one tile at most.
    parts = min(tile, -(-2 * target.busy_items // (rows * team))) if rows * team < target.busy_items else 1
    part_length = -(-length // (parts * tile)) * tile
    parts = -(-length // part_length)

    def joined(first: str, second: str) -> str:
        pair = [operations.Operand(text, dtype, None) for text in (first, second)]
        return f"({operations.expression(dialect, combine, pair, dtype, 1)})"

    def at(row: Expr, place: Expr) -> Index:
        return *unflatten(row, root.shape[:axis]), place, *[ZERO] * (root.ndim - axis - 1)

    def kernel(definition: str) -> Kernel:
        operands, end = Operands(fused), root.limits and root.limits[axis]
        operands.define(length=end.minimum(length) if end else length, part_length=part_length)
        return operands.kernel("gpu_scan", definition, rows * parts, team, **values)

    computed = dialect.computed(dtype)
    values = {"x": root.inputs[0], "Sum": dialect.type(dtype), "joined": joined, "parts": parts}
    values |= {"neutral": spelled(computed.type(neutral(combine, dtype))), "width": _WIDTH, "share": _SHARE}
    values |= {"at": at, "rows": rows, "vectors": -(-length // _WIDTH)}
    if parts == 1:
        return [kernel("scan_parts")]
    values["totals"] = Buffer(scratch(0, rows * parts * computed.itemsize), computed, rows * parts)
    return [kernel("total_parts"), kernel("scan_parts")]
