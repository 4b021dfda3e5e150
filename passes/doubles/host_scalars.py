"""Leaves to the host the float64 arithmetic that depends on by-value scalars alone."""

from collections.abc import Mapping

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node, is_literal, subgraphs
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.primitives.control import passed, result_nodes
from fusecl.ir.surgery import applied, numbered
from fusecl.passes.doubles.emulate import BITS, DOUBLE, is_double
from fusecl.passes.fold_constants import fold_constants


def hoist_scalars(graph: Graph) -> tuple[Graph, Graph]:
    """The graph with more by-value inputs at the end, and the graph that gives them from the first ones."""
    scalars = [x for x in graph.inputs if x.attrs["by_value"]]
    graph, parameters = _hoisted(graph, {x: x for x in scalars})
    host = Graph.of("host", scalars, numbered(map(_sent, parameters)))
    return graph.replace(inputs=(*graph.inputs, *parameters.values())), host


def _sent(value: Node) -> Node:
    """Kernels would take a float64 argument as a float."""
    return build.make("bitcast", value, dtype=BITS) if value.dtype == DOUBLE else value


def _received(parameter: Node, value: Node) -> Node:
    return build.make("bitcast", parameter, dtype=DOUBLE) if value.dtype == DOUBLE else parameter


def _parameter(value: Node, by_value: bool) -> Node:
    return build.parameter("from_host", _sent(value).dtype, (), by_value)


def _hoisted(
    graph: Graph, known: Mapping[Node, Node], is_body: bool = False
) -> tuple[Graph, dict[Node, Node]]:
    """`known` maps inputs to the host's nodes. The result maps the host's nodes to the inputs to add."""
    on_host, parameters = dict(known), dict[Node, Node]()

    def fetched(value: Node) -> Node:
        return _received(parameters.setdefault(value, _parameter(value, not is_body)), value)

    def replacement(original: Node, node: Node) -> Node:
        if is_literal(node):
            on_host[original] = node
        elif kind_of(node) is Kind.CONTROL:
            bodies, values = _hoisted_bodies(original, on_host)
            extra = (parameters.setdefault(value, _parameter(value, not is_body)) for value in values)
            return node.with_inputs([*map(exact, node.inputs), *extra]).with_attrs(**bodies)
        elif (
            node.op != "callback"
            and node.inputs
            and not node.shape
            and all(x in on_host for x in original.inputs)
        ):
            on_host[original] = applied(node, [on_host[x] for x in original.inputs])
            # A kernel's argument is rounded to float32 as it is set, which is quicker.
            if node.op == "cast" and node.dtype == np.float32 and node.inputs[0] in known and not is_body:
                return node
            if any(map(is_double, (node, *node.inputs))):
                return fetched(on_host[original])
        return node.with_inputs(map(exact, node.inputs))

    def exact(x: Node) -> Node:
        return fetched(known[x]) if x in known and x.dtype == DOUBLE else x

    graph = fold_constants(graph).rewrite(replacement)
    outputs = {name: exact(x) for name, x in graph.outputs.items()}
    nodes = Graph.of(graph.name, (*graph.inputs, *parameters.values()), outputs).nodes
    used = {*outputs.values(), *(x for node in nodes for x in node.inputs)}
    return graph.replace(nodes=nodes, outputs=outputs), {k: x for k, x in parameters.items() if x in used}


def _hoisted_bodies(node: Node, on_host: Mapping[Node, Node]) -> tuple[dict[str, Graph], list[Node]]:
    """The node's subgraphs, and the host's nodes that they take as their last inputs."""
    fixed = passed(node)[0 if node.op == "cond" else len(result_nodes(node)) :]
    hoisted = {}
    for role, body in subgraphs(node).items():
        pairs = zip(reversed(body.inputs), reversed(fixed), strict=False)
        hoisted[role] = _hoisted(
            body, {inner: on_host[x] for inner, x in pairs if x in on_host}, is_body=True
        )
    values = list({value: None for _, parameters in hoisted.values() for value in parameters})
    bodies = {
        role: body.replace(inputs=(*body.inputs, *(own.get(x) or _parameter(x, False) for x in values)))
        for role, (body, own) in hoisted.items()
    }
    return bodies, values
