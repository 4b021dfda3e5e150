"""Primitives that are differentiated as a composition of simpler ones.

A product's derivative is not found by dividing it by a factor, which may be zero.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.axes import merged
from fusecl.ir.graph import Node
from fusecl.ir.primitives.reduction import identity
from fusecl.ir.surgery import cut, placeholder
from fusecl.ir.window import Window
from fusecl.tracer.transforms.algebra import padded_axis


def windows_of(x: Node, window: Window, fill: Any) -> Node:
    """`(batch, channel, *positions, *taps)`."""
    return build.view(build.pad(x, ((0, 0), (0, 0), *window.padding), fill), window.region(x.shape))


def _reduce_by_halves(x: Node, *, combine: str, axes: tuple[int, ...]) -> Node:
    x = merged(build.transpose(x, [*axes, *(k for k in range(x.ndim) if k not in axes)]), 0, len(axes))
    while x.shape[0] > 1:
        x = padded_axis(x, 0, 0, x.shape[0] % 2, identity(combine, x.dtype))
        half = x.shape[0] // 2
        x = build.make(combine, build.slice_axis(x, 0, 0, half), build.slice_axis(x, 0, half, half))
    return build.reshape(x, x.shape[1:])


def _accumulate_by_doubling(x: Node, *, combine: str, axis: int) -> Node:
    length = x.shape[axis]
    for distance in (1 << bit for bit in range((length - 1).bit_length())):
        earlier, later = (build.slice_axis(x, axis, start, length - distance) for start in (0, distance))
        x = build.concatenate(
            [build.slice_axis(x, axis, 0, distance), build.make(combine, earlier, later)], axis
        )
    return x


def _pool_by_windows(x: Node, *, combine: str, window: Window) -> Node:
    windows = windows_of(x, window, identity(combine, x.dtype))
    return build.reduce(windows, combine, range(x.ndim, windows.ndim))


def _scatter_in_turn(base: Node, value: Node, *indices: Node, combine: str, unique: bool) -> Node:
    def merge(base: Node, value: Node, *indices: Node) -> Node:
        combined = build.make(combine, build.make("gather", base, *indices), value)
        return build.make("scatter", base, combined, *indices, combine=None, unique=True)

    if unique:
        return merge(base, value, *indices)
    columns = [build.reshape(build.broadcast(x, value.shape), (value.size,)) for x in (value, *indices)]
    counter, carried, *rest = map(placeholder, (build.constant(0, np.int64), base, *columns))
    step = merge(carried, *(build.make("gather", x, counter) for x in rest))
    body = cut("body", [counter, carried, *rest], [step])
    return build.results(
        build.make("for", build.size(0), build.size(value.size), base, *columns, body=body, step=1)
    )[0]


EXPANSIONS: dict[str, Callable[..., Node]] = {
    "reduce": _reduce_by_halves,
    "accumulate": _accumulate_by_doubling,
    "pool": _pool_by_windows,
    "scatter": _scatter_in_turn,
}
