"""Operations that run a subgraph. A subgraph closes over nothing: what it uses is among its inputs."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusecl.ir.graph import Graph, Node, is_literal, subgraphs
from fusecl.ir.interpreter import interpret
from fusecl.ir.primitives.registry import Kind, Layouts, Placement, Type, Value, primitive, require

SEVERAL: Type = (np.dtype("V"), ())
"""The type of a node with several results."""

_control = functools.partial(
    primitive, kind=Kind.CONTROL, placement=Placement.OUTSIDE, layouts=Layouts.PLAIN, cost=0
)


def _types(nodes: Sequence[Node]) -> list[Type]:
    return [(node.dtype, node.shape) for node in nodes]


def result_nodes(node: Node) -> list[Node]:
    """The subgraph's outputs, which give the types of the node's results."""
    if node.op == "callback":
        return list(node.attrs["results"])
    return list(next(iter(subgraphs(node).values())).outputs.values())


class Loop(NamedTuple):
    """The parts of a `for` or a `while` node. A `while` has no bounds and no counter."""

    bounds: tuple[Node, ...]
    initial: tuple[Node, ...]
    captured: tuple[Node, ...]
    """The node's operands, in this order."""
    counters: tuple[Node, ...]
    carries: tuple[Node, ...]
    invariants: tuple[Node, ...]
    """The body's inputs that stand for them."""
    following: tuple[Node, ...]
    """The body's outputs: the carries of the next step."""

    @staticmethod
    def of(node: Node) -> "Loop":
        body, is_counted = node.attrs["body"], int(node.op == "for")

        def cut(nodes: tuple[Node, ...], head: int) -> list[tuple[Node, ...]]:
            end = head + len(body.outputs)
            return [nodes[:head], nodes[head:end], nodes[end:]]

        operands, inputs = cut(node.inputs, 2 * is_counted), cut(body.inputs, is_counted)
        return Loop._make([*operands, *inputs, tuple(body.outputs.values())])


def passed(node: Node) -> tuple[Node, ...]:
    """The operands that the last inputs of a node's subgraphs stand for: not bounds, nor a predicate."""
    return node.inputs[{"for": 2, "cond": 1}.get(node.op, 0) :]


def fixed_steps(node: Node) -> range | None:
    """The counter's values, if `node` is a `for` whose bounds are known when compiling."""
    if node.op != "for" or not all(map(is_literal, node.inputs[:2])):
        return None
    lower, upper = (int(bound.attrs["value"]) for bound in node.inputs[:2])
    return range(lower, upper, node.attrs["step"])


def _run(graph: Graph, *operands: Value) -> list[Value]:
    return list(interpret(graph, operands).values())


def _result_type(node: Node, *, position: int) -> Type:
    return _types(result_nodes(node))[position]


@primitive("result", Kind.OTHER, _result_type, placement=Placement.OUTSIDE, cost=0)
def _result(results: list[Value], *, position: int) -> Value:
    return results[position]


def _loop_type(operands: Sequence[Node], parameters: Sequence[Node], body: Graph) -> Type:
    carried = _types(list(body.outputs.values()))
    require(_types(operands) == _types(parameters), "a loop's operands fit its body")
    require(carried == _types(operands)[: len(carried)], "a loop's body keeps the types it carries")
    return SEVERAL


def _for_type(lower: Node, upper: Node, *operands: Node, body: Graph, step: int, **_: object) -> Type:
    integers = _types([lower, upper, body.inputs[0]])
    require(step and integers == [(np.dtype(np.int64), ())] * 3, "the bounds and the counter come first")
    return _loop_type(operands, body.inputs[1:], body)


@_control("for", infer=_for_type, title="Loop")
def _for(lower: Value, upper: Value, *operands: Value, body: Graph, step: int, **_: object) -> list[Value]:
    """`carried = body(i, *carried, *rest)` for `i` in `range(lower, upper, step)`."""
    carried, rest = list(operands[: len(body.outputs)]), operands[len(body.outputs) :]
    for counter in range(lower, upper, step):
        carried = _run(body, np.array(counter, np.int64), *carried, *rest)
    return carried


def _while_type(*operands: Node, body: Graph, **_: object) -> Type:
    require(_types(operands[:1]) == [(np.dtype(bool), ())] and body.outputs, "the condition comes first")
    return _loop_type(operands, body.inputs, body)


@_control("while", infer=_while_type, title="While")
def _while(*operands: Value, body: Graph, **_: object) -> list[Value]:
    """`carried = body(*carried, *rest)` for as long as `carried[0]` is true."""
    carried, rest = list(operands[: len(body.outputs)]), operands[len(body.outputs) :]
    while carried[0]:
        carried = _run(body, *carried, *rest)
    return carried


def _cond_type(condition: Node, *operands: Node, then: Graph, otherwise: Graph, **_: object) -> Type:
    require(_types([condition]) == [(np.dtype(bool), ())], "the condition is one bool")
    require(_types(operands) == _types(then.inputs) == _types(otherwise.inputs), "operands fit both branches")
    results = [_types(list(branch.outputs.values())) for branch in (then, otherwise)]
    require(results[0] == results[1], "both branches give the same types")
    return SEVERAL


@_control("cond", infer=_cond_type, title="If")
def _cond(condition: Value, *operands: Value, then: Graph, otherwise: Graph, **_: object) -> list[Value]:
    return _run(then if condition else otherwise, *operands)


@primitive("is_cpu", Kind.LEAF, lambda: (np.dtype(bool), ()), cost=0)
def _is_cpu() -> Value:
    """Only the predicate of a `cond` whose sides give the same values. An early pass removes both."""
    return np.array(True)


def _fused_type(*operands: Node, body: Graph, **_: object) -> Type:
    require(_types(operands) == _types(body.inputs), "a kernel's operands fit its body")
    results = _types(list(body.outputs.values()))
    return results[0] if len(results) == 1 else SEVERAL


@primitive("fused", Kind.OTHER, _fused_type, placement=Placement.OUTSIDE, cost=0)
def _fused(*operands: Value, body: Graph, **_: object) -> Value | list[Value]:
    """One kernel. With one output it is that value, and needs no `result` node."""
    results = _run(body, *operands)
    return results[0] if len(results) == 1 else results
