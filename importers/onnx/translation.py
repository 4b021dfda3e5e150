"""From ONNX's nodes to steps."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx import AttributeProto, GraphProto, NodeProto
from onnx.defs import OpSchema

from fusecl.importers.arrays import Tensor
from fusecl.importers.declaration import Operator
from fusecl.importers.errors import blamed_on, unsupported_operators
from fusecl.importers.graph import Graph, Step
from fusecl.importers.onnx import contracts, functions
from fusecl.importers.operators.control import Body, static_operands
from fusecl.importers.operators.qdq import on_integers
from fusecl.importers.operators.registry import find
from fusecl.importers.onnx.tensors import array_of, dtype_of
from fusecl.ir.errors import UnsupportedError

_DTYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "precision")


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
        return find(str(self), self.opset) if self.domain or self.schema else None


class Translator:
    def __init__(self, opsets: Iterable[onnx.OperatorSetIdProto], path: Path | None) -> None:
        self.opsets = {_domain(entry.domain): entry.version for entry in opsets}
        self._path = path
        self._refused: dict[str, list[str]] = defaultdict(list)

    def whole(self, proto: GraphProto) -> Graph:
        """Every node is looked at before any is refused, so that one error lists them all."""
        graph = self._graph(proto)
        if self._refused:
            raise unsupported_operators(self._refused)
        return graph

    def _graph(self, proto: GraphProto) -> Graph:
        if proto.sparse_initializer:
            raise UnsupportedError("sparse weights are not supported. Export the model with dense ones")
        steps: list[Step] = []
        dequantizers: dict[str, tuple[Sequence[str], Mapping[str, Any]]] = {}
        for node in proto.node:
            label = f"{node.op_type} node {_name(node)!r}"
            with blamed_on(label):
                kind = self._kind(node)
                schema, operator = self._lookup(node, kind)
                if schema:
                    contracts.check_node(node, schema)
                if operator is None:
                    steps += [self._function_step(label, node, kind)] if schema else []
                    continue
                attributes = {x.name: self._attribute(x) for x in node.attribute}
                step = _operator_step(label, node, kind, operator, attributes)
                steps.append(on_integers(node.op_type, step, attributes, dequantizers))
                if node.op_type == "DequantizeLinear":
                    dequantizers[node.output[0]] = step.inputs, attributes
        weights = {} if self._refused else {x.name: array_of(x, self._path) for x in proto.initializer}
        # Old files list their weights among the inputs too.
        inputs = [value.name for value in proto.input if value.name not in weights]
        return Graph(inputs, weights, steps, [value.name for value in proto.output])

    def _kind(self, node: NodeProto) -> _Kind:
        domain = _domain(node.domain)
        return _Kind(domain, node.op_type, min(max(self.opsets.get(domain, 0), 0), 2**31 - 1))

    def _lookup(self, node: NodeProto, kind: _Kind) -> tuple[OpSchema | None, Operator | None]:
        """A schema alone is an operator that ONNX's own definition serves. With neither, it is refused."""
        what, schema, operator = str(kind), kind.schema, kind.operator
        unknown = operator.unknown_attributes([x.name for x in node.attribute]) if operator else []
        if operator and not unknown:
            return schema, operator
        if schema and functions.is_function(schema):
            return schema, None
        if unknown:
            what += f" with the attribute {unknown[0]!r}"
        elif find(what, onnx.defs.onnx_opset_version()):
            what += f" in opset {kind.opset}"
        self._refused[what].append(_name(node))
        return None, None

    def _attribute(self, attribute: AttributeProto) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        match attribute.type:
            case AttributeProto.TENSOR:
                return array_of(value, self._path)
            case AttributeProto.GRAPH:
                return self._graph(value)
            case AttributeProto.STRING:
                return value.decode()
            case AttributeProto.STRINGS:
                return [text.decode() for text in value]
            case AttributeProto.INT if attribute.name in _DTYPE_ATTRIBUTES:
                return dtype_of(value) if value or attribute.name == "to" else None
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
        return list(operator(operands, attributes))
    bodies = {name: Body(value, scope) for name, value in attributes.items() if isinstance(value, Graph)}
    bound = contracts.bound_dtypes(schema, operands)
    return contracts.typed(schema, bound, operator(operands, attributes | bodies))


def _operator_step(
    label: str, node: NodeProto, kind: _Kind, operator: Operator, attributes: dict[str, Any]
) -> Step:
    inputs, outputs = list(node.input), list(node.output)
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
