"""Values that are gathered by their own order are sorted directly, which moves less and gathers nothing."""

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node


def find_sorts(graph: Graph) -> Graph:
    if not any(node.op == "argsort" for node in graph.nodes):
        return graph
    users, results = graph.users(), set(graph.outputs.values())

    def rewrite(original: Node, node: Node) -> Node:
        if not _is_sort(original):
            return node
        # An order that is needed anyway makes the gather the cheaper way.
        if (order := original.inputs[-1]) in results or not all(map(_is_sort, users[order])):
            return node
        with build.at(node.source):
            return build.make("sort", node.inputs[0], **order.attrs)

    return graph.rewrite(rewrite)


def _is_sort(node: Node) -> bool:
    if node.op != "gather":
        return False
    x, *_, order = node.inputs
    return order.op == "argsort" and order.inputs[0] is x and node.shape == x.shape and keeps_rows(node)


def keeps_rows(gather: Node) -> bool:
    """Whether each row of the result comes from the same row of the array."""
    x, *kept, _ = gather.inputs
    is_alike = gather.shape[:-1] == x.shape[:-1]
    return is_alike and all(_counts_along(index, axis - x.ndim, x) for axis, index in enumerate(kept))


def _counts_along(index: Node, axis: int, x: Node) -> bool:
    """Whether `index` is each element's own position on `axis` of `x`, which is counted from the end."""
    if x.shape[axis] == 1:
        return index.size == 1
    if not (index.ndim >= -axis and index.size == index.shape[axis] == x.shape[axis]):
        return False
    if index.op == "constant":
        return np.array_equal(index.attrs["value"].ravel(), np.arange(index.size))
    if index.op != "view" or index.inputs[0].op != "iota":
        return False
    region = index.attrs["region"]
    return (*region.start, *region.steps[axis]) == (0, 1)
