"""Convolution and its transpose, over one to three spatial axes."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, ShapeError
from fusecl.ir.graph import DType, Node
from fusecl.ir.region import Region, Shape
from fusecl.ir.sizes import are_same, may_reach, reaches
from fusecl.ir.window import Window
from fusecl.tracer.arrays.array import as_node, is_traced, wrap
from fusecl.tracer.nn import reference
from fusecl.tracer.nn.operands import Tensor, add_bias, factors, integer, one_operation, tensor
from fusecl.tracer.nn.windows import (
    Padding,
    PerAxis,
    batched,
    batched_like,
    make_window,
    padding_pairs,
    per_axis,
    spans,
)


def _operands(x: Tensor, w: Any, rank: int) -> tuple[Tensor, Tensor, DType]:
    images, w = batched(x, rank), tensor(w, "w", "iufc")
    if w.ndim != rank + 2 or 0 in w.shape[2:]:
        raise ShapeError(
            f"w has shape {w.shape}, but must have 2 channel axes and {rank} non-empty kernel axes"
        )
    return factors(images, w)


@one_operation
def _conv(
    rank: int, x: Any, w: Any, bias: Any, stride: PerAxis, padding: Padding, dilation: PerAxis, groups: int
) -> Tensor:
    x, groups = tensor(x, "x", "iufc"), integer(groups, "groups", 1)
    images, w, dtype = _operands(x, w, rank)
    w_shape = tuple(map(int, w.shape))  # The filters decide the kernel's loops.
    if images.shape[1] != w_shape[1] * groups or w.shape[0] % groups:
        raise ShapeError(
            f"x of shape {x.shape} and w of shape {w.shape} do not fit with groups={groups}: "
            "w is (out_channels, in_channels / groups, *kernel), and groups divides out_channels"
        )
    window = make_window(images.shape[2:], w_shape[2:], stride, padding, dilation)
    window.positions(images.shape[2:])  # Raises if the window does not fit.
    if is_traced(images) or is_traced(w):
        sums: Tensor = wrap(build.make("conv", as_node(images), as_node(w), window=window, groups=groups))
    else:
        sums = reference.conv(images, w, groups, window.stride, window.dilation, window.padding)
    return batched_like(add_bias(sums, bias, 1, dtype), x)


class _Run(NamedTuple):
    """As a `range`, whose length may be a run-time size."""

    start: int
    length: int
    step: int = 1


class _Phase(NamedTuple):
    """Along one axis: the outputs that are equal modulo the stride, and the convolution that gives them."""

    outputs: _Run
    inputs: _Run
    taps: _Run
    dilation: int
    padding: tuple[int, int]


def _phases(length: int, size: int, stride: int, dilation: int, start: int, extent: int) -> Iterator[_Phase]:
    """Input `i` meets tap `t` at output `i * stride + t * dilation - start`. Unmet phases are left out."""
    common = math.gcd(stride, dilation)
    for first in range(stride):
        meeting = [tap for tap in range(size) if (first + start - tap * dilation) % stride == 0]
        if not meeting or not may_reach(extent, first + 1):
            continue
        outputs = _Run(first, (extent - first - 1) // stride + 1, stride)
        taps = _Run(meeting[-1], len(meeting), -stride // common)
        before = -((first + start - taps.start * dilation) // stride)
        after = int(outputs.length + (taps.length - 1) * dilation // common - before - length)
        inputs = _Run(max(-before, 0), length + min(before, 0) + min(after, 0))
        if may_reach(inputs.length, 1):
            yield _Phase(outputs, inputs, taps, dilation // common, (max(before, 0), max(after, 0)))


def _spatial_slices(shape: Shape, runs: tuple[_Run, ...]) -> Region:
    starts, lengths, steps = zip(*runs, strict=True)
    return Region.box([0, 0, *starts], [*shape[:2], *lengths], [1, 1, *steps])


def _conv_by_phases(
    x: Node, w: Node, groups: int, stride: Shape, dilation: Shape, start: Shape, extents: Shape
) -> Node:
    """One dense convolution for each phase of the output, so that no inserted zero is multiplied."""
    size, inward, outward = tuple(map(int, w.shape[2:])), int(w.shape[0]) // groups, int(w.shape[1])
    swapped = build.transpose(
        build.reshape(w, (groups, inward, outward, *size)), (0, 2, 1, *range(3, w.ndim + 1))
    )
    filters = build.reshape(swapped, (groups * outward, inward, *size))
    shape, dense = (x.shape[0], groups * outward, *extents), (1,) * len(size)
    pieces = []
    for phases in itertools.product(*map(_phases, x.shape[2:], size, stride, dilation, start, extents)):
        outputs, inputs, taps, gaps, padding = zip(*phases, strict=True)
        images = build.view(x, _spatial_slices(x.shape, inputs))
        used = build.view(filters, _spatial_slices(filters.shape, taps))
        sums = build.make(
            "conv", images, used, window=Window(used.shape[2:], dense, gaps, padding), groups=groups
        )
        pieces.append((sums, _spatial_slices(shape, outputs)))
    dtype = x.dtype if x.dtype.itemsize > 1 else "int32"
    result = build.full(shape, 0, dtype)
    if are_same([sum(region.size for _, region in pieces)], [result.size]):
        result = build.make("empty", dtype=result.dtype, shape=shape)
    for sums, region in pieces:
        result = build.update(result, sums, region)
    return result


@one_operation
def _conv_transpose(
    rank: int,
    x: Any,
    w: Any,
    bias: Any,
    stride: PerAxis,
    padding: Padding,
    output_padding: PerAxis,
    groups: int,
    dilation: PerAxis,
) -> Tensor:
    x, groups = tensor(x, "x", "iufc"), integer(groups, "groups", 1)
    images, w, dtype = _operands(x, w, rank)
    if images.shape[1] != w.shape[0] or w.shape[0] % groups:
        raise ShapeError(
            f"x of shape {x.shape} and w of shape {w.shape} do not fit with groups={groups}: "
            "w is (in_channels, out_channels / groups, *kernel), and groups divides in_channels"
        )
    strides, gaps = per_axis(stride, "stride", rank), per_axis(dilation, "dilation", rank)
    crops, extras = padding_pairs(padding, rank), per_axis(output_padding, "output_padding", rank, least=0)
    if any(extra >= max(step, gap) for extra, step, gap in zip(extras, strides, gaps, strict=True)):
        raise ArgumentError(f"output_padding={output_padding} must be less than the stride or the dilation")
    axes = zip(images.shape[2:], strides, spans(w.shape[2:], gaps), crops, extras, strict=True)
    extents = tuple((n - 1) * step + span - sum(crop) + extra for n, step, span, crop, extra in axes)
    if not all(reaches(n, 1) for n in extents):
        raise ShapeError(f"padding={padding} leaves an output of extents {extents}. Use less padding")
    options = groups, strides, gaps, tuple(before for before, _ in crops), extents
    if is_traced(images) or is_traced(w):
        sums: Tensor = wrap(_conv_by_phases(as_node(images), as_node(w), *options))
    else:
        sums = reference.conv_transpose(images, w, *options)
    return batched_like(add_bias(sums, bias, 1, dtype), x)


def conv1d(
    x: Any,
    w: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate `(batch, in, length)` with `(out, in / groups, *kernel)`."""
    return _conv(1, x, w, bias, stride, padding, dilation, groups)


def conv2d(
    x: Any,
    w: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate `(batch, in, height, width)` with `(out, in / groups, *kernel)`."""
    return _conv(2, x, w, bias, stride, padding, dilation, groups)


def conv3d(
    x: Any,
    w: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate `(batch, in, depth, height, width)` with `(out, in / groups, *kernel)`."""
    return _conv(3, x, w, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    x: Any,
    w: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """The transpose of `conv1d`. `w` is `(in, out / groups, *kernel)`, and `padding` crops the result."""
    return _conv_transpose(1, x, w, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    x: Any,
    w: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """The transpose of `conv2d`. `w` is `(in, out / groups, *kernel)`, and `padding` crops the result."""
    return _conv_transpose(2, x, w, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose3d(
    x: Any,
    w: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """The transpose of `conv3d`. `w` is `(in, out / groups, *kernel)`, and `padding` crops the result."""
    return _conv_transpose(3, x, w, bias, stride, padding, output_padding, groups, dilation)
