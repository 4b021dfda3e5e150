"""The strides that NumPy would have given an array. They decide whether a reshape is a view."""

import math
import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fusecl.ir.formula import Formula
from fusecl.ir.region import Region, Shape
from fusecl.ir.sizes import are_same, formula_of, has_sizes, is_many, is_one, is_size
from fusecl.tracer.arrays.paths import Path, Reinterpret, shape_after
from fusecl.tracer.arrays.storage import Storage

Strides = tuple[int, ...]
"""In elements."""
_LONG = 2**20
_WORTH_SHORTENING = range(6, 24)
"""Lengths of paths. One that has grown longer has a step that cannot be merged."""


def dense(shape: Shape, order: Sequence[int] | None) -> Strides:
    strides, stride = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis], stride = stride, stride * shape[axis]
    return tuple(strides)


def after_reshape(shape: Shape, strides: Strides, new_shape: Shape) -> Strides | None:
    """None if NumPy has to copy. It is asked, on a stand-in whose memory is never read."""
    if has_sizes((*shape, *strides, *new_shape)):
        return _after_sized_reshape(shape, strides, new_shape)
    try:
        return as_strided(np.empty(1, np.int8), shape, strides).reshape(new_shape, copy=False).strides
    except ValueError:
        return None


def _after_sized_reshape(shape: Shape, strides: Strides, new_shape: Shape) -> Strides | None:
    """Axes that follow each other in memory are joined into runs, and no new axis may span two."""
    runs: list[tuple[Formula, Any]] = []
    for n, stride in zip(shape, strides, strict=True):
        if runs and formula_of(runs[-1][1]) == formula_of(stride * n):
            runs[-1] = runs[-1][0] * formula_of(n), stride
        elif not is_one(n):
            runs.append((formula_of(n), stride))
    found, left, stride = [], Formula.of(1), 1
    for n in reversed(new_shape):
        if left.constant == 1 and runs and not is_one(n):
            left, stride = runs.pop()
        if runs and (left % formula_of(n)).terms:
            return None
        found.append(stride)
        left, stride = left // formula_of(n) if n else left, stride * n
    return tuple(found[::-1])


def of_view(base: Storage, path: Path) -> Strides | None:
    """The strides if `base` is dense. None for a path that strides cannot express."""
    shape = base.version.shape
    strides: Strides | None = dense(shape, base.order)
    for step in path:
        if strides is None:
            break
        if isinstance(step, Region):
            strides = tuple(sum(a * b for a, b in zip(row, strides, strict=True)) for row in step.steps)
        elif isinstance(step, tuple):
            strides = after_reshape(shape, strides, step)
        shape = shape_after(step)
    return strides


def path_to(
    whole: Shape, order: Sequence[int], shape: Shape, strides: Sequence[int], offset: int
) -> Path | None:
    """At most five steps from a dense array to the view with these strides, which starts at `offset`."""
    size, stored = math.prod(whole), Region.of_axes(len(whole), [whole[axis] for axis in order], order)

    def region_of(cut: Shape, first: int) -> Region | None:
        start, *nexts = (np.array(np.unravel_index(first + step, cut), int) for step in (0, *strides))
        region = Region(shape, tuple(start.tolist()), tuple(tuple((x - start).tolist()) for x in nexts))
        return region if region.fits(cut) else None

    if (region := region_of(stored.shape, offset)) and region.is_writable:
        return (stored.then(region),)
    # A view of a reshape is no region of the array, but it is one of a span cut up at the view's strides.
    for first, length in ((0, size), _span(size, shape, strides, offset)):
        cuts = sorted({length, 1, *(abs(stride) for stride in strides if stride and length % stride == 0)})
        cut = tuple(map(operator.floordiv, cuts[:0:-1], cuts[-2::-1]))
        if math.prod(cut) == length and (region := region_of(cut, offset - first)) and region.is_writable:
            span = ((size,), Region.box([first], [length])) if length < size else ()
            return (stored, *span, cut, region)
    region = region_of((size,), offset)
    return (stored, (size,), region) if region else None


def _span(size: int, shape: Shape, strides: Sequence[int], offset: int) -> tuple[int, int]:
    """The start and the length of the fewest whole steps of the largest stride that cover a view."""
    reaches = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
    largest = max((1, *map(abs, strides)))
    length = min(size, (sum(map(abs, reaches)) // largest + 1) * largest)
    return min(offset + sum(min(reach, 0) for reach in reaches), size - length), length


def shortened(base: Storage, path: Path) -> Path:
    """The same view in few steps if there is a way, so that a long chain of views costs no more to use."""
    if len(path) not in _WORTH_SHORTENING or not base.is_dense or 0 in shape_after(path[-1]):
        return path
    if has_sizes((*base.version.shape, *shape_after(path[-1]))):
        return path
    offset = 0
    for position, step in enumerate(path):
        if not isinstance(step, Region | tuple) or (before := of_view(base, path[:position])) is None:
            return path
        offset += sum(map(operator.mul, step.start, before)) if isinstance(step, Region) else 0
    if (strides := of_view(base, path)) is None:
        return path
    whole, shape = base.version.shape, shape_after(path[-1])
    steps = [stride * (n > 1) for n, stride in zip(shape, strides, strict=True)]
    short = path_to(whole, base.order or range(len(whole)), shape, steps, offset)
    return short if short and isinstance(short[-1], Region) and short[-1].is_writable else path


def is_line(shape: Shape) -> bool:
    """Whether at most one axis steps, so that all orders of the axes are alike."""
    return sum(map(is_many, shape)) < 2


def is_contiguous(base: Storage, path: Path, order: Sequence[int]) -> bool | None:
    """Whether NumPy's view has no gaps, with its axes in this order. None if that is not known."""
    shape = shape_after(path[-1]) if path else base.version.shape
    if not is_many(math.prod(shape)):
        return True
    if any(isinstance(step, Reinterpret) and step.op != "bitcast" for step in path):
        return None if has_sizes(shape) else False
    if (strides := of_view(base, path)) is None:
        return None
    pairs = [(a, b) for n, a, b in zip(shape, strides, dense(shape, order), strict=True) if is_many(n)]
    if base.is_dense and all(are_same([a], [b]) for a, b in pairs):
        return True
    if has_sizes((*shape, *strides)):
        return None  # It depends on which lengths are 1.
    if base.is_dense:
        return False
    if is_line(base.version.shape):
        # It is an argument whose stride is not 1, but may be -1.
        return None if all(a == -b for a, b in pairs) else False
    axes = tuple(range(base.version.ndim))
    is_transposed_argument = base.order not in (None, axes)
    return False if is_transposed_argument and not path and tuple(order) == axes else None


def order_of(shape: Shape, strides: Strides) -> tuple[int, ...]:
    """The axes from the largest stride to the smallest. Those that do not step stay where they are."""
    moving = [axis for axis, n in enumerate(shape) if is_many(n) and strides[axis]]
    ranked = iter(sorted(moving, key=lambda axis: -_typical(strides[axis])))
    return tuple(next(ranked) if axis in moving else axis for axis in range(len(shape)))


def _typical(stride: Any) -> int:
    """Its magnitude, where run-time sizes are long."""
    return abs(formula_of(stride).value(defaultdict(lambda: _LONG)) if is_size(stride) else stride)


def only_splits(shape: Shape, new_shape: Shape) -> bool:
    """Whether the reshape merges no axes, and so is a view whatever the strides."""
    apart = dense(tuple(n + 1 for n in shape), None)
    return after_reshape(shape, apart, new_shape) is not None
