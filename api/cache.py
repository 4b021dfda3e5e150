"""What a compiled function has traced and built, and how it gets what a call needs.

The passes and the code generator are imported late, since a model with a stored plan starts without them.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

from fusecl.arguments import Binder, Call, Place, Rebind, Spec
from fusecl.entry import Entry
from fusecl.families import Family, SharedTrace, Symbols
from fusecl.ir.errors import OutOfMemoryError
from fusecl.ir.formula import Values
from fusecl.ir.guards import Guard
from fusecl.options import Options
from fusecl.passes.sizes.bounds import Bounds
from fusecl.runtime.device import Device, refuse_if_forked
from fusecl.runtime.executable import Executable
from fusecl.stored.catalogue import Catalogue, catalogue_for, is_stored
from fusecl.tracer.boundary import Traced, trace_function
from fusecl.tracer.state.reads import Changed
from fusecl.tracer.trace import warn_user

if TYPE_CHECKING:
    from fusecl.inspection.lowered import Lowered

_TRACES_BEFORE_WARNING = 8
_MOST_SIGNATURES = 256
_MOST_STATES = 16
"""Entries that are kept for one signature."""

Key = tuple[Hashable, ...]
Found = tuple[Entry, list[Any]]
"""An entry, and the call's values for it."""


class RetracingWarning(UserWarning):
    """A function is compiled again and again, because an argument or its state keeps changing."""


