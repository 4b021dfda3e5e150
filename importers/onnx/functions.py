"""Operators that ONNX defines in terms of others."""

from collections.abc import Iterable, Mapping, Sequence

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto
from onnx.defs import OpSchema

from fusecl.importers.arrays import Tensor
from fusecl.importers.errors import ModelError
from fusecl.ir.sizes import is_size, settled

STATIC_OPERANDS = {
    "AffineGrid": 1,
    "BlackmanWindow": 0,
    "CenterCropPad": 1,
    "HammingWindow": 0,
    "HannWindow": 0,
    "Unpack": 1,
}
"""The position of the operand that decides a shape. A body cannot be searched before its types are known."""


def _versions(schema: OpSchema) -> list[int]:
    return [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]  # type: ignore[attr-defined]


def is_function(schema: OpSchema) -> bool:
    return bool(_versions(schema))


def _type_of(x: Tensor) -> TypeProto:
    if x is None:
        return TypeProto()
    shape = [None if is_size(n) else n for n in map(settled, x.shape)]
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(x.dtype), shape)


def _bind(nodes: Iterable[NodeProto], given: Mapping[str, AttributeProto], absent: set[str]) -> None:
    """Put in the caller's attributes, and blank the operands that it leaves out."""
    for node in nodes:
        node.input[:] = ["" if name in absent else name for name in node.input]
        for attribute in list(node.attribute):
            _bind(attribute.g.node, given, absent)
            if attribute.ref_attr_name in given:
                name = attribute.name
                attribute.CopyFrom(given[attribute.ref_attr_name])
                attribute.name = name
            elif attribute.ref_attr_name:
                node.attribute.remove(attribute)


def body_for(node: NodeProto, schema: OpSchema, opset: int, operands: Sequence[Tensor]) -> FunctionProto:
    """The definition of `node` for these operands."""
    versions = _versions(schema)
    version = max((v for v in versions if v <= opset), default=min(versions))
    if version in schema.function_opset_versions:  # type: ignore[attr-defined]
        text = schema.get_function_with_opset_version(version)  # type: ignore[attr-defined]
    else:
        types = [_type_of(x).SerializeToString() for x in operands]
        text = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            version, node.SerializeToString(), types
        )
    body = FunctionProto.FromString(text)
    if not body.node:
        raise ModelError("ONNX does not define it for these attributes and operands")
    defaults = {name: x.default_value for name, x in schema.attributes.items() if x.default_value.type}
    present = {name for name, x in zip(body.input, operands, strict=False) if x is not None}
    _bind(body.node, defaults | {x.name: x for x in node.attribute}, set(body.input) - present)
    return body
