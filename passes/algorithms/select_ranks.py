"""If only a few elements of each long sorted row are read, as for a median, they are selected."""

import dataclasses
import itertools

import numpy as np

from fusecl.ir import build
from fusecl.ir.costs import LAUNCH_ELEMENTS
from fusecl.ir.graph import Graph, Node, unseen_ancestors
from fusecl.ir.target import Target
from fusecl.passes.algorithms.find_sorts import keeps_rows
from fusecl.passes.algorithms.radix_select import places_of_ranks

_MOST_RANKS = 8
_SHORTEST_SELECTED_ROW = 2 * LAUNCH_ELEMENTS
_FEWEST_ON_CPU, _FEWEST_ON_GPU = 2**17, 2**23
"""Fewer elements are sorted sooner than a selection's kernels are launched."""


def select_ranks(graph: Graph, target: Target) -> Graph:
    fewest = _FEWEST_ON_CPU if target.is_cpu else _FEWEST_ON_GPU
    for node in graph.nodes:
        # A sort stops at a run-time length, and a selection would go on to its bound.
        if node.op not in ("sort", "argsort") or node.attrs.get("length") or node.size < fewest:
            continue
        if _SHORTEST_SELECTED_ROW <= node.shape[-1] < 2**30 and (read := _ranks_read(graph, node)):
            return select_ranks(_with_selection(graph, node, read, target), target)
    return graph


def _ranks_read(graph: Graph, sort: Node) -> dict[Node, Node] | None:
    """By each user of the sort, the ranks that it reads in each row."""
    read, rows = {}, sort.shape[:-1]
    for user in graph.users()[sort]:
        if user.op == "view":
            at = user.attrs["region"].symbolic()[-1]
            ranks = build.constant(np.arange(at.low, min(at.high, at.low + _MOST_RANKS) + 1), np.int64)
        elif user.op == "gather" and user.ndim == sort.ndim and user.inputs[0] is sort and keeps_rows(user):
            ranks = build.make("maximum", user.inputs[-1], build.size(0))
            ranks = build.make("minimum", ranks, build.size(sort.shape[-1] - 1))
        else:
            return None
        read[user] = build.broadcast(ranks, (*rows, *(ranks.shape[-1:] or [1])))
    is_needed = sort in graph.outputs.values() or sort in unseen_ancestors(read.values(), set())
    return None if is_needed or sum(x.shape[-1] for x in read.values()) > _MOST_RANKS else read


def _with_selection(graph: Graph, sort: Node, read: dict[Node, Node], target: Target) -> Graph:
    (x,), axis, rows = sort.inputs, sort.ndim - 1, sort.size // sort.shape[-1]
    with build.at(sort.source):
        matrix, ranks = build.reshape(x, (rows, x.shape[-1])), build.concatenate(list(read.values()), axis)
        found = places_of_ranks(matrix, build.reshape(ranks, (rows, ranks.shape[-1])), target)
        if sort.op == "sort":
            found = build.make("gather", matrix, build.iota(found.shape, 0), found)
        found, counts = build.reshape(found, ranks.shape), [x.shape[-1] for x in read.values()]
        replacements = {}
        for user, start, count in zip(read, itertools.accumulate([0, *counts]), counts, strict=False):
            replacements[user] = own = build.slice_axis(found, axis, start, count)
            if region := user.attrs.get("region"):
                corner = (*region.start[:-1], region.start[-1] - region.symbolic()[-1].low)
                replacements[user] = build.view(own, dataclasses.replace(region, start=corner))
    return graph.rewrite(lambda original, node: replacements.get(original, node))
