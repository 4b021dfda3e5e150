"""Finds an axis along which the carries of a straight loop never mix, and makes the body for one row of it.

A row is one position along that axis, as a member of a batch is. It keeps the axis, with extent 1. A block
of `height` rows is treated as one.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node
from fusecl.ir.primitives import Kind, kind_of, primitive_of
from fusecl.ir.region import Region, Shape
from fusecl.ir.surgery import applied, dependents
from fusecl.passes.loops.accesses import accesses_of
from fusecl.passes.loops.rewriting import parameter_like, subgraph

Axes = list[int | None]
"""For each operand, the axis of which a row is needed, or None if all of it is."""


def row_indices(shape: Shape, fixed: Mapping[int, Node], height: int = 1) -> list[Node]:
    """The operands with which a gather or a scatter reaches a row, at a scalar for each of some axes."""
    row = tuple(height if axis in fixed else n for axis, n in enumerate(shape))
    return [
        _places(row, axis, fixed[axis]) if axis in fixed else build.iota(row, axis)
        for axis in range(len(shape))
    ]


def _places(shape: Shape, axis: int, row: Node) -> Node:
    """Along the whole axis, for the elements of a row that has this shape."""
    if shape[axis] == 1:
        return build.reshape(row, (1,) * len(shape))
    return build.make("add", build.make("multiply", row, build.size(shape[axis])), build.iota(shape, axis))


def separations(body: Graph, first_carry: int) -> Iterator["Rows"]:
    """The outermost axes of the largest carries come first."""
    carries = body.inputs[first_carry : first_carry + len(body.outputs)]
    for position in sorted(range(len(carries)), key=lambda k: -carries[k].size)[:4]:
        for axis in (axis for axis, extent in enumerate(carries[position].shape) if extent > 1):
            rows = Rows(body, carries, carries[position].shape[axis])
            if rows.split(position, axis) and rows.complete():
                yield rows


def _broadcast_axis(operand: Node, rank: int, axis: int) -> int | None:
    own = axis - rank + operand.ndim
    return own if own >= 0 and operand.shape[own] > 1 else None


def _walked(region: Region, base: Shape, axis: int) -> int | None:
    """The axis of the base that `axis` of a region, and no other, walks from end to end."""
    moved = [k for k, step in enumerate(region.steps[axis]) if step]
    if len(moved) != 1 or base[moved[0]] != region.shape[axis] or region.steps[axis][moved[0]] != 1:
        return None
    return moved[0] if sum(bool(step[moved[0]]) for step in region.steps) == 1 else None


def counting_axis(index: Node, shape: Shape, extent: int) -> int | None:
    """The axis of `shape` along which `index` counts from 0 to `extent`, if it does only that."""
    region = Region.broadcast(index.shape, shape)
    while index.op == "view":
        index, region = index.inputs[0], index.attrs["region"].then(region)
    if index.op != "iota" or index.size != extent:
        return None
    return next((axis for axis in range(len(shape)) if _walked(region, index.shape, axis) == 0), None)


class Rows:
    def __init__(self, body: Graph, carries: tuple[Node, ...], extent: int) -> None:
        self._body, self._carries, self._following = body, carries, list(body.outputs.values())
        self.extent, self.height = extent, 1
        self.axes: dict[int, int] = {}
        """By position, for the carries that are split."""
        self._changing = dependents(carries, body.nodes)
        self._in_place: set[Node] = set()
        """The versions of the carries that are only gathered from and scattered to. Those stay whole."""
        for carry, following in zip(carries, self._following, strict=True):
            accesses = accesses_of(body, carry, following)
            if accesses and all(primitive_of(access.node).first_index for access in accesses):
                self._in_place |= {carry, *(access.node for access in accesses if access.is_write)}

    def split(self, position: int, axis: int) -> bool:
        """Split a carry, and all that it needs. Nothing changes if that cannot be done."""
        axes, known = self.axes | {position: axis}, 0
        while known < (known := len(axes)):
            needs = self._needs(axes, axes)
            for k, carry in enumerate(self._carries):
                for wanted in (wanted for wanted in needs[carry] if wanted is not None):
                    axes.setdefault(k, wanted)
        if is_sound := self._is_sound(needs, axes):
            self.axes = axes
        return is_sound

    def complete(self) -> bool:
        """Split the other carries too where that works. Each row computes the rest for itself."""
        for position, carry in enumerate(self._carries):
            for axis, extent in enumerate(carry.shape):
                if extent == self.extent and position not in self.axes:
                    self.split(position, axis)
        return self._is_sound(self._all_needs(), self.axes)

    def _all_needs(self) -> dict[Node, set[int | None]]:
        return self._needs(self.axes, range(len(self._carries)))

    def _is_sound(self, needs: Mapping[Node, set[int | None]], axes: Mapping[int, int]) -> bool:
        return all(
            needs[carry] <= {axes.get(k)} and (k not in axes or carry.shape[axes[k]] == self.extent)
            for k, carry in enumerate(self._carries)
        )

    def _needs(self, axes: Mapping[int, int], outputs: Iterable[int]) -> dict[Node, set[int | None]]:
        """For each node, the axes of which some outputs need a row, with None if they need all of it."""
        needs: dict[Node, set[int | None]] = defaultdict(set)
        for position in outputs:
            needs[self._following[position]].add(axes.get(position))
        for node in reversed(self._body.nodes):
            for axis in list(needs[node]):
                if (wanted := None if axis is None else self._operand_axes(node, axis)) is None:
                    needs[node].add(None)
                for operand, own in zip(node.inputs, wanted or [None] * len(node.inputs), strict=True):
                    needs[operand].add(own)
        return needs

    def _operand_axes(self, node: Node, axis: int) -> Axes | None:
        """None if a row of `node` cannot be computed by itself."""
        op, first = node.op, node.inputs[0] if node.inputs else node
        if op in ("iota", "empty"):
            return []
        if kind_of(node) is Kind.ELEMENTWISE and op != "reorder":
            return [_broadcast_axis(x, node.ndim, axis) for x in node.inputs]
        if op == "matmul":
            rows, columns = (_broadcast_axis(x, node.ndim, axis) for x in node.inputs)
            return [None if axis == node.ndim - 1 else rows, None if axis == node.ndim - 2 else columns]
        if primitive_of(node).first_index:
            return self._indexed_axes(node, axis)
        if op == "view" and not any(node.attrs["region"].steps[axis]):
            return [None]
        own: int | None = None
        if op == "view":
            own = _walked(node.attrs["region"], first.shape, axis)
        elif op == "update":
            inner = (
                k for k in range(node.inputs[1].ndim) if _walked(node.attrs["region"], node.shape, k) == axis
            )
            return None if (own := next(inner, None)) is None else [axis, own]
        elif op == "reshape":
            before = math.prod(node.shape[:axis])
            own = next(
                (
                    k
                    for k, n in enumerate(first.shape)
                    if (math.prod(first.shape[:k]), n) == (before, self.extent)
                ),
                None,
            )
        elif op == "reduce":
            own = [k for k in range(first.ndim) if k not in node.attrs["axes"]][axis]
        elif op == "accumulate" and axis != node.attrs["axis"]:
            own = axis
        return None if own is None else [own]

    def _indexed_axes(self, node: Node, axis: int) -> Axes | None:
        base, *indices = node.inputs
        shape = indices.pop(0).shape if node.op == "scatter" else node.shape
        counting = [
            counting_axis(x, shape, self.extent) if n == self.extent else None
            for x, n in zip(indices, base.shape, strict=True)
        ]
        if node.op == "scatter":
            along = counting[axis]
            return (
                None
                if along is None
                else [axis, *(_broadcast_axis(x, len(shape), along) for x in node.inputs[1:])]
            )
        is_computed = base in self._changing or base.op not in ("input", "constant")
        own = counting.index(axis) if axis in counting and is_computed else None
        return [own, *(_broadcast_axis(x, len(shape), axis) for x in indices)]

    def _row_shape(self, shape: Shape, axis: int) -> Shape:
        return (*shape[:axis], self.height, *shape[axis + 1 :])

    def body(self) -> Graph:
        """The body for one row, whose position is one more input."""
        row, needs = build.parameter("row", np.int64, ()), self._all_needs()
        value: dict[tuple[Node, int | None], Node] = {}
        inputs = {x: parameter_like(x) for x in self._body.inputs}
        for position, axis in self.axes.items():
            if (carry := self._carries[position]) not in self._in_place:
                inputs[carry] = build.parameter(
                    carry.attrs["name"], carry.dtype, self._row_shape(carry.shape, axis)
                )
            value[carry, axis] = inputs[carry]
        for node in (*self._body.inputs, *self._body.nodes):
            with build.at(node.source):
                if node in inputs or None in needs[node]:
                    value[node, None] = inputs.get(node) or applied(
                        node, [value[x, None] for x in node.inputs]
                    )
                for axis in (axis for axis in needs[node] if axis is not None and (node, axis) not in value):
                    if (wanted := self._operand_axes(node, axis)) is None:
                        value[node, axis] = build.make(
                            "gather", value[node, None], *row_indices(node.shape, {axis: row}, self.height)
                        )
                    else:
                        operands = [value[read] for read in zip(node.inputs, wanted, strict=True)]
                        value[node, axis] = self._row_of(node, axis, operands, wanted, row)
        outputs = [value[x, self.axes.get(k)] for k, x in enumerate(self._following)]
        return subgraph("body", [*inputs.values(), row], outputs)

    def _row_of(self, node: Node, axis: int, operands: list[Node], axes: Axes, row: Node) -> Node:
        op, shape = node.op, self._row_shape(node.shape, axis)
        if op in ("iota", "reshape"):
            return build.reshape(operands[0] if operands else _places(shape, axis, row), shape)
        if op == "empty":
            return build.make("empty", dtype=node.dtype, shape=shape)
        if op in ("view", "update"):
            region, own = node.attrs["region"], axes[1] if op == "update" else axis
            assert own is not None
            return build.make(
                op, *operands, region=Region(self._row_shape(region.shape, own), region.start, region.steps)
            )
        if (
            (first := primitive_of(node).first_index)
            and axes[0] is not None
            and node.inputs[0] not in self._in_place
        ):
            position = first + axes[0]
            own, whole = axes[position], operands[position].shape
            assert own is not None
            operands[position] = (
                build.broadcast(build.iota(whole, own), whole)
                if self.height > 1
                else build.full(whole, 0, np.int64)
            )
        return build.make(op, *operands, **node.attrs)
