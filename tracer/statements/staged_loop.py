"""Traces the body of a Python loop until it is known what the loop carries, and makes the loop's node."""

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.tracer import trees
from fusecl.tracer.arrays import extents
from fusecl.tracer.arrays.array import Form, as_node, is_traced, wrap
from fusecl.tracer.arrays.padded import axes_of, is_padded
from fusecl.tracer.arrays.paths import integer
from fusecl.tracer.control_flow.assembly import OpenLoop
from fusecl.tracer.session import Session
from fusecl.tracer.state.bindings import UNBOUND, Binding
from fusecl.tracer.statements.body import Body, Restart, bodies_around
from fusecl.tracer.statements.merging import (
    ANYTHING,
    ConflictError,
    Kinship,
    Merges,
    Sample,
    Taken,
    assign_all,
    leaf_ids,
)
from fusecl.tracer.statements.ragged import Ragged
from fusecl.tracer.statements.raising import defer, unless_raised
from fusecl.tracer.statements.walks import Counter
from fusecl.tracer.trace import located, operation

_MOST_TRACES = 32
_FEW_STEPS = 64
"""So few steps that change a length are unrolled, since counts inside a loop get no rooms."""


@dataclass(frozen=True)
class Variables:
    """The local variables that a loop assigns."""

    assigned: Sequence[Binding]
    carried: Sequence[Binding]
    """A step may read what the one before left in these."""
    handed_out: Sequence[Binding]
    """These others are read after the loop."""
    steady: Sequence[Binding]
    """These change only in the step that leaves the loop."""


def _is_sure_to_run(counter: Counter | None, proceed: Any) -> bool:
    count = counter and counter.count()
    return proceed is True and (count is None or extents.difference(count)[0] > 0)


def _holds_slice(value: Any) -> bool:
    arrays = filter(is_padded, trees.flatten(value)[0])
    return any(isinstance(n, extents.Length) for x in arrays for n in axes_of(x))


