"""`If`, as the shared operator of that name."""

import functools
from collections.abc import Mapping, Sequence

from fusecl.importers.arrays import Tensor
from fusecl.importers.graph import Graph, Step
from fusecl.importers.openvino.document import Layer, child
from fusecl.importers.openvino.port_maps import Translate, check_supplied, inner_value, links, operands_of
from fusecl.importers.operators import control


def _run_branch(branches: Sequence[tuple[Graph, Mapping[str, int]]], *operands: Tensor) -> Sequence[Tensor]:
    first, second = (
        control.Body(graph, {name: operands[k] for name, k in sources.items()}, ())
        for graph, sources in branches
    )
    return control.branch(operands[0], then_branch=first, else_branch=second)


def branch_step(layer: Layer, inputs: list[str], translate: Translate) -> Step:
    branches, static = [], set()
    for net, tag in zip(layer.bodies, ("then_port_map", "else_port_map"), strict=True):
        port_map = child(layer.element, tag)
        graph = translate(net, [], [inner_value(net, x) for x in links(port_map, "output")])
        check_supplied(graph, sources := operands_of(net, port_map), inputs)
        branches.append((graph, sources))
        static |= {inputs[sources[name]] for name in graph.known_first() if name in sources}
    outputs = [port.value for port in layer.outputs]
    return Step(layer.label, inputs, outputs, functools.partial(_run_branch, branches), frozenset(static))
