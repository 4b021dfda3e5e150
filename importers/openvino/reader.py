"""From an IR file to a model, whose inputs and outputs have the file's names."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fusecl.importers.errors import ModelError, blamed_on, unknown_tensor
from fusecl.importers.files import read_description
from fusecl.importers.inputs import TensorInfo
from fusecl.importers.model import Model
from fusecl.importers.openvino.document import Layer, Net, Port, parsed
from fusecl.importers.openvino.element_types import DTYPES
from fusecl.importers.openvino.support import refuse_unsupported
from fusecl.importers.openvino.translation import graph_of
from fusecl.importers.openvino.weights import Weights
from fusecl.ir.errors import ArgumentError

Named = list[tuple[str, str]]
"""The user's name for each value, and the graph's."""


def _name(port: Port, preferred: str, default: str) -> str:
    """A value may have several names, or none."""
    return preferred if preferred in port.names else next(iter(port.names), default)


def _input(net: Net, parameter: Layer) -> tuple[str, str]:
    value = net.value_at(parameter.id, "Parameter")
    return _name(net.ports[value], parameter.name, parameter.name), value


def _output(net: Net, result: Layer) -> tuple[str, str]:
    value = net.value_at(result.id, "Result")
    preferred = result.element.get("output_names", net.makers[value].name)
    return _name(net.ports[value], preferred, result.name), value


def _chosen(net: Net, names: Sequence[str]) -> Named:
    """A tensor's own name comes before a layer's."""
    of_ports, of_layers = defaultdict(set), defaultdict(set)
    for layer in net.layers:
        for k, port in enumerate(layer.outputs):
            of_layers[f"{layer.name}:{k}"].add(port.value)
            for name in port.names:
                of_ports[name].add(port.value)
        if layer.outputs:
            of_layers[layer.name].add(layer.outputs[0].value)
        elif layer.kind == "Result" and layer.name in names:
            of_layers[layer.name].add(net.value_at(layer.id, "Result"))
    known = of_layers | of_ports
    if unknown := [name for name in names if name not in known]:
        raise unknown_tensor(unknown[0], known, [_output(net, x)[0] for x in net.of_kind("Result")])
    if shared := [name for name in names if len(known[name]) > 1]:
        raise ArgumentError(f"several tensors or layers are named {shared[0]!r}")
    return [(name, known[name].pop()) for name in dict.fromkeys(names)]


def _infos(net: Net, named: Named, role: str) -> list[TensorInfo]:
    if len(dict(named)) < len(named):
        raise ModelError(f"two {role} have the same name. Name them apart before saving the model")
    infos = []
    for name, value in named:
        layer, port = net.makers[value], net.ports[value]
        has_rank = layer.kind != "Parameter" or layer.data.get("shape") != "..."
        with blamed_on(layer.label):
            infos.append(TensorInfo(name, DTYPES[port.element_type], port.shape if has_rank else None))
    return infos


def read(path: Path, outputs: Sequence[str] | None = None) -> Model:
    """`outputs` names any tensors or layers. What they do not need is left out, inputs included."""
    root = parsed(b"".join(read_description(path)))
    net, weights = Net(root), Weights(path)
    results = [_output(net, x) for x in net.of_kind("Result")] if outputs is None else _chosen(net, outputs)
    values = [value for _, value in results]
    needed = net.needed_by(values)
    inputs = [_input(net, x) for x in net.of_kind("Parameter") if outputs is None or x in needed]
    refuse_unsupported(net, [value for _, value in inputs + results])
    graph = graph_of(net, [value for _, value in inputs], values, weights)
    weights.warn_if_too_long(root)
    return Model(path.stem, _infos(net, inputs, "inputs"), _infos(net, results, "outputs"), graph)
