"""Keeps the caller's arrays, which have no padding, from the kernels that count on padding.

Most kernels test each access to such an array. A product or a loop would do that too often, and a sort or an
atomic addition does not. These get a padded copy.
"""

from collections.abc import Iterator

from fusecl.ir import build
from fusecl.ir.graph import Graph, Limits, Node, unseen_ancestors
from fusecl.ir.plan import Edges
from fusecl.ir.primitives import Kind, Placement, kind_of, placement_of, primitive_of, shown_name


def copy_edges(graph: Graph, edges: Edges) -> Graph:
    arguments = {graph.inputs[k] for k in edges.inputs}

    def protect(_: Node, node: Node) -> Node:
        exposed = [
            k for k in _demanding(node) if not arguments.isdisjoint(_in_same_buffer(node.inputs[k], True))
        ]
        return node.with_inputs(
            _copied(x, x.limits) if k in exposed else x for k, x in enumerate(node.inputs)
        )

    graph = graph.rewrite(protect)
    users, results = graph.users(), list(graph.outputs.values())

    def may_lose_padding(result: Node, lengths: Limits) -> bool:
        for x in _in_same_buffer(result, False):
            is_shared = len(users[x]) + results.count(x) > 1
            if (is_shared and x.limits != lengths) or any(
                x in map(y.inputs.__getitem__, _demanding(y)) for y in users[x]
            ):
                return False
            if x.op == "result" or (placement_of(x) is Placement.OWN_KERNEL and not _is_plain_write(x)):
                return False
        return True

    outputs = dict(graph.outputs)
    for name, (_, lengths) in edges.outputs.items():
        if not may_lose_padding(outputs[name], lengths):
            outputs[name] = _copied(outputs[name], lengths)
    nodes = (*graph.nodes, *unseen_ancestors(outputs.values(), {*graph.inputs, *graph.nodes}))
    return graph.replace(nodes=nodes, outputs=outputs)


def _is_plain_write(node: Node) -> bool:
    return shown_name(node) == "accumulate" or (node.op == "scatter" and not node.attrs["combine"])


def _demanding(node: Node) -> range:
    """The positions of the operands that have to be padded."""
    if placement_of(node) is Placement.TEMPLATE or kind_of(node) is Kind.CONTROL or node.op == "callback":
        return range(len(node.inputs))
    if node.op == "attend":
        return range(1, 2)
    return range(int(node.op == "scatter" and not _is_plain_write(node)))


def _in_same_buffer(node: Node, through_views: bool) -> Iterator[Node]:
    """The node, and the earlier ones whose memory it may use."""
    yield node
    while (
        primitive_of(node).aliases
        or primitive_of(node).overwrites is not None
        or (through_views and node.op == "view")
    ):
        yield (node := node.inputs[0])


def _copied(x: Node, limits: Limits | None) -> Node:
    with build.at(x.source):
        if x.dtype.kind == "c":
            return build.make(
                "pairs", _copied(build.make("pairs", x), limits and (*limits, None))
            ).with_limits(limits)
        return build.make("copy", x).with_layout(x.layout).with_limits(limits)
