"""Finds all that a file needs and that is not implemented, before any weight is read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fusecl.importers.errors import blamed_on, unsupported_operators
from fusecl.importers.openvino import bodies
from fusecl.importers.openvino.document import Layer, Net, required
from fusecl.importers.openvino.element_types import CODINGS, DTYPES
from fusecl.importers.openvino.layers import find

_UNDECLARED = ("unspecified", "dynamic")


def _lacking_form(layer: Layer) -> Iterator[str]:
    if layer.kind in ("Parameter", "Const"):
        return
    if layer.kind in bodies.TAGS:
        yield from bodies.unsupported_slices(layer)
    elif (form := find(layer.kind, layer.version)) is None:
        yield f"{layer.kind} ({layer.version})"
    else:
        yield from (f"{layer.kind} layer with {what}" for what in form.refusals(layer.attributes))


def _lacking_types(net: Net, layer: Layer, inputs: Sequence[str], exposed: Sequence[str]) -> Iterator[str]:
    """Types that NumPy lacks serve as constants that go straight to a `Convert`."""
    for port in layer.outputs:
        is_inner = port.value not in exposed
        if layer.kind == "Const":
            element_type, others = required(layer.data, "element_type").lower(), tuple(CODINGS)
        else:
            element_type, others = port.element_type, _UNDECLARED
        if element_type not in DTYPES and not (is_inner and element_type in others):
            yield f"the element type {element_type}"
    for value in inputs if layer.kind != "Convert" else ():
        if net.makers[value].kind == "Const" and (stored := net.ports[value].element_type) in CODINGS:
            yield f"the element type {stored}"


def _lacks(net: Net, values: Sequence[str], exposed: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each with the name of its layer. The `exposed` values are the model's inputs and outputs."""
    for layer, inputs in net.needed_by(values).items():
        with blamed_on(layer.label):
            for what in dict.fromkeys([*_lacking_form(layer), *_lacking_types(net, layer, inputs, exposed)]):
                yield what, layer.name
            for body in bodies.nets(layer):
                yield from _lacks(body, [body.value_at(x.id, "Result") for x in body.of_kind("Result")], ())


def refuse_unsupported(net: Net, exposed: Sequence[str]) -> None:
    refused = defaultdict(list)
    for what, name in _lacks(net, exposed, exposed):
        refused[what].append(name)
    if refused:
        raise unsupported_operators(refused)
