"""How the ports of a layer lead to the parameters and results of its body."""

from collections.abc import Callable, Mapping, Sequence
from xml.etree.ElementTree import Element

from fusecl.importers.errors import ModelError
from fusecl.importers.graph import Graph
from fusecl.importers.openvino.document import Net, required

Translate = Callable[..., Graph]
"""Makes the graph of a body from its inputs and outputs."""


def links(port_map: Element, tag: str) -> list[Element]:
    """The entries that lead to a port of the layer, in the order of those ports."""
    found = [(int(required(x, "external_port_id")), x) for x in port_map.findall(tag)]
    return [x for port, x in sorted(found, key=lambda pair: pair[0]) if port >= 0]


def inner_value(net: Net, link: Element) -> str:
    return net.value_at(required(link, "internal_layer_id"), "Parameter" if link.tag == "input" else "Result")


def operands_of(net: Net, port_map: Element) -> dict[str, int]:
    """Which operand each parameter of a body gets."""
    return {inner_value(net, x): int(required(x, "external_port_id")) for x in links(port_map, "input")}


def check_supplied(graph: Graph, supplied: Mapping[str, int], inputs: Sequence[str]) -> None:
    if any(name not in supplied for name in graph.captured):
        raise ModelError("its port map leaves a parameter of its body without a value")
    if any(k >= len(inputs) for k in supplied.values()):
        raise ModelError(f"its port map names more than its {len(inputs)} inputs")
