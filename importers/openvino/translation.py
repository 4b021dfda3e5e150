"""From layers to steps."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from fusecl.importers.arrays import Tensor, cast, widened
from fusecl.importers.errors import blamed_on
from fusecl.importers.graph import Graph, Step
from fusecl.importers.openvino.branches import branch_step
from fusecl.importers.openvino.document import Layer, Net
from fusecl.importers.openvino.element_types import DTYPES
from fusecl.importers.openvino.layers import find
from fusecl.importers.openvino.loops import loop_step
from fusecl.importers.openvino.weights import Weights


def _run(
    key: tuple[str, str],
    attributes: Mapping[str, Any],
    dtypes: Sequence[np.dtype[Any] | None],
    is_wide: bool,
    *operands: Tensor,
) -> list[Tensor]:
    """Results get the dtypes of their ports, whatever they were computed in."""
    operator = find(*key)
    assert operator
    results = operator([widened(x) for x in operands] if is_wide else operands, attributes)
    return [x if dtype is None else cast(x, dtype) for x, dtype in zip(results, dtypes, strict=False)]


def _run_decoder(decode: Callable[[Tensor], Tensor], octets: Tensor) -> list[Tensor]:
    return [decode(octets)]


def _step(layer: Layer, inputs: list[str], used: Collection[str], is_wide: bool) -> Step:
    operator = find(layer.kind, layer.version)
    assert operator
    # The last outputs, such as the indices of a pooling, may not have to be computed.
    ports = layer.outputs[: 1 + max(k for k, port in enumerate(layer.outputs) if port.value in used)]
    attributes = operator.with_output_count(layer.attributes, len(ports))
    operator.check_call(inputs, attributes)
    dtypes = [DTYPES.get("f32" if is_wide else port.element_type) for port in ports]
    if is_wide and layer.kind == "Convert":
        attributes["destination_type"] = "f32"
    run = functools.partial(_run, (layer.kind, layer.version), attributes, dtypes, is_wide)
    return Step(layer.label, inputs, [port.value for port in ports], run, *operator.static_and_unread(inputs))


def _decompressing(net: Net, needed: Mapping[Layer, list[str]], outputs: Sequence[str]) -> set[Layer]:
    """The float16 layers that only prepare constants for a `Convert`. OpenVINO does not round in them."""
    fixed: set[Layer] = set()
    for layer, inputs in needed.items():
        if layer.kind == "Const" or (inputs and all(net.makers[value] in fixed for value in inputs)):
            fixed.add(layer)
    rounded, found = {net.makers[value] for value in outputs}, set()
    for layer, inputs in reversed(list(needed.items())):
        is_half = all(port.element_type == "f16" for port in layer.outputs)
        if is_half and layer in fixed and layer not in rounded:
            found.add(layer)
        elif layer.kind != "Convert":
            rounded.update(net.makers[value] for value in inputs)
    return found


def graph_of(
    net: Net, inputs: Sequence[str], outputs: Sequence[str], weights: Weights, added: Sequence[Step] = ()
) -> Graph:
    """`added` are steps that compute parameters. A parameter that is no input and has none is captured."""
    own = [value for value in outputs if value in net.ports]
    needed = net.needed_by(own)
    used, wide = set(own).union(*needed.values()), _decompressing(net, needed, own)
    constants, steps = {}, list(added)
    for layer, operands in needed.items():
        with blamed_on(layer.label):
            if layer.kind == "Const":
                (port,) = layer.outputs
                stored, decode = weights.constant(layer.data)
                constants[name := f"bytes of {port.value}" if decode else port.value] = stored
                if decode:
                    run = functools.partial(_run_decoder, decode)
                    steps.append(Step(layer.label, [name], [port.value], run))
            elif layer.bodies:
                step_of = branch_step if layer.kind == "If" else loop_step
                steps.append(step_of(layer, operands, functools.partial(graph_of, weights=weights)))
            elif layer.kind != "Parameter":
                steps.append(_step(layer, operands, used, layer in wide))
    return Graph(inputs, constants, steps, outputs)
