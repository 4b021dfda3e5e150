"""Where the steps of a parallel loop each walk a row, neighbouring lanes and work-items are a row apart.

If those rows are really columns, as under `vmap(in_axes=1)`, the loop leaves them so. It then needs no
transposed copy, and its workers share cache lines.
"""

from collections.abc import Collection

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node
from fusecl.ir.loop_schedule import Place, schedule_of
from fusecl.ir.primitives.control import passed
from fusecl.ir.target import Target
from fusecl.passes.loops.rewriting import Results, results_of, rewrite_control


def interleave_rows(graph: Graph, target: Target) -> Graph:
    def interleave(node: Node, _: set[int]) -> Results:
        schedule = schedule_of(node)
        has_neighbours = schedule.lanes > 1 or (schedule.place is Place.WORK_ITEM and not target.is_cpu)
        if not (schedule.is_parallel and has_neighbours):
            return results_of(node)
        operands, counters, reduced = passed(node), node.attrs["body"].inputs[:1], dict(schedule.reductions)
        walked = [
            k
            for k, x in enumerate(operands)
            if x.ndim > 1 and k not in reduced and _is_walked(node, k, counters)
        ]
        columns = [k for k in walked if _has_adjacent_rows(operands[k])]
        if not columns:
            return results_of(node)
        turned = columns + [k for k in walked if _is_blank(operands[k]) and k not in columns]
        given = [_turn(x) if k in turned else x for k, x in enumerate(operands)]
        results = results_of(_with_turned(node, given, turned))
        return {k: _turn_back(x) if k in turned else x for k, x in results.items()}

    return rewrite_control(graph, interleave)


def _turn(x: Node) -> Node:
    return build.transpose(x, [*range(1, x.ndim), 0])


def _turn_back(x: Node) -> Node:
    return build.transpose(x, [x.ndim - 1, *range(x.ndim - 1)])


def _has_adjacent_rows(x: Node) -> bool:
    return x.op == "view" and x.attrs["region"].steps[0] == (*[0] * (x.inputs[0].ndim - 1), 1)


def _unviewed(x: Node) -> Node:
    return _unviewed(x.inputs[0]) if x.op in ("view", "reshape") else x


def _is_blank(x: Node) -> bool:
    return _unviewed(x).op == "empty" or not _unviewed(x).shape


def _is_next_version(node: Node, versions: Collection[Node]) -> bool:
    if node.op == "result" and node.inputs[0].op == "for":
        return passed(node.inputs[0])[node.attrs["position"]] in versions
    return node.op == "scatter" and node.inputs[0] in versions


def _is_walked(loop: Node, position: int, counters: Collection[Node]) -> bool:
    """Whether an operand is only read and written an element at a time, in the row of one of `counters`."""
    body = loop.attrs["body"]
    versions = {body.inputs[1 + position]}
    for node in body.nodes:
        if _is_next_version(node, versions):
            versions.add(node)
        if versions.isdisjoint(node.inputs):
            continue
        if node.op == "for":
            pairs = list(zip(passed(node), node.attrs["body"].inputs[1:], strict=True))
            inner = [parameter for x, parameter in pairs if _unviewed(x) in counters]
            if not all(_is_walked(node, k, inner) for k, (x, _) in enumerate(pairs) if x in versions):
                return False
            continue
        if node.op not in ("gather", "scatter") or not versions.isdisjoint(node.inputs[1:]):
            return False
        indices = node.inputs[-node.inputs[0].ndim :]
        if _unviewed(indices[0]) not in counters or any(x.size > 1 for x in indices):
            return False
    return all((x in versions) == (k == position) for k, x in enumerate(body.outputs.values()))


def _with_turned(loop: Node, operands: list[Node], turned: Collection[int]) -> Node:
    """The loop for `operands`, of which those at the positions `turned` have their first axis last."""
    body = loop.attrs["body"]
    new, versions = {x: x for x in body.inputs}, set[Node]()
    for k in turned:
        versions.add(old := body.inputs[1 + k])
        new[old] = build.parameter(old.attrs["name"], old.dtype, operands[k].shape)
    for node in body.nodes:
        inputs = [new[x] for x in node.inputs]
        if _is_next_version(node, versions):
            versions.add(node)
        is_affected = node in versions or not versions.isdisjoint(node.inputs)
        with build.at(node.source):
            new[node] = _on_turned(node, inputs, versions) if is_affected else node.with_inputs(inputs)
    body = body.replace(
        inputs=tuple(new[x] for x in body.inputs),
        nodes=tuple(new[x] for x in body.nodes),
        outputs={name: new[x] for name, x in body.outputs.items()},
    )
    return build.make(loop.op, *loop.inputs[:2], *operands, **{**loop.attrs, "body": body})


def _on_turned(node: Node, inputs: list[Node], versions: Collection[Node]) -> Node:
    if node.op == "result":
        return build.make(node.op, *inputs, **node.attrs)
    if node.op == "for":
        turned = [k for k, x in enumerate(passed(node)) if x in versions]
        return _with_turned(node.with_inputs([*inputs[:2], *node.inputs[2:]]), inputs[2:], turned)
    first = len(inputs) - inputs[0].ndim
    return build.make(node.op, *inputs[:first], *inputs[first + 1 :], inputs[first], **node.attrs)
