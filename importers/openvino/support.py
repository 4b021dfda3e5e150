"""Finds all that a file needs and that is not implemented, before any weight is read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fusecl.importers.errors import blamed_on, unsupported_operators
from fusecl.importers.openvino.document import Layer, Net, required
from fusecl.importers.openvino.element_types import CODINGS, DTYPES
from fusecl.importers.openvino.layers import find
from fusecl.importers.openvino.loops import unsupported_slices

_UNDECLARED = ("unspecified", "dynamic")


def _lacking_operators(layer: Layer, inputs: Sequence[str]) -> Iterator[str]:
    if layer.kind in ("Parameter", "Const"):
        return
    if layer.bodies:
        yield from unsupported_slices(layer)
    elif (operator := find(layer.kind, layer.version)) is None:
        yield f"{layer.kind} ({layer.version})"
    else:
        lacks = operator.lacks(inputs, (), layer.attributes)
        yield from (f"{layer.kind} layer with {what}" for what in lacks)


def _lacking_types(net: Net, layer: Layer, inputs: Sequence[str], exposed: Sequence[str]) -> Iterator[str]:
    """Types that NumPy lacks serve as constants that go straight to a `Convert`."""
    for port in layer.outputs:
        if layer.kind == "Const":
            element_type, inner_types = required(layer.data, "element_type").lower(), tuple(CODINGS)
        else:
            element_type, inner_types = port.element_type, _UNDECLARED
        if element_type not in DTYPES and (port.value in exposed or element_type not in inner_types):
            yield element_type
    for value in inputs if layer.kind != "Convert" else ():
        if net.makers[value].kind == "Const" and (stored := net.ports[value].element_type) in CODINGS:
            yield stored


def refuse_unsupported(model: Net, ends: Sequence[str]) -> None:
    """`ends` are the model's inputs and outputs."""
    operators, types = defaultdict(list), defaultdict(list)

    def look_at(net: Net, values: Sequence[str], exposed: Sequence[str]) -> None:
        for layer, inputs in net.needed_by(values).items():
            with blamed_on(layer.label):
                for what in set(_lacking_operators(layer, inputs)):
                    operators[what].append(layer.name)
                for element_type in set(_lacking_types(net, layer, inputs, exposed)):
                    types[f"the element type {element_type}"].append(layer.name)
                for body in layer.bodies:
                    look_at(body, [body.value_at(x.id, "Result") for x in body.of_kind("Result")], ())

    look_at(model, ends, ends)
    if operators or types:
        raise unsupported_operators(operators, types)
