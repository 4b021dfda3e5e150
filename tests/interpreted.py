"""Traces a function and runs the graph on the interpreter: the tracer alone, with no device."""

import numpy as np
from padding import interpret_padded, padded

from fusecl.ir.interpreter import interpret
from fusecl.ir.verify import verify
from fusecl.passes.sizes.bounds import with_ranges
from fusecl.runtime.sizing import Outgrown
from fusecl.tracer.arrays.array import Form
from fusecl.tracer.arrays.strides import order_of
from fusecl.tracer.boundary import trace_function
from fusecl.tracer.parameters import Parameter
from fusecl.tracer.sizing import SIZES

is_dynamic = False
"""Whether lengths are run-time sizes. The option --dynamic sets it."""


def traced(function, *args, outputs=None):
    def parameter(position, value):
        form = Form.ARRAY if isinstance(value, np.ndarray) else Form.SCALAR
        form = Form.WEAK if type(value) in (float, complex) else form
        array = np.asarray(value)
        order = None if array.flags.c_contiguous else order_of(array.shape, array.strides)
        fixed = Parameter(f"x{position}", array.dtype, array.shape, form, axis_order=order)
        return fixed.varying([k for k, n in enumerate(array.shape) if n > 1]) if is_dynamic else fixed

    parameters = [parameter(position, value) for position, value in enumerate(args)]
    result = trace_function("f", lambda arrays: function(*arrays), parameters, outputs)
    if not result.sizing.guards.symbols:
        verify(result.graph)
    return result


def _outputs(result, inputs):
    guards = result.sizing.guards
    if not guards.symbols:
        return {name: np.array(value) for name, value in interpret(result.graph, inputs).items()}
    sizes = dict(guards.examples)
    while True:
        ranges = {k: (guards.symbols[k].low, min(n + 3, guards.symbols[k].high)) for k, n in sizes.items()}
        try:
            return interpret_padded(*padded(result.graph, with_ranges(guards, ranges)), sizes, inputs) | {
                SIZES: sizes
            }
        except Outgrown as outgrown:
            sizes |= outgrown.rooms


def run(function, *args, outputs=None):
    return run_traced(traced(function, *args, outputs=outputs), *args)


def run_traced(result, *args):
    args = [*args, *result.state.values([])]
    result.state.put_keys(args, {})
    inputs = args[: len(result.graph.inputs)]
    values = _outputs(result, inputs)
    for name, (error, message) in result.graph.checks.items():
        if values.pop(name):
            raise error(message)
    for name, position in result.graph.writes.items():
        args[position][...] = values[name]
        values[name] = args[position]
    return result.assemble(values, args)
