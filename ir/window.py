"""The sliding window of a convolution or a pooling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecl.ir.errors import ShapeError
from fusecl.ir.index import Expr, Index
from fusecl.ir.region import Region, Shape
from fusecl.ir.sizes import may_reach


@dataclass(frozen=True)
class Window:
    """Each field has one entry per spatial axis. Padding is `(before, after)`, never negative."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]

    def positions(self, spatial: Shape) -> Shape:
        """How many places the window takes along each axis."""
        counts = []
        for axis, extent in enumerate(self.padded(spatial)):
            span = (self.size[axis] - 1) * self.dilation[axis] + 1
            if not may_reach(extent, span):
                raise ShapeError(
                    f"a window of {self.size} with dilation {self.dilation} does not fit in an input of "
                    f"{spatial} with padding {self.padding}. Use a smaller window or more padding"
                )
            counts.append((extent - span) // self.stride[axis] + 1)
        return tuple(counts)

    def padded(self, spatial: Shape) -> Shape:
        return tuple(n + sum(padding) for n, padding in zip(spatial, self.padding, strict=True))

    def locate(self, position: Sequence[Expr], tap: Sequence[Expr]) -> Index:
        """The input index under one tap. It lies outside the input where the tap is on padding."""
        return tuple(
            position[axis] * self.stride[axis] + tap[axis] * self.dilation[axis] - before
            for axis, (before, _) in enumerate(self.padding)
        )

    def region(self, shape: Shape) -> Region:
        """`(batch, channel, *positions, *taps)` of an input of `shape`, once that has been padded."""
        places = Region.box((0,) * len(shape), (2,) * len(shape), (1, 1, *self.stride)).steps
        taps = Region.box((0,) * len(shape), (2,) * len(shape), (1, 1, *self.dilation)).steps[2:]
        dims = (*shape[:2], *self.positions(shape[2:]), *self.size)
        return Region(dims, (0,) * len(shape), (*places, *taps))

    def slide(self, x: NDArray[Any], fill: Any) -> NDArray[Any]:
        padded = np.pad(x, ((0, 0), (0, 0), *self.padding), constant_values=np.array(fill, x.dtype))
        return self.region(x.shape).of(padded)

    def __str__(self) -> str:
        def short(values: Sequence[object]) -> str:
            return "x".join(map(str, values)) if len(set(values)) > 1 else str(values[0])

        pads = [before if before == after else f"{before}+{after}" for before, after in self.padding]
        parts = ["x".join(map(str, self.size))]
        for label, values, usual in (("stride", self.stride, 1), ("dilation", self.dilation, 1)):
            if set(values) != {usual}:
                parts.append(f"{label}={short(values)}")
        return " ".join(parts if set(pads) == {0} else [*parts, f"pad={short(pads)}"])
