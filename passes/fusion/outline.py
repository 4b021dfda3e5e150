"""Turns a partition into a graph with one `fused` node for each kernel."""

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node, is_literal
from fusecl.ir.target import Target
from fusecl.passes.fusion.cost import fusion_cost
from fusecl.passes.fusion.group import Group
from fusecl.passes.fusion.hazards import early_reads, may_overwrite
from fusecl.passes.fusion.partition import Partition


def fuse(graph: Graph, target: Target, enabled: bool = True) -> Graph:
    """Group the nodes into kernels. If not `enabled`, each operation gets a kernel to itself.

    A `fused` node's attributes are its `body`, the `reasons` that its outputs have buffers, and the
    positions of the operands that are `overwritable`. If it works `in_place`, it updates operand 0. One that
    stands `alone` shares its launch with no other.
    """
    graph = graph.pruned()
    cost = fusion_cost(graph, target, enabled)
    partition = Partition(graph, target, cost, {}, enabled)
    if early := early_reads(graph, partition):
        partition = Partition(graph, target, cost, early, enabled)

    groups = {group.position: group for group in partition.groups}
    outer = {node: node for node in graph.inputs}
    nodes: list[Node] = []
    for position, node in enumerate(graph.nodes):
        if node in partition.outside:
            outer[node] = node.with_inputs(outer[operand] for operand in node.inputs)
            nodes.append(outer[node])
        elif group := groups.get(position):
            kernel = _kernel(group, outer, partition)
            values = [kernel]
            if len(group.roots) > 1:
                with build.at(node.source):
                    values = [
                        value.with_layout(node.layout).with_limits(root.limits)
                        for value, root in zip(build.results(kernel), group.roots, strict=True)
                    ]
                nodes.append(kernel)
            outer.update(zip(group.roots, values, strict=True))
            nodes += values
    outputs = {name: outer[node] for name, node in graph.outputs.items()}
    return graph.replace(nodes=tuple(nodes), outputs=outputs)


def _parameter(operand: Node) -> Node:
    parameter = build.parameter("operand", operand.dtype, operand.shape)
    return parameter.with_layout(operand.layout).with_limits(operand.limits)


def _kernel(group: Group, outer: dict[Node, Node], partition: Partition) -> Node:
    root = group.roots[0]
    operands = list(group.reads)[::-1]
    inner = {operand: _parameter(operand) for operand in operands}
    parameters = list(inner.values())
    if group.in_place:
        # The base is an operand of its own, so that the planner can give the kernel a copy to update.
        parameters.insert(0, _parameter(root.inputs[0]))
    body: list[Node] = []
    for member in reversed(group.members):
        skipped = int(group.in_place and member is root)
        for operand in member.inputs[skipped:]:
            if operand not in inner and is_literal(operand):
                inner[operand] = operand
                body.append(operand)
        if member not in inner:
            inner[member] = member.with_inputs(
                [*parameters[:skipped], *(inner[x] for x in member.inputs[skipped:])]
            )
            body.append(inner[member])
    outputs = {str(position): inner[node] for position, node in enumerate(group.roots)}
    safe = [
        k + group.in_place for k, operand in enumerate(operands) if may_overwrite(group, operand, partition)
    ]
    with build.at(root.source):
        kernel = build.make(
            "fused",
            *(outer[operand] for operand in (*root.inputs[: group.in_place], *operands)),
            body=Graph("kernel", tuple(parameters), tuple(body), outputs),
            in_place=group.in_place,
            overwritable=tuple(safe),
            reasons=tuple(partition.reasons[node] for node in group.roots),
            **({} if partition.enabled else {"alone": True}),
        )
    return kernel.with_layout(root.layout).with_limits(root.limits) if len(group.roots) == 1 else kernel
