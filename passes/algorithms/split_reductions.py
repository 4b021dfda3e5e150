"""Long reductions run in stages. That keeps the device busy, and keeps rounding errors from piling up."""

import math
from typing import NamedTuple

import numpy as np

from fusecl.ir import build
from fusecl.ir.access import reduced_shape
from fusecl.ir.axes import moved
from fusecl.ir.costs import BEYOND_A_CORE_BYTES
from fusecl.ir.graph import Graph, Node, subgraphs
from fusecl.ir.loop_schedule import Place, schedule_of
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.primitives.reduction import ARG_COMBINERS, identity
from fusecl.ir.region import Region
from fusecl.ir.target import Target
from fusecl.passes.algorithms.complex_math import Real, where

_LONGEST_ROW = 16384
"""Along the last axis, where the lanes of several accumulators share the terms."""
_LONGEST_COLUMN = 256
_LONGEST_WHOLE_COLUMN = 1024
"""Where a GPU has too few columns, a team takes each. A CPU would lose more by padding it to whole chunks."""
_SHORTEST_CHUNK = 32
_LANES = 16
_SEARCHED_CHUNK = 4096
_STREAMED_ROWS = 8
"""A CPU fetches ahead along so many rows at once."""
_LONG_ROW_BYTES = 1024
_LONGEST_PRODUCT = 8192
_LONGEST_EPILOGUE = 16


def split_reductions(graph: Graph, target: Target, is_in_kernel: bool = False) -> Graph:
    def split(_: Node, node: Node) -> Node:
        if kind_of(node) is Kind.CONTROL:
            is_kernel = schedule_of(node).place is not Place.HOST
            bodies = subgraphs(node).items()
            return node.with_attrs(**{role: split_reductions(x, target, is_kernel) for role, x in bodies})
        # Stages would cost the longest length of a slice, where one loop stops at its end.
        is_limited = node.op == "reduce" and _has_limit(node.inputs[0])
        if is_limited and (is_in_kernel if _is_row(node) else target.is_cpu and _ends_with_a_slice(node)):
            return node
        with build.at(node.source):
            if node.op == "reduce" and node.attrs["combine"] in ARG_COMBINERS:
                return _split_search(node, target)
            if node.op == "reduce":
                return _split_reduce(node, target, is_in_kernel)
            if node.op == "matmul":
                return _split_matmul(node, target)
            if node.op == "accumulate":
                if not is_in_kernel and _suits_teams(node, target):
                    return build.make("accumulate_rows", *node.inputs, **node.attrs)
                return _split_accumulate(node, target)
            return node

    return graph.rewrite(split)


def _has_limit(terms: Node) -> bool:
    return terms.op == "select" and terms.inputs[0].op == "less" and not terms.inputs[0].inputs[1].shape


def _ends_with_a_slice(node: Node) -> bool:
    """Whether a sum over rows has a run-time length, and columns enough for the cores to share."""
    is_slice = node.inputs[0].inputs[0].inputs[1].op != "size"
    return is_slice and node.size >= _SHORTEST_CHUNK and math.prod(reduced_shape(node)) <= _LONGEST_ROW


