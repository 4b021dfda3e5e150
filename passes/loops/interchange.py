"""Changes which loop is outermost, so that one parallel loop has all the independent work."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node, is_literal
from fusecl.ir.loop_schedule import LoopSchedule, Place, schedule_of
from fusecl.ir.primitives.control import Loop, fixed_steps
from fusecl.ir.region import Region
from fusecl.ir.surgery import inline, numbered
from fusecl.ir.work import most_work
from fusecl.passes.loops.rewriting import Results, is_control, is_straight, parameter_like, subgraph
from fusecl.passes.loops.rows import row_indices, separations

_HIGHEST_BLOCK = 16
_LARGEST_REPEATED = 64
"""Elements of a carry that all rows compute alike, and work that all steps of an inner loop may repeat."""


def _digits(number: Node, extents: Sequence[int]) -> list[Node]:
    digits = []
    for position, extent in enumerate(extents):
        later = build.constant(math.prod(extents[position + 1 :]), np.int64)
        digit = build.make("floor_divide", number, later) if extents[position + 1 :] else number
        digits.append(build.make("remainder", digit, build.constant(extent, np.int64)) if position else digit)
    return digits


class OverRows:
    """A loop over arrays whose rows never meet, as a parallel loop over the rows that each take all steps."""

    def __init__(self, node: Node, fewest_blocks: int | None = None) -> None:
        """With `fewest_blocks`, one axis is cut into equal blocks, which are as large as that allows."""
        self._height = 1
        self._node, self._loop, self._body = node, Loop.of(node), node.attrs["body"]
        self._extents: list[int] = []
        self._axes: list[dict[int, int]] = []
        """For each of the extents, that axis of each carry that is split."""
        while is_straight(self._body) and not (fewest_blocks and self._axes):
            found = separations(self._body, len(self._loop.counters))
            rows = next((x for x in found if not self._axes or x.axes.keys() == self._axes[0].keys()), None)
            if not rows:
                break
            if fewest_blocks:
                heights = range(1, max(1, min(rows.extent // fewest_blocks, _HIGHEST_BLOCK)) + 1)
                self._height = rows.height = max(x for x in heights if rows.extent % x == 0)
            self._body = rows.body()
            self._extents.append(rows.extent // rows.height)
            self._axes.append(rows.axes)
        repeated = (x for k, x in enumerate(self._loop.carries) if not self._axes or k not in self._axes[0])
        self.count = math.prod(self._extents) if all(x.size <= _LARGEST_REPEATED for x in repeated) else 1

    @property
    def are_interleaved(self) -> bool:
        """Whether they are columns in memory."""
        return any(0 < axis == self._loop.carries[k].ndim - 1 for x in self._axes for k, axis in x.items())

    def loop(self) -> Node:
        """A carry that is not split is computed by each row, and ends in a stack."""
        node, loop, number = self._node, self._loop, build.parameter("row", np.int64, ())
        digits = _digits(number, self._extents)
        captured = {x: x if is_literal(x) else parameter_like(x) for x in node.inputs}
        arrays, carries, places, initial = [], [], [], []
        for k, (first, own) in enumerate(
            zip(loop.initial, self._body.inputs[len(loop.counters) :], strict=False)
        ):
            is_split = k in self._axes[0]
            arrays.append(
                first if is_split else build.make("empty", dtype=own.dtype, shape=(self.count, *own.shape))
            )
            carries.append(carry := parameter_like(arrays[-1], own.attrs["name"]))
            if not is_split:
                places.append([number, *row_indices(own.shape, {})])
                initial.append(captured[first])
            elif own.shape == carry.shape:
                places.append([])
                initial.append(carry)
            else:
                fixed = {axes[k]: x for axes, x in zip(self._axes, digits, strict=True)}
                places.append(row_indices(carry.shape, fixed, self._height))
                initial.append(build.make("gather", carry, *places[-1]))
        bounds, rest = ([captured[x] for x in part] for part in (loop.bounds, loop.captured))
        inner = build.make(node.op, *bounds, *initial, *rest, *digits, **{**node.attrs, "body": self._body})
        following = [
            build.make("scatter", carry, result, *place, combine=None, unique=True) if place else result
            for carry, result, place in zip(carries, build.results(inner), places, strict=True)
        ]
        taken = {x: own for x, own in captured.items() if own is not x and own in inner.inputs}
        body = subgraph("body", [number, *carries, *taken.values()], following)
        rows = (
            f"{self.count:,} rows" if self._height == 1 else f"{self.count:,} blocks of {self._height} rows"
        )
        schedule = LoopSchedule(Place.HOST, f"its {rows} never meet", (0, self.count - 1), True)
        return build.counted_loop(range(self.count), [*arrays, *taken], body).with_attrs(schedule=schedule)

    def results(self, loop: Node) -> Results:
        def first_row(stack: Node) -> Node:
            return build.view(stack, Region.of_axes(stack.ndim, stack.shape[1:], range(1, stack.ndim)))

        return {k: x if k in self._axes[0] else first_row(x) for k, x in enumerate(build.results(loop))}


def collapsed(node: Node) -> Node:
    """A parallel loop whose body is little but another one, as one loop over the steps of both."""
    outer, body = Loop.of(node), node.attrs["body"]
    nested = [x for x in body.nodes if is_control(x)]
    if len(nested) != 1 or (own := fixed_steps(node)) is None or (steps := fixed_steps(nested[0])) is None:
        return node
    inner, schedule, within = Loop.of(nested[0]), schedule_of(node), schedule_of(nested[0])
    returned = [(x.inputs, x.attrs.get("position")) for x in outer.following]
    if (
        (within.is_parallel, within.reductions) != (True, schedule.reductions)
        or inner.initial != outer.carries
        or returned != [((nested[0],), k) for k in range(len(returned))]
        or any(len(users) > 1 for x, users in body.users().items() if x in outer.carries)
        or sum(most_work(x) for x in body.nodes if x is not nested[0]) > _LARGEST_REPEATED
    ):
        return node
    number, count = build.parameter("counter", np.int64, ()), len(own) * len(steps)
    first, second = (
        build.make(
            "add",
            build.make("multiply", digit, build.constant(x.step, np.int64)),
            build.constant(x.start, np.int64),
        )
        for digit, x in zip(_digits(number, [len(own), len(steps)]), (own, steps), strict=True)
    )
    before = inline(
        Graph.of("before", body.inputs, numbered(nested[0].inputs[2:])), [first, *body.inputs[1:]]
    )
    whole = subgraph("body", [number, *body.inputs[1:]], inline(nested[0].attrs["body"], [second, *before]))
    both = dataclasses.replace(
        schedule, counter=(0, count - 1), absorbed=(*schedule.absorbed, (nested[0].source, within.reason))
    )
    return collapsed(build.counted_loop(range(count), node.inputs[2:], whole).with_attrs(schedule=both))
