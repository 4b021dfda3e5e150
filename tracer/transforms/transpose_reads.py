"""The transposes of views and gathers. They add into a running sum, so that a small read has a small cost."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from fusecl.ir import build
from fusecl.ir.axes import merged
from fusecl.ir.graph import Node, is_literal
from fusecl.ir.ranges import Facts, affine_form
from fusecl.ir.region import Region, Shape
from fusecl.ir.sizes import are_same, is_many, is_size, settled, typical
from fusecl.tracer.transforms.algebra import total

_MOST_OVERLAPS = 64


def _with_axes(region: Region, axes: Sequence[int]) -> Region:
    return Region(tuple(region.shape[k] for k in axes), region.start, tuple(region.steps[k] for k in axes))


def _parallel_axes(region: Region) -> tuple[int, int] | None:
    """Two axes that walk forwards along one base axis, the one with the longer step first."""
    for pair in itertools.combinations(range(len(region.shape)), 2):
        columns = [c for c in zip(*(region.steps[k] for k in pair), strict=True) if any(c)]
        if len(columns) == 1 and min(columns[0]) > 0:
            return pair if columns[0][0] > columns[0][1] else (pair[1], pair[0])
    return None


def _folded(x: Node, region: Region, outer: int, inner: int) -> tuple[Node, Region] | None:
    """The positions and taps of a sliding window summed into one axis, unless that takes too many terms."""
    others = [k for k in range(x.ndim) if k not in (outer, inner)]
    at = sum(k < min(outer, inner) for k in others)
    order = [*others[:at], outer, inner, *others[at:]]
    x, region = build.transpose(x, order), _with_axes(region, order)
    extents, strides = x.shape[at : at + 2], [sum(step) for step in region.steps[at : at + 2]]
    unit = math.gcd(*strides)
    length = sum((n - 1) * stride for n, stride in zip(extents, strides, strict=True)) // unit + 1
    shape, step = (*x.shape[:at], length, *x.shape[at + 2 :]), tuple(unit * bool(s) for s in region.steps[at])
    region = Region(shape, region.start, (*region.steps[:at], step, *region.steps[at + 2 :]))
    if are_same(strides[:1], [strides[1] * extents[1]]):
        return merged(x, at), region
    fixed = [math.inf if is_size(n) else n for n in map(settled, extents)]
    if min(fixed) > _MOST_OVERLAPS:
        return None
    short, zeros = fixed.index(min(fixed)), build.full(shape, 0, x.dtype)
    result = None
    for k in range(extents[short]):
        piece = merged(build.slice_axis(x, at + short, k, 1), at)
        start, steps = [0] * len(shape), [1] * len(shape)
        start[at], steps[at] = k * strides[short] // unit, strides[1 - short] // unit
        result = total([result, build.update(zeros, piece, Region.box(start, piece.shape, steps))])
    return (result, region) if result else None


def _inverse(region: Region, base: Shape) -> Region:
    """The base as a region of `region`, which only permutes and flips it."""
    start = tuple(n - 1 if sum(step) < 0 else 0 for n, step in zip(region.shape, region.steps, strict=True))
    return Region(base, start, tuple(tuple(step[axis] for step in region.steps) for axis in range(len(base))))


def _indices(region: Region) -> list[Node]:
    indices = []
    for axis, start in enumerate(region.start):
        index = build.constant(start, np.int64)
        for k, step in enumerate(region.steps):
            if step[axis]:
                offset = build.make(
                    "multiply", build.iota(region.shape, k), build.constant(step[axis], np.int64)
                )
                index = build.make("add", index, offset)
        indices.append(index)
    return indices


def add_viewed(before: Node | None, x: Node, region: Region, base: Shape) -> Node:
    """An array of shape `base` in which each element of `x` is added to `before` where `region` reads."""
    repeated = [k for k, step in enumerate(region.steps) if is_many(x.shape[k]) and not any(step)]
    x = build.reduce(x, "add", repeated)
    region = _with_axes(region, [k for k in range(len(region.shape)) if k not in repeated])
    while (axes := _parallel_axes(region)) and (folded := _folded(x, region, *axes)):
        x, region = folded
    zeros = build.full(base, 0, x.dtype)
    if not region.is_writable:
        return build.make("scatter", before or zeros, x, *_indices(region), combine="add", unique=False)
    if before and 2 * typical(x.size) <= typical(before.size):
        return build.update(before, build.make("add", build.view(before, region), x), region)
    spread = (
        build.view(x, _inverse(region, base))
        if are_same([x.size], [zeros.size])
        else build.update(zeros, x, region)
    )
    return build.make("add", before, spread) if before else spread


def unmasked(index: Node) -> tuple[Node, list[Node]]:
    """`select(mask, index, -1)` as the index and its masks."""
    masks = []
    while index.op == "select" and is_literal(index.inputs[2]) and index.inputs[2].attrs["value"] < 0:
        masks.append(index.inputs[0])
        index = index.inputs[1]
    return index, masks


def distinct_axis(index: Node) -> int | None:
    """An axis, counted from the end, along which `index` never repeats."""
    base, region = index, Region.whole(index.shape)
    while base.op == "view":
        base, region = base.inputs[0], base.attrs["region"].then(region)
    if not base.ndim:
        return None
    along = max(range(base.ndim), key=lambda k: typical(base.shape[k]))
    if base.op == "constant" and base.size == base.shape[along]:
        is_distinct = np.unique(base.attrs["value"]).size == base.size
    else:
        along, is_distinct = base.ndim - 1, base.op in ("iota", "argsort")
    axes = [k for k, step in enumerate(region.steps) if step[along]]
    if is_distinct and len(axes) == 1 and sum(map(bool, region.steps[axes[0]])) == 1:
        return axes[0] - index.ndim
    return None


def _long_axes(shape: Shape) -> set[int]:
    return {k - len(shape) for k, n in enumerate(shape) if is_many(n)}


def _are_unique(indices: Sequence[Node], shape: Shape) -> bool:
    """An index settles an axis if one of its terms never repeats along it, and all else is settled."""
    sums, open_axes = [affine_form(unmasked(index)[0], Facts()).terms for index in indices], _long_axes(shape)
    for terms in sums * len(shape):
        moving = [x for x in terms if _long_axes(x.shape) & open_axes]
        if len(moving) == 1 and (axes := _long_axes(moving[0].shape) & open_axes) == {
            distinct_axis(moving[0])
        }:
            open_axes -= axes
    return not open_axes


def add_gathered(before: Node, x: Node, indices: Sequence[Node]) -> Node:
    unique = _are_unique(indices, x.shape)
    return build.make("scatter", before, x, *indices, combine="add", unique=unique)
