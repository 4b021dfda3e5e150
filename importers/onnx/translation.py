"""From ONNX's nodes to steps."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, NodeProto

from fusecl.importers import narrow
from fusecl.importers.arrays import Tensor
from fusecl.importers.declaration import Operator
from fusecl.importers.errors import blamed_on
from fusecl.importers.graph import Graph, Step
from fusecl.importers.onnx import contracts, functions
from fusecl.importers.onnx.nodes import (
    DTYPE_ATTRIBUTES,
    NodeKind,
    Opsets,
    label_of,
    names_dtype,
    operator_for,
    opsets_of,
    python_value,
)
from fusecl.importers.onnx.phases import find_phases, phase
from fusecl.importers.onnx.support import refuse_unsupported
from fusecl.importers.onnx.tensors import array_of, dtype_of, inputs_of, unwrapped
from fusecl.importers.operators.control import Body, static_operands
from fusecl.importers.operators.qdq import on_integers


def _entered(dtype: np.dtype[Any], x: Tensor) -> list[Tensor]:
    return [narrow.converted(x, dtype)]


def _entry_steps(inputs: Sequence[onnx.ValueInfoProto]) -> list[Step]:
    """They round the arrays that are given for narrow inputs."""
    dtypes = {x.name: dtype_of(unwrapped(x.type)[0].tensor_type.elem_type) for x in inputs}
    return [
        Step(f"input {name!r}", [f"{name} as given"], [name], functools.partial(_entered, dtype))
        for name, dtype in dtypes.items()
        if narrow.is_narrow(dtype)
    ]


def model_graph(proto: GraphProto, opsets: Opsets, path: Path | None) -> Graph:
    """A model's own graph, which takes a narrow input in its carrier."""
    refuse_unsupported(proto, opsets, is_model=True)
    return _Translator(opsets, path).graph(proto, _entry_steps(inputs_of(proto)))


class _Translator:
    def __init__(self, opsets: Opsets, path: Path | None) -> None:
        self._opsets, self._path = opsets, path

    def graph(self, proto: GraphProto, entries: Sequence[Step] = ()) -> Graph:
        steps, phases = list(entries), find_phases(proto.node)
        dequantizers: dict[str, tuple[Sequence[str], Mapping[str, Any]]] = {}
        for node in proto.node:
            with blamed_on(label := label_of(node)):
                kind = NodeKind.of(node, self._opsets)
                if schema := kind.schema:
                    contracts.check_node(node, schema)
                if str(kind) == "Atan" and node.output and node.output[0] in phases:
                    steps.append(Step(label, phases[node.output[0]], list(node.output), phase))
                    continue
                if (operator := operator_for(node, kind)) is None:
                    steps.append(self._function_step(label, node, kind))
                    continue
                attributes = {x.name: self._attribute(x) for x in node.attribute if operator.receives(x.name)}
                step = _operator_step(label, node, kind, operator, attributes)
                steps.append(on_integers(str(kind), step, attributes, dequantizers))
                if str(kind) == "DequantizeLinear":
                    dequantizers[node.output[0]] = step.inputs, attributes
        weights = {x.name: array_of(x, self._path) for x in proto.initializer}
        carriers = {step.outputs[0]: step.inputs[0] for step in entries}
        inputs = [carriers.get(value.name, value.name) for value in inputs_of(proto)]
        return Graph(inputs, weights, steps, [value.name for value in proto.output])

    def _attribute(self, attribute: AttributeProto) -> Any:
        if attribute.type == AttributeProto.TENSOR:
            return array_of(attribute.t, self._path)
        if attribute.type == AttributeProto.GRAPH:
            return self.graph(attribute.g)
        value = python_value(attribute)
        if attribute.name == "seed":
            # As in ONNX Runtime, the calls of one model differ, and loading it again repeats them.
            return np.random.default_rng(np.float64(value).view(np.uint64))
        if attribute.name in DTYPE_ATTRIBUTES:
            return dtype_of(value) if names_dtype(attribute) else None
        return value

    def _function_step(self, label: str, node: NodeProto, kind: NodeKind) -> Step:
        # A copy, because a part of the file's message would keep all its weights alive.
        node = NodeProto.FromString(node.SerializeToString())
        run = functools.partial(_run_function, node, kind, self._opsets)
        position = functions.STATIC_OPERANDS.get(node.op_type)
        static = frozenset([] if position is None else node.input[position : position + 1])
        return Step(label, list(node.input), list(node.output), run, static)


