"""Calls that differ only in lengths and integers, and the traces and plans that they share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fusecl.arguments import Call, Place
from fusecl.ir.formula import Formula, Values
from fusecl.ir.guards import Guard
from fusecl.passes.sizes.bounds import Bounds, BoundsChooser, with_ranges
from fusecl.runtime.device import Device, connect
from fusecl.runtime.executable import Executable
from fusecl.tracer.boundary import Traced
from fusecl.tracer.sizing import Origin

_MOST_PLANS = 8
_MOST_TRACES = 16
_FEW, _LARGE = 8, 2**16
"""A later axis with so few elements, of an array with so many, is a pixel's or a point's."""

Lengths = Mapping[Place, int]
Symbols = Mapping[int, Formula]


class _Plan(NamedTuple):
    bounds: Bounds
    device: Device
    executable: Executable


class Scope(NamedTuple):
    """The calls of a family that one trace serves."""

    fixed: Lengths
    origins: Mapping[int, Origin]
    guards: Sequence[Guard]

    def fits(self, lengths: Lengths) -> bool:
        """An empty array has a trace of its own."""
        return all(
            self.fixed[place] == n if place in self.fixed else n or place[1] is None
            for place, n in lengths.items()
        )

    def sizes(self, values: Sequence[Any], objects: Sequence[Any]) -> dict[int, int]:
        return {
            k: objects[at] if axis is None else values[at].shape[axis]
            for k, (at, axis) in self.origins.items()
        }

    def broken_guard(self, sizes: Values) -> Guard | None:
        return next((guard for guard in self.guards if not guard.holds(sizes)), None)


class SharedTrace:
    """A trace, and its plans. Each plan serves the sizes within its bounds."""

    def __init__(self, traced: Traced, lengths: Lengths, varying: set[Place], has_varied: bool) -> None:
        """`has_varied` says whether the sizes are known to change, and not just declared to."""
        self._has_varied = has_varied
        self.traced, self._guards = traced, traced.sizing.guards
        fixed = {place: n for place, n in lengths.items() if place not in varying}
        self.scope = Scope(fixed, traced.sizing.origins, list(self._guards))
        self._chooser = BoundsChooser(traced.graph, self._guards)
        self.rooms = {k: self._guards.examples[k] for k in traced.graph.demands}
        """What the lengths without a limit were last given."""
        self._plans: list[_Plan] = []

    def values(self, call: Call) -> list[Any]:
        """The call's, and those of the state. Raises `Changed` if the trace does not suit that."""
        return [*call.values, *self.traced.state.values(call.objects)]

    def sizes(self, values: Sequence[Any], objects: Sequence[Any]) -> Values:
        return self.scope.sizes(values, objects) | self.rooms

    def _serving(self, sizes: Values, device: Device) -> _Plan | None:
        return next((x for x in self._plans if x.device is device and x.bounds.serves(sizes)), None)

    def with_rooms(self, sizes: Values, needed: Values, device: Device) -> Values:
        """A new plan gives up rooms that this call has not `needed`, where they would cost much memory."""
        sizes = {**sizes, **{k: n for k, n in needed.items() if k in self.rooms}}
        if not self.rooms or self._serving(sizes, device):
            return sizes
        return self._chooser.affordable(sizes, self.rooms.keys() - needed.keys())

    def _new_bounds(self, sizes: Values, device: Device) -> Bounds:
        largest = connect(device).pool.largest if self._guards.symbols else 0
        return self._chooser.bounds(sizes, largest, self._has_varied or bool(self._plans))

    def symbols(self, sizes: Values, device: Device) -> Symbols:
        """With the bounds of the plan that serves these sizes, or that would be built for them."""
        plan = self._serving(sizes, device)
        return with_ranges(self._guards, (plan.bounds if plan else self._new_bounds(sizes, device)).ranges)

    def plan(
        self, sizes: Values, device: Device, build: Callable[[Symbols, Bounds], Executable]
    ) -> tuple[Executable, Values]:
        """With the sizes, in which each room is as large as the plan allows."""
        if not (plan := self._serving(sizes, device)):
            bounds = self._new_bounds(sizes, device)
            plan = _Plan(bounds, device, build(with_ranges(self._guards, bounds.ranges), bounds))
            self._plans = [plan, *self._plans][:_MOST_PLANS]
        self.rooms = {k: sizes[k] for k in self.rooms}
        return plan.executable, {**sizes, **widest(self.rooms, plan.bounds)}


def widest(rooms: Values, bounds: Bounds) -> dict[int, int]:
    return {k: bounds.ranges[k][1] if k in bounds.ranges else n for k, n in rooms.items()}


class Family:
    def __init__(self, dynamic: bool | str, is_eager: bool = False) -> None:
        self._dynamic, self._is_eager = dynamic, is_eager
        self._first: Lengths | None = None
        self._varying: set[Place] = set()
        self._traces: list[SharedTrace] = []
        """Those with run-time sizes, the latest first."""
        self.failures = 0
        """How many of `attempts` have failed where a later one did not."""
        self.obstacle: str | None = None

    @property
    def has_met_a_call(self) -> bool:
        return self._first is not None

    def traces_for(self, lengths: Lengths) -> Iterator[SharedTrace]:
        return (x for x in self._traces if x.scope.fits(lengths))

    def attempts(self, call: Call, lengths: Lengths) -> list[set[Place] | None]:
        """What the next trace takes for run-time sizes, and then less, should Python need the numbers.

        None stands for no sizes at all, not even the state's.
        """
        if self._first:
            self._varying |= {place for place, n in lengths.items() if n != self._first[place]}
        elif self._is_eager and len({x.shape for x in call.arrays}) == 1 and call.arrays[0].size < _LARGE:
            self._varying |= set(lengths)  # Nothing is broadcast, so a length of 1 is like any other.
        elif self._dynamic is True:
            self._varying |= {place for place, n in lengths.items() if _is_likely_to_vary(call, place, n)}
        if not self._dynamic:
            return [None]
        empty = {at for (at, axis), n in lengths.items() if axis is not None and not n}
        varying = {place for place in self._varying if place[0] not in empty}
        return [varying, {place for place in varying if place[1] is not None}, None][min(self.failures, 2) :]

    def note(self, lengths: Lengths, scope: Scope) -> None:
        """Of a call that a stored plan has served, so that the next trace is no narrower than that one."""
        self._first = self._first or lengths
        self._varying |= lengths.keys() - scope.fixed.keys()

    def add(self, trace: SharedTrace, lengths: Lengths) -> None:
        if not trace.traced.is_idle:
            self._first = self._first or lengths
        if trace.traced.sizing.origins:
            self._traces = [trace, *self._traces][:_MOST_TRACES]


def _is_likely_to_vary(call: Call, place: Place, n: int) -> bool:
    """Before it has been seen to. An axis of length 1 is usually there to be broadcast."""
    position, axis = place
    return axis is None or n > (_FEW if axis and call.leaves[position].size >= _LARGE else 1)
