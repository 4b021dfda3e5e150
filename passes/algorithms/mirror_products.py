"""A matrix times its own transpose is symmetric, so one half is computed and the other copied."""

from fusecl.ir import build
from fusecl.ir.axes import swapped
from fusecl.ir.graph import Graph, Node

_FEWEST_ROWS, _LEAST_DEPTH = 32, 256
"""With less, the copy costs what the half saves."""


def mirror_products(graph: Graph) -> Graph:
    def mirror(_: Node, node: Node) -> Node:
        if node.op != "matmul" or node.attrs or node.dtype.kind != "f" or not _are_transposes(*node.inputs):
            return node
        if node.shape[-1] < _FEWEST_ROWS or node.inputs[0].shape[-1] < _LEAST_DEPTH or node.limits:
            return node
        with build.at(node.source):
            upper, rows, columns = (
                node.with_attrs(upper=True),
                *(build.iota(node.shape, node.ndim - k) for k in (2, 1)),
            )
            return build.make("select", build.make("less_equal", rows, columns), upper, swapped(upper))

    return graph.rewrite(mirror)


def _are_transposes(a: Node, b: Node) -> bool:
    """A view of a view is one view, so equal ones have the same base and region."""
    turned = swapped(a)
    return turned is b or (
        turned.op == b.op == "view" and (turned.inputs, turned.attrs) == (b.inputs, b.attrs)
    )
