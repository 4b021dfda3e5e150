"""The stored plans of one model for one family of calls, and which calls each of them serves."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeGuard

from fusecl.arguments import Call
from fusecl.families import Scope, SharedTrace, widest
from fusecl.importers.model import Model
from fusecl.ir.formula import Values
from fusecl.ir.graph import Graph
from fusecl.ir.layout import plain
from fusecl.ir.plan import Edges, Plan
from fusecl.options import Options
from fusecl.passes.sizes.bounds import Bounds
from fusecl.runtime import disk_cache
from fusecl.runtime.device import Device
from fusecl.runtime.executable import Executable
from fusecl.stored import encoding, plans
from fusecl.stored.encoding import NotStorable
from fusecl.stored.release import release
from fusecl.tracer.boundary import Traced
from fusecl.tracer.frontend.draws import stream_of
from fusecl.tracer.frontend.frozen_draws import SHARED
from fusecl.tracer.session import Retreat, Session
from fusecl.tracer.sizing import Sizing
from fusecl.tracer.state.captures import Lessons
from fusecl.tracer.state.effects import State

_MOST_PLANS = 32


class _Listing(NamedTuple):
    key: str
    scope: Scope
    bounds: Bounds
    rooms: Values


class Restored(NamedTuple):
    executable: Executable
    traced: Traced
    """Its graph has no operations."""
    scope: Scope
    sizes: Values
    is_new: bool
    """Whether it was built for this call."""


def is_stored(function: Any) -> TypeGuard[Model]:
    """Only a model file says all that decides its trace. Python may read anything."""
    return type(function) is Model and bool(function._fingerprint) and not os.environ.get("FUSECL_DUMP")


def _leaves(call: Call) -> Iterator[tuple[Any, ...]]:
    """Each in its place, and without the lengths and integers, about which a `Scope` decides."""
    lengths, parameters, objects = call.lengths()[1], iter(call.parameters()), iter(call.objects)
    for position, is_run_time in enumerate(call.are_run_time()):
        if is_run_time:
            x = next(parameters)
            layout = (x.shape, x.layout) if x.layout not in (None, plain(x.shape)) else x.layout is None
            yield x.form.name, x.dtype, len(x.shape), x.axis_order, layout
        else:
            value = next(objects)
            yield ("int",) if (position, None) in lengths else ("static", value)


def catalogue_for(function: Model, options: Options, call: Call, device: Device) -> "Catalogue | None":
    try:
        arguments = encoding.dumps((str(call.structure), *_leaves(call)))
    except NotStorable:
        return None
    target = dataclasses.asdict(device._target) | {"features": sorted(device._target.features)}
    settings = repr(dataclasses.replace(options, device=None))
    outputs = [x.name for x in function.outputs]
    # A cut model may have the same outputs, and fewer inputs.
    model = function._fingerprint, [x.name for x in function.inputs], outputs
    key = disk_cache.key_of(model, settings, arguments.decode(), str(device), target, release())
    return Catalogue(key, function.__name__, outputs if options.outputs is None else options.outputs, device)


def _state(arguments: int, draws: bool) -> State:
    """All that a stored plan may take beside its arguments is a key from `np.random`."""
    with (session := Session(Lessons(), Retreat())).activated():
        if draws:
            stream_of(session, SHARED)
    return State(session.captures, (), arguments)


class Catalogue:
    def __init__(self, key: str, name: str, outputs: Sequence[str], device: Device) -> None:
        self._key, self._name, self._outputs, self._device = key, name, outputs, device
        self._listings = self._read()
        self._built: dict[str, tuple[Executable, Traced]] = {}

    def _read(self) -> list[_Listing]:
        text = disk_cache.read(self._key, disk_cache.PLANS)
        return [_Listing(*x) for x in encoding.loads(text)] if text else []

    def restored(self, call: Call, rooms: Values) -> Restored | None:
        """A plan that serves the call with at least these `rooms`."""
        lengths = call.lengths()[1]
        # One for these very shapes is the fastest.
        for listing in sorted(self._listings, key=lambda x: bool(x.scope.origins)):
            key, scope, bounds, own_rooms = listing
            if not scope.fits(lengths) or any(own_rooms.get(k, 0) < n for k, n in rooms.items()):
                continue
            sizes = {**scope.sizes(call.values, call.objects), **own_rooms}
            if scope.broken_guard(sizes) or not bounds.serves(sizes):
                continue
            is_new = key not in self._built
            if not (built := self._built.get(key) or self._loaded(key, call)):
                self._listings.remove(listing)
                continue
            self._built[key] = built
            return Restored(*built, scope, sizes, is_new)
        return None

    def _loaded(self, key: str, call: Call) -> tuple[Executable, Traced] | None:
        if not (parts := plans.read(key, self._name, self._device)):
            return None
        executable, graph = parts
        state = _state(len(call.values), draws=len(graph.inputs) > len(call.values))
        return executable, Traced(graph, self._result, state, bool(call.arrays), Sizing(), is_idle=False)

    def _result(self, outputs: Mapping[str, Any], _: Sequence[Any]) -> dict[str, Any]:
        return {name: outputs[name] for name in self._outputs}

    def add(
        self, trace: SharedTrace, rooms: Values, bounds: Bounds, plan: Plan, graph: Graph, edges: Edges
    ) -> None:
        """A plan that takes more than the files can hold is left out."""
        has_own_state = any(x is not SHARED for x in trace.traced.state.values(()))
        if (
            has_own_state
            or trace.traced.sizing.answers
            or not all(name in graph.outputs for name in self._outputs)
        ):
            return
        with contextlib.suppress(NotStorable):
            conditions = trace.scope, bounds, widest(rooms, bounds)
            listing = _Listing(disk_cache.key_of(self._key, encoding.dumps(conditions).decode()), *conditions)
            plans.write(listing.key, plan, graph, edges)
            # Read again, since other processes may have added theirs.
            listings = [listing, *(x for x in self._read() if x.key != listing.key)][:_MOST_PLANS]
            disk_cache.write(self._key, encoding.dumps(list(map(tuple, listings))), disk_cache.PLANS)
