"""Checks that a graph keeps the rules of the IR."""

from fusecl.ir.errors import Error, InvalidGraphError
from fusecl.ir.graph import Graph, Node, subgraphs
from fusecl.ir.layout import resolve
from fusecl.ir.primitives import PRIMITIVES
from fusecl.ir.primitives.registry import require


def verify(graph: Graph) -> None:
    """Raise `InvalidGraphError` at the first broken rule."""
    defined: set[Node] = set()
    for position, node in enumerate((*graph.inputs, *graph.nodes)):
        try:
            require((node.op == "input") == (position < len(graph.inputs)), "inputs stand apart from nodes")
            require(node not in defined, "a value is defined once")
            require(defined.issuperset(node.inputs), "a value is defined before it is used")
            _verify_node(node)
        except Error as error:
            raise InvalidGraphError(f"{graph.name}: {node} from {node.source}: {error}") from error
        defined.add(node)
    require(defined.issuperset(graph.outputs.values()), f"{graph.name}: every output is defined")
    require({*graph.writes, *graph.checks} <= set(graph.outputs), f"{graph.name}: effects are outputs")
    for name, position in graph.writes.items():
        final, lent = graph.outputs[name], graph.inputs[position]
        require((final.dtype, final.shape) == (lent.dtype, lent.shape), f"{name} keeps its input's type")


def _verify_node(node: Node) -> None:
    require(node.op in PRIMITIVES, "the operation exists")
    inferred = PRIMITIVES[node.op].infer(*node.inputs, **node.attrs)
    require(inferred == (node.dtype, node.shape), f"its type is {inferred}")
    if node.layout:
        resolve(node.layout, node.shape)
    for graph in subgraphs(node).values():
        verify(graph)
