"""A read of what was just written is that value, and a write that is at once overwritten is dropped."""

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node
from fusecl.passes.loops.accesses import indices_of


def forward_stores(graph: Graph) -> Graph:
    if not any(node.op == "scatter" for node in graph.nodes):
        return graph
    graph = graph.rewrite(lambda _, node: _forwarded(node))
    users, outputs = graph.users(), set(graph.outputs.values())

    def drop_overwritten(original: Node, node: Node) -> Node:
        if node.op != "scatter" or node.attrs["combine"] or not _follows_write(node):
            return node
        is_read = len(users[original.inputs[0]]) > 1 or original.inputs[0] in outputs
        return node if is_read else node.with_inputs([node.inputs[0].inputs[0], *node.inputs[1:]])

    return graph.rewrite(drop_overwritten)


def _follows_write(access: Node) -> bool:
    """Whether the version that it takes comes from a write to the same elements."""
    write = access.inputs[0]
    is_plain = write.op == "scatter" and write.attrs["unique"] and not write.attrs["combine"]
    return is_plain and write.inputs[2:] == indices_of(access)


def _forwarded(node: Node) -> Node:
    if node.op == "gather" and not node.shape and _follows_write(node):
        return node.inputs[0].inputs[1]
    if node.op == "select" and not node.shape:
        condition, *sides = node.inputs
        chosen = [
            x.inputs[k] if x.op == "select" and x.inputs[0] is condition else x
            for k, x in enumerate(sides, 1)
        ]
        with build.at(node.source):
            return node if chosen == sides else build.make("select", condition, *chosen)
    return node
