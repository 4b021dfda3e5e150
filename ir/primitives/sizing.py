"""Run-time sizes as values, and the edges of arrays that have them."""

import numpy as np

from fusecl.ir.errors import InvalidGraphError
from fusecl.ir.formula import Formula
from fusecl.ir.graph import Node
from fusecl.ir.primitives.registry import Kind, Layouts, Type, Value, primitive, require


@primitive("size", Kind.LEAF, lambda formula: (np.dtype(np.int64), ()), cost=0)
def _size(*, formula: Formula) -> Value:
    """The host computes it for each call, and kernels take it as an argument."""
    raise InvalidGraphError(f"{formula} has a value only in a call")


def _count_type(value: Node, *, number: int) -> Type:
    require((value.dtype, value.shape) == (np.int64, ()), "a count is one int64")
    return value.dtype, ()


@primitive("count", Kind.OTHER, _count_type, cost=0)
def _count(value: Value, *, number: int) -> Value:
    """Defines the symbol with that `number`. Only shapes refer to it, until padding drops it."""
    return value


@primitive(
    "copy",
    Kind.ELEMENTWISE,
    lambda x: (x.dtype, x.shape),
    layouts=Layouts.INDIFFERENT,
    keeps_axes=lambda node, operand: True,
    is_activation=False,
)
def _copy(x: Value) -> Value:
    """Stands between a padded array and the caller's, which has no padding."""
    return x
