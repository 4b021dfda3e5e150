"""Writes the flagged elements of each row from where the rows before it end."""

from fusecl.codegen.kernels.kernel import Fused, Kernel
from fusecl.codegen.kernels.operands import Operands

_CPU_WIDTH = 16
_CPU_BLOCK = 256
"""Vectors that are tested before any is written. They are then still in the first cache."""
_GPU_WIDTH = 4
_GPU_VECTORS = 2
_LARGEST_TEAM = 256


def compact_kernel(fused: Fused) -> Kernel:
    (root,), target, operands = fused.roots, fused.dialect.target, Operands(fused)
    x, flags, counts = root.inputs
    row_length = root.attrs["row_length"]
    # The shapes are only bounds from here on. Rows past `length` write nothing, and read no count.
    operands.define(length=x.size, row_length=row_length)
    width = _CPU_WIDTH if target.is_cpu else _GPU_WIDTH
    assert row_length % width == 0 or counts.size == 1
    values = {"x": x, "flags": flags, "counts": counts, "result": operands.result(), "width": width}
    values |= {"Element": operands.stored_type(x.dtype), "vectors": -(-x.size // width)}
    if target.is_cpu:
        return operands.kernel("cpu_compact", "body", counts.size, 1, **values, block=_CPU_BLOCK)
    team, share = min(_LARGEST_TEAM, target.max_work_group), _GPU_VECTORS * width
    while 2 * team * share * x.dtype.itemsize > target.local_memory:
        team //= 2
    return operands.kernel("gpu_compact", "body", counts.size, team, **values, share=share)
