"""The truth of a value, and what a traced one tells about the integers that it compares."""

from typing import Any

import numpy as np

from fusecl.ir import build, ranges
from fusecl.ir.errors import ArgumentError
from fusecl.ir.graph import Node
from fusecl.ir.ranges import Affine
from fusecl.ir.sizes import is_size
from fusecl.tracer.arrays.array import Form, as_node, is_traced, wrap
from fusecl.tracer.arrays.padded import whole
from fusecl.tracer.session import Session
from fusecl.tracer.trace import operation

_GAPS = {"greater_equal": (1, 0), "greater": (1, 1), "less_equal": (-1, 0), "less": (-1, 1)}
"""`a op b` holds if `sign * (a - b) - gap` is not negative."""


def truth(value: Any) -> Any:
    """A bool, or a traced one."""
    if value is True or value is False:
        return value
    if is_size(value):
        return value > 0 if value.formula.range()[0] >= 0 else abs(value) > 0
    if not is_traced(value := whole(value) if type(value) not in (list, tuple) else value):
        return bool(value)
    with operation():
        if value.size != 1:
            raise ArgumentError(
                f"the truth value of an array with {value.size} elements is ambiguous. Use .any() or "
                ".all(), or np.where for a choice for each element"
            )
        return wrap(build.reshape(as_node(value, bool), ()), Form.WEAK)


def none_of(*truths: Any) -> Any:
    traced = [x for x in truths if is_traced(x)]
    if not traced or any(x for x in truths if not is_traced(x)):
        return not any(x is True for x in truths)
    with operation():
        either = traced[0] if len(traced) == 1 else np.logical_or(*traced)
        return wrap(build.make("invert", as_node(either)), Form.WEAK)


def implied(node: Node, holds: bool, session: Session) -> list[Affine]:
    """Sums that are not negative where the bool `node` is `holds`."""
    facts, op = session.ranges, node.op
    if (node, holds) in session.implications:
        return session.implications[node, holds]
    if op == "invert":
        return implied(node.inputs[0], not holds, session)
    if op == ("bitwise_and" if holds else "bitwise_or"):
        return [form for x in node.inputs for form in implied(x, holds, session)]
    if op not in (*_GAPS, "equal", "not_equal") or node.inputs[0].dtype.kind not in "iu":
        return []
    difference = ranges.exact_form(node.inputs[0], facts) - ranges.exact_form(node.inputs[1], facts)
    if op in _GAPS:
        sign, gap = _GAPS[op]
        return [difference * sign - Affine(gap) if holds else difference * -sign + Affine(gap - 1)]
    if (op == "equal") == holds:
        return [difference, difference * -1]
    # `i != 0` for a counter from 0.
    return [x - Affine(1) for x in (difference, difference * -1) if ranges.affine_range(x, facts)[0] == 0]
