"""Reductions inside a kernel: unrolled, in a loop with several accumulators, or shared by a team."""

import dataclasses
from collections.abc import Hashable, Sequence

from fusecl.codegen.c.dialect import BOOL
from fusecl.codegen.elements.access_pattern import AccessPattern
from fusecl.codegen.elements.emitter import Emitter, bound
from fusecl.codegen.elements.scopes import Binding, Body, Scope, Value, lane_in
from fusecl.codegen.elements.terms import Fold, Load
from fusecl.codegen.grids.loops import Loop, limited, merged, walk
from fusecl.codegen.grids.teams import Team
from fusecl.codegen.kernel_ir.expressions import apply
from fusecl.codegen.kernel_ir.statements import Alloc, Assign
from fusecl.ir.index import ZERO, Var
from fusecl.ir.primitives.reduction import identity

State = tuple[Value, ...]
"""A partial result: one value, or for a search the best value and its position."""

_ALWAYS_UNROLLED = 4
_ACCUMULATORS = 2
_SMALL_BODY = 12
_SLIDING_STEPS = 8


class Reductions:
    def __init__(self, emitter: Emitter, *teams: Team | None) -> None:
        """A reduction is shared by the last of `teams` whose members all need it."""
        self._emitter, self._teams = emitter, [team for team in reversed(teams) if team]
        self._done: dict[Hashable, Value] = {}

    def __call__(self, fold: Fold, places: Sequence[Binding]) -> list[Value]:
        keys = [(fold, *(bound(variable.expr, place) for variable in fold.variables)) for place in places]
        if missing := {key: place for key, place in zip(keys, places, strict=True) if key not in self._done}:
            states = self._states(fold, list(missing.values()))
            self._done |= {key: state[-1] for key, state in zip(missing, states, strict=True)}
        return [self._done[key] for key in keys]

    def disband(self) -> None:
        """From here on each work-item reduces by itself, as it must where not all would reach a barrier."""
        self._teams = []

    def _states(self, fold: Fold, places: Sequence[Binding]) -> list[State]:
        emitter = self._emitter
        places = [{variable: bound(variable.expr, place) for variable in fold.variables} for place in places]
        exprs = [expr for place in places for expr in place.values()]
        scope, lane = emitter.scope_of(exprs), lane_in(exprs)
        team = next((team for team in self._teams if not lane and team.agrees_on(exprs)), None)
        if fold.count == 1 or (fold.is_short and (lane or fold.count <= _ALWAYS_UNROLLED)):
            return [self._unrolled(fold, fold.own, place) for place in places]

        pattern = AccessPattern(emitter.dialect, fold.body, fold.own)
        loops = limited(emitter, merged(fold.own, pattern.exprs), fold.limits, places)
        if team:
            steps = team.sweep(scope, team.vectorised(pattern, loops))
        elif lane:
            steps = walk(emitter, Body(scope, [{}]), self._sliding(pattern, loops, places[0]))
        else:
            steps = walk(emitter, Body(scope, [{}]), self._vectorised(pattern, loops))
        accumulators: list[dict[tuple[int, int], State]] = [{} for _ in places]
        for step in steps:
            here = [place | inner for place in places for inner in step.places]
            width = own.extent if (own := lane or lane_in(step.places[0].values())) else 1
            terms = fold.body[0].operands if fold.contracts else fold.body
            for number, state in enumerate(zip(*emitter.values(terms, here), strict=True)):
                which, copy = divmod(number, len(step.places))
                key = width, 0 if team else copy
                if key not in accumulators[which]:
                    accumulators[which][key] = self._declare(fold, scope, width)
                self._accumulate(fold, step.scope, accumulators[which][key], state)
        results = [
            self._total(fold, list(partial.values()), lane.extent if lane else 1) for partial in accumulators
        ]
        return (
            [team.combine(state, lambda a, b: self._merge(fold, a, b)) for state in results]
            if team
            else results
        )

    def _sliding(self, pattern: AccessPattern, loops: Sequence[Loop], place: Binding) -> list[Loop]:
        """On a GPU, a few steps of a window that slides along the lanes share their loads."""
        *outer, last = loops
        along_lanes = [variable for variable, expr in place.items() if lane_in([expr])]
        slides = any(
            isinstance(term, Load) and term.offset.stride(last.variable) == term.offset.stride(variable) == 1
            for term in pattern.terms
            for variable in along_lanes
        )
        is_worth_it = slides and not self._emitter.target.is_cpu and len(pattern.terms) <= _SMALL_BODY
        return [*outer, last.replace(unroll=_SLIDING_STEPS) if is_worth_it else last]

    def _vectorised(self, pattern: AccessPattern, loops: Sequence[Loop]) -> list[Loop]:
        chosen = pattern.vectorised(loops)
        if chosen is None:
            return list(loops)
        width = pattern.width(chosen)
        has_room = len(pattern.terms) <= _SMALL_BODY and chosen.extent >= 4 * _ACCUMULATORS * width
        vector = chosen.replace(width=width, unroll=_ACCUMULATORS if has_room else 1)
        return [vector if loop is chosen else loop for loop in loops]

    def _unrolled(self, fold: Fold, variables: Sequence[Var], place: Binding) -> State:
        """By axes and in pairs, so that neighbouring windows share partial results."""
        if not variables:
            return tuple(values[0] for values in self._emitter.values(fold.body, [place]))
        first, *rest = variables
        states = [self._unrolled(fold, rest, place | {first: ZERO + k}) for k in range(first.extent)]
        while len(states) > 1:
            pairs = zip(states[::2], states[1::2], strict=False)
            states = [self._merge(fold, *pair, is_later=True) for pair in pairs] + states[
                len(states) // 2 * 2 :
            ]
        return states[0]

    def _declare(self, fold: Fold, scope: Scope, width: int) -> State:
        emitter, state = self._emitter, []
        for term, start in zip(fold.body, (identity(fold.combine, fold.body[0].dtype), 0), strict=False):
            name, code = emitter.name("acc"), emitter.widened(emitter.literal(start, term.dtype), width)
            scope.statements.append(Alloc(emitter.dialect.type(term.dtype, width), name, initial=code))
            state.append(Value(name, term.dtype, width, scope))
        return tuple(state)

    def _accumulate(self, fold: Fold, scope: Scope, accumulator: State, state: State) -> None:
        """If the fold `contracts`, `state` is the two factors."""
        if fold.contracts:
            (total,), dialect = accumulator, self._emitter.dialect
            function = dialect.helper("multiply_add", dialect.computed(total.dtype), total.width)
            factors = (self._emitter.widened(x, total.width) for x in state)
            scope.statements.append(
                Assign(str(total.code), apply(f"{function}({{0}}, {{1}}, {{2}})", *factors, total.code))
            )
            return
        # A block to itself, since what is computed from a variable that changes must not be reused.
        inner = Scope(scope.depth + 1)
        current = tuple(dataclasses.replace(value, scope=inner) for value in accumulator)
        updated = self._merge(fold, current, state, is_later=True)
        scope.statements += inner.statements
        scope.statements += [
            Assign(str(old.code), new.code) for old, new in zip(accumulator, updated, strict=True)
        ]

    def _total(self, fold: Fold, partial: list[State], width: int) -> State:
        while len(partial) > 1 or partial[0][0].width > width:
            partial.sort(key=lambda state: state[0].width)
            last = partial.pop()
            if partial and partial[-1][0].width == last[0].width:
                partial.append(self._merge(fold, partial.pop(), last))
            else:
                half = last[0].width // 2
                partial += [
                    tuple(self._emitter.part(value, start, half) for value in last) for start in (0, half)
                ]
        return partial[0]

    def _merge(self, fold: Fold, first: State, second: State, is_later: bool = False) -> State:
        """`is_later` says that every position in `second` comes after the one in `first`."""
        apply = self._emitter.apply
        if len(first) == 1:
            return (apply(fold.combine, first[0], second[0]),)

        def beats(a: Value, b: Value) -> Value:
            if a.dtype.kind != "f":
                return apply("greater" if fold.combine == "argmax" else "less", a, b, dtype=BOOL)
            # A NaN beats every number, and nothing beats a NaN.
            is_no_better = apply(
                "less_equal" if fold.combine == "argmax" else "greater_equal", a, b, dtype=BOOL
            )
            return apply("less", is_no_better, apply("equal", b, b, dtype=BOOL))

        takes = beats(second[0], first[0])
        if not is_later:
            wins_tie = apply(
                "less", beats(first[0], second[0]), apply("less", second[1], first[1], dtype=BOOL)
            )
            takes = apply("bitwise_or", takes, wins_tie)
        return tuple(apply("select", takes, new, old) for old, new in zip(first, second, strict=True))