class Cache:
    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        options: Options,
        binder: Binder,
        device: Callable[[Sequence[Any]], Device],
    ) -> None:
        """`device` gives the one for a call's values."""
        self._device = device
        self._name, self._function, self._options, self._binder = name, function, options, binder
        self._entries: dict[Key, list[Entry]] = {}
        """For each signature, the entries for the states that it has met, the latest first."""
        self._families: dict[Key, Family] = {}
        self._catalogues: dict[Key, Catalogue | None] = {}
        self._lock = threading.RLock()
        self.builds, self._compilations, self._has_warned = 0, 0, False

    def clear(self) -> None:
        with self._lock:
            self.drop_traces()
            self._binder.lessons.shapes.clear()
            self._binder.lessons.traces, self.builds, self._compilations, self._has_warned = 0, 0, 0, False

    def drop_traces(self) -> None:
        self._entries.clear()
        self._families.clear()
        self._catalogues.clear()

    def forget(self, receiver: object) -> None:
        for table in (self._entries, self._families):
            for key in [key for key in list(table) if key[1:] and key[1] is receiver]:
                table.pop(key, None)

    def found(self, key: Key, passed: list[Any], objects: list[Any]) -> Found | Changed | None:
        """The entry that suits the present state. Or else why the latest does not."""
        changed = None
        for entry in self._entries.get(key, ()):
            try:
                return entry, entry.values(passed, objects)
            except Changed as error:
                changed = changed or error.with_traceback(None)
        return changed

    def entry(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Found, Call]:
        """Tracing may show that the call has another key."""
        if isinstance(found := self.found(call.key, call.values, call.objects), tuple):
            return found, call
        refuse_if_forked()
        with self._lock:
            if isinstance(found := self.found(call.key, call.values, call.objects), tuple):
                return found, call
            if isinstance(shared := self._serving_trace(call), SharedTrace):
                return self._new_entry(shared, call), call
            if restored := self._restored(call, {}):
                return restored, call
            cause = shared or found
            if isinstance(cause, Changed):
                self._binder.lessons.varying.add(cause.path)
            result, call = self._trace_with_retries(args, kwargs, self._adopt)
            self._compilations += 1
            if not self._options.is_eager:
                self._warn_of_retracing(call, cause, result[1])
            return result[0], call

    def grow(
        self, entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any], short: Values, earlier: Values
    ) -> dict[int, int]:
        """Puts an entry with more room before `entry`, or one that can be given more.

        Gives the rooms that the call has needed by now, which are `earlier` if it is outgrown again.
        """
        call, sizing = Call(self._binder, args, kwargs), entry.traced.sizing
        rooms = {k: n for k, n in {**earlier, **short}.items() if k not in sizing.answers}
        with self._lock:
            if answers := sizing.corrected(short):
                self._prefer(answers, call, args, kwargs)
                return {}
            if entry.trace:
                self._new_entry(entry.trace, call, rooms)
            # With those that sufficed, or two plans that each lack another room would take turns for ever.
            elif not self._restored(call, {**entry.rooms, **rooms}):
                self._trace_with_retries(args, kwargs, self._adopt)
        return rooms

    def _prefer(self, answers: list[bool], call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Puts first an entry whose trace has these answers about its counts."""
        for entry in self._entries.get(call.key, ()):
            if entry.traced.sizing.starts_with(answers):
                with contextlib.suppress(Changed):
                    entry.values(call.values, call.objects)
                    self._added(call, entry)
                    return
        if isinstance(shared := self._serving_trace(call, answers), SharedTrace):
            self._new_entry(shared, call)
        else:
            self._trace_with_retries(args, kwargs, self._adopt, answers=answers)

    def lowered(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Lowered:
        """A call that a trace with run-time sizes serves is shown as it would run."""
        from fusecl.inspection.lowered import Lowered

        def lower(trace: SharedTrace, call: Call, _: object = None) -> Lowered:
            values = trace.values(call)
            examples = trace.traced.sizing.guards.examples
            sizes = examples if Spec in map(type, values) else trace.sizes(values, call.objects)
            sizes = trace.with_rooms(sizes, {}, device := self._device(values))
            return Lowered(
                trace.traced.graph, self._options, device, symbols=trace.symbols(sizes, device), sizes=sizes
            )

        call = Call(self._binder, args, kwargs)
        with self._lock:
            is_open = call.key not in self._entries or self._entries[call.key][0].traced.sizing.origins
            if is_open and isinstance(shared := self._serving_trace(call), SharedTrace):
                return lower(shared, call)
        return self._trace_with_retries(args, kwargs, lower, Family(self._options.dynamic))[0]

    def _family(self, key: Key) -> Family:
        if key not in self._families:
            self._families[key] = Family(self._options.dynamic, self._options.is_eager)
            _keep_latest(self._families)
        return self._families[key]

    def _serving_trace(
        self, call: Call, answers: Sequence[bool] = ()
    ) -> SharedTrace | Guard | Changed | None:
        """A trace with run-time sizes that serves the call. Or else why the latest does not."""
        key, lengths = call.lengths()
        cause: Guard | Changed | None = None
        for trace in self._family(key).traces_for(lengths):
            if not trace.traced.sizing.starts_with(answers):
                continue
            try:
                values = trace.values(call)
            except Changed as error:
                cause = cause or error.with_traceback(None)
                continue
            if not (guard := trace.scope.broken_guard(trace.sizes(values, call.objects))):
                return trace
            cause = cause or guard
        return cause

    def _new_entry(self, trace: SharedTrace, call: Call, rooms: Values | None = None) -> Found:
        values = trace.values(call)
        device = self._device(values)
        wanted = trace.with_rooms(trace.sizes(values, call.objects), rooms or {}, device)

        def build(symbols: Symbols, bounds: Bounds) -> Executable:
            from fusecl.inspection.lowered import built

            catalogue, own_rooms = self._catalogue(call), {k: wanted[k] for k in trace.rooms}
            keep = functools.partial(catalogue.add, trace, own_rooms, bounds) if catalogue else None
            executable = built(trace.traced.graph, self._options, device, symbols, keep)
            self.builds += 1
            return executable

        executable, sizes = trace.plan(wanted, device, build)
        return self._added(call, Entry(self._name, executable, trace.traced, sizes, trace)), values

    def _added(self, call: Call, entry: Entry) -> Entry:
        others = (x for x in self._entries.get(call.key, ()) if x is not entry)
        self._entries[call.key] = [entry, *others][:_MOST_STATES]
        _keep_latest(self._entries)
        return entry

    def _catalogue(self, call: Call) -> Catalogue | None:
        if not is_stored(self._function):
            return None
        device = self._device(call.values)  # The default may change between calls.
        if (key := (device, *call.lengths()[0])) not in self._catalogues:
            self._catalogues[key] = catalogue_for(self._function, self._options, call, device)
            _keep_latest(self._catalogues)
        return self._catalogues[key]

    def _restored(self, call: Call, rooms: Values) -> Found | None:
        """From a plan that an earlier process has stored."""
        if not ((catalogue := self._catalogue(call)) and (restored := catalogue.restored(call, rooms))):
            return None
        key, lengths = call.lengths()
        self._family(key).note(lengths, restored.scope)
        self.builds += restored.is_new
        entry = Entry(self._name, restored.executable, restored.traced, restored.sizes, None)
        return self._added(call, entry), entry.values(call.values, call.objects)

    def _adopt(self, trace: SharedTrace, call: Call, family: Family) -> tuple[Found, Key | None]:
        """With the key of the call before."""
        earlier = next(reversed(self._entries), None)
        found, (key, lengths) = self._new_entry(trace, call), call.lengths()
        family.add(trace, lengths)
        self._families[key] = family
        return found, earlier

    def _trace_with_retries(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        use: Callable[[SharedTrace, Call, Family], Any],
        own_family: Family | None = None,
        answers: Sequence[bool] = (),
    ) -> tuple[Any, Call]:
        """Traces, and applies `use`. What fails with run-time sizes is tried with fewer, and with none."""
        lessons, failures, shortage = self._binder.lessons, 0, None
        while True:
            call, known = Call(self._binder, args, kwargs), len(lessons.live)
            key, lengths = call.lengths()
            family = own_family or self._family(key)
            attempts = family.attempts(call, lengths)
            varying = attempts[min(failures, len(attempts) - 1)]
            lessons.takes_sizes = varying is not None
            try:
                try:
                    traced = self._traced(call, varying or set(), answers)
                finally:
                    if len(lessons.live) > known:
                        self.drop_traces()  # They took for constant what is not.
                # The objects are the same as before, but may now be known by their class.
                call = Call(self._binder, args, kwargs)
                result = use(
                    SharedTrace(traced, lengths, varying or set(), family.has_met_a_call), call, family
                )
            except Rebind:
                continue
            except Exception as error:
                shortage = shortage or (error if isinstance(error, OutOfMemoryError) else None)
                if not (varying or (lessons.takes_sizes and lessons.has_varying_axes)):
                    raise (
                        shortage if shortage and isinstance(error, MemoryError) else error
                    ) from error.__cause__
                if own_family and any(type(n) is str for x in call.values for n in getattr(x, "shape", ())):
                    raise
                family.obstacle = family.obstacle or str(error)
                failures += 1 + (varying == attempts[min(failures + 1, len(attempts) - 1)])
                continue
            family.failures += failures
            return result, call

    def _traced(self, call: Call, varying: set[Place], answers: Sequence[bool]) -> Traced:
        options = self._options.outputs, bool(call.arrays), self._binder.lessons, answers
        return trace_function(
            self._name, call.applier(self._function, varying), call.parameters(varying), *options
        )

    def _warn_of_retracing(self, call: Call, cause: Guard | Changed | None, earlier: Key | None) -> None:
        if self._compilations < _TRACES_BEFORE_WARNING or self._has_warned or not earlier:
            return
        differs = zip(call.names(), call.leaves, call.key[1:], earlier[1:], strict=False)
        name, leaf = next(((f"`{n}`", x) for n, x, new, old in differs if new != old), ("the nesting", None))
        cure = "Keep its shape and dtype the same, by padding if need be"
        family = self._family(call.lengths()[0])
        if isinstance(cause, Changed):
            name = f"`{cause.name}`"
            cure = "The trace depends on it. Keep it the same, or use it only in arithmetic"
        elif not any(leaf is value for value in call.values):
            cure = "It is static. If it is a number that decides no shape, pass a float or a NumPy scalar"
        if isinstance(cause, Guard):
            cure = f"Python asked about it at {cause.asked_at}, and so the last trace needs {cause}"
        elif family.failures:
            cure = f"{cure}. It cannot be a run-time size: {family.obstacle}"
        self._has_warned = True
        count = self._compilations
        message = f"{self._name} has been compiled {count} times, because {name} keeps changing. {cure}"
        warn_user(message, RetracingWarning)


def _keep_latest(table: dict[Key, Any]) -> None:
    while len(table) > _MOST_SIGNATURES:
        table.pop(next(iter(table)), None)
