"""Python's own arithmetic on the numbers of the state, such as `self.t += dt`, which needs no kernel."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fusecl.ir.graph import Node

Formula = Callable[[Sequence[Any]], Any]
"""From a call's values to a Python number."""

_OPERATIONS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
"""They never raise, and on floats they round as a device does."""
_DEEPEST = 4
"""A longer formula is quicker in a kernel."""


def _as_int64(value: Any) -> int:
    """It wraps as in a kernel, which may compute the same number for another use."""
    return (int(value) + 2**63) % 2**64 - 2**63


_NUMBERS: dict[np.dtype[Any], Callable[[Any], Any]] = {
    np.dtype(np.float64): float,
    np.dtype(np.int64): _as_int64,
}


def host_formula(node: Node, inputs: Sequence[Node], depth: int = _DEEPEST) -> Formula | None:
    """None unless the node is a short float64 or int64 formula of inputs that are passed by value."""
    if node.shape or not (number := _NUMBERS.get(node.dtype)):
        return None
    if node.op == "constant":
        constant = number(node.attrs["value"])
        return lambda _: constant
    if node in inputs and node.attrs["by_value"]:
        position = inputs.index(node)
        return lambda values: number(values[position])
    if node.op not in _OPERATIONS or not depth:
        return None
    operation = _OPERATIONS[node.op]
    left, right = (host_formula(x, inputs, depth - 1) for x in node.inputs)
    return (lambda values: number(operation(left(values), right(values)))) if left and right else None
