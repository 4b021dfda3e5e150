"""Results whose derivative is a formula, and not that of the steps which found them."""

from collections.abc import Callable, Sequence
from typing import Any

from fusecl.ir import build
from fusecl.ir.graph import Node
from fusecl.ir.surgery import cut, inline, placeholder
from fusecl.tracer.arrays.array import as_node, wrap
from fusecl.tracer.trace import Trace, current_trace, is_differentiated, operation

Rule = Callable[[int, Sequence[Any], Sequence[Any], Sequence[Any]], Any]
"""`rule(position, results, arguments, tangents)` is the tangent of one result. A tangent of None is zero.

All arrays may have more axes in front than when they were marked. It must not subtract a tangent, for reverse
mode transposes only sums and negations.
"""


def with_derivative(rule: Rule, results: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
    """`results`, which no tangent may reach by another way."""
    if not is_differentiated(current_trace()):
        return list(results)
    operands, count = [as_node(x) for x in (*results, *arguments)], len(results)
    return [
        wrap(build.make("known_derivative", *operands, rule=rule, count=count, position=k))
        for k in range(count)
    ]


def known_tangent(node: Node, tangents: Sequence[Node | None]) -> Node:
    rule, count = node.attrs["rule"], node.attrs["count"]
    # The results are marked in turn, for the sake of higher derivatives.
    results = [build.make(node.op, *node.inputs, **{**node.attrs, "position": k}) for k in range(count)]
    operands, trace = [*results, *node.inputs[count:], *tangents[count:]], Trace(current_trace())
    inputs = [x and trace.add_input(placeholder(x)) for x in operands]
    with trace.activated(), operation(), build.at(node.source):
        arrays, end = [x and wrap(x) for x in inputs], len(node.inputs)
        tangent = as_node(rule(node.attrs["position"], arrays[:count], arrays[count:end], arrays[end:]))
    graph = cut("tangent", list(filter(None, inputs)), [tangent])
    return inline(graph, list(filter(None, operands)))[0]
