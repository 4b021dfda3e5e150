"""Turns each complex value into two real ones, so that no later stage computes on complex numbers.

While the graph is rewritten, a `complex` node carries the two parts of each value to its users. The few
that are still needed afterwards, by an output, a loop or a branch, are interleaved and aliased by `pairs`.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.graph import Graph, Node
from fusecl.ir.layout import BlockingDesc
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.primitives.reduction import ARG_COMBINERS, identity
from fusecl.ir.region import Region
from fusecl.passes.algorithms.complex_math import FORMULAS, Complex, Real, isnan, where


def split_complex(graph: Graph) -> Graph:
    """Complex inputs, outputs, and operands and results of control flow stay complex, behind `pairs`."""
    if not any(map(_is_complex, (*graph.inputs, *graph.nodes))):
        return graph
    parts = functools.cache(_parts)

    def split(_: Node, node: Node) -> Node:
        is_boundary = node.op in ("complex", "pairs", "result") or kind_of(node) is Kind.CONTROL
        if is_boundary or not any(map(_is_complex, (node, *node.inputs))):
            return node
        with build.at(node.source):
            value = _split(node, [parts(x) if _is_complex(x) else Real(x) for x in node.inputs])
            if isinstance(value, Real):
                return value.node
            whole = value.each(lambda part: build.broadcast(part, node.shape))
            return build.make("complex", *_nodes(whole)).with_layout(node.layout)

    return graph.rewrite(split).rewrite(_interleave)


def _is_complex(node: Node) -> bool:
    return node.dtype.kind == "c"


def _nodes(z: Complex) -> tuple[Node, Node]:
    return z.re.node, z.im.node


def _with_pair_axis(layout: BlockingDesc | None) -> BlockingDesc | None:
    return layout and BlockingDesc((*layout.block_dims, 2), (*layout.order, max(layout.order) + 1))


def _parts(z: Node) -> Complex:
    if z.op == "complex":
        return Complex(*(Real(build.broadcast(part, z.shape)) for part in z.inputs))
    floats = z.inputs[0] if z.op == "pairs" else build.make("pairs", z).with_layout(_with_pair_axis(z.layout))
    return Complex(*(Real(build.reshape(build.slice_axis(floats, z.ndim, k, 1), z.shape)) for k in (0, 1)))


def _interleave(_: Node, node: Node) -> Node:
    if node.op == "pairs" and node.inputs[0].op == "pairs":
        return node.inputs[0].inputs[0]
    if node.op != "complex":
        return node
    with build.at(node.source):
        floats = build.concatenate([build.reshape(x, (*x.shape, 1)) for x in _nodes(_parts(node))], node.ndim)
        if layout := _with_pair_axis(node.layout):
            floats = build.reorder(floats, layout, pinned=True)
        return build.make("pairs", floats).with_layout(node.layout)


def _split(node: Node, operands: Sequence[Any]) -> Complex | Real:
    if node.op in FORMULAS:
        return FORMULAS[node.op](*operands)
    if node.op in _RULES:
        return _RULES[node.op](node, *operands)
    raise _unsupported(node, node.op)


def _unsupported(node: Node, what: str) -> UnsupportedError:
    place = f"{node.source}: " if node.source else ""
    return UnsupportedError(f"{place}{what} cannot be compiled for complex values. Work on .real and .imag")


def _partwise(node: Node, *operands: Complex | Real) -> Complex:
    """The same operation on the real parts and on the imaginary parts."""

    def part(k: int) -> Real:
        inputs = [(x[k] if isinstance(x, Complex) else x).node for x in operands]
        if node.op == "view":
            return Real(build.view(inputs[0], node.attrs["region"]))
        return Real(build.make(node.op, *inputs, **node.attrs).with_layout(node.layout))

    return Complex(part(0), part(1))


def _constant(node: Node) -> Complex:
    value = node.attrs["value"]
    return Complex(Real(build.constant(value.real.copy())), Real(build.constant(value.imag.copy())))


def _empty(node: Node) -> Complex:
    dtype = np.finfo(node.dtype).dtype
    return Complex(*(Real(build.make("empty", dtype=dtype, shape=node.shape)) for _ in range(2)))


def _cast(node: Node, x: Complex | Real) -> Complex:
    z = x if isinstance(x, Complex) else Complex(x, Real(build.constant(0, np.finfo(node.dtype).dtype)))
    return z.each(lambda part: build.cast(part, np.finfo(node.dtype).dtype))


def _contraction(node: Node, a: Complex, b: Complex) -> Complex:
    def product(x: Real, y: Real) -> Real:
        return Real(build.make(node.op, x.node, y.node, **node.attrs))

    return Complex(product(a.re, b.re) - product(a.im, b.im), product(a.re, b.im) + product(a.im, b.re))


def _combined(combine: str, a: Complex, b: Complex) -> Complex:
    result = FORMULAS[combine](a, b)
    assert isinstance(result, Complex)
    return result


def _sliced(z: Complex, axis: int, start: int, count: int, step: int = 1) -> Complex:
    return z.each(lambda part: build.slice_axis(part, axis, start, count, step))


def _scatter(node: Node, base: Complex, value: Complex, *indices: Real) -> Complex:
    combine = node.attrs["combine"]
    if combine in (None, "add", "subtract"):
        return _partwise(node, base, value, *indices)
    if not node.attrs["unique"]:
        raise _unsupported(node, f"np.{combine}.at")
    old = base.each(lambda part: build.make("gather", part, *(index.node for index in indices)))
    return _partwise(node.with_attrs(combine=None), base, _combined(combine, old, value), *indices)


def _fold(node: Node, z: Complex, axes: Sequence[int]) -> Complex:
    """Combine neighbours until one value is left. Operands keep their order, so the first NaN wins."""
    combine, shape, axis = node.attrs["combine"], z.re.node.shape, axes[0]
    length = math.prod(shape[k] for k in axes)
    if not length:
        return z.like(complex(identity(combine, node.dtype)))
    order = [*range(axis), *axes, *(k for k in range(axis, len(shape)) if k not in axes)]
    joined = (*node.shape[:axis], length, *node.shape[axis:])
    z = z.each(lambda part: build.reshape(build.transpose(part, order), joined))
    unpaired = []
    while length:
        if length % 2:
            unpaired.append(_sliced(z, axis, length - 1, 1))
        if length := length // 2:
            z = _combined(combine, _sliced(z, axis, 0, length, 2), _sliced(z, axis, 1, length, 2))
    total = functools.reduce(functools.partial(_combined, combine), reversed(unpaired))
    return total.each(lambda part: build.reshape(part, node.shape))


def _position_of_extreme(z: Complex, combine: str, axes: Sequence[int]) -> Real:
    extreme = "maximum" if combine == "argmax" else "minimum"

    def folded(x: Real, by: str) -> Real:
        return Real(build.reduce(x.node, by, axes, keepdims=True))

    leading, missing = z.re.equals(folded(z.re, extreme)), isnan(z)
    best = folded(where(leading, z.im, identity(extreme, z.im.node.dtype)), extreme)
    winners = where(folded(missing, "maximum"), missing, leading & z.im.equals(best))
    return Real(build.reduce(winners.node, "argmax", axes))


def _reduce(node: Node, z: Complex) -> Complex | Real:
    combine, axes = node.attrs["combine"], node.attrs["axes"]
    if combine in ARG_COMBINERS:
        return _position_of_extreme(z, combine, axes)
    return _partwise(node, z) if combine == "add" else _fold(node, z, axes)


def _pool(node: Node, z: Complex) -> Complex:
    combine, window = node.attrs["combine"], node.attrs["window"]
    if combine == "add":
        return _partwise(node, z)
    fill, padding = identity(combine, node.dtype), ((0, 0), (0, 0), *window.padding)
    windows = (
        Real(build.view(build.pad(part, padding, value), window.region(part.shape)))
        for part, value in zip(_nodes(z), (fill.real, fill.imag), strict=True)
    )
    return _fold(node, Complex(*windows), range(node.ndim, node.ndim + len(window.size)))


def _accumulate(node: Node, z: Complex) -> Complex:
    """Each round combines every element with the one `reach` before it, and doubles the reach."""
    combine, axis = node.attrs["combine"], node.attrs["axis"]
    if combine == "add":
        return _partwise(node, z)
    reach = 1
    while (count := node.shape[axis] - reach) > 0:
        later = _combined(combine, _sliced(z, axis, 0, count), _sliced(z, axis, reach, count))
        region = Region.box([reach * (k == axis) for k in range(node.ndim)], later.re.node.shape)
        z = Complex(*(Real(build.update(a.node, b.node, region)) for a, b in zip(z, later, strict=True)))
        reach *= 2
    return z


_RULES: dict[str, Callable[..., Complex | Real]] = {
    "view": _partwise,
    "reshape": _partwise,
    "reorder": _partwise,
    "update": _partwise,
    "gather": _partwise,
    "compact": _partwise,
    "matmul": _contraction,
    "conv": _contraction,
    "constant": _constant,
    "empty": _empty,
    "cast": _cast,
    "scatter": _scatter,
    "reduce": _reduce,
    "pool": _pool,
    "accumulate": _accumulate,
}
