"""What every way to sort needs to know of its node."""

from collections.abc import Callable

import numpy as np

from fusecl.codegen.c.dialect import INT, vector_name
from fusecl.codegen.c.literals import spelled
from fusecl.codegen.elements.terms import Buffer
from fusecl.codegen.kernels.kernel import Fused
from fusecl.codegen.kernels.operands import Operands
from fusecl.codegen.kernels.sort.keys import Keys
from fusecl.ir.graph import DType

_LARGEST_TEAM = 256
_LARGEST_SHARE = 15
"""A member's share is odd, so that neighbours start in different banks of local memory."""
_SHARE_BYTES = 96
_LONGEST_REPEATED = 12
"""A producer of more nodes is written once, in a loop, or the kernel would take long to build."""

Scratch = Callable[[int, int], int]
"""`scratch(number, nbytes)` gives the slot of a buffer that lives for one node's kernels only."""


class Sorting:
    def __init__(self, fused: Fused, scratch: Scratch) -> None:
        (root,), self._fused, self._scratch = fused.roots, fused, scratch
        (self.x,), self.gives_order = root.inputs, root.op == "argsort"
        self.length, self.rows = root.shape[-1], root.size // root.shape[-1]
        self.target, self.keys = fused.dialect.target, Keys(fused.dialect, self.x.dtype)
        self.has_short_producer = len(fused.body.nodes) <= _LONGEST_REPEATED
        self.index_dtype = fused.emitter().memory.index_dtype

    def buffer(self, number: int, dtype: DType, size: int) -> Buffer:
        return Buffer(self._scratch(number, size * dtype.itemsize), dtype, size)

    def operands(self, **sizes: int) -> Operands:
        """For one kernel. Shapes are only bounds in it, and its loops end at `rows` and `length`."""
        operands = Operands(self._fused)
        end = self._fused.roots[0].attrs.get("length")
        operands.define(
            rows=self.rows, length=end.minimum(self.length).maximum(1) if end else self.length, **sizes
        )
        return operands


class Tiles:
    """How a GPU holds elements. Their fields are the value and, for an order, the position."""

    def __init__(self, sorting: Sorting, team_bytes: int, member_bytes: int = 0) -> None:
        """The sizes are those of the local memory that the kernels need beside the tile."""
        self._sorting, source, target = sorting, sorting.x.dtype, sorting.target
        dtype = sorting.keys.computed if sorting.keys.computed.itemsize >= INT.itemsize else INT
        self._fields = [dtype, *[sorting.index_dtype] * sorting.gives_order]
        element_bytes = sum(field.itemsize for field in self._fields)
        self.share = min(_LARGEST_SHARE, _SHARE_BYTES // element_bytes - 1 | 1)
        self.team, member_bytes = (
            min(_LARGEST_TEAM, target.max_work_group),
            member_bytes + self.share * element_bytes,
        )
        while self.team > 1 and team_bytes + self.team * member_bytes > target.local_memory:
            self.team //= 2
        last = np.nan if source.kind == "f" else 1 if source.kind == "b" else np.iinfo(source).max
        self.values: dict[str, object] = {"x": sorting.x, "last": spelled(dtype.type(last))}
        self.values["repeats_producer"] = sorting.has_short_producer
        self.values["types"] = list(map(vector_name, self._fields))

    def between(self, passes: int) -> list[list[Buffer] | None]:
        """What each pass reads, and then what the last writes. None is the node's operand or result."""
        size = self._sorting.x.size
        return [
            None,
            *(
                [self._sorting.buffer(n % 2 * 2 + k, field, size) for k, field in enumerate(self._fields)]
                for n in range(passes - 1)
            ),
            None,
        ]
