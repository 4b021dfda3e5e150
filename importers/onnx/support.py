"""Finds all that a graph needs and that is not implemented, so that one error lists it."""

from collections import defaultdict

import onnx
from onnx import AttributeProto, GraphProto, NodeProto

from fusecl.importers.errors import blamed_on, unsupported_operators
from fusecl.importers.onnx import functions
from fusecl.importers.onnx.nodes import (
    NodeKind,
    Opsets,
    label_of,
    name_of,
    names_dtype,
    operator_for,
    python_value,
)
from fusecl.importers.onnx.tensors import element_lack, inputs_of, type_lack
from fusecl.importers.operators.registry import find


def _lacking_operators(node: NodeProto, kind: NodeKind) -> list[str]:
    operator, schema = kind.operator, kind.schema
    if not operator_for(node, kind) and schema and functions.is_function(schema):
        return []
    if operator is None:
        is_old = find(str(kind), onnx.defs.onnx_opset_version())
        return [f"{kind} in opset {kind.opset}" if is_old else str(kind)]
    limited = operator.limits.attributes
    attributes = {x.name: python_value(x) if x.name in limited else x for x in node.attribute}
    return [f"{kind} with {what}" for what in operator.lacks(node.input, node.output, attributes)]


def refuse_unsupported(graph: GraphProto, opsets: Opsets, is_model: bool) -> None:
    """The inputs and outputs of a model's own graph need types that its caller can give and take."""
    operators: dict[str, list[str]] = defaultdict(list)
    types: dict[str, list[str]] = defaultdict(list)

    def note_type(lack: str | None, name: str) -> None:
        if lack and name not in types[lack]:
            types[lack].append(name)

    def look_at(graph: GraphProto) -> None:
        for sparse in graph.sparse_initializer:
            note_type("a sparse weight", sparse.values.name)
        for tensor in graph.initializer:
            with blamed_on(f"tensor {tensor.name!r}"):
                note_type(element_lack(tensor.data_type), tensor.name)
        for node in graph.node:
            with blamed_on(label_of(node)):
                look_at_node(node)

    def look_at_node(node: NodeProto) -> None:
        kind, name = NodeKind.of(node, opsets), name_of(node)
        for lack in _lacking_operators(node, kind):
            operators[lack].append(name)
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                look_at(attribute.g)
            elif attribute.type == AttributeProto.TENSOR:
                note_type(element_lack(attribute.t.data_type), name)
            elif names_dtype(attribute) and kind.schema:
                note_type(element_lack(attribute.i), name)

    for role, values in [("input", inputs_of(graph)), ("output", graph.output)] if is_model else []:
        for value in values:
            with blamed_on(f"{role} {value.name!r}"):
                note_type(type_lack(value.type, role), value.name)
    look_at(graph)
    if operators or types:
        raise unsupported_operators(operators, types)
