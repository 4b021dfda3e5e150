"""`for` and `while`: whether a loop runs on the device, or step by step while it is traced.

A loop is first traced as one body, in which Python's effects are stopped before they happen. If that
fails, and the loop's length does not depend on traced values, it is unrolled.
"""

import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from types import CellType, FunctionType
from typing import Any, NamedTuple

from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.sizes import has_sizes, is_counted, is_many, is_size, on_device
from fusecl.tracer import trace as tracing
from fusecl.tracer.arrays.array import is_traced
from fusecl.tracer.arrays.scratch import any_symbolic
from fusecl.tracer.session import Session, current_session
from fusecl.tracer.state.bindings import UNBOUND, Binding
from fusecl.tracer.statements.body import Body, bodies_around
from fusecl.tracer.statements.branches import branch, variables_of
from fusecl.tracer.statements.conditions import none_of
from fusecl.tracer.statements.merging import ConflictError
from fusecl.tracer.statements.staged_loop import StagedLoop, Variables
from fusecl.tracer.statements.walks import Comprehension, Counter, Walk, as_usual
from fusecl.tracer.trace import IntegerOverflowError, TooLongError, is_differentiated, located

_SHORT, _SHORT_NEST, _MOST_COPIES = 8, 3, 64
"""A loop of so few steps is unrolled, or one with loops inside, while no statement gets more copies."""
_WORTH_FUSING = 600
"""Steps on whole arrays fuse with each other, so they are unrolled up to so many operations."""
_EXACT_INTEGERS = 20_000
"""The same for steps whose integers may outgrow 64 bits, as Python's do not mind."""
_PLAIN_STEPS = 20_000
"""A loop that uses no traced value gives constants, if Python is done after so many steps."""
_MOST_PLAIN_STEPS = 5_000_000
_LIKELY_STEPS = 16
_PEELED = 2
"""A variable's type may settle only after some steps."""


class LoopVariables(NamedTuple):
    """What the source says about a loop."""

    assigned: Sequence[str]
    read_after: Sequence[str]
    read_by_step: Sequence[str]
    stop: str | None
    """The flag that `break` and `return` set."""
    is_nest: bool


