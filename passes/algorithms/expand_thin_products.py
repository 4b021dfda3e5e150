from fusecl.ir import build
from fusecl.ir.graph import Graph, Node
from fusecl.ir.spans import summed_length

_SMALLEST_TILE = 16


def expand_thin_products(graph: Graph) -> Graph:
    """Write a matmul that would leave its tiles nearly empty as a product and a sum, which fuse freely."""

    def expand(_: Node, node: Node) -> Node:
        if node.op != "matmul":
            return node
        (a, b), (rows, columns) = node.inputs, node.shape[-2:]
        # One row against constant weights is better off with the weights packed.
        one_row = node.size == columns and b.op != "constant"
        if not (one_row or 1 in (columns, a.shape[-1]) or rows * columns <= _SMALLEST_TILE):
            return node
        return as_sum(node)

    return graph.rewrite(expand)


def as_sum(node: Node) -> Node:
    """A matmul as a product and a sum."""
    length = summed_length(node)
    # One mask on the terms does for those on the factors, and ends the loop.
    a, b = (build.broadcast(x.inputs[1], x.shape) if length else x for x in node.inputs)
    with build.at(node.source):
        wide = "float32" if node.dtype == "float16" else node.dtype
        left = build.cast(build.reshape(a, (*a.shape, 1)), wide)
        right = build.cast(build.reshape(b, (*b.shape[:-2], 1, *b.shape[-2:])), wide)
        terms = build.make("multiply", left, right)
        if length or "depth" in node.attrs:
            end = length or build.size(node.attrs["depth"])
            is_term = build.make("less", build.iota(terms.shape, terms.ndim - 2), end)
            terms = build.make("select", is_term, terms, build.constant(0, terms.dtype))
        return build.cast(build.reduce(terms, "add", [terms.ndim - 2]), node.dtype)
