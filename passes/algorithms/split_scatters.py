"""Lets many work-items share a scatter whose elements may meet.

An assignment first finds, by an atomic maximum, which of its writes to each element is the last. Many terms
for few bins go to private copies of the bins, which a reduction then joins.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from fusecl.ir import build
from fusecl.ir.costs import LAUNCH_ELEMENTS
from fusecl.ir.graph import Graph, Node, subgraphs
from fusecl.ir.loop_schedule import runs_in_kernel
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.primitives.elementwise import broadcast_shape
from fusecl.ir.primitives.reduction import neutral
from fusecl.ir.region import Shape
from fusecl.ir.target import Target
from fusecl.passes.algorithms.split_reductions import chunks_of
from fusecl.passes.loops.rows import counting_axis

_MOST_IN_ORDER = 1024
"""One work-item makes so many writes in the time of the further launches."""
_SPARSEST = 1024
"""A GPU fills so many elements in the time that one work-item takes for a write."""
_TERMS_PER_BIN = 16
_SHORTEST_CPU_SHARE = 4 * LAUNCH_ELEMENTS
_SHORTEST_GPU_SHARE = 512
"""Fewer terms for a copy would be left to one work-item."""
_MOST_CPU_BINS = 2**18


def split_scatters(graph: Graph, target: Target) -> Graph:
    # The parts of a complex number have the same indices.
    last_writes = functools.cache(_last_writes)

    def split(_: Node, node: Node) -> Node:
        if kind_of(node) is Kind.CONTROL and not runs_in_kernel(node):
            return node.with_attrs(**{role: split_scatters(x, target) for role, x in subgraphs(node).items()})
        if node.op != "scatter" or node.attrs["unique"]:
            return node
        (base, value, *indices), combine = node.inputs, node.attrs["combine"]
        walked = _walked_axes(node)
        meeting = [axis for axis in range(value.ndim) if axis not in walked.values()]
        terms = math.prod(value.shape[axis] for axis in meeting)
        if terms <= _MOST_IN_ORDER or value.size // terms >= target.busy_items:
            return node
        with build.at(node.source):
            if combine == "subtract":
                node = node.with_inputs([base, build.make("negative", value), *indices]).with_attrs(
                    combine="add"
                )
            if target.is_cpu:
                return _with_private_bins(node, meeting, target) if combine else node
            if not combine and _is_same_along(value, meeting):
                return node.with_attrs(unique=True)  # Whichever write is last, the result is the same.
            if base.size > max(terms * _SPARSEST, value.size * _TERMS_PER_BIN):
                return node
            if combine:
                return build.cast(_with_private_bins(_in_words(node), meeting, target), node.dtype)
            apart = [k for k in walked if indices[k].size == base.shape[k] and _varies_alone(indices, k)]
            deciding = tuple(k for k in range(base.ndim) if k not in apart)
            shape, pointing = tuple(base.shape[k] for k in deciding), tuple(indices[k] for k in deciding)
            return _assigned(node, deciding[0], pointing, *last_writes(shape, pointing, target))

    has_work = any(x.op == "scatter" or kind_of(x) is Kind.CONTROL for x in graph.nodes)
    return graph.rewrite(split) if has_work else graph


def _walked_axes(scatter: Node) -> dict[int, int]:
    """For each axis of the base whose index only counts along an axis of the value, that axis."""
    base, value, *indices = scatter.inputs
    found = (counting_axis(index, value.shape, n) for index, n in zip(indices, base.shape, strict=True))
    return {k: axis for k, axis in enumerate(found) if axis is not None}


def _is_same_along(value: Node, axes: Sequence[int]) -> bool:
    return value.op == "view" and not any(any(value.attrs["region"].steps[axis]) for axis in axes)


def _varies_alone(indices: Sequence[Node], k: int) -> bool:
    others = broadcast_shape([(), *(x.shape for j, x in enumerate(indices) if j != k)])
    return math.prod(others) * indices[k].size == math.prod(broadcast_shape(x.shape for x in indices))


def _last_writes(shape: Shape, indices: tuple[Node, ...], target: Target) -> tuple[Node, Node]:
    """Each write's number, and for each element that of its last write, or -1."""
    writes = broadcast_shape(x.shape for x in indices)
    dtype = np.int32 if math.prod(writes) < 2**31 else np.int64
    numbers = build.cast(build.reshape(build.iota((math.prod(writes),), 0), writes), dtype)
    unwritten = build.full(shape, -1, dtype)
    last = build.make("scatter", unwritten, numbers, *indices, combine="maximum", unique=False)
    return numbers, _with_private_bins(last, range(numbers.ndim), target)


def _assigned(node: Node, masked: int, pointing: Sequence[Node], numbers: Node, last: Node) -> Node:
    base, value, *indices = node.inputs
    if (last.shape, numbers.size) == (base.shape, value.size) and base.size <= 2 * value.size:
        # Each element fetches its value, which is one access at a random place where a write takes two.
        fetched = build.make("gather", build.reshape(value, (value.size,)), build.cast(last, np.int64))
        return build.make("select", build.make("less", last, build.constant(0, last.dtype)), base, fetched)
    is_last = build.make("equal", build.make("gather", last, *pointing), numbers)
    indices[masked] = build.make("select", is_last, indices[masked], build.size(-1))
    return build.make("scatter", base, value, *indices, combine=None, unique=True)


def _in_words(node: Node) -> Node:
    """No atomic operation is narrower than 32 bits."""
    if node.dtype.itemsize >= 4:
        return node
    dtype = np.float32 if node.dtype.kind == "f" else np.int32
    return build.make(
        "scatter", *(build.cast(x, dtype) for x in node.inputs[:2]), *node.inputs[2:], **node.attrs
    )


def _with_private_bins(node: Node, meeting: Sequence[int], target: Target) -> Node:
    """A CPU's work-item has a copy for its run of the terms. On a GPU neighbours take different copies."""
    (base, value, *indices), combine = node.inputs, node.attrs["combine"]
    axis = max(meeting, key=value.shape.__getitem__)
    length, copies = value.shape[axis], value.size // (base.size * _TERMS_PER_BIN)
    if target.is_cpu:
        # Runs of a padded array would not stop at its length.
        is_suited = base.size <= _MOST_CPU_BINS and not any(x.limits for x in node.inputs[1:])
        copies = min(copies, value.size // _SHORTEST_CPU_SHARE, target.busy_items) * is_suited
    else:
        copies = min(copies, length // _SHORTEST_GPU_SHARE, 2 * target.busy_items // base.size)
    # Parts of a product might overflow where the whole does not.
    if min(copies, length) < 2 or (combine == "multiply" and base.dtype.kind == "f"):
        return node
    if base.dtype == np.float16:
        return build.cast(_with_private_bins(_in_words(node), meeting, target), node.dtype)
    chunk = -(-length // copies) if target.is_cpu else 1 << min(copies, length).bit_length() - 1

    def in_chunks(x: Node, fill: object) -> Node:
        x = build.reshape(x, (1,) * (value.ndim - x.ndim) + x.shape)
        if x.shape[axis] > 1:
            return chunks_of(x, axis, chunk, fill)
        return build.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))

    start = neutral(combine, base.dtype)
    terms, indices = in_chunks(value, start), [in_chunks(x, -1) for x in indices]
    copy = build.iota(terms.shape, axis + (not target.is_cpu))
    bins = build.full((copy.size, *base.shape), start, base.dtype)
    bins = build.make("scatter", bins, terms, copy, *indices, **node.attrs)
    return build.make(combine, base, build.reduce(bins, combine, [0]))
