"""From the traces of bodies to the nodes `for`, `while` and `cond`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node, is_literal
from fusecl.ir.primitives.control import fixed_steps
from fusecl.tracer.arrays.paths import integer
from fusecl.tracer.callbacks.order import first_token, last_token
from fusecl.tracer.control_flow.failures import Failures
from fusecl.tracer.trace import Trace


def _subgraph(name: str, trace: Trace, inputs: Sequence[Node], outputs: Sequence[Node]) -> Graph:
    named = {str(position): trace.record(node) for position, node in enumerate(outputs)}
    return Graph(name, tuple(inputs), tuple(trace.nodes), named).pruned()


class OpenLoop:
    """With `bounds` it is a `for`. Else it is a `while`, which carries its condition first."""

    def __init__(
        self, trace: Trace, bounds: Sequence[Node] = (), stride: int = 1, name: str = "counter"
    ) -> None:
        self.trace, self.bounds, self.stride = trace, bounds, stride
        self.counter = trace.add_input(build.parameter(name, np.int64, ()))
        trace.counter, trace.is_repeated = self.counter if bounds else None, True
        if bounds:
            trace.ranges.add_counter(self.counter, bounds[0], bounds[1], stride)
            low, high = trace.ranges[self.counter]
            trace.most_steps = (high - low) // abs(stride) + 1
        else:
            trace.most_steps = 2**63
        self.operands: list[Node] = []
        self.inputs: list[Node] = []
        self.outputs: list[Node] = []
        """These three have an item for each carry."""
        self.invariants: list[tuple[Node, Node]] = []
        """Operands and inputs, beside those that the trace has captured."""

    def parameter(self, name: str, like: Any) -> Node:
        return self.trace.add_input(build.parameter(name, like.dtype, like.shape))

    def add_carried(self, initial: Node, taken: Node, returned: Node, position: int | None = None) -> None:
        for nodes, node in ((self.operands, initial), (self.inputs, taken), (self.outputs, returned)):
            nodes.insert(len(nodes) if position is None else position, node)

    def end(self, outer: Trace) -> Node:
        """The upper bound, as the body sees it."""
        return self.bounds[1] if is_literal(self.bounds[1]) else self.trace.reach(self.bounds[1], outer)

    def finish(self, outer: Trace) -> list[Node]:
        """The loop's results."""
        token = len(self.outputs)
        if self.trace.tokens:
            self.add_carried(last_token(outer), first_token(self.trace), last_token(self.trace))
        if steps := self.trace.extra_counter:
            self.add_carried(integer(0), steps, build.make("add", steps, integer(1)))
        failures = Failures(self.trace.merged_checks(limit=1))
        if failures.checks:
            earlier, remaining = self.parameter("failed", failures.none), None
            if self.bounds and len(failures.checks) > 1:
                remaining = build.make(
                    "subtract", *(self.end(outer), self.counter)[:: 1 if self.stride > 0 else -1]
                )
            self.add_carried(failures.none, earlier, failures.joined(earlier, remaining))
            if not self.bounds:
                # NumPy would have raised. On what a bad index reads, the loop might never end.
                self.outputs[0] = build.make("bitwise_and", self.outputs[0], failures.passed())
        steady = [*self.trace.captured.items(), *self.invariants]
        inputs = [*([self.counter] if self.bounds else []), *self.inputs, *(inner for _, inner in steady)]
        body = _subgraph("body", self.trace, inputs, self.outputs)
        operands = (*self.operands, *(operand for operand, _ in steady))
        if not self.outputs:
            return []
        if self.bounds:
            loop = build.make("for", *self.bounds, *operands, body=body, step=self.stride)
        else:
            loop = build.make("while", *operands, body=body)
        results = self.operands if fixed_steps(loop) == range(0) else build.results(loop)
        outer.tokens += [outer.record(results[token])] if self.trace.tokens else []
        if failures.checks:
            outer.checks += failures.after(results[-1])
        return results


def finish_branch(
    outer: Trace, condition: Node, traces: Sequence[Trace], outputs: Sequence[list[Node]]
) -> list[Node]:
    """The results of a `cond`, whose two sides give `outputs`."""
    checks = [(trace, *check) for trace in traces for check in trace.merged_checks(limit=1)]
    shared, sides = list(traces[0].captured | traces[1].captured), {}
    token = [last_token(outer)] if any(trace.tokens for trace in traces) else []
    for name, trace, nodes in zip(("then", "otherwise"), traces, outputs, strict=True):
        flags = [flag if owner is trace else build.constant(False) for owner, flag, _ in checks]
        inputs = [*(trace.reach(node, outer) for node in shared), *(first_token(trace) for _ in token)]
        sides[name] = _subgraph(name, trace, inputs, nodes + flags + trace.tokens[-1:])
    results = build.results(build.make("cond", condition, *shared, *token, **sides))
    outer.tokens += [outer.record(results.pop())] if token else []
    flags = results[len(outputs[0]) :]
    outer.checks += [(flag, failure) for flag, (*_, failure) in zip(flags, checks, strict=True)]
    return results[: len(outputs[0])]
