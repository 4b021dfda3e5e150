"""A compaction first counts the flags of each row. Then all rows know where they start, and run at once."""

import functools

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node
from fusecl.ir.target import Target
from fusecl.passes.algorithms.split_reductions import chunks_of

_SHORTEST_CPU_ROW = 16384
_SHORTEST_GPU_ROW = 2048
_MOST_COMPACTED_ROWS = 2048
"""Each row adds up the counts before it. For so few, that costs less than the launches of a scan."""


def split_compactions(graph: Graph, target: Target) -> Graph:
    compacted = {node.inputs[1] for node in graph.nodes if node.op == "compact"}

    @functools.cache
    def counted(flags: Node) -> tuple[Node, int]:
        """The count of each row, and the rows' length."""
        shortest = _SHORTEST_CPU_ROW if target.is_cpu else _SHORTEST_GPU_ROW
        longest = shortest * -(-flags.size // (shortest * _MOST_COMPACTED_ROWS))
        rows = chunks_of(flags, 0, longest, False) if flags.size > longest else flags
        rows = build.reshape(rows, (rows.size // rows.shape[-1], rows.shape[-1]))
        return build.reduce(build.cast(rows, np.int32), "add", [1]), rows.shape[1]

    def split(original: Node, node: Node) -> Node:
        with build.at(node.source):
            if node.op == "compact":
                counts, length = counted(node.inputs[1])
                return build.make("compact_rows", *node.inputs, counts, row_length=length)
            if _counted_flags(original) in compacted:
                counts, _ = counted(node.inputs[0].inputs[0])
                return build.reduce(build.cast(counts, np.int64), "add", [0])
            return node

    return graph.rewrite(split) if compacted else graph


def _counted_flags(node: Node) -> Node | None:
    is_sum = node.op == "reduce" and node.attrs["combine"] == "add" and node.dtype == np.int64
    return node.inputs[0].inputs[0] if is_sum and node.inputs[0].op == "cast" else None
