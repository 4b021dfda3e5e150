"""Interprets a graph with run-time sizes as a device would run it, with junk in all that is not needed."""

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import subgraphs
from fusecl.ir.interpreter import evaluate
from fusecl.ir.primitives.contraction import DEPTH_GRAIN
from fusecl.ir.verify import verify
from fusecl.passes.sizes.copy_edges import copy_edges
from fusecl.passes.sizes.find_limits import find_limits
from fusecl.passes.sizes.pad import pad
from fusecl.runtime.sizing import Outgrown

JUNK = {"f": np.nan, "c": np.nan, "i": 97, "u": 97, "b": True}


def _bound(graph, sizes):
    def bind(_, node):
        if node.op == "size":
            return build.constant(node.attrs["formula"].value(sizes), np.int64)
        bodies = {role: _bound(body, sizes) for role, body in subgraphs(node).items()}
        return node.with_attrs(**bodies) if bodies else node

    return graph.rewrite(bind)


def _with_junk(value, node, sizes):
    if not node.limits:
        return value
    kept = tuple(slice(limit and max(limit.value(sizes), 0)) for limit in node.limits)
    result = np.full(node.shape, JUNK[node.dtype.kind], node.dtype)
    result[kept] = value[kept]
    return result


def padded(graph, symbols):
    graph, edges = pad(graph, symbols)
    verify(graph)
    return find_limits(copy_edges(graph, edges)), edges


def interpret_padded(graph, edges, sizes, arguments):
    """The outputs, in their true shapes."""
    graph = _bound(graph, sizes)
    values = {
        x: _with_junk(np.asarray(a, x.dtype), x, sizes) for x, a in zip(graph.inputs, arguments, strict=True)
    }
    for node in graph.nodes:
        operands = [values[x] for x in node.inputs]
        if depth := node.attrs.get("depth"):
            end = depth.ceiling(DEPTH_GRAIN).value(sizes) * DEPTH_GRAIN
            operands = [operands[0][..., :end], operands[1][..., :end, :]]
        values[node] = _with_junk(evaluate(node, operands), node, sizes)
    outputs = {name: np.array(values[node]) for name, node in graph.outputs.items()}
    if short := {k: int(n) for k, name in graph.demands.items() if (n := outputs[name]) > sizes[k]}:
        raise Outgrown(short)
    sizes = {**sizes, **{k: int(outputs[name]) for k, name in edges.counts.items()}}
    for name, lengths in edges.shapes.items():
        shape, x = [n.value(sizes) for n in lengths], outputs[name]
        is_flat = name not in edges.outputs
        outputs[name] = x.ravel()[: np.prod(shape)].reshape(shape) if is_flat else x[*map(slice, shape)]
    return outputs


class Interpreted:
    """Stands in for a built plan, so that a compiled function runs with no device."""

    def __init__(self, graph, options, device, symbols, keep):
        self._graph, self._padded, self.written = graph, padded(graph, symbols), set(graph.writes.values())

    def sized(self, sizes):
        return sizes

    def __call__(self, arguments, on_device, sizes):
        outputs = interpret_padded(*self._padded, sizes, arguments)
        for name, (error, message) in self._graph.checks.items():
            if outputs.pop(name):
                raise error(message)
        for name, position in self._graph.writes.items():
            arguments[position][...] = outputs[name]
            outputs[name] = arguments[position]
        return outputs
