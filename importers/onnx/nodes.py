"""What a node of the file is: its schema, its operator, its name and its attributes."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import onnx
from onnx import AttributeProto, NodeProto
from onnx.defs import OpSchema

from fusecl.importers.declaration import Operator
from fusecl.importers.operators.registry import find

Opsets = Mapping[str, int]
"""The version of each domain."""

DTYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "precision")
_WITHOUT_SCHEMA = ("SimplifiedLayerNormalization",)
"""ONNX Runtime writes these into ONNX's own domain."""
_AHEAD_OF_THEIR_OPSET = {"LayerNormalization": 17}
"""It also writes these into files whose opset does not have them yet."""


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


@dataclasses.dataclass(frozen=True)
class NodeKind:
    """Names a node's schema and operator, which cannot be pickled themselves."""

    domain: str
    op_type: str
    opset: int

    @classmethod
    def of(cls, node: NodeProto, opsets: Opsets) -> "NodeKind":
        domain = _domain(node.domain)
        opset = max(opsets.get(domain, 0), _AHEAD_OF_THEIR_OPSET.get(node.op_type, 0))
        return cls(domain, node.op_type, min(opset, 2**31 - 1))

    def __str__(self) -> str:
        return f"{self.domain}.{self.op_type}".lstrip(".")

    @property
    def schema(self) -> OpSchema | None:
        key = self.op_type, self.opset, self.domain
        return onnx.defs.get_schema(*key) if onnx.defs.has(*key) else None

    @property
    def operator(self) -> Operator | None:
        is_defined = self.domain or self.op_type in _WITHOUT_SCHEMA or self.schema
        return find(str(self), self.opset) if is_defined else None


def operator_for(node: NodeProto, kind: NodeKind) -> Operator | None:
    """One that knows all the node's attributes. Without one, ONNX's own definition may serve."""
    operator = kind.operator
    return None if not operator or operator.unknown_attributes([x.name for x in node.attribute]) else operator


def name_of(node: NodeProto) -> str:
    return node.name or next(iter(node.output), "")


def label_of(node: NodeProto) -> str:
    return f"{node.op_type} node {name_of(node)!r}"


def names_dtype(attribute: AttributeProto) -> bool:
    return attribute.name in DTYPE_ATTRIBUTES and (attribute.i != 0 or attribute.name == "to")


def python_value(attribute: AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.STRINGS:
        return [text.decode() for text in value]
    return value.decode() if attribute.type == AttributeProto.STRING else value
