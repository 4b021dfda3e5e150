"""Puts calls of the host in program order, among each other and after the checks that come before them."""

from collections.abc import Sequence
from dataclasses import dataclass

from fusecl.ir import build
from fusecl.ir.graph import Failure, Node
from fusecl.ir.primitives.callback import HostFunction
from fusecl.ir.primitives.registry import Value
from fusecl.tracer.trace import Trace


@dataclass(frozen=True, eq=False)
class _RaiseFailures:
    failures: Sequence[Failure]

    def __call__(self, flags: list[Value]) -> list[Value]:
        for flag, failure in zip(flags, self.failures, strict=True):
            if flag:
                raise failure.error(failure.message)
        return []

    def __repr__(self) -> str:
        return "<checks>"


def first_token(trace: Trace) -> Node:
    """Inside another trace it is an input, which whoever runs this one has to feed."""
    if not trace.tokens:
        token = build.parameter("callbacks", bool, ()) if trace.parent else build.constant(False)
        trace.tokens.append(trace.add_input(token) if trace.parent else trace.record(token))
    return trace.tokens[0]


def _call(
    trace: Trace, function: HostFunction, operands: Sequence[Node], likes: Sequence[Node]
) -> list[Node]:
    types = (first_token(trace), *likes)
    results = tuple(build.parameter("result", x.dtype, x.shape) for x in types)
    call = build.make("callback", trace.tokens[-1], *operands, function=function, results=results)
    token, *values = build.results(call)
    trace.tokens.append(trace.record(token))
    return values


def last_token(trace: Trace) -> Node:
    """What takes it runs only if the checks so far have passed, as it would in NumPy."""
    first_token(trace)
    if checks := trace.checks[trace.passed_checks :]:
        trace.passed_checks = len(trace.checks)
        flags, failures = zip(*checks, strict=True)
        _call(trace, _RaiseFailures(failures), flags, ())
    return trace.tokens[-1]


def call_host(
    trace: Trace, function: HostFunction, operands: Sequence[Node], likes: Sequence[Node]
) -> list[Node]:
    """The results, which have the types of `likes`."""
    last_token(trace)
    return _call(trace, function, operands, likes)
