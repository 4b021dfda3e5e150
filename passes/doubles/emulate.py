"""Computes float64 values as the int64 of their bits, for the operations that have a formula.

A value that any other operation makes is *rough*. It stays a float64 node, which kernels compute in float32,
and so does all that follows from it.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import DeviceError
from fusecl.ir.graph import Graph, Node, subgraphs
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.primitives.control import passed, result_nodes
from fusecl.passes.doubles import soft_float
from fusecl.passes.doubles.soft_float import Word
from fusecl.passes.fold_constants import fold_constants

DOUBLE, BITS = np.dtype(np.float64), np.dtype(np.int64)
_MOVES = ("view", "reshape", "update", "gather", "compact", "select", "reorder", "empty")


def is_double(node: Node) -> bool:
    return node.dtype in (DOUBLE, np.complex128)


def refusal(graph: Graph, node: Node, cause: str) -> DeviceError:
    return DeviceError(
        f"{node.source or graph.name}: this needs float64, which the device does not have: {cause}. Use "
        'float32 arrays, or compile(..., float64="demote") to compute in float32'
    )


def emulate_doubles(graph: Graph) -> Graph:
    """Its float64 outputs become int64 ones with the same bits."""
    emulator = _Emulator()
    emulated = emulator.rewritten(graph)
    for node in emulated.outputs.values():
        if is_double(node) and node not in emulator.bits:
            raise emulator.too_rough(graph, node, f"a {node.dtype} result")
    return emulator.with_bits_out(emulated)


def _bitcast(x: Node, dtype: np.dtype[np.generic]) -> Node:
    return build.make("bitcast", x, dtype=dtype)


class _Emulator:
    def __init__(self) -> None:
        self.bits: dict[Node, Node] = {}
        """Of the values that are not rough."""
        self._roughened_by: dict[Node, Node] = {}
        self._rough_results: dict[Node, dict[int, Node]] = {}

    def rewritten(self, graph: Graph) -> Graph:
        def rewrite(_: Node, node: Node) -> Node:
            if node.op == "callback":
                return self._callback(graph, node)
            if (
                not any(map(is_double, (node, *node.inputs)))
                or node in self.bits
                or node in self._roughened_by
            ):
                return node
            with build.at(node.source):
                if kind_of(node) is Kind.CONTROL:
                    return self._control(node)
                if node.op == "result":
                    return self._result(node)
                return self._exactly(node) or self._roughly(graph, node)

        return fold_constants(graph).rewrite(rewrite)

    def with_bits_out(self, graph: Graph) -> Graph:
        outputs = {name: self._as_bits(node) for name, node in graph.outputs.items()}
        return _with_outputs(graph, outputs)

    def too_rough(self, graph: Graph, node: Node, what: str) -> DeviceError:
        origin = self._origin(node)
        name = f"`{origin.attrs['name']}`" if origin.op == "input" else origin.op
        return refusal(graph, origin, f"{what} depends on {name}, which would have only float32's digits")

    def _origin(self, node: Node) -> Node:
        return self._roughened_by.get(node, node)

    def _as_bits(self, x: Node) -> Node:
        return self.bits.get(x) or _bitcast(x, BITS) if x.dtype == DOUBLE else x

    def _from_bits(self, bits: Node, roughened_by: Node | None = None) -> Node:
        value = _bitcast(bits, DOUBLE)
        if roughened_by:
            self._roughened_by[value] = roughened_by
        else:
            self.bits[value] = bits
        return value

    def _is_rough(self, x: Node) -> bool:
        return is_double(x) and x not in self.bits

    def _exactly(self, node: Node) -> Node | None:
        if node.dtype.kind == "c" or any(map(self._is_rough, node.inputs)):
            return None
        if node.op == "constant":
            return self._from_bits(build.constant(node.attrs["value"].view(BITS)))
        if not (result := _on_bits(node, [self.bits.get(x, x) for x in node.inputs])):
            return None
        return self._from_bits(build.broadcast(result, node.shape)) if node.dtype == DOUBLE else result

    def _roughly(self, graph: Graph, node: Node) -> Node:
        rough = next(filter(self._is_rough, node.inputs), None)
        if rough and node.op in ("cast", "bitcast") and node.dtype.kind in "iu":
            raise self.too_rough(graph, rough, "an integer")
        if not rough and node.op in ("sin", "cos", "tan") and node.dtype == DOUBLE:
            angle = soft_float.within_a_turn(Word(self.bits[node.inputs[0]]))
            node = node.with_inputs([self._from_bits(angle.node)])
        if rough:
            self._roughened_by[node] = self._origin(rough)
        return node

    def _callback(self, graph: Graph, node: Node) -> Node:
        """The host takes and gives bits."""
        if rough := next(filter(self._is_rough, node.inputs), None):
            raise self.too_rough(graph, rough, "a callback's float64 argument")
        results = (dataclasses.replace(x, dtype=BITS) if is_double(x) else x for x in node.attrs["results"])
        node = node.with_inputs(map(self._as_bits, node.inputs)).with_attrs(results=tuple(results))
        self._rough_results[node] = {}
        return node

    def _control(self, node: Node) -> Node:
        """Values enter and leave the subgraphs as bits. A carry that comes back rough enters rough."""
        operands = passed(node)
        rough = {k: self._origin(x) for k, x in enumerate(operands) if self._is_rough(x)}
        carries = 0 if node.op == "cond" else len(result_nodes(node))
        while True:
            bodies = {role: self._body(body, len(operands), rough) for role, body in subgraphs(node).items()}
            results = {
                k: self._origin(x)
                for body in bodies.values()
                for k, x in enumerate(body.outputs.values())
                if self._is_rough(x)
            }
            if not carries or results.keys() <= rough.keys():
                break
            rough |= results
        node = node.with_inputs(map(self._as_bits, node.inputs))
        node = node.with_attrs(**{role: self.with_bits_out(body) for role, body in bodies.items()})
        self._rough_results[node] = results | {k: x for k, x in rough.items() if k < carries}
        return node

    def _body(self, body: Graph, count: int, rough: dict[int, Node]) -> Graph:
        """Its last `count` inputs stand for operands, of which some are `rough`."""
        inputs, values = list(body.inputs), {x: x for x in body.inputs}
        for k in range(count):
            if (x := body.inputs[k - count]).dtype == DOUBLE:
                bits = inputs[k - count] = build.parameter(x.attrs["name"], BITS, x.shape)
                values[x] = self._from_bits(bits, rough.get(k))
        for node in body.nodes:
            values[node] = node.with_inputs([values[x] for x in node.inputs])
        outputs = {name: values[x] for name, x in body.outputs.items()}
        return self.rewritten(_with_outputs(body.replace(inputs=tuple(inputs)), outputs))

    def _result(self, node: Node) -> Node:
        if node.dtype != DOUBLE:
            return node
        origin = self._rough_results[node.inputs[0]].get(node.attrs["position"])
        return self._from_bits(dataclasses.replace(node, dtype=BITS), origin)


def _with_outputs(graph: Graph, outputs: dict[str, Node]) -> Graph:
    return graph.replace(nodes=Graph.of(graph.name, graph.inputs, outputs).nodes, outputs=outputs)


def _on_bits(node: Node, operands: Sequence[Node]) -> Node | None:
    words, combine = list(map(Word, operands)), node.attrs.get("combine")
    if node.op in soft_float.FORMULAS:
        return soft_float.FORMULAS[node.op](*words).node
    if node.op in _MOVES or (node.op == "scatter" and not combine):
        attrs = {key: BITS if key == "dtype" else value for key, value in node.attrs.items()}
        return dataclasses.replace(node, inputs=tuple(operands), attrs=attrs, dtype=BITS)
    if node.op == "bitcast":
        return build.cast(operands[0], BITS if node.dtype == DOUBLE else node.dtype)
    if node.op == "cast":
        return _converted(node, words[0])
    if node.op == "argsort":
        return node.with_inputs([soft_float.ordered(words[0]).node])
    if node.op == "reduce" and combine == "add":
        return soft_float.total(words[0], node.attrs["axes"]).node
    if node.op == "reduce" and combine != "multiply":
        return _extreme(words[0], node.attrs["combine"], node.attrs["axes"])
    return None


def _converted(cast: Node, x: Word) -> Node | None:
    """Kernels themselves convert between float32 and a float64's bits, and round correctly."""
    if cast.dtype == DOUBLE:
        return _bitcast(cast, BITS) if x.node.dtype.kind == "f" else soft_float.from_integer(x).node
    if cast.dtype.kind == "f":
        return cast
    return (soft_float.absolute(x) if cast.dtype == bool else soft_float.to_integer(x)).to(cast.dtype).node


def _extreme(x: Word, combine: str, axes: Sequence[int]) -> Node:
    """A minimum is the negated maximum of the negated values, so that a NaN wins in both."""
    turned = soft_float.negative if "min" in combine else lambda x: x
    keys = soft_float.ordered(turned(x)).node
    if combine.startswith("arg"):
        return build.reduce(keys, "argmax", axes)
    return turned(soft_float.from_ordered(Word(build.reduce(keys, "maximum", axes)))).node
