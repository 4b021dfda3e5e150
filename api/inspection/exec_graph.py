"""The steps of a planned graph, in the order they run."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from fusecl.ir.graph import Graph, Node, is_literal, subgraphs
from fusecl.ir.layout import name_of
from fusecl.ir.primitives import Kind, Placement, kind_of, primitive_of, shown_name
from fusecl.ir.primitives.control import result_nodes

_PRECEDENCE = (
    "Attention",
    "Conv",
    "MatMul",
    "FFT",
    "Pool",
    "Reduce",
    "Scan",
    "Sort",
    "Compact",
    "Scatter",
    "Gather",
)
"""A kernel with several main operations takes the first of their titles."""


@dataclass(frozen=True)
class ExecNode:
    type: str
    names: tuple[str, ...]
    """Of the arguments and results that it holds."""
    layout: str
    """Of what it produces, as in `TensorDesc.layout`."""
    operations: tuple[str, ...]
    source: str | None


def printable(text: str) -> str:
    """On one line, with what cannot be printed spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def operations_of(node: Node) -> list[Node]:
    nodes = node.attrs["body"].nodes if node.op == "fused" else ()
    return [x for x in nodes if kind_of(x) is not Kind.VIEW and not is_literal(x) and x.op != "empty"]


def step_type(node: Node) -> str:
    """The main operation, with `_Activ` if something nonlinear follows a conv or a matmul."""
    if node.op != "fused":
        return str(primitive_of(node).title)
    primitives = [primitive_of(x) for x in operations_of(node)]
    titled = (primitive for primitive in primitives if primitive.title)
    if main := min(titled, key=lambda primitive: _PRECEDENCE.index(primitive.title), default=None):
        epilogue = primitives[primitives.index(main) + 1 :] if main.placement is Placement.TEMPLATE else []
        return f"{main.title}_Activ" if any(x.is_activation for x in epilogue) else str(main.title)
    if all(x.op == "reorder" for x in operations_of(node)):
        return "Reorder" if primitives else "Copy"
    return "Update" if node.attrs["in_place"] else "Eltwise"


def is_step(node: Node) -> bool:
    return node.op in ("input", "fused", "callback") or kind_of(node) is Kind.CONTROL


def producer(node: Node) -> Node:
    """The step or the constant that a value comes from."""
    while node.inputs and not is_step(node):
        node = node.inputs[0]
    return node


def results_of(graph: Graph) -> dict[str, Node]:
    return {name: node for name, node in graph.outputs.items() if name not in graph.checks}


def step_source(node: Node) -> str | None:
    main = next((x for x in operations_of(node) if primitive_of(x).title), node)
    return str(main.source) if main.source else None


def exec_graph(graph: Graph) -> list[ExecNode]:
    names: dict[Node, list[str]] = defaultdict(list)
    for node in graph.inputs:
        names[node].append(node.attrs["name"])
    for name, node in results_of(graph).items():
        names[producer(node)].append(name)

    def described(node: Node) -> ExecNode:
        made = [node] if node.op == "input" else result_nodes(node)
        stored = made[-1] if node.op == "while" else made[0]  # A while loop's first value is its condition.
        operations = tuple(map(shown_name, operations_of(node)))
        return ExecNode(
            step_type(node), tuple(names[node]), name_of(stored.blocking), operations, step_source(node)
        )

    ends = [
        ExecNode("Output", (name,), name_of(x.blocking), (), None) for name, x in results_of(graph).items()
    ]
    return [*map(described, (*graph.inputs, *steps_of(graph))), *ends]


def steps_of(graph: Graph) -> Iterator[Node]:
    """A loop or a branch is followed by the steps inside it."""
    for node in filter(is_step, graph.nodes):
        yield node
        for body in subgraphs(node).values() if node.op != "fused" else ():
            yield from steps_of(body)
