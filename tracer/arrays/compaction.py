"""Arrays whose length the data decide: the flagged elements, moved to the front."""

from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import Node
from fusecl.tracer.trace import active_trace


def count_of_flags(flags: Node) -> Any:
    """As a size. `flags` is a vector."""
    count = build.reduce(build.cast(flags, np.int64), "add", [0])
    return active_trace(flags).root.sizing.counted(count, flags.size) if flags.size else 0


def _front(x: Node, flags: Node) -> Node:
    count = count_of_flags(flags)
    return build.slice_axis(build.make("compact", x, flags), 0, 0, count) if count else x


def flagged_positions(flags: Node) -> Node:
    return _front(build.iota(flags.shape, 0), flags)


def compacted(x: Node, flags: Node, axis: int) -> Node:
    # Derivatives and batches go through a gather.
    if x.ndim == 1 and not active_trace(x).parent:
        return _front(x, flags)
    positions = flagged_positions(flags)
    shape = (*x.shape[:axis], positions.size, *x.shape[axis + 1 :])
    indices = [build.iota(shape, k) for k in range(x.ndim)]
    indices[axis] = build.reshape(positions, indices[axis].shape)
    return build.make("gather", x, *indices)