class Loop:
    def __init__(self, session: Session | None, block: FunctionType, about: LoopVariables) -> None:
        self._session, self._block, self._about, self._has_run_plainly = session, block, about, False
        self._bindings = variables_of(block, about.assigned) if session or about.stop else {}
        self._live = [
            x for name, x in self._bindings.items() if name in (*about.read_after, *about.read_by_step)
        ]

    def _may_go_on(self) -> Any:
        return none_of(self._bindings[self._about.stop].get()) if self._about.stop else True

    def _when(self, condition: Any, action: Callable[[], None]) -> None:
        if is_traced(condition):
            branch(condition, action, lambda: None, self._bindings.values(), self._live)
        elif condition:
            action()

    def over_items(self, items: Iterable[Any], step: Callable[[Any], None]) -> None:
        for item in items:
            self._when(self._may_go_on(), partial(step, item))
            if self._may_go_on() is False:
                break

    def over_comprehension(self, comprehension: Comprehension, over: Callable[[Any, Any], None]) -> None:
        def element(clauses: Sequence[Callable[[], Any]]) -> None:
            if clauses[1:]:
                self._when(clauses[0](), partial(element, clauses[1:]))
            elif comprehension.is_last:
                self._block(as_usual(clauses[0]()))
            else:
                self.over_comprehension(clauses[0](), over)

        over(comprehension.iterable, lambda item: element(comprehension.clauses(item)[0]))

    def over_walk(self, walk: Walk, step: Callable[[Any], None], *outer: Any) -> None:
        if len(outer) == len(walk.counters):
            return step(walk.item(*outer))
        is_nest = self._about.is_nest or len(outer) + 1 < len(walk.counters)
        self._run(walk.counters[len(outer)], partial(self.over_walk, walk, step, *outer), None, is_nest)

    def while_true(self, test: Callable[[], Any]) -> None:
        self._run(None, lambda _: self._block(), test, self._about.is_nest)

    def _next(self, test: Callable[[], Any] | None) -> Any:
        proceed = self._may_go_on()
        if not test or proceed is False:
            return proceed
        if proceed is True:
            return test()
        outcome = Binding.of_cell(CellType(False), "<result>")
        branch(
            proceed,
            lambda: outcome.set(test()),
            lambda: None,
            [*self._bindings.values(), outcome],
            [*self._live, outcome],
        )
        return outcome.get()

    def _run(
        self,
        counter: Counter | None,
        step: Callable[[Any], None],
        test: Callable[[], Any] | None,
        is_nest: bool,
    ) -> None:
        session = self._session
        assert session
        if counter and any(is_traced(x) or is_counted(x) for x in counter):
            counter = Counter(on_device(counter.start), on_device(counter.stop), counter.step)
        elif counter and has_sizes(counter):
            if self._is_staged_over_sizes(counter, step, test):
                return
            counter = Counter(
                int(counter.start), None if counter.stop is None else int(counter.stop), counter.step
            )
        count = counter.count() if counter else None
        has_traced_bounds = any_symbolic(counter or ())
        most = _SHORT_NEST if is_nest else _SHORT
        is_short = type(count) is int and count <= most and count * session.unrolled_copies <= _MOST_COPIES
        attempts = 0 if is_short or session.handlers else 1 + _PEELED
        copies, budget, failure = session.unrolled_copies, session.plain_steps, None
        session.unrolled_copies *= max(count, 1) if is_short else 1  # type: ignore[type-var, operator]
        done, proceed, size = 0, self._next(test), len(session.here.nodes)
        try:
            while proceed is not False and (has_traced_bounds or count is None or done < count):
                is_forced = has_traced_bounds or (count is None and is_traced(proceed))
                is_wanted = (done + 1 if count is None else count) > session.retreat.unrolled_steps
                if is_forced or (attempts and is_wanted and session.plain_steps <= 0):
                    rest = counter and counter._replace(start=counter.at(done) if done else counter.start)
                    try:
                        if self._staged(rest, step, test, proceed, is_forced):
                            return
                        attempts *= session.plain_steps > 0
                    except Exception as error:
                        if is_forced:
                            raise
                        failure, attempts = error, attempts - 1 if isinstance(error, ConflictError) else 0
                self._when(proceed, partial(step, counter and counter.at(done)))
                done, proceed = done + 1, self._next(test)
                self._count_step(len(session.here.nodes) - size, done, count)
        except TooLongError:
            if failure is None:
                raise
            raise failure from None
        finally:
            session.unrolled_copies, session.plain_steps = copies, min(session.plain_steps, budget)

    def _is_staged_over_sizes(
        self, counter: Counter, step: Callable[[Any], None], test: Callable[[], Any] | None
    ) -> bool:
        """If not, Python needs the number of steps, and may unroll them."""
        session, proceed = self._session, self._next(test)
        assert session
        if session.handlers or session.retreat.unrolled_steps:
            return False
        try:
            return proceed is False or self._staged(counter, step, test, proceed, is_forced=False)
        except Exception:
            return False

    def _count_step(self, nodes: int, done: int, count: int | None) -> None:
        """Gives up early on what could not be unrolled to its end."""
        session = self._session
        assert session
        session.plain_steps -= 1
        session.steps_taken += 1
        is_steady = done == _SHORT * 4 and count and not self._about.stop
        is_endless = session.retreat.unrolled_steps and session.steps_taken > _MOST_PLAIN_STEPS
        if is_endless or (is_steady and nodes // done * (count or 0) > 2 * tracing.MAX_NODES):
            raise located(tracing.too_long())

    def _variables(self, has_exit: bool) -> Variables:
        about, bindings = self._about, self._bindings
        steady = [
            x
            for x in bindings
            if x.startswith(("<stop", "<re")) and has_exit and bindings[x].get() is not UNBOUND
        ]
        live = [x for x in bindings if x in (*about.read_after, *about.read_by_step)]
        carried = [x for x in live if x in about.read_by_step and x not in steady]
        groups = bindings, carried, [x for x in live if x not in carried], steady
        return Variables(*([bindings[x] for x in names] for names in groups))

    def _place(self) -> Hashable:
        """Tells a loop in a helper from the same loop when the helper is called from another line."""
        frame, lines = sys._getframe(), []
        while frame.f_back:
            frame = frame.f_back
            lines += [] if frame.f_globals.get("__name__", "").startswith("fusecl.") else [frame.f_lineno]
        return self._block.__code__, *lines

    def _staged(
        self,
        counter: Counter | None,
        step: Callable[[Any], None],
        test: Callable[[], Any] | None,
        proceed: Any,
        is_forced: bool,
    ) -> bool:
        """False if the loop is better run step by step."""
        session = self._session
        assert session
        # A gradient needs a count of steps, so the steps after a `break` run and do nothing.
        keeps_count = bool(
            self._about.stop and counter and counter.stop is not None and is_differentiated(session.here)
        )

        def staged_step(index: Any) -> Any:
            self._when(self._may_go_on() if keeps_count else True, partial(step, index))
            return keeps_count or self._next(test)

        variables, marks = (
            self._variables(not keeps_count),
            (len(session.scratch.traced), len(session.spoiled)),
        )
        if keeps_count:
            variables = Variables(variables.assigned, self._live, (), ())
        try:
            loop = StagedLoop(
                session, variables, staged_step, counter, keeps_count or proceed, self._place(), not is_forced
            )
            count = counter.count() if counter else None
            steps = (count if type(count) is int else _LIKELY_STEPS) * (1 + loop.body.inner_steps)
            if is_forced or not self._is_better_unrolled(loop, count, steps, marks[0]):
                loop.commit()
                session.staged_by_choice += (
                    [] if is_forced else [count if type(count) is int and count else 1]
                )
                for body in bodies_around(session.here):
                    body.inner_steps += steps
                    if body.is_loop:
                        break
                return True
        except Exception:
            _roll_back(session, *marks)
            raise
        _roll_back(session, *marks)
        return False

    def _is_better_unrolled(self, loop: StagedLoop, count: int | None, steps: int, first_traced: int) -> bool:
        session, body = self._session, loop.body
        assert session
        may_overflow = any(failure.error is IntegerOverflowError for _, failure in body.checks)
        if is_size(count):
            # Python's integers have no limit.
            return may_overflow and loop.is_plain(first_traced)
        budget = _PLAIN_STEPS * (50 if may_overflow else 1)
        if loop.is_plain(first_traced) and steps <= budget and session.steps_taken < _MOST_PLAIN_STEPS // 5:
            if not self._has_run_plainly:
                session.plain_steps, self._has_run_plainly = budget, True
                return True
            return False
        if count is None or session.here.is_staged or body.inner_steps:
            return False
        if may_overflow and not any(x.op == "gather" for x in body.nodes):
            return count * len(body.nodes) <= _EXACT_INTEGERS
        if any(x.op == "fft" for x in body.nodes):
            return False  # Steps cannot fuse across a transform.
        return _works_on_arrays(body) and count * len(body.nodes) * session.unrolled_copies <= _WORTH_FUSING


def _works_on_arrays(body: Body) -> bool:
    kinds = {kind_of(x) for x in body.nodes if is_many(x.size) and x.dtype != bool}
    return bool(kinds - {Kind.OTHER}) and not any(kind_of(x) is Kind.CONTROL for x in body.nodes)


def _roll_back(session: Session, traced: int, spoiled: int) -> None:
    session.scratch.roll_back(traced)
    session.unspoil(spoiled)


def run_while(test: Callable[[], Any], block: FunctionType, about: LoopVariables) -> None:
    loop = Loop(session := current_session(), block, about)
    if session:
        return loop.while_true(test)
    while loop._may_go_on() and test():
        block()
