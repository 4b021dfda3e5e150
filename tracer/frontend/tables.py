"""Lists and tuples of numbers at a traced index."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.ir.errors import IndexingError
from fusecl.tracer.arrays.array import Form, as_node, as_traced, wrap
from fusecl.tracer.arrays.extents import fail_if
from fusecl.tracer.statements.branches import choose
from fusecl.tracer.statements.merging import common_type
from fusecl.tracer.trace import operation

_LONGEST_WRITTEN = 64


def item_of(items: Sequence[Any], index: Any) -> Any:
    """Arrays cannot be picked so, as the result would have to be that very array."""
    if items and all(type(x) in (list, tuple) and len(x) == len(items[0]) for x in items):
        return tuple(item_of(column, index) for column in zip(*items, strict=True))
    with operation():
        leaf_type = common_type(items) if items and not index.shape else None
        if not leaf_type or leaf_type.form is Form.ARRAY:
            return items[operator.index(index)]
        return wrap(as_node(as_traced(list(items), leaf_type.dtype)[index]), leaf_type.form)


def with_item(items: list[Any], index: Any, value: Any) -> list[Any]:
    """The items after `items[index] = value`."""
    count = len(items)
    with operation():
        leaf_type = common_type([*items, value])
        if (
            not leaf_type
            or leaf_type.form is Form.ARRAY
            or count > _LONGEST_WRITTEN
            or index.dtype.kind not in "iu"
        ):
            index._refuse("Make the list a NumPy array, as with np.zeros")
        fail_if((index < -count) | (index >= count), IndexingError, "list assignment index out of range")
        position = np.remainder(index, count)
    return [choose(position == k, lambda: value, lambda old=old: old) for k, old in enumerate(items)]  # type: ignore[misc]
