"""Each operation on padded operands. Padding may hold anything, so it is masked wherever it would count."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.formula import Formula, product
from fusecl.ir.graph import Node
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.primitives.elementwise import broadcast_shape
from fusecl.ir.primitives.reduction import ARG_COMBINERS, identity
from fusecl.ir.region import Region, Shape
from fusecl.ir.sizes import formula_of, has_sizes
from fusecl.passes.loops.rows import counting_axis
from fusecl.passes.sizes.chirp import chirp_transform
from fusecl.passes.sizes.scope import Scope, is_fixed, resized

Group = tuple[range, range]
"""The axes before a reshape, and those after it, that hold the same elements."""


def padded(scope: Scope, node: Node, operands: Sequence[Node]) -> Node:
    rule = _elementwise if kind_of(node) is Kind.ELEMENTWISE else _RULES.get(node.op)
    if not rule or node.layout or has_sizes(getattr(node.attrs.get("window"), "size", ())):
        raise UnsupportedError(f"{node.source}: {node.op} needs sizes that are fixed when compiling")
    shape = scope.bounds(node.shape)
    if 0 in shape:
        return build.make("empty", dtype=node.dtype, shape=shape)
    return resized(rule(scope, node, *operands), shape)


def _elementwise(scope: Scope, node: Node, *operands: Node) -> Node:
    fitted = (scope.beside(x, old.shape, node.shape) for x, old in zip(operands, node.inputs, strict=True))
    return build.make(node.op, *fitted, **node.attrs)


def _sum(terms: Sequence[Node]) -> Node:
    return functools.reduce(functools.partial(build.make, "add"), terms or [build.size(0)])


def _scaled(x: Node, factor: Node | int) -> Node:
    by = build.size(factor) if isinstance(factor, int) else factor
    return x if factor == 1 else build.make("multiply", x, by)


def _indices(scope: Scope, region: Region) -> list[Node]:
    shape, found = scope.bounds(region.shape), []
    for axis, start in enumerate(region.start):
        moves = [_scaled(build.iota(shape, k), int(x[axis])) for k, x in enumerate(region.steps) if x[axis]]
        found.append(_sum([*[scope.scalar(start)] * (formula_of(start).constant != 0), *moves]))
    return found


def _gathered(x: Node, indices: Sequence[Node], shape: Shape) -> Node:
    if not x.size:
        return build.make("empty", dtype=x.dtype, shape=shape)
    return build.broadcast(build.make("gather", x, *indices), shape)


def _at_bounds(scope: Scope, region: Region, base: Shape) -> Region | None:
    if not all(map(is_fixed, region.start)):
        return None
    steps = tuple(tuple(map(int, step)) for step in region.steps)
    found = Region(scope.bounds(region.shape), scope.bounds(region.start), steps)
    return found if found.fits(base) else None


def _view(scope: Scope, node: Node, x: Node) -> Node:
    traced, base = node.attrs["region"], node.inputs[0].shape
    for length, step in zip(traced.shape, traced.steps, strict=True):
        # It may broadcast a count of 1.
        if (
            sum(map(abs, step)) == sum(step) == 1
            and formula_of(traced.start[axis := step.index(1)]).constant == 0
        ):
            x = scope.stretched(x, axis, base[axis], length, max(x.shape[axis], scope.bound(length)))
    if region := _at_bounds(scope, traced, x.shape):
        return build.view(x, region)
    return _gathered(x, _indices(scope, node.attrs["region"]), scope.bounds(node.shape))


def _overhanging(region: Region, base: Shape) -> list[int]:
    """The axes of a region whose padding would cover elements of the base, and not just its padding."""

    def ends_with_base(length: Any, step: Sequence[int]) -> bool:
        ends = (formula_of(region.start[k] + length * by - base[k]) for k, by in enumerate(step) if by > 0)
        return any(end.range()[0] >= 0 for end in ends)

    return [
        k for k, pair in enumerate(zip(region.shape, region.steps, strict=True)) if not ends_with_base(*pair)
    ]


def _update(scope: Scope, node: Node, base: Node, value: Node) -> Node:
    traced = node.attrs["region"]
    value = resized(value, scope.bounds(traced.shape))
    if region := _at_bounds(scope, traced, base.shape):
        if base.op != "empty" and (mask := scope.mask(traced.shape, _overhanging(traced, node.shape))):
            value = build.make("select", mask, value, build.view(base, region))
        return build.update(base, value, region)
    return _scattered(scope, node, base, value, _indices(scope, traced), combine=None, unique=True)


def _scattered(
    scope: Scope, node: Node, base: Node, value: Node, indices: Sequence[Node], **attrs: Any
) -> Node:
    """An index of -1 writes nothing. An axis that walks an equally long one writes padding to padding."""
    indices, shape = (
        list(indices),
        node.attrs["region"].shape if node.op == "update" else node.inputs[1].shape,
    )
    walking = set[int]()
    for k, length in enumerate(node.shape):
        along = counting_axis(indices[k], value.shape, base.shape[k])
        if along is not None and scope.formula(length) == scope.formula(shape[along]):
            walking.add(along)
            indices[k] = build.iota(value.shape, along)  # Without limits, so it is right in the padding too.
    for axis in range(len(shape)):
        if axis not in walking and (mask := scope.mask(shape, [axis])):
            from_end = axis - len(shape)
            k = next((k for k, x in enumerate(indices) if x.ndim >= -from_end and x.shape[from_end] > 1), -1)
            indices[k] = build.make("select", mask, indices[k], build.size(-1))
    if broadcast_shape(x.shape for x in indices) != value.shape:
        indices[0] = build.broadcast(indices[0], value.shape)
    return build.make("scatter", base, value, *indices, **attrs)


def _groups(old: Sequence[Formula], new: Sequence[Formula]) -> Iterator[Group]:
    i = j = 0
    while i < len(old) or j < len(new):
        ends = ((a, b) for a in range(i, len(old) + 1) for b in range(j, len(new) + 1) if (a, b) != (i, j))
        a, b = next(((a, b) for a, b in ends if product(old[i:a]) == product(new[j:b])), (len(old), len(new)))
        yield range(i, a), range(j, b)
        i, j = a, b


def reshaped(scope: Scope, x: Node, old: Shape, new: Shape) -> Node:
    """Where only the first axis of a group varies, its elements come first in either shape."""
    groups = list(_groups(*([*map(scope.formula, shape)] for shape in (old, new))))
    bounds = scope.bounds(new)
    if all(
        is_fixed(shape[k])
        for pair in groups
        for shape, axes in zip((old, new), pair, strict=True)
        for k in axes[1:]
    ):
        merged = [
            [math.prod(shape[k] for k in pair[side]) for pair in groups]
            for side, shape in enumerate((x.shape, bounds))
        ]
        flat = x if merged[0] == merged[1] else resized(build.reshape(x, tuple(merged[0])), tuple(merged[1]))
        return build.reshape(flat, bounds)
    indices: list[Node] = []
    for before, after in groups:
        strides = (math.prod(new[k + 1 : after.stop]) for k in after)
        place = _sum(
            [_scaled(build.iota(bounds, k), _factor(scope, by)) for k, by in zip(after, strides, strict=True)]
        )
        for k in before:
            stride = math.prod(old[k + 1 : before.stop])
            indices.append(
                place
                if _factor(scope, stride) == 1
                else build.make("floor_divide", place, scope.scalar(stride))
            )
            place = build.make("subtract", place, _scaled(indices[-1], _factor(scope, stride)))
    return _gathered(x, indices, bounds)


def _factor(scope: Scope, n: Any) -> Node | int:
    return scope.bound(n) if is_fixed(n) else scope.scalar(n)


def _reduce(scope: Scope, node: Node, x: Node) -> Node:
    shape, combine, axes = node.inputs[0].shape, node.attrs["combine"], node.attrs["axes"]
    # Fixed axes join the one before them, so that a kernel has one long loop and not many short ones.
    while axes[1:] and axes[-2] == axes[-1] - 1 and is_fixed(shape[last := axes[-1]]) and has_sizes(shape):
        x = build.reshape(x, _joined(x.shape, last))
        shape, axes = _joined(shape, last), axes[:-1]
    result = build.reduce(scope.filled(x, shape, axes, identity(combine, x.dtype)), combine, axes)
    if combine not in ARG_COMBINERS or all(is_fixed(shape[k]) for k in axes[1:]):
        return result
    digits = []
    for position, k in reversed(list(enumerate(axes))):
        digit = build.make("remainder", result, build.size(x.shape[k]))
        digits.append(_scaled(digit, _factor(scope, math.prod(shape[a] for a in axes[position + 1 :]))))
        result = build.make("floor_divide", result, build.size(x.shape[k]))
    return _sum(digits)


def _joined(shape: Shape, axis: int) -> Shape:
    return (*shape[: axis - 1], shape[axis - 1] * shape[axis], *shape[axis + 1 :])


def _accumulate(scope: Scope, node: Node, x: Node) -> Node:
    x = scope.filled(x, node.shape, [node.attrs["axis"]], identity(node.attrs["combine"], x.dtype))
    return build.make(node.op, x, **node.attrs)


def _sort(scope: Scope, node: Node, x: Node) -> Node:
    """The sort is stable, so padding that equals the greatest element stays behind it."""
    last = np.nan if x.dtype.kind == "f" else identity("minimum", x.dtype)
    length = scope.limit(node.shape[-1])
    return build.make(
        node.op, scope.filled(x, node.shape, [x.ndim - 1], last), **({"length": length} if length else {})
    )


def _compact(scope: Scope, node: Node, x: Node, flags: Node) -> Node:
    return build.make(node.op, x, scope.filled(resized(flags, x.shape), node.shape, [0], False))


def _fft(scope: Scope, node: Node, x: Node) -> Node:
    """Padding along the other axes is transformed apart."""
    axis, length = node.attrs["axis"], node.attrs["length"]
    x = scope.filled(x, node.inputs[0].shape, [axis], 0)
    if is_fixed(length):
        return build.make(node.op, x, **node.attrs)
    return chirp_transform(x, axis, scope.scalar(length), scope.bound(length), node.attrs["sign"])


def _gather(scope: Scope, node: Node, x: Node, *indices: Node) -> Node:
    order = node.inputs[-1]
    if order.op == indices[-1].op == "argsort" and order.inputs[0] is node.inputs[0]:
        x = indices[-1].inputs[0]  # Only its padding differs, and so this is still seen to be a sort.
    fitted = [scope.beside(i, old.shape, node.shape) for i, old in zip(indices, node.inputs[1:], strict=True)]
    return _gathered(x, fitted, scope.bounds(node.shape))


def _scatter(scope: Scope, node: Node, base: Node, value: Node, *indices: Node) -> Node:
    shape = node.inputs[1].shape
    fitted = [scope.beside(i, old.shape, shape) for i, old in zip(indices, node.inputs[2:], strict=True)]
    return _scattered(scope, node, base, value, fitted, **node.attrs)


def _matmul(scope: Scope, node: Node, a: Node, b: Node) -> Node:
    (left, right), (*batch, rows, columns) = (x.shape for x in node.inputs), node.shape
    depth = right[-2] if is_fixed(right[-2]) else left[-1]
    left, right = (*left[:-1], depth), (*right[:-2], depth, right[-1])
    a = scope.filled(scope.beside(a, left, (*batch, rows, depth)), left, [a.ndim - 1], 0)
    b = scope.filled(scope.beside(b, right, (*batch, depth, columns)), right, [b.ndim - 2], 0)
    limit = scope.limit(depth)
    return build.make(node.op, a, b, **node.attrs, **({"depth": limit} if limit else {}))


def _reaching_past(node: Node) -> list[int]:
    """The axes along which a window, or its neighbour in the same tile, may cover padding."""
    window = node.attrs["window"]
    return [2 + k for k, size in enumerate(window.size) if size > 1 or window.padding[k][1]]


def _conv(scope: Scope, node: Node, x: Node, w: Node) -> Node:
    shape = node.inputs[0].shape
    if not all(map(is_fixed, (shape[1], *node.inputs[1].shape, node.attrs["groups"]))):
        raise UnsupportedError(f"{node.source}: a convolution's channels are fixed when compiling")
    return build.make(node.op, scope.filled(x, shape, _reaching_past(node), 0), w, **node.attrs)


def _pool(scope: Scope, node: Node, x: Node) -> Node:
    x = scope.filled(x, node.inputs[0].shape, _reaching_past(node), identity(node.attrs["combine"], x.dtype))
    return build.make(node.op, x, **node.attrs)


_RULES: dict[str, Callable[..., Node]] = {
    "size": lambda scope, node: scope.scalar(node.attrs["formula"]),
    "iota": lambda scope, node: build.make("iota", size=scope.bound(node.shape[0])),
    "empty": lambda scope, node: build.make("empty", dtype=node.dtype, shape=scope.bounds(node.shape)),
    "reshape": lambda scope, node, x: reshaped(scope, x, node.inputs[0].shape, node.shape),
    **{"view": _view, "update": _update, "reduce": _reduce, "accumulate": _accumulate, "compact": _compact},
    **{"argsort": _sort, "sort": _sort, "gather": _gather, "scatter": _scatter},
    **{"matmul": _matmul, "conv": _conv, "pool": _pool, "fft": _fft},
}
