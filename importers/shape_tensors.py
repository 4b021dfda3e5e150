"""The small tensors in which a model works out its shapes, whose elements may be run-time sizes.

They are traced like any other. Where one decides a shape, its elements are read back from the graph.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fusecl.ir.graph import Node, is_sized
from fusecl.ir.primitives import PRIMITIVES, Kind, kind_of
from fusecl.ir.sizes import formula_of, greatest, has_sizes, is_counted, is_size, least, on_device, size_of
from fusecl.tracer.arrays.array import as_node, as_traced, is_traced
from fusecl.tracer.trace import Trace, current_trace

Element = Any
"""A Python number, a run-time size, or None for what only the data can tell."""

_MOST_ELEMENTS = 64
_DEEPEST = 100
_DATA_OPERANDS = {"copy": 1, "reshape": 1, "view": 1, "gather": 1, "update": 2, "scatter": 2}
"""Of the primitives that only move elements. The other operands are indices."""


def _never_negative(n: Element) -> bool:
    return formula_of(n).range()[0] >= 0


def _divided(function: Callable[[Any, Any], Any]) -> Callable[[Element, Element], Element]:
    return lambda a, b: function(a, b) if _never_negative(a) and _never_negative(b - 1) else None


def _compared(function: Callable[[Any, Any], Any]) -> Callable[[Element, Element], Element]:
    def compare(a: Element, b: Element) -> Element:
        low, high = formula_of(a - b).range()
        is_open = is_counted(a - b) and low <= 0 <= high
        return None if is_open else function(a, b)

    return compare


_FORMULAS: dict[str, Callable[..., Element]] = {
    "negative": operator.neg,
    "absolute": abs,
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul},
    **{"floor_divide": _divided(operator.floordiv), "remainder": _divided(operator.mod)},
    # In this form it cancels in `(a - fmod(a, b)) // b`, which is how the formats divide.
    "fmod": _divided(lambda a, b: a - a // b * b),
}
_QUESTIONS: dict[str, Callable[..., Element]] = {
    **{"minimum": least, "maximum": greatest, "equal": _compared(operator.eq)},
    **{"not_equal": _compared(operator.ne), "less": _compared(operator.lt)},
    **{"less_equal": _compared(operator.le), "greater": _compared(operator.gt)},
    "greater_equal": _compared(operator.ge),
}


def _is_wide(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "i" and dtype.itemsize >= 4


def _is_small(x: Any) -> bool:
    return not has_sizes(x.shape) and x.size <= _MOST_ELEMENTS


class _Reader:
    """Only if it `asks` does it record guards, or tie the trace to a size's present value."""

    def __init__(self, trace: Trace, asks: bool) -> None:
        self._trace, self._sizing, self._asks = trace, trace.root.sizing, asks
        self._read: dict[Node, list[Element]] = {}

    def elements(self, node: Node, depth: int = 0) -> list[Element]:
        """In C order."""
        if node not in self._read:
            self._read[node] = self._elements(node, depth + 1) or [None] * node.size
        return self._read[node]

    def _elements(self, node: Node, depth: int) -> list[Element] | None:
        if (count := self._sizing.size_counted_by(node)) is not None:
            return [count]
        if node.op == "size":
            return [size_of(self._sizing.guards.resolved(node.attrs["formula"]), self._sizing.guards)]
        if node.op == "constant":
            return node.attrs["value"].ravel().tolist()
        if outer := self._trace.ranges.same.get(node):
            return self.elements(outer, depth)
        if depth > _DEEPEST or is_sized(node) or not all(map(_is_small, node.inputs)):
            return None
        if kind_of(node) is Kind.ELEMENTWISE:
            columns = (self._spread(x, node.shape, depth) for x in node.inputs)
            return [self._applied(node, node.op, row) for row in zip(*columns, strict=True)]
        if node.op == "reduce" and node.size == 1 and node.attrs["combine"] in ("add", "multiply"):
            combined = functools.partial(self._applied, node, node.attrs["combine"])
            terms = self.elements(node.inputs[0], depth)
            return [functools.reduce(lambda a, b: combined((a, b)), terms)] if terms else None
        if node.op in _DATA_OPERANDS and not node.attrs.get("combine"):
            return self._moved(node, depth)
        return None

    def _spread(self, x: Node, shape: tuple[int, ...], depth: int) -> list[Element]:
        elements = self.elements(x, depth)
        return [elements[k] for k in np.broadcast_to(np.arange(x.size).reshape(x.shape), shape).flat]

    def _moved(self, node: Node, depth: int) -> list[Element] | None:
        """The primitive moves the elements' places in a list."""
        pool: list[Element] = []
        operands = []
        for position, x in enumerate(node.inputs):
            elements = self.elements(x, depth)
            if position < _DATA_OPERANDS[node.op]:
                operands.append(np.arange(len(pool), len(pool) + x.size).reshape(x.shape))
                pool += elements
            elif all(type(n) is int for n in elements):
                operands.append(np.array(elements, x.dtype).reshape(x.shape))
            else:
                return None
        return [pool[k] for k in np.ravel(PRIMITIVES[node.op].evaluate(*operands, **node.attrs))]

    def _applied(self, node: Node, op: str, row: Sequence[Element]) -> Element:
        if op == "select" and row[0] is not None:
            return row[1] if row[0] else row[2]
        if any(n is None for n in row):
            return None
        dtypes = [x.dtype for x in node.inputs] if op == node.op else [node.dtype] * len(row)
        if has_sizes(row):
            if op == "cast" and _is_wide(node.dtype):
                return row[0] if node.dtype.itemsize == 8 else self._narrowed(row[0])
            rule = _FORMULAS.get(op) or (_QUESTIONS.get(op) if self._asks else None)
            if rule and (result := rule(*row)) is not None:
                return result
            if not self._asks or any(map(is_counted, row)):
                return None
        operands = (
            np.array(int(n) if is_size(n) else n, dtype) for n, dtype in zip(row, dtypes, strict=True)
        )
        return np.asarray(PRIMITIVES[op].evaluate(*operands, **(node.attrs if op == node.op else {}))).item()

    def _narrowed(self, n: Element) -> Element:
        """As int32."""
        if is_counted(n):
            return n if max(map(abs, formula_of(n).range())) < 2**31 else None
        return n if -(2**31) <= n < 2**31 else None


