"""Arrays whose length a loop or a branch changes. Each passes as an array of its limits, and its lengths."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import DType, Node
from fusecl.ir.region import Region, Shape
from fusecl.ir.sizes import are_same, formula_of, is_counted, is_zero, on_device
from fusecl.tracer.arrays.array import Form, as_node
from fusecl.tracer.control_flow.carry import LeafType
from fusecl.tracer.sizing import Sizing


def ragged_axes(leaf_types: Sequence[LeafType], sizing: Sizing, takes_fixed: bool) -> tuple[int, ...]:
    """Those whose length is a count, and not one and the same that is known here.

    Of a short array, a count may be known to be 0. With `takes_fixed`, any lengths that differ will do.
    """

    def is_ragged(lengths: Sequence[Any]) -> bool:
        if any(is_counted(n) or is_zero(n) for n in lengths):
            return not (are_same(lengths[1:], lengths[:-1]) and sizing.is_in_reach(lengths[0]))
        return takes_fixed and any(n != lengths[0] for n in lengths)

    columns = zip(*(x.shape for x in leaf_types), strict=False)
    return tuple(axis for axis, lengths in enumerate(columns) if is_ragged(lengths))


class Ragged(NamedTuple):
    dtype: DType
    shape: Shape
    """With a limit for each of `axes`."""
    axes: tuple[int, ...]
    form: Form = Form.ARRAY

    @staticmethod
    def of(leaf_types: Sequence[LeafType], axes: tuple[int, ...], sizing: Sizing) -> "Ragged | None":
        """None if the arrays differ in more than the lengths of `axes`."""
        if len({(x.dtype, len(x.shape)) for x in leaf_types}) > 1:
            return None
        shape: list[Any] = []
        for axis, lengths in enumerate(zip(*(x.shape for x in leaf_types), strict=True)):
            limits = [formula_of(n).at_most() for n in lengths]
            if axis not in axes and (is_counted(lengths[0]) or all(n == lengths[0] for n in lengths)):
                shape.append(lengths[0])
            elif axis in axes and None not in limits:
                shape.append(sizing.longest(filter(None, limits)))
            else:
                return None
        return Ragged(leaf_types[0].dtype, tuple(shape), axes)

    def parts(self, x: Node) -> list[Node]:
        padding = [(0, limit - n) for n, limit in zip(x.shape, self.shape, strict=True)]
        return [build.pad(x, padding, 0), *(as_node(on_device(x.shape[k]), np.int64) for k in self.axes)]

    def joined(self, parts: Iterator[Node], sizing: Sizing) -> Node:
        padded = next(parts)
        shape: list[Any] = [
            sizing.counted(next(parts), n) if k in self.axes else n for k, n in enumerate(self.shape)
        ]
        return build.view(padded, Region.box([0] * len(shape), shape))
