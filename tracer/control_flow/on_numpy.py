"""Loops on NumPy arrays. As when compiled, a body works on copies of what it is given."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.tracer.control_flow.carry import Values
from fusecl.tracer.trace import operation

CARRIES = "the carry that a body takes and the one it returns"


class _Carry:
    def __init__(self, initial: Any) -> None:
        with operation():
            values = Values.of(initial)
        self._values = values._replace(leaves=[])
        self.replace(initial)

    def replace(self, tree: Any) -> None:
        with operation():
            new = Values.of(tree)
            leaf_types = self._values.joined(new, CARRIES).leaf_types
        # An array that was updated in place is the loop's own already, and needs no copy.
        own = {id(leaf): leaf for leaf in self._values.leaves if type(leaf) is np.ndarray}
        leaves = [
            own.pop(id(leaf)) if id(leaf) in own else leaf_type.concrete(leaf)
            for leaf, leaf_type in zip(new.leaves, leaf_types, strict=True)
        ]
        self._values = Values(leaves, leaf_types, new.structure)
        self.tree = self._values.tree(leaves)


def copied(tree: Any) -> Any:
    with operation():
        values = Values.of(tree)
    return values.tree(
        [leaf_type.concrete(x) for x, leaf_type in zip(values.leaves, values.leaf_types, strict=True)]
    )


def fori_loop(lower: int, upper: int, body: Callable[[Any, Any], Any], initial: Any) -> Any:
    carry = _Carry(initial)
    for counter in range(lower, upper):
        carry.replace(body(counter, carry.tree))
    return carry.tree


def while_loop(condition: Callable[[Any], Any], body: Callable[[Any], Any], initial: Any) -> Any:
    carry = _Carry(initial)
    while condition(copied(carry.tree)):
        carry.replace(body(carry.tree))
    return carry.tree


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]], initial: Any, xs: Values, order: range
) -> tuple[Any, Any]:
    carry, rows = _Carry(initial), {}
    for position in order:
        new, y = step(carry.tree, copied(xs.tree([x[position] for x in xs.leaves])))
        rows[position] = Values.of(copied(y))
        carry.replace(new)
    if not order:
        # Only the body knows the types of the empty results.
        blanks = [np.zeros(leaf_type.shape[1:], leaf_type.dtype)[()] for leaf_type in xs.leaf_types]
        with np.errstate(all="ignore"):
            rows[0] = Values.of(step(copied(carry.tree), xs.tree(blanks))[1])
    last = rows[order[-1] if order else 0]
    stacks = [np.empty((len(order), *leaf_type.shape), leaf_type.dtype) for leaf_type in last.leaf_types]
    for position in order:
        for stack, leaf in zip(stacks, rows[position].leaves, strict=True):
            stack[position] = leaf
    return carry.tree, last.tree(stacks)
