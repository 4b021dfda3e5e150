from fusecl.ir import build
from fusecl.ir.graph import Graph, Node
from fusecl.ir.interpreter import evaluate
from fusecl.ir.primitives import Kind, kind_of


def fold_constants(graph: Graph) -> Graph:
    """Compute now what depends on constants alone, unless the result is larger than what it is made of."""

    def fold(_: Node, node: Node) -> Node:
        if _has_weights(node) and node.inputs[1].op == "view" and _is_known(node.inputs[1]):
            # Weights that repeat a value would otherwise be packed by a kernel, on every call.
            node = node.with_inputs([node.inputs[0], _computed(node.inputs[1])])
        is_small = node.size <= sum(operand.size for operand in node.inputs)
        return _computed(node) if is_small and _is_known(node) else node

    return graph.rewrite(fold)


def _has_weights(node: Node) -> bool:
    return node.op == "conv" or (node.op == "matmul" and node.inputs[1].ndim == 2)


def _is_known(node: Node) -> bool:
    if node.op in ("reorder", "callback") or not node.inputs or kind_of(node) is Kind.CONTROL:
        return False
    return all(operand.op == "constant" for operand in node.inputs)


def _computed(node: Node) -> Node:
    with build.at(node.source):
        return build.constant(evaluate(node, [operand.attrs["value"] for operand in node.inputs]))
