"""If only a few elements at one end of a sorted row are read, most of the row need not be sorted.

The least k elements lie in the k chunks whose minima are least. Chunks keep their order, so ties do too.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusecl.ir import build
from fusecl.ir.costs import LAUNCH_ELEMENTS
from fusecl.ir.graph import Graph, Node
from fusecl.ir.primitives.reduction import identity

_FEWEST_SELECTED_FROM = 2 * LAUNCH_ELEMENTS
"""Fewer elements are sorted sooner than the further kernels are launched."""
_SHORTEST_SELECTED_CHUNK = 16
_LEAST_SAVING = 4
"""The row is at least this many times as long as the chunks that are kept."""


class _End(NamedTuple):
    size: int
    is_top: bool
    chunk: int

    def of(self, rows: Node) -> Node:
        return build.slice_axis(rows, rows.ndim - 1, self.skipped(rows), self.size)

    def skipped(self, rows: Node) -> int:
        return rows.shape[-1] - self.size if self.is_top else 0


def select_ends(graph: Graph) -> Graph:
    sorts = [x for x in graph.nodes if x.op in ("sort", "argsort") and x.size >= _FEWEST_SELECTED_FROM]
    if not sorts:
        return graph
    users, results = graph.users(), set(graph.outputs.values())
    ends = {x: end for x in sorts if x not in results and (end := _read_end(x.shape[-1], users[x]))}

    def rewrite(original: Node, node: Node) -> Node:
        with build.at(node.source):
            if original in ends:
                return _selected(node, ends[original])
            if node.op == "view" and (whole := original.inputs[0]) in ends:
                region = node.attrs["region"]
                start = (*region.start[:-1], region.start[-1] - ends[whole].skipped(whole))
                return build.view(node.inputs[0], dataclasses.replace(region, start=start))
            return node

    return graph.rewrite(rewrite)


def _read_end(length: int, users: Sequence[Node]) -> _End | None:
    if not users or any(user.op != "view" for user in users):
        return None
    read = [user.attrs["region"].symbolic()[-1] for user in users]
    size, is_top = min((max(at.high for at in read) + 1, False), (length - min(at.low for at in read), True))
    # This makes the two sorts, of the chunks and of the elements that are kept, about equally long.
    chunk = max(_SHORTEST_SELECTED_CHUNK, 1 << math.isqrt(length // size).bit_length())
    return _End(size, is_top, chunk) if _LEAST_SAVING * size * chunk <= length else None


def _selected(node: Node, end: _End) -> Node:
    """Padding goes to the far end of the row, where it loses every tie."""
    (x,), (*rows, length) = node.inputs, node.shape
    chunks, combine = -(-length // end.chunk), "maximum" if end.is_top else "minimum"
    missing = chunks * end.chunk - length
    before, keys = missing if end.is_top else 0, comparable(x)
    keys = build.pad(keys, [*[(0, 0)] * len(rows), (before, missing - before)], identity(combine, keys.dtype))
    extremes = build.reduce(build.reshape(keys, (*rows, chunks, end.chunk)), combine, [x.ndim])
    kept = build.make("sort", end.of(build.make("argsort", extremes)))

    def place_of(candidate: Node) -> Node:
        number = _along_rows(kept, _with("right_shift", candidate, end.chunk.bit_length() - 1))
        inside = _with("subtract", _with("bitwise_and", candidate, end.chunk - 1), before)
        return build.make("add", _with("multiply", number, end.chunk), inside)

    places = place_of(build.iota((*rows, end.size * end.chunk), len(rows)))
    candidates = _along_rows(x, places)
    if missing:
        is_padding = _with("less", places, 0) if end.is_top else _with("greater_equal", places, length)
        loser = np.nan if x.dtype.kind == "f" and not end.is_top else identity(combine, x.dtype)
        candidates = build.make("select", is_padding, build.constant(loser, x.dtype), candidates)
    result = end.of(build.make(node.op, candidates))
    return place_of(result) if node.op == "argsort" else result


def comparable(x: Node) -> Node:
    """Integers in the order of the sort, since a minimum of floats would keep a NaN."""
    if x.dtype.kind != "f":
        return x
    bits = build.make("bitcast", x, dtype=np.dtype(f"i{x.dtype.itemsize}"))
    most = np.iinfo(bits.dtype).max
    size = _with("bitwise_and", bits, most)
    signed = build.make("select", _with("less", bits, 0), build.make("negative", size), size)
    return build.make("select", build.make("isnan", x), build.constant(most, bits.dtype), signed)


def _along_rows(x: Node, places: Node) -> Node:
    return build.make("gather", x, *(build.iota(x.shape, axis) for axis in range(x.ndim - 1)), places)


def _with(op: str, x: Node, number: int) -> Node:
    return build.make(op, x, build.constant(number, x.dtype))
