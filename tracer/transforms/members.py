"""Runs a loop or a branch for one member of a batch at a time, so that each takes its own way through it."""

from collections.abc import Sequence

import numpy as np

from fusecl.ir import build
from fusecl.ir.batching import Lanes
from fusecl.ir.graph import Graph, Node, is_literal
from fusecl.ir.in_place import body_of
from fusecl.ir.primitives.control import passed, result_nodes
from fusecl.ir.surgery import applied, inline, placeholder
from fusecl.tracer.transforms.algebra import blank_stack, row_of, with_row


def is_over_members(node: Node) -> bool:
    """Whether `each_member` made the node: its body only gathers rows, and scatters rows of results."""
    return bool(node.attrs.get("over_members"))


def each_member(node: Node, size: int, operands: Sequence[Lanes], wanted: Sequence[int]) -> dict[int, Node]:
    """By position, a stack for each of the node's results that is `wanted`."""
    likes = result_nodes(node)
    wanted = range(len(likes)) if is_over_members(node) else wanted
    blanks = {k: blank_stack(size, likes[k]) for k in wanted}
    if not size:
        return blanks
    member, stacks = build.parameter("member", np.int64, ()), list(map(placeholder, blanks.values()))
    given = operands[2 + len(likes) :] if is_over_members(node) else operands
    captured = {x.node: placeholder(x.node) for x in given if not is_literal(x.node)}
    inner = [Lanes(captured.get(x.node, x.node), x.is_batched) for x in given]
    if is_over_members(node):
        written = _nested(node, [*(Lanes(x, True) for x in stacks), *inner], member)
    else:
        results = build.results(applied(node, [_own(x, member) for x in inner]))
        written = [with_row(stack, member, results[k]) for k, stack in zip(wanted, stacks, strict=True)]
    body = body_of("body", [member, *stacks, *captured.values()], written)
    loop = build.make("for", build.size(0), build.size(size), *blanks.values(), *captured, body=body, step=1)
    return dict(zip(wanted, build.results(loop.with_attrs(over_members=True)), strict=True))


def in_turn(graph: Graph, operands: Sequence[Lanes], size: int, carried: int) -> list[Lanes]:
    """The outputs for one member after the other. Operand `carried` is the last output of the one before."""
    *likes, _ = graph.outputs.values()
    blanks, first = [blank_stack(size, x) for x in likes], operands[carried].node
    if size:
        member, stacks = build.parameter("member", np.int64, ()), list(map(placeholder, blanks))
        inner = [Lanes(placeholder(x.node), x.is_batched) for x in operands]
        *rows, last = inline(graph, [_own(x, member) for x in inner])
        written = [with_row(stack, member, row) for stack, row in zip(stacks, rows, strict=True)]
        order = sorted(range(len(operands)), key=lambda k: k != carried)
        body = body_of("body", [member, *stacks, *(inner[k].node for k in order)], [*written, last])
        given = build.size(0), build.size(size), *blanks, *(operands[k].node for k in order)
        *blanks, first = build.results(build.make("for", *given, body=body, step=1))
    return [*(Lanes(x, True) for x in blanks), Lanes(first, False)]


def _own(x: Lanes, member: Node) -> Node:
    return row_of(x.node, member) if x.is_batched else x.node


def _nested(node: Node, operands: Sequence[Lanes], member: Node) -> list[Node]:
    """A loop over the members of an inner batch, which reads and fills the outer batch's stacks itself."""
    body, outer = node.attrs["body"], placeholder(member)
    inputs = [Lanes(body.inputs[0], False), *(Lanes(placeholder(x.node), x.is_batched) for x in operands)]
    value = dict(zip(body.inputs, inputs, strict=True))
    filled: dict[Node, list[Node]] = {}
    for step in body.nodes:
        if is_over_members(step):
            filled[step] = _nested(step, [value[x] for x in passed(step)], outer)
        elif step.op == "result" and step.inputs[0] in filled:
            value[step] = Lanes(filled[step.inputs[0]][step.attrs["position"]], True)
        else:
            value[step] = _addressed(step, [value[x] for x in step.inputs], outer)
    body = body_of("body", [*(x.node for x in inputs), outer], [value[x].node for x in body.outputs.values()])
    given = [*node.inputs[:2], *(x.node for x in operands), member]
    return build.results(build.make("for", *given, **{**node.attrs, "body": body}))


def _addressed(node: Node, operands: Sequence[Lanes], member: Node) -> Lanes:
    """The node for one member. A gather or a scatter reaches into the stack by one more index."""
    if node.op not in ("gather", "scatter") or not operands[0].is_batched:
        return Lanes(applied(node, [_own(x, member) for x in operands]), False)
    rest = [_own(x, member) for x in operands[1:]]
    rest.insert(node.op == "scatter", member)
    return Lanes(build.make(node.op, operands[0].node, *rest, **node.attrs), node.op == "scatter")