def _elements(x: Any, asks: bool) -> list[Element]:
    trace = current_trace()
    assert trace
    return _Reader(trace, asks).elements(as_node(x))


def tensor_of(elements: Sequence[Element], dtype: DTypeLike, shape: tuple[int, ...] | None = None) -> Any:
    """A vector unless there is a `shape`. It is traced if an element is a run-time size."""
    scalars = [on_device(n) for n in elements]
    if any(map(is_traced, scalars)):
        vector = np.stack([as_traced(n, np.int64) for n in scalars]).astype(dtype)
    else:
        vector = np.array(scalars, dtype)
    return vector if shape is None else vector.reshape(shape)


def simplified(x: Any) -> Any:
    """A part of a shape in its shortest form, so that a fixed extent is a constant even if others vary."""
    trace = current_trace()
    if not (
        trace and trace.root.sizing.guards.symbols and is_traced(x) and _is_wide(x.dtype) and _is_small(x)
    ):
        return x
    elements = _elements(x, asks=False)
    return x if any(n is None for n in elements) else tensor_of(elements, x.dtype, x.shape)


def listed_values(x: Any) -> Any:
    """`x.tolist()`, with run-time sizes, and with traced scalars for what the data decide."""
    if not is_traced(x):
        return x.tolist()
    x = x.reshape(tuple(map(int, x.shape)))
    known = _elements(x, asks=True) if _is_small(x) else [None] * x.size
    places = itertools.product(*map(range, x.shape))
    return _nested([x[at] if n is None else n for at, n in zip(places, known, strict=True)], x.shape)


def _nested(elements: list[Any], shape: tuple[int, ...]) -> Any:
    step = math.prod(shape[1:])
    if not shape:
        return elements[0]
    return [_nested(elements[k * step : (k + 1) * step], shape[1:]) for k in range(shape[0])]
