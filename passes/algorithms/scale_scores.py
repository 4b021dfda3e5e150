"""Scaled queries or keys would take a kernel each on a GPU. Their scores are scaled for nothing."""

from collections.abc import Iterable

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node
from fusecl.ir.primitives import Kind, kind_of

_LEAST_SCALE = 2**-8


def scale_scores(graph: Graph, scores: Iterable[Node]) -> Graph:
    """Move constant factors from the operands of the products that `scores` follow from, to the results."""
    pending = set(scores)
    for node in reversed(graph.nodes):
        if node in pending and kind_of(node) is Kind.ELEMENTWISE:
            pending.update(x for x in node.inputs if x.shape == node.shape)

    def move(original: Node, node: Node) -> Node:
        if original not in pending or node.op != "matmul" or node.dtype not in (np.float32, np.float64):
            return node
        with build.at(node.source):
            (a, first), (b, second) = map(_unscaled, node.inputs)
            if first == second == 1:
                return node
            return build.make(
                "multiply", node.with_inputs([a, b]), build.constant(first * second, node.dtype)
            )

    return graph.rewrite(move)


def _unscaled(x: Node) -> tuple[Node, float]:
    if kind_of(x) is Kind.VIEW:
        base, scale = _unscaled(x.inputs[0])
        return x.with_inputs([base]), scale
    if x.op in ("multiply", "divide"):
        for base, factor in (x.inputs, *[x.inputs[::-1]] * (x.op == "multiply")):
            if factor.op == "constant" and factor.size == 1 and base.shape == x.shape:
                value = factor.attrs["value"].item()
                if _LEAST_SCALE <= abs(value) <= 1 / _LEAST_SCALE:
                    return base, value if x.op == "multiply" else 1 / value
    return x, 1
