"""Rewrites what leads to attention's scores, so that all of it fits into the kernel of their product."""

from collections.abc import Collection, Iterable

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node
from fusecl.ir.primitives import Kind, kind_of

_LEAST_SCALE = 2**-8


def unfold_scores(graph: Graph, scores: Collection[Node]) -> Graph:
    """Where scores are reshaped to meet a mask, and then back, the mask is reshaped instead."""

    def unfold(original: Node, node: Node) -> Node:
        if original not in scores or not _is_reshape(node):
            return node
        (inner,) = node.inputs
        folded = [x for x in inner.inputs if _is_reshape(x) and x.inputs[0].shape == node.shape]
        if kind_of(inner) is not Kind.ELEMENTWISE or inner.op == "reorder" or not folded:
            return node
        with build.at(inner.source):
            operands = (
                x.inputs[0] if x in folded else build.reshape(build.broadcast(x, inner.shape), node.shape)
                for x in inner.inputs
            )
            return build.make(inner.op, *operands, **inner.attrs)

    return graph.rewrite(unfold)


def _is_reshape(x: Node) -> bool:
    """One that only adds or drops axes of extent 1 is a view."""
    if x.op != "view" or x.size != x.inputs[0].size:
        return x.op == "reshape"
    return bool(x.attrs == build.reshape(x.inputs[0], x.shape).attrs)


def scale_scores(graph: Graph, scores: Iterable[Node]) -> Graph:
    """Moves constant factors from the queries and keys, where each takes a kernel, to their product."""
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
