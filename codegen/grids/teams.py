"""On a GPU, the work-items that share one row: neighbours read neighbouring elements."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from fusecl.codegen.elements.access_pattern import AccessPattern
from fusecl.codegen.elements.emitter import Emitter
from fusecl.codegen.elements.scopes import Body, Scope, Value
from fusecl.codegen.grids.loops import Loop, places_of, units
from fusecl.codegen.kernel_ir.expressions import apply
from fusecl.codegen.kernel_ir.statements import Address, Alloc, Barrier, Load, Space, Store
from fusecl.ir.index import ZERO, Expr

State = tuple[Value, ...]
Merge = Callable[[State, State], State]
_IN_REGISTERS = 8
"""A sweep of this many passes is unrolled, so that later sweeps reuse what it loaded and computed."""
_IN_FLIGHT = 4
_WARP = 32
_FEW_WARPS = 8
"""Each member adds up the totals of this many faster than a warp shuffles them."""


def gpu_width(pattern: AccessPattern, loop: Loop) -> int:
    """Vectors that leave a remainder would not be aligned, and scalars are faster than those."""
    width = pattern.width(loop)
    while loop.extent % width:
        width //= 2
    return width


class Team:
    def __init__(
        self, emitter: Emitter, size: int, group: int, repeats: bool = False, is_woven: bool = False
    ) -> None:
        """It `repeats` if its statements stand in a loop.

        If it `is_woven` with the group's other teams, neighbouring work-items belong to neighbouring teams.
        """
        self._repeats = repeats
        self._emitter, self.size, self._group = emitter, size, group
        self._local = emitter.variable(emitter.root, "get_local_id(0)", group)
        self._pitch = group // size if is_woven else 1
        """From one member to the next."""
        member = f"{self._local} / {self._pitch}" if is_woven else f"{self._local} % {size}"
        self.member = emitter.variable(emitter.root, member, size)
        self.number = self._local % self._pitch if is_woven else self._local // size
        self._shared_variables = set[object]()
        self._arrays: dict[tuple[str, int], str] = {}

    def part(self, size: int) -> "Team":
        """One of the smaller teams into which a whole work-group divides."""
        team = Team(self._emitter, size, self._group, self._repeats)
        team._arrays, team._shared_variables = self._arrays, set(self._shared_variables)
        return team

    def share(self, exprs: Sequence[Expr]) -> None:
        """Declare indices that are the same for all members."""
        self._shared_variables.update(variable for expr in exprs for variable in expr.variables)

    def agrees_on(self, exprs: Sequence[Expr]) -> bool:
        return all(expr.variables <= self._shared_variables for expr in exprs)

    @staticmethod
    def vectorised(pattern: AccessPattern, loops: Sequence[Loop]) -> list[Loop]:
        if (chosen := pattern.vectorised(loops)) is None:
            return list(loops)
        return [
            *(loop for loop in loops if loop is not chosen),
            chosen.replace(width=gpu_width(pattern, chosen)),
        ]

    def sweep(self, scope: Scope, loops: Sequence[Loop], is_long: bool = False) -> Iterator[Body]:
        """A pass that `is_long` has loads enough under way, and copies of it would be slow to build."""
        emitter = self._emitter
        passes, left = divmod(units(loops), self.size)

        def step(scope: Scope, first: Expr, count: int) -> Body:
            numbers = ((first + k) * self.size + self.member for k in range(count))
            return Body(scope, [place for unit in numbers for place in places_of(emitter, loops, unit)])

        warps = self.size // _WARP
        if loops[1:] and loops[-1].limit and loops[-1].trips >= _WARP and units(loops[:-1]) >= warps > 0:
            # Each warp takes whole rows, so that it can stop at their end.
            with (
                self._in_turn(scope, loops[:-1], self.member // _WARP, warps) as rows,
                self._in_turn(rows.scope, loops[-1:], self.member % _WARP, _WARP) as inner,
            ):
                yield Body(inner.scope, [row | place for row in rows.places for place in inner.places])
            return
        # A few passes run to the bound. Their loads are then under way together, and later sweeps reuse them.
        stops_early = loops and loops[0].limit and (passes > _IN_FLIGHT or self._repeats)
        if stops_early or (is_long and passes > _IN_REGISTERS):
            with self._in_turn(scope, loops, self.member, self.size) as inner:
                yield inner
            return
        looped = passes // _IN_FLIGHT if passes > _IN_REGISTERS else 0
        if looped:
            with emitter.loop(scope, looped, is_rolled=True) as (block, trip):
                yield step(block, trip * _IN_FLIGHT, _IN_FLIGHT)
        if rest := passes - looped * _IN_FLIGHT:
            yield step(scope, ZERO + looped * _IN_FLIGHT, rest)
        if left:
            with scope.when(f"{self.member} < {left}") as last:
                # With one value it would be a constant, and all members would load what one overwrites.
                unit = emitter.variable(last, str(self.member), max(left, 2)) + passes * self.size
                yield Body(last, places_of(emitter, loops, unit))

    @contextmanager
    def _in_turn(self, scope: Scope, loops: Sequence[Loop], first: Expr, stride: int) -> Iterator[Body]:
        """Every so many passes of `loops`, up to the limit of the outermost."""
        outer = loops[0]
        trips = (outer.limit + outer.width - 1) // outer.width if outer.limit else ZERO + outer.trips
        end = str(trips * units(loops[1:]))
        with self._emitter.loop(scope, units(loops), str(first), end, stride) as (inner, unit):
            yield Body(inner, places_of(self._emitter, loops, unit))

    def sweep_row(self, row: Body, loops: Sequence[Loop]) -> Iterator[Body]:
        for step in self.sweep(row.scope, loops):
            yield Body(step.scope, [row.places[0] | place for place in step.places])

    def combine(self, state: State, merge: Merge) -> State:
        """Every member gets the total."""
        if not self._emitter.target.compute_capability or self._pitch > 1:
            radix = 1 << (self.size.bit_length() // 2)
            state = self._exchange(state, merge, 1, radix)
            return self._exchange(state, merge, radix, self.size // radix)
        state, warps = self._shuffle(state, merge, min(self.size, _WARP)), self.size // _WARP
        if warps <= _FEW_WARPS:
            return self._exchange(state, merge, _WARP, warps)
        # Lane k of each warp fetches the total of warp k, from a place in a memory bank of its own.
        lane, first = self._local % warps, self._local // self.size * self.size
        (state,) = self._publish(state, [first + lane * (_WARP + 1)])
        return self._shuffle(state, merge, warps)

    def _shuffle(self, state: State, merge: Merge, count: int) -> State:
        """Merge the states of `count` neighbours in a warp."""
        emitter = self._emitter
        for bit in range(count.bit_length() - 1):
            functions = [emitter.dialect.helper("exchange", emitter.dialect.computed(x.dtype)) for x in state]
            others = (
                apply(f"{function}({{0}}, {1 << bit})", x.code)
                for function, x in zip(functions, state, strict=True)
            )
            state = merge(
                state,
                tuple(emitter.define(t, x.dtype, 1, x.scope) for t, x in zip(others, state, strict=True)),
            )
        return state

    def _exchange(self, state: State, merge: Merge, stride: int, count: int) -> State:
        """Merge the states of `count` members that are `stride` apart."""
        if count <= 1:
            return state
        stride *= self._pitch
        first = self._local // (stride * count) * (stride * count) + self._local % self._pitch
        return functools.reduce(merge, self._publish(state, [first + k * stride for k in range(count)]))

    def _publish(self, state: State, wanted: Sequence[Expr]) -> Iterator[State]:
        """All put their states into local memory, and each fetches those of the `wanted` work-items."""
        emitter, scope, arrays = self._emitter, state[0].scope, []
        for position, value in enumerate(state):
            key = emitter.dialect.type(value.dtype), position
            if key in self._arrays or self._repeats:
                scope.statements.append(Barrier())
            if key not in self._arrays:
                self._arrays[key] = emitter.name("shared")
                emitter.kernel.statements.append(Alloc(key[0], self._arrays[key], Space.LOCAL, self._group))
            arrays.append(self._arrays[key])
        for array, value in zip(arrays, state, strict=True):
            scope.statements.append(Store(Address(array, Space.LOCAL, str(self._local)), value.code))
        scope.statements.append(Barrier())
        for item in wanted:
            other = []
            for array, value in zip(arrays, state, strict=True):
                name, address = emitter.name("v"), Address(array, Space.LOCAL, str(item))
                scope.statements.append(Load(emitter.dialect.type(value.dtype), name, address))
                other.append(Value(name, value.dtype, 1, scope))
            yield tuple(other)