def _run_function(node: NodeProto, kind: NodeKind, opsets: Opsets, *operands: Tensor) -> list[Tensor]:
    schema = kind.schema
    assert schema
    contracts.bound_dtypes(schema, operands)
    body = functions.body_for(node, schema, opsets[schema.domain], operands)
    given = {name: x for name, x in zip(body.input, operands, strict=False) if x is not None}
    wanted = [inner for inner, outer in zip(body.output, node.output, strict=False) if outer]
    proto = GraphProto(node=body.node, output=[onnx.ValueInfoProto(name=name) for name in wanted])
    inner_opsets = {**opsets, **opsets_of(body.opset_import)}
    refuse_unsupported(proto, inner_opsets, is_model=False)
    results = iter(_Translator(inner_opsets, None).graph(proto).run(given))
    return [next(results, None) if name else None for name in node.output]


def _run_operator(
    kind: NodeKind, attributes: dict[str, Any], captured: Sequence[str], *values: Tensor
) -> list[Tensor]:
    """The values that the node's graphs capture come after its operands."""
    schema, operator, count = kind.schema, kind.operator, len(values) - len(captured)
    assert operator
    operands, scope = values[:count], dict(zip(captured, values[count:], strict=True))
    if schema is None:
        # ONNX Runtime's own operators compute in the type of their first operand.
        results = operator(operands, attributes)
        dtype = getattr(next(iter(operands), None), "dtype", None)
        if dtype is None or dtype.name not in ("float16", "bfloat16"):
            return list(results)
        return [x if x is None or x.dtype.kind != "f" else narrow.converted(x, dtype) for x in results]
    graphs = {name: value for name, value in attributes.items() if isinstance(value, Graph)}
    bodies = {name: Body(graph, scope, operands) for name, graph in graphs.items()}
    bound = contracts.bound_dtypes(schema, operands)
    results = operator(operands, attributes | bodies)
    if bodies:
        return next(body.narrowed(results) for body in sorted(bodies.values(), key=lambda x: not x.has_run))
    contracts.refuse_narrow_items(operands, results)
    return contracts.typed(schema, bound, results)


def _operator_step(
    label: str, node: NodeProto, kind: NodeKind, operator: Operator, attributes: dict[str, Any]
) -> Step:
    inputs = [name for k, name in enumerate(node.input) if k not in operator.limits.inputs]
    outputs = [name for k, name in enumerate(node.output) if k not in operator.limits.outputs]
    attributes = operator.with_output_count(attributes, len(outputs))
    operator.check_call(inputs, attributes)
    graphs = {name: value for name, value in attributes.items() if isinstance(value, Graph)}
    captured = list(dict.fromkeys(name for graph in graphs.values() for name in graph.captured))
    run = functools.partial(_run_operator, kind, attributes, captured)
    step = Step(label, inputs + captured, outputs, run, *operator.static_and_unread(inputs))
    if not graphs:
        return step
    static = set(captured) & set().union(*(graph.known_first() for graph in graphs.values()))
    if node.op_type == "Loop":
        static.update(static_operands(graphs["body"], inputs))
    read = set(inputs).union(*(graph.known_first(graph.outputs) for graph in graphs.values()))
    return dataclasses.replace(step, static=frozenset(static), unread=frozenset(captured) - read)
