"""Traces the function that a transform is given into a graph of its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.graph import Graph, Node, subgraphs
from fusecl.ir.surgery import inline, numbered
from fusecl.tracer import trees
from fusecl.tracer.arrays.array import Form, as_node, is_traced, wrap
from fusecl.tracer.arrays.storage import Storage
from fusecl.tracer.callbacks.order import last_token
from fusecl.tracer.control_flow.carry import LeafType, Values
from fusecl.tracer.session import current_session
from fusecl.tracer.trace import Differentiated, Trace, current_trace, is_differentiated, located, operation
from fusecl.tracer.transforms.algebra import stopped


def stop_gradient(leaf: Any) -> Any:
    """A copy of one array, through which no derivative passes."""
    with operation():
        if is_traced(leaf):
            node = as_node(leaf)
            return wrap(stopped(node) if is_differentiated(current_trace()) else node, leaf._form)
        if leaf is not None and current_trace():
            LeafType.of(leaf)  # Raises for an object that could hide traced arrays.
        return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def refusing_derivatives(value: Node, operands: Sequence[Node], reason: str) -> Node:
    """`value`, which depends on `operands` in a way that has no derivative. Asking for one is an error."""
    if not is_differentiated(current_trace()):
        return value

    def refuse(*_: Any) -> NoReturn:
        raise located(UnsupportedError(reason), value.source)

    return build.make("with_slopes", stopped(value), *operands, partials=(None, *[refuse] * len(operands)))


def _unmarked(graph: Graph) -> Graph:
    def unmark(_: Node, node: Node) -> Node:
        if node.op in ("stop_gradient", "with_slopes", "known_derivative"):
            return node.inputs[node.attrs.get("position", 0)]
        bodies = {role: _unmarked(body) for role, body in subgraphs(node).items()}
        return node.with_attrs(**bodies) if bodies else node

    return graph.rewrite(unmark)


def splice(graph: Graph, operands: Sequence[Node]) -> list[Node]:
    """The graph's outputs in the present trace. The outermost derivative drops the marks for derivatives."""
    return inline(graph if is_differentiated(current_trace()) else _unmarked(graph), operands)


class Staged:
    """`function(arrays)` as a graph, with one new array for each of `leaf_types`.

    The graph's inputs are those arrays, what stands for `others`, and if it `takes_member`, the position in
    the batch. Its outputs are the leaves of `result`, the last values of the arrays in `rewritten`, those of
    the storages in `written`, and the flags of index checks. `shared` holds the function's other arguments,
    which it may write in place. If it `has_callbacks`, their token ends `others` and the outputs.
    """

    def __init__(
        self,
        function: Callable[[list[Any]], Any],
        leaf_types: Sequence[LeafType],
        shared: Any,
        differentiates: bool,
    ) -> None:
        outer = current_trace()
        assert outer is not None
        self._outer, self._trace = outer, (Differentiated if differentiates else Trace)(outer)
        trace = self._trace
        trace.is_repeated = not differentiates
        self.written: dict[Storage, Node] = {}
        inputs = [trace.add_input(build.parameter("transformed", x.dtype, x.shape)) for x in leaf_types]
        with self._lending(trees.flatten(shared)[0]), trace.activated():
            arrays = [wrap(node, leaf_type.form) for node, leaf_type in zip(inputs, leaf_types, strict=True)]
            storages = [x._storage for x in arrays]
            returned = function(arrays)
            with operation():
                self.result = Values.of(returned)
                outputs = self.result.nodes()
        self.rewritten = [
            k for k, x in enumerate(storages) if x.version is not inputs[k] and not differentiates
        ]
        self._checks = trace.merged_checks(limit=1)
        outputs += [storages[k].version for k in self.rewritten]
        outputs += [*self.written.values(), *(flag for flag, _ in self._checks)]
        # Shapes refer to these, and nothing else may.
        self._counts = [x for x in trace.nodes if x.op == "count"]
        outputs += self._counts
        self.others = list(trace.captured)
        self.takes_member, self.has_callbacks = trace.extra_counter is not None, bool(trace.tokens)
        if trace.tokens:
            self.others.append(last_token(outer))
            outputs.append(last_token(trace))
        inputs += [*trace.captured.values(), *trace.tokens[:1], *filter(None, [trace.extra_counter])]
        self.graph = Graph.of("transformed", inputs, numbered(outputs))

    @contextmanager
    def _lending(self, leaves: list[Any]) -> Iterator[None]:
        """Hand the arrays' memory to the inner trace, so that all its views see what is written there."""
        session, outer = current_session(), self._outer
        assert session
        arrays = [x for x in map(session.lift, leaves) if is_traced(x) and x._form is Form.ARRAY]
        for array in arrays:
            outer.borrow(array._storage)
        lent = {x._storage: x._storage.version for x in arrays if x._storage.trace is outer}
        plain = [x for x in leaves if type(x) is np.ndarray and isinstance(self._trace, Differentiated)]
        scratch = [
            x for x in map(session.scratch.memory_of, plain) if x and x.trace is outer and not x.storage
        ]
        for storage, version in lent.items():
            storage.trace, storage.version = self._trace, self._trace.reach(version, self._outer)
        for memory in scratch:
            memory.trace = self._trace
        try:
            yield
        finally:
            for memory in scratch:
                memory.trace = self._outer
                if memory.storage:
                    self.written[memory.storage] = memory.storage.version
            for storage, version in lent.items():
                if storage.version is not self._trace.captured[version]:
                    self.written[storage] = storage.version
                storage.trace, storage.version = self._outer, version

    def finish(self, outputs: Sequence[Node]) -> list[Node]:
        """Apply the function's effects, given the graph's outputs in the outer trace. Gives those left."""
        if self.has_callbacks:
            *outputs, token = outputs
            self._outer.tokens.append(self._outer.record(token))
        for _ in self._counts:
            *outputs, count = outputs
            self._outer.record(count)
        flags = len(outputs) - len(self._checks)
        finals = flags - len(self.written)
        for storage, final in zip(self.written, outputs[finals:flags], strict=True):
            storage.trace, storage.version = self._outer, self._outer.record(final)
        for flag, (_, failure) in zip(outputs[flags:], self._checks, strict=True):
            self._outer.checks.append((build.reduce(flag, "bitwise_or", range(flag.ndim)), failure))
        return list(outputs[:finals])
