"""From ONNX's nodes to steps."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, NodeProto
from onnx.defs import OpSchema

from fusecl.importers import narrow
from fusecl.importers.arrays import Tensor
from fusecl.importers.declaration import Operator
from fusecl.importers.errors import blamed_on, unsupported_operators
from fusecl.importers.graph import Graph, Step
from fusecl.importers.onnx import contracts, functions
from fusecl.importers.onnx.phases import find_phases, phase
from fusecl.importers.onnx.tensors import array_of, dtype_of, element_lack, type_lack, unwrapped
from fusecl.importers.operators.control import Body, static_operands
from fusecl.importers.operators.qdq import on_integers
from fusecl.importers.operators.registry import find

_DTYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "precision")
_WITHOUT_SCHEMA = ("SimplifiedLayerNormalization",)
"""ONNX Runtime writes these into ONNX's own domain."""
_AHEAD_OF_THEIR_OPSET = {"LayerNormalization": 17}
"""It also writes these into files whose opset does not have them yet."""


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _name(node: NodeProto) -> str:
    return node.name or next(iter(node.output), "")


@dataclasses.dataclass(frozen=True)
class _Kind:
    """Names a node's schema and operator, which cannot be pickled themselves."""

    domain: str
    op_type: str
    opset: int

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


def _label(node: NodeProto) -> str:
    return f"{node.op_type} node {_name(node)!r}"


def _is_dtype(attribute: AttributeProto) -> bool:
    return attribute.name in _DTYPE_ATTRIBUTES and (attribute.i != 0 or attribute.name == "to")


