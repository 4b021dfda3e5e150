"""Cuts a model down to what some of its tensors need."""

import math
from collections.abc import Iterator, MutableSequence, Sequence
from typing import Any

import onnx
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto

from fusecl.importers.errors import unknown_tensor

_MAX_SHAPE_ELEMENTS = 64


def _reads(node: NodeProto) -> Iterator[str]:
    """Its operands, and what its graphs take from outside."""
    yield from node.input
    for graph in (x.g for x in node.attribute if x.HasField("g")):
        used = [*(name for inner in graph.node for name in _reads(inner)), *(x.name for x in graph.output)]
        yield from set(used).difference(_defined(graph))


def _defined(graph: GraphProto) -> list[str]:
    given = [*graph.input, *graph.initializer, *(x.values for x in graph.sparse_initializer)]
    return [*(x.name for x in given), *(name for node in graph.node for name in node.output if name)]


def _needed(graph: GraphProto, outputs: Sequence[str]) -> set[str]:
    makers = {name: node for node in graph.node for name in node.output}
    needed, waiting = set(), list(outputs)
    while waiting:
        if (name := waiting.pop()) and name not in needed:
            needed.add(name)
            waiting += _reads(makers[name]) if name in makers else ()
    return needed


def _keep(items: MutableSequence[Any], wanted: Sequence[bool]) -> None:
    """In place, because a new list would copy the weights."""
    for position in reversed(range(len(items))):
        if not wanted[position]:
            del items[position]


def _inferred(proto: ModelProto) -> Sequence[ValueInfoProto]:
    """The outputs, with the types that ONNX can work out."""
    graph, weights = proto.graph, proto.graph.initializer
    # Only a short weight can decide a shape, and the others need not be copied.
    short = [x for x in weights if math.prod(x.dims) <= _MAX_SHAPE_ELEMENTS and not x.external_data]
    named = {x.name for x in (*short, *graph.input)}
    stand_ins = [
        onnx.helper.make_tensor_value_info(x.name, x.data_type, x.dims)
        for x in weights
        if x.name not in named
    ]
    light = GraphProto(
        node=graph.node,
        input=[*graph.input, *stand_ins],
        output=graph.output,
        initializer=short,
        value_info=graph.value_info,
    )
    model = onnx.helper.make_model(light, opset_imports=proto.opset_import, functions=proto.functions)
    try:
        return onnx.shape_inference.infer_shapes(model).graph.output
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError, ValueError):
        # The types only describe the outputs. A fault in a node gets its own error later.
        return list(graph.output)


def cut(proto: ModelProto, outputs: Sequence[str]) -> None:
    graph = proto.graph
    known = _defined(graph)
    if unknown := [name for name in outputs if name not in known]:
        raise unknown_tensor(unknown[0], known, [x.name for x in graph.output])
    needed = _needed(graph, outputs)
    declared = {x.name: x.type for x in (*graph.value_info, *graph.input, *graph.output)}
    declared |= {x.name: onnx.helper.make_tensor_type_proto(x.data_type, x.dims) for x in graph.initializer}
    wanted = [ValueInfoProto(name=name, type=declared.get(name)) for name in outputs]
    _keep(graph.node, [not needed.isdisjoint(node.output) for node in graph.node])
    _keep(graph.sparse_initializer, [x.values.name in needed for x in graph.sparse_initializer])
    for values in graph.input, graph.initializer, graph.value_info:
        _keep(values, [x.name in needed for x in values])
    del graph.output[:]
    graph.output.extend(wanted)
    if not declared.keys() >= set(outputs):
        for output, inferred in zip(graph.output, _inferred(proto), strict=True):
            output.type.CopyFrom(inferred.type)
