"""Where the run-time sizes of a trace come from, and how they reach the device."""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ShapeError, UnsupportedError
from fusecl.ir.formula import Formula, Symbol
from fusecl.ir.graph import Node, Source
from fusecl.ir.guards import Guards
from fusecl.ir.sizes import Size, formula_of, on_device, size_of, typical
from fusecl.tracer.arrays.array import Form, TracedArray, as_node, wrap
from fusecl.tracer.arrays.bounds import same_value
from fusecl.tracer.arrays.extents import fail_if
from fusecl.tracer.trace import Trace, active_trace, current_trace, is_differentiated, operation, user_source
from fusecl.tracer.vast_arrays import multiplied_counts

SIZES = "<sizes>"
"""The key under which a call's outputs hold the values of its symbols."""
_FIRST_ROOM = 256
"""It holds the counts of bytes. More would be costly where an array has several such axes."""
_DISAGREEMENT = "two lengths that must agree do not, where the data decide one"


class Origin(NamedTuple):
    """An axis of an input or, with no axis, an integer among the arguments that are no inputs."""

    position: int
    axis: int | None


class Sizing:
    def __init__(self, answers: Sequence[bool] = ()) -> None:
        """`answers` are for the first questions to `is_single`."""
        self.guards = Guards(self)
        self.origins: dict[int, Origin] = {}
        """By symbol. Counts have none."""
        self._named: dict[str, Size] = {}
        self._counts: dict[int, tuple[Node, Trace, Size]] = {}
        self.demands: dict[int, Node] = {}
        """By the symbol of each room that may be outgrown, how much is needed."""
        self._given = answers
        self.answers: dict[int, bool] = {}
        """What `is_single` has said, by the symbol of a room that is outgrown if that is wrong."""
        self._asked: dict[Formula, bool] = {}

    def size(self, name: str, example: int, origin: Origin) -> Size:
        """Those that `Spec`s give one name are one size."""
        if not name.isidentifier() or origin.axis is None or name not in self._named:
            self.origins[len(self.guards.symbols)] = origin
            self._named[name] = Size(self.guards.add(name, example, origin.axis is not None), self.guards)
        return self._named[name]

    def counted(self, count: Node, most: Any) -> Size:
        """The size whose value is the int64 scalar `count`, which lies between 0 and `most`."""
        trace = active_trace(count)
        for known, owner, size in self._counts.values():
            if owner is trace and same_value(known, count):
                return size
        number, size = len(self.guards.symbols), Size(self.guards.add_count(formula_of(most)), self.guards)
        trace.record(build.make("count", count, number=number))
        self._counts[number] = count, trace, size
        return size

    def size_counted_by(self, node: Node) -> Size | None:
        """The size that `as_scalar` has turned into `node`."""
        return next((size for count, _, size in self._counts.values() if count is node), None)

    def unbounded(self, count: Node, what: str, first_room: int = _FIRST_ROOM) -> Size:
        """As `counted`, where nothing limits it. A call that outgrows its room is made again with more."""
        trace = active_trace(count)
        if trace.parent:
            raise trace.needs_value(
                count,
                lambda remark: (
                    f"the length of {what} has no limit{remark}, so it cannot be found inside a loop, "
                    "a branch or a transformed function"
                ),
            )
        room = self._room(trace.record(count), first_room)
        held = build.make("maximum", build.make("minimum", count, build.size(room)), build.size(0))
        return self.counted(held, room)

    def is_single(self, count: Size) -> bool:
        """Whether it is 1. A call in which this is wrong is made again, on a trace with the other answer."""
        if count.formula not in self._asked:
            with operation():
                is_one = as_node(on_device(count) == 1)
                if (trace := active_trace(is_one)).parent:
                    self.refuse(count)
                answer = len(self.answers) < len(self._given) and self._given[len(self.answers)]
                demand = build.make("select", is_one, build.size(2 - answer), build.size(1 + answer))
            self._asked[count.formula] = self.answers[len(self.guards.symbols)] = answer
            self._room(trace.record(demand), 1)
        return self._asked[count.formula]

    def corrected(self, outgrown: Collection[int]) -> list[bool]:
        """The answers up to the first that a call has found wrong. Empty while a count lacks room."""
        if not self.answers.keys() >= set(outgrown):
            return []
        first = min(outgrown)
        return [answer != (k == first) for k, answer in self.answers.items() if k <= first]

    def starts_with(self, answers: Sequence[bool]) -> bool:
        return list(self.answers.values())[: len(answers)] == list(answers)

    def _room(self, demand: Node, first: int) -> Size:
        name, self.demands[len(self.guards.symbols)] = f"room{len(self.demands)}", demand
        return Size(self.guards.add(name, first, is_length=True), self.guards)

    def give_rooms(self, root: Trace, nodes: Iterable[Node]) -> dict[Node, Size]:
        """To the counts whose limits would multiply to a vast array. Each must then be held to its room."""
        rooms = {}
        # A call with callbacks cannot be made again.
        for number, is_cheap in ({} if root.tokens else multiplied_counts(nodes, self.guards)).items():
            (count, owner, _), symbol = self._counts[number], self.guards.symbols[number]
            if owner is root and count.inputs and symbol.most:
                first = max(typical(Size(symbol.most, self.guards)), 1) if is_cheap else _FIRST_ROOM
                # The demand is a twin of the count, which is not held.
                rooms[count] = self._room(root.record(dataclasses.replace(count)), first)
                symbol.most = symbol.most.minimum(rooms[count].formula)
        return rooms

    def is_outgrown(self) -> Node:
        rooms = ((x, build.size(self.guards.symbols[k].formula)) for k, x in self.demands.items())
        return functools.reduce(partial(build.make, "bitwise_or"), (build.make("greater", *x) for x in rooms))

    def line(self) -> Source | None:
        return user_source()

    def as_scalar(self, size: Size) -> TracedArray:
        with operation():
            return wrap(build.scalar(size.formula, self._count), Form.WEAK)

    def _count(self, symbol: Symbol) -> Node:
        count, owner, _ = self._counts[symbol.number]
        if owner not in (trace := active_trace(count)).nest() and trace.root is owner.root:
            raise UnsupportedError(
                f"a length that the data decide at {count.source}, inside a loop, a branch or a transformed "
                "function, is needed outside it. Keep a fixed shape there: np.where(mask, x, fill)"
            )
        return trace.reach(count, owner)

    def longest(self, lengths: Iterable[Formula]) -> Any:
        """At least 1. Guards keep it short, but a room cannot have one, since it grows within a trace."""
        formulas = [*map(self.guards.resolved, lengths), Formula.of(1)]
        if any(x.number in self.demands for formula in formulas for x in formula.symbols):
            return size_of(functools.reduce(Formula.maximum, formulas), self.guards)
        return functools.reduce(lambda a, b: a if a >= b else b, (size_of(x, self.guards) for x in formulas))

    def is_in_reach(self, n: Any) -> bool:
        """Whether the present code can know it. A loop or a branch keeps its counts to itself."""
        counts = (self._counts[x.number] for x in formula_of(n).symbols if x.most)
        return all(owner in active_trace(count).nest() for count, owner, _ in counts)

    def require(self, condition: Any, message: str = _DISAGREEMENT) -> None:
        with operation():
            fail_if(np.logical_not(condition), ShapeError, message)

    def local_counts(self) -> set[int]:
        return {number for number, (_, owner, _) in self._counts.items() if owner is current_trace()}

    def exclude(self, count: Size, value: int) -> None:
        with operation():
            message = f"the data have made a length {value}, which this function takes only if it is fixed"
            fail_if(on_device(count) == value, ShapeError, message)

    def can_stretch_counts(self) -> bool:
        return not is_differentiated(current_trace())

    def refuse(self, count: Size) -> NoReturn:
        self.as_scalar(count)._refuse(
            "It is a length that the data decide. Keep a fixed shape here: np.where(mask, x, fill), or "
            "x[start + np.arange(n)]"
        )
