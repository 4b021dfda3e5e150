"""The `.xml` file as layers that name the values they take and give."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from fusecl.importers.errors import ModelError
from fusecl.ir.errors import UnsupportedError

_PRECISIONS = {"fp16": "f16", "fp32": "f32", "fp64": "f64", "bool": "boolean", "bin": "u1"}
"""The element types that ports spell in their own way."""
_BODIES = {"If": ("then_body", "else_body"), "Loop": ("body",), "TensorIterator": ("body",)}
_TEXTS = ("equation",)
"""The attributes in which case and commas are part of the value."""


def parsed(text: bytes) -> Element:
    def refuse_doctype(*_: Any) -> NoReturn:
        raise ModelError("it has a DOCTYPE, which IR files do not, and entities are never expanded")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(text, True)
    except ModelError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise ModelError(f"the file is truncated, or is not XML: {error}") from None
    root = builder.close()
    if root.tag != "net":
        raise ModelError(f"the file is not OpenVINO IR: its root is <{root.tag}>, and not <net>")
    if (version := root.get("version")) != "11":
        raise UnsupportedError(f"IR version {version} is not supported. Save it as version 11 with OpenVINO")
    return root


def required(element: Element, attribute: str) -> str:
    if attribute not in element.attrib:
        raise ModelError(f"a <{element.tag}> element lacks its attribute {attribute!r}")
    return element.attrib[attribute]


def child(element: Element, tag: str) -> Element:
    if (found := element.find(tag)) is None:
        raise ModelError(f"a <{element.tag}> element lacks its <{tag}>")
    return found


def _literal(text: str) -> Any:
    """An attribute as a bool, a number, a list or a word."""
    text = text.strip().lower()
    if "," in text or not text:
        return [_literal(item) for item in text.split(",") if item]
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    if re.fullmatch(r"-?(inf|(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?)", text):
        return float(text)
    return {"true": True, "false": False}.get(text, text)


@dataclass(frozen=True)
class Port:
    """An output of a layer."""

    value: str
    """Its name in the graph."""
    element: Element

    @property
    def names(self) -> list[str]:
        escaped = re.split(r"(?<!\\),", self.element.get("names", ""))
        return [name.replace("\\,", ",") for name in escaped if name]

    @property
    def element_type(self) -> str:
        precision = required(self.element, "precision").lower()
        return _PRECISIONS.get(precision, precision)

    @property
    def shape(self) -> tuple[int | None, ...]:
        extents = [int(dim.text or "") for dim in self.element.findall("dim")]
        return tuple(None if n < 0 else n for n in extents)


class Layer:
    def __init__(self, element: Element) -> None:
        self.element = element
        self.id, self.kind, self.version = (required(element, name) for name in ("id", "type", "version"))
        self.name = element.get("name", "")
        self.label = f"{self.kind} layer {self.name!r}"
        self.outputs = [Port(f"{self.id}:{required(x, 'id')}", x) for x in element.findall("output/port")]
        data = element.find("data")
        self.data = Element("data") if data is None else data

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return {
            name.replace("-", "_"): text if name in _TEXTS else _literal(text)
            for name, text in self.data.items()
        }

    @cached_property
    def bodies(self) -> list["Net"]:
        return [Net(child(self.element, tag)) for tag in _BODIES.get(self.kind, ())]


class Net:
    """The whole model, or the body of a loop or of a branch."""

    def __init__(self, element: Element) -> None:
        self.layers = [Layer(x) for x in element.findall("layers/layer")]
        self.ports = {port.value: port for layer in self.layers for port in layer.outputs}
        self.makers = {port.value: layer for layer in self.layers for port in layer.outputs}
        self._by_id = {layer.id: layer for layer in self.layers}
        if len(self._by_id) < len(self.layers) or len(self.ports) < sum(len(x.outputs) for x in self.layers):
            raise ModelError("two layers or ports have the same id")
        self._sources = _sources(element)

    def of_kind(self, kind: str) -> list[Layer]:
        return [layer for layer in self.layers if layer.kind == kind]

    def inputs(self, layer: Layer) -> list[str]:
        """The values that arrive at its ports."""
        # Ids are numbers.
        ports = sorted(
            (required(x, "id") for x in layer.element.findall("input/port")), key=lambda n: (len(n), n)
        )
        values = [self._sources.get((layer.id, port), "") for port in ports]
        for port, value in zip(ports, values, strict=True):
            if value not in self.ports:
                raise ModelError(f"no edge leads from a layer to port {port} of {layer.label}")
        return values

    def value_at(self, layer_id: str, kind: str) -> str:
        """What a `Parameter` gives, or a `Result` takes."""
        layer = self._by_id.get(layer_id)
        if layer is None or layer.kind != kind:
            raise ModelError(f"there is no {kind} layer with the id {layer_id}")
        values = self.inputs(layer) if kind == "Result" else [port.value for port in layer.outputs]
        if len(values) != 1:
            raise ModelError(f"{layer.label} must have one port, but has {len(values)}")
        return values[0]

    def needed_by(self, values: Iterable[str]) -> dict[Layer, list[str]]:
        """The layers that these values come from, in the file's order, each with its inputs."""
        found: dict[Layer, list[str]] = {}
        pending = list(values)
        while pending:
            if (layer := self.makers[pending.pop()]) not in found:
                found[layer] = self.inputs(layer)
                pending += found[layer]
        return {layer: found[layer] for layer in self.layers if layer in found}


def _sources(element: Element) -> Mapping[tuple[str, str], str]:
    """The value that arrives at each input port."""
    sources: dict[tuple[str, str], str] = {}
    for edge in element.findall("edges/edge"):
        if (target := (required(edge, "to-layer"), required(edge, "to-port"))) in sources:
            raise ModelError(f"two edges lead to port {target[1]} of the layer with id {target[0]}")
        sources[target] = f"{required(edge, 'from-layer')}:{required(edge, 'from-port')}"
    return sources
