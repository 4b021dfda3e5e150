"""Holds a node to the schema of its operator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx.defs import OpSchema

from fusecl.importers.arrays import Tensor
from fusecl.importers.errors import ModelError
from fusecl.importers.narrow import Narrow, converted
from fusecl.ir.errors import DTypeError, UnsupportedError


def _formals(declared: Sequence[Any], count: int) -> list[Any]:
    """The last one may stand for many."""
    return [declared[min(k, len(declared) - 1)] for k in range(count)]


def check_node(node: onnx.NodeProto, schema: OpSchema) -> None:
    if not schema.min_input <= len(node.input) <= schema.max_input:
        raise ModelError(f"the operator does not take {len(node.input)} inputs")
    for name, formal in zip(node.input, _formals(schema.inputs, len(node.input)), strict=True):
        if not name and formal.option != OpSchema.FormalParameterOption.Optional:
            raise ModelError(f"its input {formal.name} is left out, but is not optional")
    declared: dict[str, Any] = schema.attributes
    for attribute in node.attribute:
        if attribute.name not in declared:
            raise ModelError(f"the operator has no attribute {attribute.name!r} in this opset")
        if attribute.type != int(wanted := declared[attribute.name].type):
            raise ModelError(f"its attribute {attribute.name!r} must be of type {wanted.name}")
    given = {attribute.name for attribute in node.attribute}
    if missing := [name for name, attribute in declared.items() if attribute.required and name not in given]:
        raise ModelError(f"its attribute {missing[0]!r} is missing")


def _is_tied(x: Any, formal: Any) -> bool:
    return formal.is_homogeneous and hasattr(x, "dtype")


def refuse_narrow_items(operands: Sequence[Any], results: Sequence[Any]) -> None:
    """A sequence holds arrays, so it would lose their narrow type."""
    narrow = next((x for x in operands if isinstance(x, Narrow)), None)
    if narrow and list in map(type, results):
        raise UnsupportedError(f"a sequence of {narrow.dtype} is not supported")


def bound_dtypes(schema: OpSchema, operands: Sequence[Tensor]) -> dict[str, np.dtype[Any]]:
    """The dtype of each of the schema's type variables. NumPy would promote where ONNX forbids a mix."""
    bound: dict[str, np.dtype[Any]] = {}
    for x, formal in zip(operands, _formals(schema.inputs, len(operands)), strict=True):
        if _is_tied(x, formal) and (first := bound.setdefault(formal.type_str, x.dtype)) != x.dtype:
            raise DTypeError(f"its operands must have one dtype, but have {first} and {x.dtype}")
    return bound


def typed(schema: OpSchema, bound: dict[str, np.dtype[Any]], results: Sequence[Tensor]) -> list[Tensor]:
    """Results in the dtypes that the schema ties to the operands, whatever they were computed in."""
    return [
        converted(x, bound[formal.type_str]) if _is_tied(x, formal) and formal.type_str in bound else x
        for x, formal in zip(results, _formals(schema.outputs, len(results)), strict=True)
    ]