def _plain(attribute: AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.STRINGS:
        return [text.decode() for text in value]
    return value.decode() if attribute.type == AttributeProto.STRING else value


def inputs_of(proto: GraphProto) -> list[onnx.ValueInfoProto]:
    """Old files list their weights among the inputs too."""
    weights = {x.name for x in proto.initializer}
    return [value for value in proto.input if value.name not in weights]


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


def _operator_for(node: NodeProto, kind: _Kind) -> Operator | None:
    """Without one, ONNX's own definition may serve."""
    operator = kind.operator
    return None if not operator or operator.unknown_attributes([x.name for x in node.attribute]) else operator


def _operator_lacks(node: NodeProto, kind: _Kind) -> list[str]:
    operator, schema = kind.operator, kind.schema
    if not _operator_for(node, kind) and schema and functions.is_function(schema):
        return []
    if operator is None:
        is_old = find(str(kind), onnx.defs.onnx_opset_version())
        return [f"{kind} in opset {kind.opset}" if is_old else str(kind)]
    limited = {x.name: _plain(x) for x in node.attribute if x.name in operator.limits.attributes}
    unknown = operator.unknown_attributes([x.name for x in node.attribute])
    options = [f"the attribute {name!r}" for name in unknown]
    options += operator.limits.passed_by(node.input, node.output, limited)
    return [f"{kind} with {option}" for option in options]


class Translator:
    """Every part of a graph is looked at before any is refused, so that one error lists them all."""

    def __init__(self, opsets: Iterable[onnx.OperatorSetIdProto], path: Path | None) -> None:
        self.opsets = {_domain(entry.domain): entry.version for entry in opsets}
        self._path = path
        self._refused_operators: dict[str, list[str]] = defaultdict(list)
        self._refused_types: dict[str, list[str]] = defaultdict(list)

    def model(self, proto: GraphProto) -> Graph:
        """A model's own graph, which takes a narrow input in its carrier."""
        for role, values in ("input", inputs_of(proto)), ("output", proto.output):
            for value in values:
                with blamed_on(f"{role} {value.name!r}"):
                    self._refuse_type(type_lack(value.type, role), value.name)
        return self.whole(proto, [] if self._refused_types else _entry_steps(inputs_of(proto)))

    def whole(self, proto: GraphProto, entries: Sequence[Step] = ()) -> Graph:
        self._survey(proto)
        if self._refused_operators or self._refused_types:
            raise unsupported_operators(self._refused_operators, self._refused_types)
        return self._graph(proto, entries)

    def _refuse_type(self, lack: str | None, name: str) -> None:
        if lack and name not in self._refused_types[lack]:
            self._refused_types[lack].append(name)

    def _survey(self, proto: GraphProto) -> None:
        for sparse in proto.sparse_initializer:
            self._refuse_type("a sparse weight", sparse.values.name)
        for tensor in proto.initializer:
            with blamed_on(f"tensor {tensor.name!r}"):
                self._refuse_type(element_lack(tensor.data_type), tensor.name)
        for node in proto.node:
            with blamed_on(_label(node)):
                for lack in _operator_lacks(node, self._kind(node)):
                    self._refused_operators[lack].append(_name(node))
                for attribute in node.attribute:
                    if attribute.type == AttributeProto.GRAPH:
                        self._survey(attribute.g)
                    elif attribute.type == AttributeProto.TENSOR:
                        self._refuse_type(element_lack(attribute.t.data_type), _name(node))
                    elif _is_dtype(attribute) and self._kind(node).schema:
                        self._refuse_type(element_lack(attribute.i), _name(node))

    def _graph(self, proto: GraphProto, entries: Sequence[Step] = ()) -> Graph:
        steps, phases = list(entries), find_phases(proto.node)
        dequantizers: dict[str, tuple[Sequence[str], Mapping[str, Any]]] = {}
        for node in proto.node:
            with blamed_on(label := _label(node)):
                kind = self._kind(node)
                if schema := kind.schema:
                    contracts.check_node(node, schema)
                if str(kind) == "Atan" and node.output and node.output[0] in phases:
                    steps.append(Step(label, phases[node.output[0]], list(node.output), phase))
                    continue
                if (operator := _operator_for(node, kind)) is None:
                    steps.append(self._function_step(label, node, kind))
                    continue
                attributes = {
                    x.name: self._attribute(x) for x in node.attribute if operator.is_passed(x.name)
                }
                step = _operator_step(label, node, kind, operator, attributes)
                steps.append(on_integers(str(kind), step, attributes, dequantizers))
                if str(kind) == "DequantizeLinear":
                    dequantizers[node.output[0]] = step.inputs, attributes
        weights = {x.name: array_of(x, self._path) for x in proto.initializer}
        carriers = {step.outputs[0]: step.inputs[0] for step in entries}
        inputs = [carriers.get(value.name, value.name) for value in inputs_of(proto)]
        return Graph(inputs, weights, steps, [value.name for value in proto.output])

    def _kind(self, node: NodeProto) -> _Kind:
        domain = _domain(node.domain)
        opset = max(self.opsets.get(domain, 0), _AHEAD_OF_THEIR_OPSET.get(node.op_type, 0))
        return _Kind(domain, node.op_type, min(opset, 2**31 - 1))

    def _attribute(self, attribute: AttributeProto) -> Any:
        if attribute.type == AttributeProto.TENSOR:
            return array_of(attribute.t, self._path)
        if attribute.type == AttributeProto.GRAPH:
            return self._graph(attribute.g)
        value = _plain(attribute)
        if attribute.name == "seed":
            # As in ONNX Runtime, the calls of one model differ, and loading it again repeats them.
            return np.random.default_rng(np.float64(value).view(np.uint64))
        if attribute.name in _DTYPE_ATTRIBUTES:
            return dtype_of(value) if _is_dtype(attribute) else None
        return value

    def _function_step(self, label: str, node: NodeProto, kind: _Kind) -> Step:
        # A copy, because a part of the file's message would keep all its weights alive.
        node = NodeProto.FromString(node.SerializeToString())
        run = functools.partial(_run_function, node, kind, self.opsets)
        position = functions.STATIC_OPERANDS.get(node.op_type)
        static = frozenset([] if position is None else node.input[position : position + 1])
        return Step(label, list(node.input), list(node.output), run, static)


def _run_function(node: NodeProto, kind: _Kind, opsets: dict[str, int], *operands: Tensor) -> list[Tensor]:
    schema = kind.schema
    assert schema
    contracts.bound_dtypes(schema, operands)
    body = functions.body_for(node, schema, opsets[schema.domain], operands)
    given = {name: x for name, x in zip(body.input, operands, strict=False) if x is not None}
    wanted = [inner for inner, outer in zip(body.output, node.output, strict=False) if outer]
    proto = GraphProto(node=body.node, output=[onnx.ValueInfoProto(name=name) for name in wanted])
    translator = Translator(body.opset_import, None)
    translator.opsets = opsets | translator.opsets
    results = iter(translator.whole(proto).run(given))
    return [next(results, None) if name else None for name in node.output]


def _run_operator(
    kind: _Kind, attributes: dict[str, Any], captured: Sequence[str], *values: Tensor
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
    label: str, node: NodeProto, kind: _Kind, operator: Operator, attributes: dict[str, Any]
) -> Step:
    inputs = [name for k, name in enumerate(node.input) if k not in operator.limits.inputs]
    outputs = [name for k, name in enumerate(node.output) if k not in operator.limits.outputs]
    attributes = operator.with_output_count(attributes, len(outputs))
    operator.check_call(inputs, attributes)
    graphs = {name: value for name, value in attributes.items() if isinstance(value, Graph)}
    captured = list(dict.fromkeys(name for graph in graphs.values() for name in graph.captured))
    run = functools.partial(_run_operator, kind, attributes, captured)
    step = Step(label, inputs + captured, outputs, run, *operator.among(inputs))
    if not graphs:
        return step
    static = set(captured) & set().union(*(graph.known_first() for graph in graphs.values()))
    if node.op_type == "Loop":
        static.update(static_operands(graphs["body"], inputs))
    read = set(inputs).union(*(graph.known_first(graph.outputs) for graph in graphs.values()))
    return dataclasses.replace(step, static=frozenset(static), unread=frozenset(captured) - read)
