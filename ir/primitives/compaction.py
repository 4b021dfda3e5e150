"""Moving the flagged elements of a vector to its front."""

import numpy as np

from fusecl.ir.graph import Node
from fusecl.ir.primitives.registry import Kind, Placement, Type, Value, primitive, require

_PROPERTIES = {
    "placement": Placement.OWN_KERNEL,
    "writes_anywhere": True,
    "needs_host": True,
    "title": "Compact",
}


def _compact_type(x: Node, flags: Node) -> Type:
    require(x.ndim == 1 and (flags.dtype, flags.shape) == (bool, x.shape), "one flag for each element")
    return x.dtype, x.shape


@primitive("compact", Kind.OTHER, _compact_type, **_PROPERTIES)
def _compact(x: Value, flags: Value) -> Value:
    """The flagged elements come first, in order. The rest of the result is unspecified."""
    return np.pad(x[flags], (0, int(np.count_nonzero(~flags))))


def _compact_rows_type(x: Node, flags: Node, counts: Node, *, row_length: int) -> Type:
    require(counts.dtype.kind == "i" and counts.shape == (-(-x.size // row_length),), "one count a row")
    return _compact_type(x, flags)


@primitive(
    "compact_rows",
    Kind.OTHER,
    _compact_rows_type,
    reads=lambda node, index: [(x, index) for x in node.inputs[:2]],
    random_access=(2,),
    shown_as="compact",
    **_PROPERTIES,
)
def _compact_rows(x: Value, flags: Value, counts: Value, *, row_length: int) -> Value:
    """`compact`, given how many flags are set in each row of `row_length`. The last row may be shorter."""
    require(np.array_equal(counts, np.add.reduceat(flags, range(0, x.size, row_length))), "the counts hold")
    return _compact(x, flags)
