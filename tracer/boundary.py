"""From a function and the types of its arguments to a graph, and from the graph's outputs to its result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import DType, Graph
from fusecl.ir.layout import BlockingDesc
from fusecl.ir.region import Shape
from fusecl.tracer import trees
from fusecl.tracer.array import Form, TracedArray, as_node, wrap
from fusecl.tracer.trace import Trace


@dataclass(frozen=True)
class Parameter:
    """One array or run-time scalar among the arguments."""

    name: str
    dtype: DType
    shape: Shape
    form: Form = Form.ARRAY
    layout: BlockingDesc | None = None
    axis_order: tuple[int, ...] | None = None
    """None for a C-contiguous array. Else its axes from the largest stride to the smallest."""


@dataclass(frozen=True)
class Traced:
    graph: Graph
    """Its inputs are the parameters, in order."""
    assemble: Callable[[Mapping[str, Any], Sequence[Any]], Any]
    """`assemble(outputs, arguments)` is the function's result.

    `outputs` holds every graph output but the checks, as NumPy arrays or as device arrays; one in
    `graph.writes` is the argument itself. `arguments` are the caller's objects, one for each parameter.
    """


def trace_function(
    name: str,
    function: Callable[[list[TracedArray]], Any],
    parameters: Sequence[Parameter],
    requested: Sequence[str] | None = None,
) -> Traced:
    """Trace `function`, which takes one array for each parameter. `requested` is `compile`'s `outputs`."""
    trace = Trace()
    with trace.activated():
        arguments = []
        for p in parameters:
            node = build.parameter(p.name, p.dtype, p.shape, by_value=p.form is not Form.ARRAY)
            arguments.append(wrap(trace.add_input(node.with_layout(p.layout)), p.form))
        leaves, structure = trees.flatten(function(arguments))
        names = [".".join(map(str, path)) or "0" for path in structure.paths()]
        outputs = {key: trace.record(as_node(leaf)) for key, leaf in zip(names, leaves, strict=True)}
    graph = Graph(name, tuple(trace.inputs), tuple(trace.nodes), outputs)

    def assemble(values: Mapping[str, Any], _: Sequence[Any]) -> Any:
        results = (values[key] for key in names)
        return structure.unflatten(x[()] if isinstance(x, np.ndarray) else x for x in results)

    return Traced(graph, assemble)
