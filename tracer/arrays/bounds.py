"""What the graph alone tells about run-time indices and masks."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir import build, ranges
from fusecl.ir.errors import IndexingError
from fusecl.ir.formula import Formula
from fusecl.ir.graph import Node, is_literal, spelled_attributes
from fusecl.ir.sizes import is_size, size_of, spelled
from fusecl.tracer.trace import active_trace

_DEEPEST_FORMULA = 6
_ON_FORMULAS: dict[str, Callable[[Formula, Formula], Formula]] = {
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul},
    **{"floor_divide": operator.floordiv, "minimum": Formula.minimum, "maximum": Formula.maximum},
}


def value_range(node: Node) -> tuple[int, int]:
    """Bounds on the elements of an integer node of the trace in progress."""
    trace = active_trace(node)
    low, high = ranges.value_range(node, trace.ranges)
    for positive in trace.assumed:
        form = ranges.exact_form(node, trace.ranges)
        low = max(low, ranges.affine_range(form - positive, trace.ranges)[0])
        high = min(high, ranges.affine_range(form + positive, trace.ranges)[1])
    return low, max(low, high)


def size_in(node: Node) -> Any:
    """The number or the run-time size that a scalar is, if it depends on nothing else. Else None."""
    formula = _formula_in(node, _DEEPEST_FORMULA)
    return formula and size_of(formula, active_trace(node).root.sizing.guards)


def _formula_in(node: Node, depth: int) -> Formula | None:
    if node.shape or node.dtype != np.int64 or not depth:
        return None
    if node.op in ("size", "constant"):
        return node.attrs.get("formula") or Formula.of(int(node.attrs["value"]))
    if node.op not in _ON_FORMULAS:
        return None
    first, second = (_formula_in(x, depth - 1) for x in node.inputs)
    is_safe = node.op != "floor_divide" or (second and second.constant)
    return _ON_FORMULAS[node.op](first, second) if first and second and is_safe else None


def checked_index(index: Node, extent: int, axis: int, in_range: bool = False) -> Node:
    """`index` as int64 with negatives wrapped. The call raises `IndexError` if it is out of range."""
    wide = build.cast(index, np.int64)
    if in_range or not index.size:
        return wide
    if not extent:
        raise IndexingError(f"an index is out of bounds for axis {axis} with size 0")
    low, high = value_range(index)
    zero, size = build.constant(0, np.int64), build.size(extent)
    if is_size(extent):
        is_inside = (low >= 0 or value_range(build.make("add", wide, size))[0] >= 0) and value_range(
            build.make("subtract", wide, size)
        )[1] < 0
    else:
        is_inside = -extent <= low and high < extent
    if high < 0:
        wide = build.make("add", wide, size)
    elif low < 0:
        is_negative = active_trace(index).rarely(build.make("less", wide, zero))
        wide = build.make("select", is_negative, build.make("add", wide, size), wide)
    if not is_inside:
        outside = build.make(
            "bitwise_or", build.make("less", wide, zero), build.make("greater_equal", wide, size)
        )
        if index.op == "select" and is_literal(index.inputs[2]) and not index.inputs[2].attrs["value"]:
            # This is how padding is filled. The mask lets the check stop at the run-time length.
            outside = build.make("select", index.inputs[0], outside, build.constant(False))
        active_trace(index).check(
            outside, IndexingError, f"an index is out of bounds for axis {axis} with size {extent}"
        )
    return wide


def _type_of(x: Node) -> tuple[object, ...]:
    return x.op, x.dtype, spelled(x.shape), len(x.inputs)


def same_value(first: Node, second: Node) -> bool:
    """Whether two nodes are the same expression, as the masks in `a[x > 0] = b[x > 0]` are."""
    pending, seen = [(first, second)], set()
    while pending:
        a, b = pair = pending.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        if _type_of(a) != _type_of(b) or a.op == "input":
            return False
        if a.op == "constant":
            if a.attrs["value"].tobytes() != b.attrs["value"].tobytes():
                return False
        elif spelled_attributes(a) != spelled_attributes(b):
            return False
        pending += zip(a.inputs, b.inputs, strict=True)
    return True
