"""Chooses how to sort."""

from fusecl.codegen.kernels.kernel import Fused, Kernel
from fusecl.codegen.kernels.sort.merge_sort import cpu_merge_sort, gpu_merge_sort
from fusecl.codegen.kernels.sort.radix_sort import radix_sort
from fusecl.codegen.kernels.sort.sorting import Scratch, Sorting

_SHORTEST_RADIX_SORT = 2**15
"""For keys of one byte. A further byte costs as much as 1.5 merges, and each merge doubles the length."""


def sort_kernels(fused: Fused, scratch: Scratch) -> list[Kernel]:
    sorting = Sorting(fused, scratch)
    if sorting.target.is_cpu:
        return list(cpu_merge_sort(sorting))
    is_long = sorting.length >= _SHORTEST_RADIX_SORT << 3 * (len(sorting.keys.shifts) - 1) // 2
    return list(radix_sort(sorting) if is_long else gpu_merge_sort(sorting))