class StagedLoop:
    """Making one changes nothing outside. `commit` does."""

    def __init__(
        self,
        session: Session,
        variables: Variables,
        step: Callable[[Any], Any],
        counter: Counter | None,
        proceed: Any,
        place: Hashable,
        is_optional: bool,
    ) -> None:
        """`step` takes the counter, and gives whether to go on. `proceed` says whether to start."""
        self._session, self._variables, self._step, self._counter = session, variables, step, counter
        self._outer, self._proceed, self._is_optional = session.here, proceed, is_optional
        around = next((x for x in bodies_around(self._outer) if x.is_loop), None)
        visits = (around or session).visits
        visits[place] += 1
        self._place = around and around.place, place, visits[place]
        with operation():
            self._is_sure_to_run = _is_sure_to_run(counter, proceed)
            self._initial = {x: self._sample(x.get()) for x in (*variables.carried, *variables.handed_out)}
            self._initial |= dict.fromkeys(
                variables.handed_out if self._is_sure_to_run else (), Sample(ANYTHING)
            )
            self._carried = list(variables.carried)
            self._seen = {x: [self._initial[x], *self._hint(x)] for x in self._carried}
            self._ends: list[Taken] = []
            self._growing: str | None = None
        spoiled = len(session.spoiled)
        for _ in range(_MOST_TRACES):
            session.unspoil(spoiled)
            try:
                if self._trace():
                    return
            except Restart as restart:
                if restart.body is not self.body:
                    raise
        raise located(ConflictError(self._why_unsettled()))

    def _why_unsettled(self) -> str:
        if not self._growing:
            return "what this loop carries changes with each step, so it cannot run on the device"
        return (
            f"the greatest length that {self._growing} could have changes with each step, so this loop "
            "cannot run on the device. Keep a mask over a fixed array, or cut it to a limit, as in x[:n]"
        )

    def _sample(self, value: Any) -> Sample:
        return Sample.of(value, self._session)

    def _hint_key(self, binding: Binding) -> Hashable:
        """The types that a loop settled on hold again when a loop around it is traced again."""
        first = Merges(self._session, {binding: [self._initial[binding]]}, (), is_loose=True)
        return self._place, binding.name, first.each[binding].outline()

    def _hint(self, binding: Binding) -> list[Sample]:
        return self._session.hints.get(self._hint_key(binding), [])

    def _merges(self, samples: dict[Binding, list[Sample]]) -> Merges:
        steps, outer = self._counter and self._counter.count(), leaf_ids(self._initial.values())
        # Unrolled, a slice between plain numbers has a fixed length.
        is_sliced = not self._session.retreat.merges_lengths and any(
            _holds_slice(x.value) for found in samples.values() for x in found if x.structure
        )
        may_be_ragged = not (
            self._is_optional and (is_sliced or (type(steps) is int and steps <= _FEW_STEPS))
        )
        return Merges(self._session, samples, outer, is_loose=True, may_be_ragged=may_be_ragged)

    def _trace(self) -> bool:
        """Whether the step left the carried values of the types that it was given."""
        outer, counter, variables = self._outer, self._counter, self._variables
        self.body = body = Body(outer, True, self._is_optional, self._place)
        with operation():
            entry = self._merges(self._seen)
            self._first = start = entry.take(self._initial)
            ends = [x.arrays[: len(start.arrays)] for x in self._ends]
            kinship = Kinship.of([start.arrays, *ends], outer)
            bounds = (
                [outer.record(as_node(x, np.int64)) for x in counter[:2] if x is not None] if counter else []
            )
            self._start = bounds[0] if bounds else None
        with body.entered([*variables.assigned, *self._carried]):
            with operation():
                self._loop = loop = OpenLoop(
                    body, bounds if len(bounds) == 2 else (), counter.step if counter else 1
                )
                loop.inputs = list(map(loop.parameter, start.names, start.nodes))
                body.carries.update(zip(loop.inputs, start.nodes, strict=True))
                body.carries.update([(loop.counter, bounds[-1])] if bounds else [])
                self._given = entry.give(loop.inputs, kinship)
                for binding in variables.assigned:
                    binding.set(binding.get() if binding in variables.steady else UNBOUND)
                assign_all(self._given, variables.assigned)
            try:
                self._following = self._step(wrap(loop.counter, Form.WEAK))
            except Exception as error:
                if self._is_optional or self._is_sure_to_run or not defer(error, self._session, body):
                    raise
                self._following = True
                assign_all(dict.fromkeys(self._initial, ANYTHING), variables.assigned)
        with operation():
            if found := [x for x in body.before if x not in self._seen and x not in variables.assigned]:
                self._initial |= {x: self._sample(x.get()) for x in found}
                self._carried += found
            self._finals = {
                x: Sample.of(body.after[x], self._session, body)
                for x in (*self._carried, *variables.handed_out)
            }
            self._seen = {x: [*self._seen.get(x, [self._initial[x]]), self._finals[x]] for x in self._carried}
            others = {x: [self._initial[x], self._finals[x]] for x in variables.handed_out}
            self._all = self._merges(self._seen | others)
        changed = [
            new for x, old in entry.each.items() if old.outline() != (new := self._all.each[x]).outline()
        ]
        self._growing = next((x.name for x in changed if Ragged in map(type, x.leaf_types)), None)
        if found or changed:
            self._ends = []
            return False
        with body.entered(), operation():
            self._end = self._all.take(self._finals)
        with operation():
            self._ends.append(self._end)
            after = Kinship.of([start.arrays, *ends, self._end.arrays[: len(start.arrays)]], outer)
        # The entries of earlier traces are not visible outside, so this comes to rest.
        return after[:3] == kinship[:3]

    def is_plain(self, first_traced: int) -> bool:
        """Whether it needs no traced value. The scratch arrays from `first_traced` on were plain."""
        own = {x.storage for x in self._session.scratch.traced[first_traced:]}
        leaves = [leaf for sample in self._initial.values() for leaf in (*sample.leaves, sample.is_bound)]
        storages = [*self.body.loans, *(x._storage for x in leaves if is_traced(x))]
        return not (self.body.captured or self.body.tokens) and own.issuperset(storages)

    def _as_while(self, loop: OpenLoop) -> None:
        counter, first = self._counter, as_node(self._proceed)
        with self.body.activated():
            following = as_node(self._following)
        if counter and self._start:
            advanced = build.make("add", loop.counter, integer(counter.step))
            loop.add_carried(self._start, loop.counter, advanced)
            if loop.bounds:
                is_before = "less" if counter.step > 0 else "greater"
                first = build.make("bitwise_and", first, build.make(is_before, *loop.bounds))
                following = build.make(
                    "bitwise_and", following, build.make(is_before, advanced, loop.end(self._outer))
                )
        first = unless_raised(first, self._outer)
        loop.add_carried(first, loop.parameter("proceed", first), following, position=0)
        loop.bounds = ()

    def commit(self) -> None:
        loop, body, outer = self._loop, self.body, self._outer
        with operation():
            for binding in self._carried:
                self._session.hints[self._hint_key(binding)] = self._all.each[binding].hint()
            # The carried arrays were read before the body, whose writes may have spoiled them since.
            others = self._all.take({x: self._initial[x] for x in self._variables.handed_out})
            start, count = Taken(*map(operator.add, self._first, others)), len(loop.inputs)
            loop.inputs += map(loop.parameter, start.names[count:], start.nodes[count:])
            loop.operands, loop.outputs, written = list(start.nodes), list(self._end.nodes), body.written()
            for storage, loan in body.loans.items():
                loan.first.attrs["name"] = storage.name or loan.first.attrs["name"]  # type: ignore[index]
                if storage in written:
                    loop.add_carried(loan.outer, loan.first, loan.last)
                else:
                    loop.invariants.append((loan.outer, loan.first))
            is_counted = bool(loop.bounds) and self._proceed is True and self._following is True
            if not is_counted:
                self._as_while(loop)
            results = loop.finish(outer)[0 if is_counted else 1 :]
            for storage, version in zip(written, results[len(start.nodes) :], strict=False):
                storage.replace(version)
            places = [self._end.arrays] if self._is_sure_to_run else [start.arrays, self._end.arrays]
            values = self._all.give(results, Kinship.of(places, outer), loop.operands)
            for binding in self._carried:
                if self._finals[binding].value is self._given[binding]:
                    values[binding] = self._initial[binding].value
            for binding in self._variables.assigned:
                binding.set(UNBOUND)
            assign_all(values, self._variables.assigned)
