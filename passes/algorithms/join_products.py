"""Layers that read one input, as queries, keys and values do, become one product. A GPU saves launches."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.target import Target

_COLUMN_GRAIN = 8
"""Each part then starts at a whole vector."""


class _Layer(NamedTuple):
    weights: Node
    bias: Node | None
    end: Node


def _layer(product: Node, users: dict[Node, list[Node]]) -> _Layer | None:
    """Only if views follow it, since further arithmetic would lose its place in the product's kernel."""
    weights, bias, end = product.inputs[1], None, product
    if product.attrs or product.dtype.kind != "f" or weights.op != "constant" or weights.ndim != 2:
        return None
    if [x.op for x in users[product]] == ["add"]:
        (end,) = users[product]
        bias = end.inputs[end.inputs[0] is product]
        if bias.op != "constant" or not bias.shape[-1:] == (bias.size,) == product.shape[-1:]:
            return None
    is_viewed = bool(users[end]) and all(kind_of(x) is Kind.VIEW for x in users[end])
    fits = end.shape == product.shape and product.shape[-1] % _COLUMN_GRAIN == 0
    return _Layer(weights, bias, end) if is_viewed and fits else None


def _side_by_side(constants: list[Node]) -> Node:
    return build.constant(np.concatenate([x.attrs["value"].reshape(-1, x.shape[-1]) for x in constants], -1))


def join_products(graph: Graph, target: Target) -> Graph:
    if target.is_cpu:
        return graph
    users, siblings = graph.users(), defaultdict(list)
    for node in graph.nodes:
        if node.op == "matmul" and not node.limits and (layer := _layer(node, users)):
            siblings[node.inputs[0], layer.bias is None].append(layer)
    families = {
        layer.end: (x, layers) for (x, _), layers in siblings.items() if layers[1:] for layer in layers
    }
    current: dict[Node, Node] = {node: node for node in graph.inputs}
    joined: dict[Node, Node] = {}

    def part(end: Node) -> Node:
        x, layers = families[end]
        if layers[0].end not in joined:
            whole = build.make("matmul", current[x], _side_by_side([layer.weights for layer in layers]))
            if biases := [layer.bias for layer in layers if layer.bias]:
                whole = build.make("add", whole, _side_by_side(biases))
            joined[layers[0].end] = whole
        ends = [layer.end for layer in layers]
        start = sum(earlier.shape[-1] for earlier in ends[: ends.index(end)])
        return build.slice_axis(joined[ends[0]], end.ndim - 1, start, end.shape[-1])

    def replace(original: Node, node: Node) -> Node:
        with build.at(node.source):
            current[original] = part(original) if original in families else node
        return current[original]

    return graph.rewrite(replace) if families else graph
