"""Stable sorts of rows. One kernel sorts blocks in fast memory, and each further one merges them in pairs.

Shapes are only bounds in these kernels. Their loops end at `rows` and `length`.
"""

from collections.abc import Callable, Iterator

import numpy as np

from fusecl.codegen.c.dialect import INT, LONG, vector_name
from fusecl.codegen.c.literals import spelled
from fusecl.codegen.elements.terms import Buffer
from fusecl.codegen.kernels.kernel import Fused, Kernel
from fusecl.codegen.kernels.operands import Operands
from fusecl.codegen.kernels.sort.keys import Keys
from fusecl.codegen.kernels.sort.networks import merging_network, sorting_network
from fusecl.ir.graph import DType

_RUN = 128
"""The most elements that a CPU sorts in registers."""
_RUN_VECTORS = 8
_CPU_BLOCK_BYTES = 2**18
"""Two blocks stay in a core's own cache."""
_MERGED_BY_CPU_ITEM = 2**14

_LARGEST_TEAM = 256
_LARGEST_SHARE = 15
"""A member's share is odd, so that neighbours start in different banks of local memory."""
_SHARE_BYTES = 96
_PROBES = 16
"""How many ways a team splits the range in each round of a search."""

Scratch = Callable[[int, int], int]
"""`scratch(number, nbytes)` gives the slot of a buffer that lives for these kernels only."""


def sort_kernels(fused: Fused, scratch: Scratch) -> list[Kernel]:
    sort = _Sort(fused, scratch)
    return list(sort.on_cpu() if fused.dialect.target.is_cpu else sort.on_gpu())


class _Sort:
    def __init__(self, fused: Fused, scratch: Scratch) -> None:
        (root,), self._fused, self._scratch = fused.roots, fused, scratch
        (self._x,), self._gives_order = root.inputs, root.op == "argsort"
        self._length, self._rows = root.shape[-1], root.size // root.shape[-1]
        self._dialect, self._target = fused.dialect, fused.dialect.target

    def _buffer(self, number: int, dtype: DType, size: int) -> Buffer:
        return Buffer(self._scratch(number, size * dtype.itemsize), dtype, size)

    def _operands(self, **sizes: int) -> Operands:
        operands = Operands(self._fused)
        operands.define(rows=self._rows, length=self._length, **sizes)
        return operands

    def on_cpu(self) -> Iterator[Kernel]:
        """Networks are not stable, so an order's keys end in the position, and equal values are put right."""
        keys, length, rows, target = (
            Keys(self._dialect, self._x.dtype),
            self._length,
            self._rows,
            self._target,
        )
        word = LONG if self._gives_order else keys.dtype
        words = 2 if self._gives_order and (keys.dtype == LONG or length > np.iinfo(INT).max) else 1
        vectors = _RUN_VECTORS if words == 1 else _RUN_VECTORS // 2
        run = max(4, min(_RUN, vectors * target.lanes(word), _power_above(length)))
        width = min(target.lanes(word), run // 2)
        pitch = -(-length // run) * run
        for_each_core = max(_MERGED_BY_CPU_ITEM, _power_above(rows * pitch // target.busy_items))
        block = min(pitch, for_each_core, _CPU_BLOCK_BYTES // (words * word.itemsize))
        blocks, chunk = -(-pitch // block), min(block, _MERGED_BY_CPU_ITEM)
        items = min(rows * blocks, 2 * target.busy_items, -(-rows * pitch // chunk))
        items = min(items, -(-rows * pitch // _MERGED_BY_CPU_ITEM))
        # A merge reads whole runs, so it may look that far past the end.
        room, plane = block + run, rows * pitch + run
        values = {"x": self._x, "keys": keys, "gives_order": self._gives_order, "word": word, "words": words}
        values |= {"run": run, "width": width, "pitch": pitch, "block": block, "blocks": blocks}
        values |= {"sorting": sorting_network(run // width, width), "room": room, "plane": plane}
        values |= {"merging": merging_network(run // width, width), "items": items, "chunk": chunk}

        passes = (blocks - 1).bit_length()
        merged = [self._buffer(number, word, words * plane) for number in range(min(passes, 2))]
        workspace = self._buffer(2, word, items * 2 * words * room)
        buffers = {"workspace": workspace, "to": merged[0] if passes else None}
        yield self._operands().kernel("cpu_sort", "sort_blocks", items, 1, **values, **buffers)
        for number in range(passes):
            buffers = {
                "source": merged[number % 2],
                "to": merged[1 - number % 2] if number + 1 < passes else None,
            }
            operands, chunks = self._operands(span=block << number), rows * -(-pitch // chunk)
            yield operands.kernel("cpu_sort", "merge_blocks", chunks, 1, **values, **buffers)
        if passes and keys.ties and not self._gives_order:
            yield self._operands().kernel("cpu_sort", "settle_rows", rows, 1, **values)

    def on_gpu(self) -> Iterator[Kernel]:
        """Every step is stable. An element is a value, and for an order also its position."""
        dtype, length, rows = self._dialect.computed(self._x.dtype), self._length, self._rows
        dtype = INT if dtype.itemsize < INT.itemsize else dtype
        fields = [dtype, *[self._fused.emitter().memory.index_dtype] * self._gives_order]
        team, share = self._team_and_share(sum(field.itemsize for field in fields))
        # Short rows lie side by side in a tile, each with as few members as can hold it.
        members = min(team, _power_above(-(-length // share)))
        share = min(share, -(-length // members) | 1)
        tiles = -(-length // (members * share))
        last = spelled(dtype.type(np.nan if dtype.kind == "f" else np.iinfo(dtype).max))
        values = {"x": self._x, "types": list(map(vector_name, fields)), "last": last, "probes": _PROBES}
        values |= {"share": share, "members": members, "tiles": tiles}

        passes = (tiles - 1).bit_length()
        merged = [
            [self._buffer(2 * number + k, field, rows * length) for k, field in enumerate(fields)]
            for number in range(min(passes, 2))
        ]
        groups = -(-rows // (team // members)) * tiles
        yield self._operands().kernel(
            "gpu_sort", "sort_tiles", groups, team, **values, to=passes and merged[0]
        )
        for number in range(passes):
            buffers = {"source": merged[number % 2], "to": number + 1 < passes and merged[1 - number % 2]}
            operands = self._operands(run_tiles=1 << number)
            yield operands.kernel("gpu_sort", "merge_tiles", groups, team, **values, **buffers)

    def _team_and_share(self, element_bytes: int) -> tuple[int, int]:
        team = min(_LARGEST_TEAM, self._target.max_work_group)
        share = min(_LARGEST_SHARE, _SHARE_BYTES // element_bytes - 1 | 1)
        while team > 1 and (team * share + _PROBES) * element_bytes > self._target.local_memory:
            team //= 2
        return team, share


def _power_above(n: int) -> int:
    """The least power of two that is at least `n`."""
    return 1 << max(n - 1, 0).bit_length()
