"""Loops that one work-item runs: vectors as far as they fit, and then narrower ones or scalars."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from fusecl.codegen.elements.emitter import Emitter
from fusecl.codegen.elements.scopes import Binding, Body, Scope
from fusecl.codegen.elements.terms import Term
from fusecl.codegen.kernel_ir.expressions import apply
from fusecl.ir.index import ZERO, Expr, Var, unflatten

_FEWEST_ROLLED_TRIPS = 8
"""Of a loop around others. Intel's compiler would unroll the whole nest, which can take it a second."""


@dataclass(frozen=True)
class Loop:
    variables: tuple[Var, ...]
    """Neighbouring axes that every index walks as if they were one."""
    width: int = 1
    unroll: int = 1
    limit: Expr | None = None
    """A run-time extent. Passes beyond it are left out, but the last one may run past it."""
    is_backward: str | None = None
    """A condition under which the passes of a loop without a limit go from the last to the first."""

    @property
    def variable(self) -> Var:
        return self.variables[-1]

    @property
    def extent(self) -> int:
        return math.prod(variable.extent for variable in self.variables)

    @property
    def trips(self) -> int:
        """Passes of the main part, without what is left over."""
        return self.extent // (self.width * self.unroll)

    def at(self, position: Expr) -> Binding:
        return dict.fromkeys(self.variables, ZERO) | {self.variable: position}

    def replace(self, **changes: int) -> Loop:
        return dataclasses.replace(self, **changes)  # type: ignore[arg-type]


Share = tuple[Expr, int]
"""Which chunk of a loop's trips a work-item takes, and how many trips a chunk has."""


def merged(variables: Sequence[Var], exprs: Sequence[Expr], limited: Collection[Var] = ()) -> list[Loop]:
    """A `limited` variable can only be the first of a loop."""
    loops: list[Loop] = []
    for variable in (variable for variable in variables if variable.extent > 1):
        if (
            loops
            and variable not in limited
            and all(_continues(x, loops[-1].variable, variable) for x in exprs)
        ):
            loops[-1] = Loop((*loops[-1].variables, variable))
        else:
            loops.append(Loop((variable,)))
    return loops


def _continues(expr: Expr, outer: Var, inner: Var) -> bool:
    stride = expr.stride(inner)
    return stride is not None and expr.stride(outer) == stride * inner.extent


def limited(
    emitter: Emitter, loops: Sequence[Loop], limits: Mapping[Var, Term], places: Sequence[Binding]
) -> list[Loop]:
    """`loops`, each with its limit if that is the same for all of `places` and their lanes."""

    def narrow(loop: Loop) -> Loop:
        if (first := loop.variables[0]) not in limits:
            return loop
        end, *others = emitter.values([limits[first]], places)[0]
        if end.width > 1 or any(other != end for other in others):
            return loop
        inner = loop.extent // first.extent
        clamped = apply(f"clamp({{0}}, 0L, {first.extent}L){f' * {inner}' * (inner > 1)}", end.code)
        return dataclasses.replace(loop, limit=emitter.variable(end.scope, clamped, loop.extent + 1))

    return list(map(narrow, loops))


def units(loops: Sequence[Loop]) -> int:
    return math.prod(loop.trips for loop in loops)


def places_of(emitter: Emitter, loops: Sequence[Loop], unit: Expr) -> list[Binding]:
    """The places of one pass, numbered through all of `loops`, which must have nothing left over."""
    places: list[Binding] = [{}]
    for loop, trip in zip(loops, unflatten(unit, [loop.trips for loop in loops]), strict=True):
        places = _spread(emitter, places, loop, named(emitter, trip) * (loop.width * loop.unroll))
    return places


def named(emitter: Emitter, expr: Expr) -> Expr:
    """A variable in the place of divisions, which keeps later indices simple."""
    if all(isinstance(atom, Var) for atom, _ in expr.terms):
        return expr
    return emitter.variable(emitter.scope_of([expr]), str(expr), expr.high + 1)


def _spread(emitter: Emitter, places: Sequence[Binding], loop: Loop, first: Expr) -> list[Binding]:
    offsets = [first + copy * loop.width + emitter.lane(loop.width) for copy in range(loop.unroll)]
    return [place | loop.at(offset) for place in places for offset in offsets]


def walk(
    emitter: Emitter, step: Body, loops: Sequence[Loop], shares: Mapping[Loop, Share] | None = None
) -> Iterator[Body]:
    """Open `loops` inside `step`. There is one innermost block for each mix of main parts and remainders."""
    if not loops:
        yield step
        return
    loop, done = loops[0], 0
    rest = loop.replace(unroll=1, width=math.gcd(loop.extent, loop.width))
    for part in dict.fromkeys([loop, loop.replace(unroll=1), rest]):
        size = part.width * part.unroll
        if trips := (loop.extent - done) // size:
            with ExitStack() as stack:
                share = (shares or {}).get(loop)
                needed = loop.limit and (loop.limit + size - 1 - done) // size
                is_outer = bool(loops[1:]) and emitter.target.is_cpu and trips >= _FEWEST_ROLLED_TRIPS
                scope, trip = _open(emitter, stack, step.scope, trips, share, needed, done > 0, is_outer)
                if loop.is_backward:
                    turned = f"{loop.is_backward} ? {trips - 1} - ({trip}) : {trip}"
                    trip = emitter.variable(scope, turned, trips)
                places = _spread(emitter, step.places, part, trip * size + done)
                yield from walk(emitter, Body(scope, places), loops[1:], shares)
            done += trips * size


def _open(
    emitter: Emitter,
    stack: ExitStack,
    scope: Scope,
    trips: int,
    share: Share | None,
    needed: Expr | None,
    is_remainder: bool,
    is_outer: bool,
) -> tuple[Scope, Expr]:
    """`needed` is how many of the trips come before the loop's limit."""
    number = emitter.memory.number

    if share and share[0].terms:
        chunk, size = share
        if is_remainder:
            scope = stack.enter_context(scope.when(apply(f"{chunk} == {{0}}", number(chunk.high))))
            # Outside, every work-item would load what this one may overwrite.
            stack.callback(setattr, emitter, "root", emitter.root)
            emitter.root = scope
        elif size == 1:
            return stack.enter_context(scope.when(f"{chunk} < {needed}")) if needed else scope, chunk
        elif needed:
            # The work-items share what is needed, and not what the bound has room for.
            part = f"(({needed} + {chunk.high}) / {chunk.high + 1})"
            stop = apply(f"min(({chunk} + 1) * {part}, min({{0}}, {needed}))", number(trips))
            return stack.enter_context(emitter.loop(scope, trips, f"({chunk}) * {part}", stop))
        else:
            end = emitter.memory.offset(chunk * size + size)
            end = apply("min({0}, {1})", end, number(trips)) if trips % size else end
            return stack.enter_context(emitter.loop(scope, trips, str(chunk * size), end))
    last = apply(f"min({{0}}, {needed})", number(trips)) if needed else None
    return stack.enter_context(emitter.loop(scope, trips, end=last, is_rolled=is_remainder or is_outer))
