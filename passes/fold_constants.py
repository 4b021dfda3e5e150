from fusecl.ir import build
from fusecl.ir.graph import Graph, Node
from fusecl.ir.interpreter import evaluate
from fusecl.ir.primitives import Kind, kind_of


def fold_constants(graph: Graph) -> Graph:
    """Compute now what depends on constants alone, unless the result is larger than what it is made of."""

    def fold(_: Node, node: Node) -> Node:
        if node.op == "reorder" or not node.inputs or any(operand.op != "constant" for operand in node.inputs):
            return node
        if kind_of(node) is Kind.CONTROL or node.size > sum(operand.size for operand in node.inputs):
            return node
        with build.at(node.source):
            return build.constant(evaluate(node, [operand.attrs["value"] for operand in node.inputs]))

    return graph.rewrite(fold)
