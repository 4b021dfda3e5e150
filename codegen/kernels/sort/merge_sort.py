"""One kernel sorts blocks of a row in fast memory, and each further one merges what is sorted in pairs."""

from collections.abc import Iterator

import numpy as np

from fusecl.codegen.c.dialect import INT, LONG
from fusecl.codegen.kernels.kernel import Kernel
from fusecl.codegen.kernels.sort.networks import merging_network, sorting_network
from fusecl.codegen.kernels.sort.sorting import Sorting, Tiles
from fusecl.ir.costs import CORE_CACHE_BYTES

_RUN = 128
"""The most elements that a CPU sorts in registers."""
_RUN_VECTORS = 8
_CPU_BLOCK_BYTES = CORE_CACHE_BYTES
"""Two blocks stay in a core's own cache."""
_MERGED_BY_CPU_ITEM = 2**14

_PROBES = 16
"""How many ways a team splits the range in each round of a search."""
_SEARCH_BYTES = 512


def cpu_merge_sort(sorting: Sorting) -> Iterator[Kernel]:
    """Networks are not stable. So an order's keys end in the position, and equal values are put right."""
    keys, length, rows, target = sorting.keys, sorting.length, sorting.rows, sorting.target
    word = LONG if sorting.gives_order else keys.dtype
    words = 2 if sorting.gives_order and (keys.dtype == LONG or length > np.iinfo(INT).max) else 1
    run = max(4, min(_RUN, _RUN_VECTORS // words * target.lanes(word), _power_above(length)))
    width, pitch = min(target.lanes(word), run // 2), -(-length // run) * run
    for_each_core = max(_MERGED_BY_CPU_ITEM, _power_above(rows * pitch // target.busy_items))
    block = min(pitch, for_each_core, _CPU_BLOCK_BYTES // (words * word.itemsize))
    blocks, chunk = -(-pitch // block), min(block, _MERGED_BY_CPU_ITEM)
    items = min(rows * blocks, 2 * target.busy_items, -(-rows * pitch // _MERGED_BY_CPU_ITEM))
    # A merge reads whole runs, so it may look that far past the end.
    room, plane = block + run, rows * pitch + run
    values = {"x": sorting.x, "keys": keys, "gives_order": sorting.gives_order, "word": word, "words": words}
    values |= {"run": run, "width": width, "pitch": pitch, "block": block, "blocks": blocks}
    values |= {"sorting": sorting_network(run // width, width), "room": room, "plane": plane}
    values |= {"merging": merging_network(run // width, width), "items": items, "chunk": chunk}

    merges = (blocks - 1).bit_length()
    results = [*(sorting.buffer(number % 2, word, words * plane) for number in range(merges)), None]
    buffers = {"workspace": sorting.buffer(2, word, items * 2 * words * room), "to": results[0]}
    yield sorting.operands().kernel("cpu_merge_sort", "sort_blocks", items, 1, **values, **buffers)
    for number in range(merges):
        operands, chunks = sorting.operands(span=block << number), rows * -(-pitch // chunk)
        buffers = {"source": results[number], "to": results[number + 1]}
        yield operands.kernel("cpu_merge_sort", "merge_blocks", chunks, 1, **values, **buffers)
    if merges and keys.ties and not sorting.gives_order:
        yield sorting.operands().kernel("cpu_merge_sort", "settle_rows", rows, 1, **values)


def gpu_merge_sort(sorting: Sorting) -> Iterator[Kernel]:
    """Every step is stable."""
    held, length = Tiles(sorting, _SEARCH_BYTES), sorting.length
    # Short rows lie side by side in a tile, each with as few members as can hold it.
    members = min(held.team, _power_above(-(-length // held.share)))
    share = min(held.share, -(-length // members) | 1)
    tiles = -(-length // (members * share))
    groups, merges = -(-sorting.rows // (held.team // members)) * tiles, (tiles - 1).bit_length()
    values = held.values | {"share": share, "members": members, "tiles": tiles, "probes": _PROBES}
    buffers = held.between(1 + merges)
    yield sorting.operands().kernel(
        "gpu_merge_sort", "sort_tiles", groups, held.team, **values, to=buffers[1]
    )
    for number in range(merges):
        values |= {"source": buffers[number + 1], "to": buffers[number + 2]}
        operands = sorting.operands(run_tiles=1 << number)
        yield operands.kernel("gpu_merge_sort", "merge_tiles", groups, held.team, **values)


def _power_above(n: int) -> int:
    """The least power of two that is at least `n`."""
    return 1 << max(n - 1, 0).bit_length()
