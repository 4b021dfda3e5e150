"""A call of Python on the host.

Its first operand and its first result are a *token*, which holds nothing. Each callback takes that of the one
before, and the last is an output. So passes keep them all, and in order, as they would any values.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fusecl.ir.graph import Node
from fusecl.ir.primitives.control import SEVERAL
from fusecl.ir.primitives.registry import Kind, Layouts, Placement, Type, Value, primitive

HostFunction = Callable[[list[Value]], Sequence[Value]]
"""It may keep its operands. Those with run-time sizes come with their padding, and its results lack it."""


def stored_like(result: Value, dtype: np.dtype[Any], shape: Sequence[int]) -> Value:
    """With its padding, and as the bits that stand for a float64 on a device without it."""
    padding = [(0, n - own) for n, own in zip(shape, result.shape, strict=True)]
    return np.asarray(np.pad(result, padding) if result.shape != shape else result, order="C").view(dtype)


def _callback_type(token: Node, *operands: Node, function: HostFunction, results: tuple[Node, ...]) -> Type:
    return SEVERAL


@primitive(
    "callback",
    Kind.OTHER,
    _callback_type,
    placement=Placement.OUTSIDE,
    needs_host=True,
    layouts=Layouts.PLAIN,
    cost=0,
    title="Callback",
)
def _callback(
    token: Value, *operands: Value, function: HostFunction, results: tuple[Node, ...]
) -> list[Value]:
    """`results` give only types."""
    pairs = zip(function([x.copy() for x in operands]), results[1:], strict=True)
    return [token, *(stored_like(x, like.dtype, like.shape) for x, like in pairs)]
