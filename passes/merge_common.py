from collections.abc import Hashable

from fusecl.ir.graph import Graph, Node

_COMPARED_BYTES = 4096


def merge_common(graph: Graph) -> Graph:
    """Compute equal subexpressions once."""
    first: dict[Hashable, Node] = {}

    def merge(_: Node, node: Node) -> Node:
        if node.op == "empty":
            return node
        if node.op == "constant":
            value = node.attrs["value"]
            # By bytes, so that 0.0 and -0.0 stay apart.
            attrs: Hashable = value.tobytes() if value.nbytes <= _COMPARED_BYTES else id(value)
        else:
            attrs = tuple(node.attrs.items())
        return first.setdefault(
            (node.op, node.inputs, attrs, node.dtype, node.shape, node.layout, node.limits), node
        )

    return graph.rewrite(merge)