def chunks_of(x: Node, axis: int, longest: int, fill: object, step: int = _LANES) -> Node:
    """`x` with `axis` as two axes, chunks and their elements, padded if no near size divides it."""
    length = x.shape[axis]
    size = next((n for n in range(longest, longest // 2, -step) if length % n == 0), longest)
    count = -(-length // size)
    padded = build.pad(x, [(0, count * size - length if k == axis else 0) for k in range(x.ndim)], fill)
    return build.reshape(padded, (*x.shape[:axis], count, size, *x.shape[axis + 1 :]))


def _is_row(node: Node) -> bool:
    (x,), axes = node.inputs, node.attrs["axes"]
    return math.prod(x.shape[axes[-1] + 1 :]) == 1


def _is_transposed(x: Node, axis: int, depth: int = 3) -> bool:
    """Whether all that `x` is computed from lies in memory along another axis."""
    if x.op == "view":
        source, step = x.inputs[0], x.attrs["region"].steps[axis]
        return any(
            math.prod(source.shape[k + 1 :]) >= _SHORTEST_CHUNK or _is_transposed(source, k, depth)
            for k, n in enumerate(step)
            if n
        )
    whole = [operand for operand in x.inputs if operand.shape == x.shape]
    is_map = kind_of(x) is Kind.ELEMENTWISE and bool(depth and whole)
    return is_map and all(_is_transposed(operand, axis, depth - 1) for operand in whole)


def _channel_axis(x: Node) -> int | None:
    """If `x` follows from a convolution: the axis along which a GPU will store it."""
    views = []
    for _ in range(_LONGEST_EPILOGUE):
        if x.op == "view":
            views.append(x.attrs["region"])
        elif kind_of(x) is not Kind.ELEMENTWISE:
            break
        x = max(x.inputs, key=lambda operand: operand.size)
    axis = 1 if x.op == "conv" else None
    for region in reversed(views):
        axis = next((k for k, step in enumerate(region.steps) if axis is not None and step[axis]), None)
    return axis


def crosses_long_rows(node: Node, target: Target) -> bool:
    """Whether a CPU would wait for memory at each step down a column."""
    if node.op != "reduce" or not target.is_cpu or (x := node.inputs[0]).nbytes <= BEYOND_A_CORE_BYTES:
        return False
    return math.prod(x.shape[node.attrs["axes"][-1] + 1 :]) * x.dtype.itemsize >= _LONG_ROW_BYTES


def _split_reduce(node: Node, target: Target, is_in_kernel: bool = False) -> Node:
    (x,), combine, axes = node.inputs, node.attrs["combine"], node.attrs["axes"]
    length = math.prod(reduced_shape(node))
    is_row = _is_row(node) and (target.is_cpu or node.size == 1 or not _is_transposed(x, axes[-1]))
    if not target.is_cpu and (channels := _channel_axis(x)) is not None:
        is_row = channels in axes
    longest = _LONGEST_ROW if is_row else _LONGEST_COLUMN
    if not is_row and not target.is_cpu:
        longest = max(_SHORTEST_CHUNK, min(longest, x.size // target.busy_items // 64 * 16))
        if x.size < _SHORTEST_CHUNK * target.busy_items and not is_in_kernel:
            longest = _LONGEST_WHOLE_COLUMN
    rounds = x.dtype.kind == "f" and combine == "add"
    is_streamed = crosses_long_rows(node, target) and len(axes) == 1 and length > _STREAMED_ROWS**2
    is_busy = not rounds and node.size >= target.busy_items * target.lanes(x.dtype)
    is_short = length <= max(longest, _LONGEST_WHOLE_COLUMN * target.is_cpu)
    if not is_streamed and (is_short or is_busy):
        return node
    longest = _STREAMED_ROWS if is_streamed else longest
    if x.dtype == np.float16:
        widened = build.reduce(build.cast(x, "f4"), combine, axes)
        return build.cast(_split_reduce(widened, target, is_in_kernel), x.dtype)
    # The first stage takes whole inner axes for as long as they fit, and chunks of the next one.
    inner = next(k for k in range(len(axes)) if math.prod(x.shape[a] for a in axes[k + 1 :]) <= longest)
    axis, whole = axes[inner], axes[inner + 1 :]
    size = longest // math.prod(x.shape[a] for a in whole)
    if size < _SHORTEST_CHUNK and whole and math.prod(x.shape[a] for a in whole) > 1:
        partial = build.reduce(x, combine, whole)
    else:
        step = _LANES // math.gcd(_LANES, math.prod(x.shape[a] for a in whole))
        chunks = chunks_of(x, axis, size, identity(combine, x.dtype), step)
        partial = build.reduce(chunks, combine, [a + 1 for a in (axis, *whole)])
    return _split_reduce(build.reduce(partial, combine, axes[: inner + 1]), target, is_in_kernel)


def _split_search(node: Node, target: Target) -> Node:
    """Find the chunk that holds the extreme, and then search that chunk."""
    (x,), combine, axes = node.inputs, node.attrs["combine"], node.attrs["axes"]
    length, axis = math.prod(reduced_shape(node)), axes[0]
    if target.is_cpu or _is_row(node):
        size, is_long = _SEARCHED_CHUNK, length > 4 * _LONGEST_ROW
        is_idle = _is_row(node) and (target.is_cpu or node.size < target.busy_items // _SHORTEST_CHUNK)
    else:
        size, is_long = 1 << length.bit_length() // 2, length > 4 * _LONGEST_COLUMN
        is_idle = node.size < target.busy_items // 4
    if not (is_long and is_idle) or axes[-1] - axis >= len(axes):
        return node
    extreme = "maximum" if combine == "argmax" else "minimum"
    x = build.reshape(x, (*node.shape[:axis], length, *node.shape[axis:]))
    chunks = chunks_of(x, axis, size, identity(combine, x.dtype))
    extremes = _split_reduce(build.reduce(chunks, extreme, [axis + 1]), target)
    chunk = build.reduce(extremes, combine, [axis], keepdims=True)
    start = build.make("multiply", chunk, build.constant(chunks.shape[axis + 1], np.int64))
    indices = [build.iota(chunks.shape[:axis] + chunks.shape[axis + 1 :], k) for k in range(x.ndim)]
    # Past the end a gather may give anything, so the last element stands there again.
    indices[axis] = build.make("minimum", build.make("add", start, indices[axis]), build.size(length - 1))
    inside = build.reduce(build.make("gather", x, *indices), combine, [axis], keepdims=True)
    return build.reshape(build.make("add", start, inside), node.shape)


def _split_matmul(node: Node, target: Target) -> Node:
    a, b = node.inputs
    depth = a.shape[-1]
    idle = node.size < target.busy_items * 16 and target.is_cpu
    if a.dtype == np.float16 or depth <= (_LONGEST_PRODUCT // 2 if idle else _LONGEST_PRODUCT * 2):
        return node
    size = _LONGEST_PRODUCT // (8 if node.size <= _LONGEST_ROW else 1)
    # Padding would copy both factors, so the terms after the last whole chunk have a product of their own.
    count, rest = divmod(depth, size)
    attrs = {name: x for name, x in node.attrs.items() if name == "upper"}
    left, right = _whole_chunks(a, a.ndim - 1, size), _whole_chunks(b, b.ndim - 2, size)
    partial = build.make("matmul", moved(left, a.ndim - 1, a.ndim - 2), right, **attrs)
    total = _split_reduce(build.reduce(partial, "add", [partial.ndim - 3]), target)
    if not rest:
        return total
    ends = (build.slice_axis(x, x.ndim - k, count * size, rest) for x, k in ((a, 1), (b, 2)))
    return build.make("add", total, build.make("matmul", *ends, **attrs))


def _whole_chunks(x: Node, axis: int, size: int) -> Node:
    """A view with `axis` as two axes, chunks and their elements."""
    steps = list(Region.whole(x.shape).steps)
    steps.insert(axis, tuple(size * step for step in steps[axis]))
    shape = (*x.shape[:axis], x.shape[axis] // size, size, *x.shape[axis + 1 :])
    return build.view(x, Region(shape, (0,) * x.ndim, tuple(steps)))


class Stages(NamedTuple):
    """The steps of a running total over `length` elements, whose chunks lie along `axis`."""

    axis: int
    length: int

    def totals(self, inside: Node) -> Node:
        return build.slice_axis(inside, self.axis + 1, inside.shape[self.axis + 1] - 1, 1)

    def before(self, after: Node, neutral: object) -> Node:
        earlier = build.slice_axis(after, self.axis, 0, after.shape[self.axis] - 1)
        return build.pad(earlier, [(int(k == self.axis), 0) for k in range(after.ndim)], neutral)

    def joined(self, chunks: Node) -> Node:
        shape, axis = chunks.shape, self.axis
        padded = build.reshape(chunks, (*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]))
        return build.slice_axis(padded, axis, 0, self.length)


def is_scanned_in_stages(node: Node, target: Target) -> bool:
    length = node.shape[node.attrs["axis"]]
    is_idle = length > 4 * _SHORTEST_CHUNK and node.size // length < target.busy_items
    return is_idle and not target.is_cpu and node.dtype != np.float16


def _suits_teams(node: Node, target: Target) -> bool:
    """Only `scale_products` lets floats be multiplied in another order."""
    axis, is_product = node.attrs["axis"], node.attrs["combine"] == "multiply" and node.dtype.kind == "f"
    is_long_row = node.shape[axis] > 4 * _SHORTEST_CHUNK and math.prod(node.shape[axis + 1 :]) == 1
    return is_long_row and not (target.is_cpu or is_product or node.dtype == np.float16)


def _split_accumulate(node: Node, target: Target) -> Node:
    """Accumulate inside chunks, and then add what the earlier chunks total."""
    if not is_scanned_in_stages(node, target):
        return node
    (x,), combine, axis = node.inputs, node.attrs["combine"], node.attrs["axis"]
    neutral, stages = identity(combine, x.dtype), Stages(axis, x.shape[axis])
    chunks = chunks_of(x, axis, _SHORTEST_CHUNK, neutral)
    inside = build.make("accumulate", chunks, combine=combine, axis=axis + 1)
    totals = stages.totals(inside)
    after = _split_accumulate(build.make("accumulate", totals, combine=combine, axis=axis), target)
    result = build.make(combine, stages.before(after, neutral), inside)
    if x.dtype.kind == "f" and combine == "add":
        result = _in_order(*map(Real, (result, after, inside, totals))).node
    return stages.joined(result)


def _in_order(sums: Real, end: Real, inside: Real, total: Real) -> Real:
    """`sums`, on the same side of their chunk's `end` as `inside` is of its `total`.

    The two round differently. This keeps a sum of non-negative terms from falling, and a zero from moving it.
    """
    return where(((inside <= total) & (sums > end)) | ((inside >= total) & (sums < end)), end, sums)
