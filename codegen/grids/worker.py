"""Inside a loop's kernel, one work-item or one work-group computes each array by itself."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

from fusecl.codegen.elements.access_pattern import AccessPattern
from fusecl.codegen.elements.emitter import Emitter
from fusecl.codegen.elements.scopes import Body
from fusecl.codegen.elements.terms import Load
from fusecl.codegen.grids.grid import Grid
from fusecl.codegen.grids.loops import Loop, places_of, units, walk
from fusecl.codegen.grids.reductions import Reductions
from fusecl.codegen.grids.teams import Team
from fusecl.ir.costs import CORE_CACHE_BYTES

_MOST_UNROLLED_TERMS = 1024
_MOST_UNROLLED_ELEMENTS = 64
_LOADED_AT_ONCE = 4
_ROWS_AT_ONCE = 4
"""Their sums do not wait for each other."""
_SMALL_SUM = 9
_LEAST_ALTERNATED_WORK = CORE_CACHE_BYTES // 2
_SHORTEST_SHARED_ROW = 16
_FEWEST_COLUMNS = 32
_FEWEST_TERMS = 2
"""For each member of a row's team."""


class ItemGrid(Grid):
    """One work-item runs all the loops. Each member of a `team` does so for a value that all keep."""

    def __init__(
        self,
        emitter: Emitter,
        pattern: AccessPattern,
        parallel: list[Loop],
        owned: list[Loop],
        lanes: Sequence[Loop] | None,
        has_vectors: bool = False,
        team: Team | None = None,
    ) -> None:
        super().__init__(emitter, pattern, parallel, owned)
        emitter.fold = Reductions(emitter, team)
        free = [*parallel, *owned] if lanes is None else lanes
        if has_vectors and (chosen := pattern.vectorised(free)):
            chosen = self._change(chosen, width=pattern.width(chosen))
            if chosen in self.parallel and self._tile(chosen):
                self._alternate()
                return
        elif has_vectors and self.parallel and not owned and any(not x.is_short for x in pattern.folds):
            rows = self.parallel[-1]
            self._change(rows, unroll=min(_ROWS_AT_ONCE, rows.trips))
            self._alternate()
            return
        # An array stays in registers only if all its indices are known.
        loops = [*self.parallel, *self.owned] if lanes is None else self.parallel
        passes = units(loops)
        size = passes * (
            len(pattern.terms) + sum(fold.unrolled_size for fold in pattern.folds if fold.is_short)
        )
        elements = math.prod(loop.extent for loop in loops)
        if elements <= _MOST_UNROLLED_ELEMENTS and size <= _MOST_UNROLLED_TERMS:
            for loop in (loop for loop in loops if not loop.limit):
                self._change(loop, unroll=loop.trips)

    def _tile(self, columns: Loop) -> bool:
        """A tile of long sums shares its loads, and its additions do not wait for each other."""
        sums = [
            fold for fold in self.pattern.folds if columns.variable in fold.variables and not fold.is_short
        ]
        if not sums or any(len(fold.inside) > _SMALL_SUM for fold in sums):
            return False
        others = [
            loop for loop in self.parallel if loop is not columns and loop.variable in sums[0].variables
        ]
        tiled = [
            self._change(loop, unroll=min(self.emitter.target.tile_vectors, loop.trips))
            for loop in (columns, *others[-1:])
        ]
        if others and others[-1].extent < columns.extent:
            # Each part of the larger factor is then loaded once, and the smaller stays in the cache.
            self.parallel.sort(key=lambda loop: loop is not tiled[0])
        return True

    def _alternate(self) -> None:
        """Each step starts where the last one ended, and so finds that part of a matrix in the cache."""
        first, counters = self.parallel[0], self.emitter.memory.counters
        if counters and not first.limit and self.pattern.work >= _LEAST_ALTERNATED_WORK:
            self.parallel[0] = dataclasses.replace(first, is_backward=f"({counters[-1]} & 1)")

    def items(self) -> Iterator[Body]:
        return walk(self.emitter, Body(self.emitter.root, [{}]), self.parallel)


class GroupGrid(Grid):
    """The members of a work-group take the places in turn, or divide into a team for each long reduction."""

    def __init__(
        self,
        emitter: Emitter,
        pattern: AccessPattern,
        parallel: list[Loop],
        owned: list[Loop],
        lanes: Sequence[Loop] | None,
        team: Team,
    ) -> None:
        parallel, owned = (owned, []) if lanes is None and not parallel else (parallel, owned)
        # Neighbouring members should write neighbouring elements, which those of `lanes` are.
        super().__init__(emitter, pattern, sorted(parallel, key=lambda loop: loop in (lanes or ())), owned)
        outer = {variable for loop in parallel for variable in loop.variables}
        self._row_folds = [x for x in pattern.folds if team.agrees_on([y.expr for y in x.variables - outer])]
        row = max((fold.count for fold in self._row_folds if fold.variables & outer), default=0)
        members = min(team.size // max(units(parallel), 1), row // _FEWEST_TERMS)
        has_rows = row >= _SHORTEST_SHARED_ROW and not self._walks_columns()
        self._shares_rows = members > 1 and has_rows and (lanes is None or not owned)
        self._team = team.part(1 << members.bit_length() - 1) if self._shares_rows else team
        self._shares_rows |= not (parallel or owned)
        emitter.fold = self._reductions = Reductions(emitter, self._team, team)
        if lanes is None and not owned and parallel and units(parallel) >= _LOADED_AT_ONCE * team.size:
            self.parallel = Team.vectorised(pattern, parallel)

    def _walks_columns(self) -> bool:
        """Whether neighbouring sums read neighbouring elements, as neighbouring work-items should."""
        if self.owned or not self.parallel or (last := self.parallel[-1]).extent < _FEWEST_COLUMNS:
            return False
        loads = (
            term
            for fold in self._row_folds
            for term in fold.inside
            if isinstance(term, Load) and not term.variables.isdisjoint(fold.own)
        )
        return any(self.pattern.stride(load, last) == 1 for load in loads)

    def items(self) -> Iterator[Body]:
        emitter, team, rows = self.emitter, self._team, units(self.parallel)
        if not self._shares_rows:
            is_long = any(x.is_short and x.count > _SMALL_SUM for x in self.pattern.folds)
            yield from team.sweep(emitter.root, self.parallel, is_long)
            return
        # Spare teams repeat the last row's reductions, since every work-item must reach the barriers.
        row = emitter.variable(emitter.root, f"min({team.number}, ({emitter.index_type}){rows - 1})", rows)
        places = places_of(emitter, self.parallel, row)
        team.share(list(places[0].values()))
        known = {*places[0]}
        shared = [x for x in self.pattern.folds if team.agrees_on([y.expr for y in x.variables - known])]
        emitter.values(shared, places)
        self._reductions.disband()
        outside, has_row = emitter.root, f"{team.number} < {rows}"
        stores = has_row if self.owned else f"{has_row} && {team.member} == 0"
        # Outside, other work-items would load what these may overwrite.
        with outside.when(stores) as emitter.root:
            yield Body(emitter.root, places)
        emitter.root = outside

    def sweep(self, item: Body) -> Iterator[Body]:
        if self._shares_rows and self.owned:
            return self._team.sweep_row(item, self.owned)
        return super().sweep(item)
