"""Gives every run-time size its bound, so that all later passes see fixed shapes."""

import math
from collections.abc import Mapping

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.formula import Formula, Symbol
from fusecl.ir.graph import Graph, Node, is_sized, subgraphs, unseen_ancestors
from fusecl.ir.plan import Edges, Unpadded
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.primitives.control import passed
from fusecl.ir.region import Shape
from fusecl.ir.sizes import has_sizes
from fusecl.passes.sizes import rules
from fusecl.passes.sizes.scope import Scope, is_fixed, resized


def pad(graph: Graph, symbols: Mapping[int, Formula]) -> tuple[Graph, Edges]:
    """The caller's arrays have no padding, and the edges say which those are."""
    padder, edges = _Padder(graph, symbols, None), Edges()
    scope, outputs = padder.scope, {}

    def unpadded(shape: Shape) -> Unpadded:
        return Unpadded(scope.bounds(shape), scope.limits(shape))

    for position, node in enumerate(graph.inputs):
        if any(scope.limits(node.shape)):
            edges.inputs[position] = unpadded(node.shape)
    padder.run()
    for name, node in graph.outputs.items():
        x, shape = padder.new[node], node.shape
        if not all(map(is_fixed, shape)):
            edges.shapes[name] = lengths = tuple(map(scope.formula, shape))
            for count in (symbol for n in lengths for symbol in n.symbols if symbol.most):
                edges.counts[count.number] = key = f"<{count.name}>"
                outputs[key] = padder.count(count)
            if any(n.is_counted for n in lengths):
                x = rules.reshaped(scope, x, shape, (math.prod(shape),))
            else:
                edges.outputs[name] = unpadded(shape)
                x = resized(x, padder.inputs[graph.writes[name]].shape) if name in graph.writes else x
        outputs[name] = x
    return padder.finished(outputs), edges


class _Padder:
    def __init__(self, graph: Graph, symbols: Mapping[int, Formula], parent: "_Padder | None") -> None:
        self._graph, self._parent, self.scope = graph, parent, Scope(symbols, self.count)
        self.inputs = list(map(self._parameter, graph.inputs))
        self.new = dict(zip(graph.inputs, self.inputs, strict=True))
        self._nodes: list[Node] = []
        self._placed = set(self.inputs)
        self._counts = {x.attrs["number"]: x.inputs[0] for x in graph.nodes if x.op == "count"}
        self.captured: dict[int, Node] = {}
        """A parameter for each count from outside."""

    def _parameter(self, x: Node) -> Node:
        if not has_sizes(x.shape):
            return x
        new = build.parameter(x.attrs["name"], x.dtype, self.scope.bounds(x.shape))
        return new.with_limits(self.scope.limits(x.shape))

    def count(self, symbol: Symbol) -> Node:
        if definition := self._counts.get(symbol.number):
            for node in list(unseen_ancestors([definition], set(self.new))):
                self._add(node)
            return self.new[definition]
        if not self._parent:
            raise UnsupportedError(
                "a length that the data decide cannot be used inside a loop that is differentiated or batched"
            )
        if symbol.number not in self.captured:
            self.captured[symbol.number] = build.parameter(symbol.name, np.int64, ())
            self._placed.add(self.captured[symbol.number])
        return self.captured[symbol.number]

    def run(self) -> None:
        for node in self._graph.nodes:
            self._add(node)

    def _add(self, node: Node) -> None:
        if node in self.new:
            return
        operands = [self.new[x] for x in node.inputs]
        with build.at(node.source):
            if node.op == "count":
                new = operands[0]
            elif kind_of(node) is Kind.CONTROL:
                new = self._control(node, operands)
            elif node.op == "callback":
                results = tuple(map(self._parameter, node.attrs["results"]))
                new = node.with_inputs(operands).with_attrs(results=results)
            elif node.op == "result":
                new = build.make("result", *operands, **node.attrs)
            else:
                new = (
                    rules.padded(self.scope, node, operands) if is_sized(node) else node.with_inputs(operands)
                )
        if new not in self._placed and new is not node:
            new = new.with_limits(self.scope.limits(node.shape))
        self.new[node] = new
        self._nodes += unseen_ancestors([new], self._placed)

    def _control(self, node: Node, operands: list[Node]) -> Node:
        padders = {role: _Padder(x, self.scope.symbols, self) for role, x in subgraphs(node).items()}
        first, head = next(iter(padders.values())), len(operands) - len(passed(node))
        for padder in padders.values():
            padder.run()
        parameters = first.inputs[node.op == "for" :]
        given = [resized(x, like.shape) for x, like in zip(operands[head:], parameters, strict=True)]
        shapes = [x.shape for x in (parameters if node.op != "cond" else first.results().values())]
        counts = sorted({number for padder in padders.values() for number in padder.captured})
        bodies = {}
        for role, padder in padders.items():
            padder.inputs += [
                padder.captured.get(k) or build.parameter("count", np.int64, ()) for k in counts
            ]
            results = zip(padder.results().items(), shapes, strict=False)
            bodies[role] = padder.finished({name: resized(x, shape) for (name, x), shape in results})
        given += [self.count(self.scope.symbols[k].symbols[0]) for k in counts]
        return build.make(node.op, *operands[:head], *given, **{**node.attrs, **bodies})

    def results(self) -> dict[str, Node]:
        return {name: self.new[x] for name, x in self._graph.outputs.items()}

    def finished(self, outputs: dict[str, Node]) -> Graph:
        nodes = (*self._nodes, *unseen_ancestors(outputs.values(), self._placed))
        return self._graph.replace(inputs=tuple(self.inputs), nodes=nodes, outputs=outputs).pruned()
