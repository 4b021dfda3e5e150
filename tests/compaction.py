"""Reaches the `compact` primitive directly."""

import numpy as np

from fusecl.ir import build
from fusecl.tracer.arrays.array import TracedArray, as_node, wrap


def compact(x, flags):
    """The primitive's result, and how much of it is specified."""
    x, flags = as_node(x), as_node(flags)
    return wrap(build.make("compact", x, flags)), wrap(build.reduce(build.cast(flags, "i8"), "add", [0]))


def flagged_first(x, flags):
    """With zeros after them. This also runs on plain arrays."""
    if not isinstance(flags, TracedArray):
        return np.pad(x[flags], (0, np.count_nonzero(~flags)))
    packed, count = compact(x, flags)
    return np.where(np.arange(len(x)) < count, packed, 0)
