"""A softmax between two matmuls becomes `attend`, whose kernel never stores the scores."""

import math

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node, is_literal
from fusecl.ir.region import Region
from fusecl.ir.target import Target
from fusecl.passes.algorithms.attention_scores import scale_scores, unfold_scores
from fusecl.passes.fusion.cost import fusion_cost

_FEWEST_KEYS = 32
_FEWEST_ROWS = 16
_DEEPEST = 128
"""A query stays in registers, or in local memory."""
_MOST_COLUMNS = 512


def find_attention(graph: Graph, target: Target) -> Graph:
    if not (found := _candidates(graph)):
        return graph
    for prepare in [unfold_scores] if target.is_cpu else [unfold_scores, scale_scores]:
        graph = prepare(graph, {attend.inputs[0] for attend in found.values()})
        found = _candidates(graph)
    while found:
        rewritten, made = _rewritten(graph, found)
        # It pays only if nothing else needs the scores, so that they follow their matmul into the kernel.
        anchors = fusion_cost(rewritten, target, enabled=True).anchors
        kept = {node: attend for node, attend in found.items() if _suits(anchors.get(made[node]), attend)}
        if len(kept) == len(found):
            return rewritten
        found = kept
    return graph


def _candidates(graph: Graph) -> dict[Node, Node]:
    return {node: attend for node in graph.nodes if node.op == "matmul" and (attend := _attend(node))}


def _rewritten(graph: Graph, found: dict[Node, Node]) -> tuple[Graph, dict[Node, Node]]:
    current: dict[Node, Node] = {node: node for node in graph.inputs}

    def replace(original: Node, node: Node) -> Node:
        attend = found.get(original)
        current[original] = _on(attend, *(current[x] for x in attend.inputs)) if attend else node
        return current[original]

    return graph.rewrite(replace), current


def _on(attend: Node, scores: Node, values: Node, is_key: Node | None = None) -> Node:
    """Keys in the padding get no weight."""
    if is_key:
        with build.at(attend.source):
            scores = build.make("select", is_key, scores, build.constant(-math.inf, scores.dtype))
    return attend.with_inputs([scores, values])


def _suits(scores: Node | None, attend: Node) -> bool:
    if scores is None or scores.op != "matmul":
        return False
    return scores.dtype == attend.dtype and scores.inputs[0].shape[-1] <= _DEEPEST


def _attend(product: Node) -> Node | None:
    """Matches `exp(scores - peak) / total`, where `peak` and `total` may each have a floor."""
    weights, values = product.inputs
    if product.dtype.kind != "f" or weights.shape[:-1] != product.shape[:-1]:
        return None
    if (
        weights.shape[-1] < _FEWEST_KEYS
        or weights.shape[-2] < _FEWEST_ROWS
        or values.shape[-1] > _MOST_COLUMNS
    ):
        return None
    mask, depth = None, {key: x for key, x in product.attrs.items() if key == "depth"}
    if depth:
        if weights.op != "select" or weights.inputs[0].op != "less":
            return None
        mask, weights, _ = weights.inputs
    weights = weights.inputs[0] if weights.op == "cast" and product.dtype == "float16" else weights
    if (
        weights.op != "divide"
        or weights.inputs[0].op != "exp"
        or weights.dtype.itemsize > max(4, product.dtype.itemsize)
    ):
        return None
    powers, total = weights.inputs
    if powers.inputs[0].op != "subtract":
        return None
    scores, peak = powers.inputs[0].inputs
    least_peak, least_total = _floor(peak, "maximum", scores, mask), _floor(total, "add", powers, mask)
    if least_peak is None or least_total is None or scores.shape != weights.shape:
        return None
    with build.at(product.source):
        attend = build.make("attend", scores, values, least_peak=least_peak, least_total=least_total, **depth)
        return attend if mask is None else attend.with_inputs([scores, values, mask])


def _floor(node: Node, combine: str, terms: Node, mask: Node | None) -> float | None:
    """If `node` is `maximum(reduction, floor)` over each row of `terms`, with the axis kept: that floor."""
    floor, kept = -math.inf, (*terms.shape[:-1], 1)
    if node.shape != kept:
        return None
    restores_axis = Region.of_axes(terms.ndim - 1, kept, [*range(terms.ndim - 1), None])
    while node.op != "reduce":
        if node.op == "maximum" and (literal := next(filter(is_literal, node.inputs), None)):
            if math.isnan(literal.attrs["value"]):
                return None
            floor, node = max(floor, float(literal.attrs["value"])), node.inputs[node.inputs[0] is literal]
        elif (node.op == "view" and node.attrs["region"] == restores_axis) or (
            node.op == "cast" and {node.dtype.name, node.inputs[0].dtype.name} == {"float16", "float32"}
        ):
            node = node.inputs[0]
        else:
            return None
    (summed,) = node.inputs
    if summed.op == "select" and summed.inputs[0] is mask:
        summed = summed.inputs[1]
    if summed is not terms and summed.op == "cast" and summed.dtype > terms.dtype:
        summed = summed.inputs[0]
    is_row = node.attrs["axes"] == (terms.ndim - 1,) and node.attrs["combine"] == combine
    return floor if is_row and summed is terms else None
