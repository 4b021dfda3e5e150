"""On a GPU, a work-item takes one place, or a team takes one row."""

import math
from collections.abc import Iterator, Sequence

from fusecl.codegen.elements import terms
from fusecl.codegen.elements.access_pattern import AccessPattern
from fusecl.codegen.elements.emitter import Emitter
from fusecl.codegen.elements.memory import SHORT_STRIDE
from fusecl.codegen.elements.scopes import Binding, Body
from fusecl.codegen.grids.grid import Grid
from fusecl.codegen.grids.loops import Loop, named, places_of, units
from fusecl.codegen.grids.reductions import Reductions
from fusecl.codegen.grids.teams import Team, gpu_width
from fusecl.codegen.kernel_ir.expressions import apply
from fusecl.codegen.kernel_ir.statements import If, Jump
from fusecl.ir.index import unflatten

_GROUP, _LONE_GROUP = 256, 1024
_SHORTEST_SHARED_ROW = 16
_SHORTEST_SHARED_COLUMN = 32
_IDLE = 4
_SECTOR = 8
"""Neighbours that read whole sectors of memory between them."""
_LONG_ROW = 1024
_PASSES_PER_MEMBER = 4
_BYTES_IN_FLIGHT = 16


def gpu_grid(
    emitter: Emitter,
    pattern: AccessPattern,
    parallel: list[Loop],
    owned: list[Loop],
    lanes: Loop | None,
    is_ordered: bool,
) -> Grid:
    outer = {variable for loop in parallel for variable in loop.variables}
    row = max([units(owned), *(fold.count for fold in pattern.folds if fold.variables <= outer)])
    is_along_rows = lanes not in parallel or units(parallel) * 8 < min(row, emitter.target.busy_items)
    # So few neighbours read no whole sector between them.
    is_along_rows |= lanes is not None and lanes.extent < 8 and row >= _LONG_ROW
    if is_along_rows and row >= _SHORTEST_SHARED_ROW and not is_ordered:
        return _TeamGrid(emitter, pattern, parallel, owned, row)
    is_idle = _IDLE * units(parallel) <= emitter.target.busy_items and not (is_ordered or owned)
    if lanes and is_idle and row >= _SHORTEST_SHARED_COLUMN and emitter.target.max_work_group >= _GROUP:
        columns = [*(loop for loop in parallel if loop is not lanes), lanes]
        return _TeamGrid(emitter, pattern, columns, owned, row, is_woven=True)
    is_one_vector = lanes and lanes.extent == gpu_width(pattern, lanes)
    if lanes and not (owned or is_one_vector) and (across := pattern.transposed(parallel, lanes)):
        return _TileGrid(emitter, pattern, parallel, lanes, across)
    return _PlaceGrid(emitter, pattern, parallel, owned, lanes)


def _leave_from(emitter: Emitter, position: str, count: int) -> None:
    is_spare = apply(f"{position} >= {{0}}", emitter.memory.number(count))
    emitter.root.statements.append(If(is_spare, [Jump("return")]))


def _leave_beyond_limits(emitter: Emitter, loops: Sequence[Loop], place: Binding) -> None:
    for loop in (loop for loop in loops if loop.limit):
        first = emitter.in_lane(place, loop.width, 0)[loop.variable]
        emitter.root.statements.append(If(f"{first} >= {loop.limit}", [Jump("return")]))


def _is_before_short_rows(lanes: Loop | None, loops: Sequence[Loop], pattern: AccessPattern) -> bool:
    """As the loop over points is. Vectors along it would leave neighbours too far apart to share sectors."""
    later = loops[[*loops].index(lanes) + 1 :] if lanes else ()
    return bool(later) and units(later) <= SHORT_STRIDE and all(fold.is_short for fold in pattern.folds)


def _walks_ragged_rows(lanes: Loop, pattern: AccessPattern) -> bool:
    """Rows of run-time length may be misaligned, and a vector's test for that would hold each load up."""
    inside = (
        x for fold in pattern.folds if not fold.is_short for x in fold.inside if isinstance(x, terms.Load)
    )
    return bool(lanes.limit) and any(pattern.stride(load, lanes) == 1 for load in inside)


class _TileGrid(Grid):
    """For a transposition: a work-group's tile covers whole sectors of what it reads and writes."""

    def __init__(
        self, emitter: Emitter, pattern: AccessPattern, parallel: list[Loop], lanes: Loop, across: Loop
    ) -> None:
        super().__init__(emitter, pattern, [loop for loop in parallel if loop not in (lanes, across)], [])
        self.local_size = min(_GROUP, emitter.target.max_work_group)
        self._loops = across, lanes.replace(width=gpu_width(pattern, lanes))
        self._near = min(self.local_size, 4 if self._loops[1].width > 2 else 8)
        down = min(32, self.local_size // self._near, 1 << (across.extent - 1).bit_length())
        self._tile = down, self.local_size // down
        self._counts = [-(-loop.trips // n) for loop, n in zip(self._loops, self._tile, strict=True)]
        self.global_size = units(self.parallel) * math.prod(self._counts) * self.local_size

    def items(self) -> Iterator[Body]:
        emitter, root, (down, along) = self.emitter, self.emitter.root, self._tile
        group = emitter.variable(root, "get_group_id(0)", self.global_size // self.local_size)
        local = emitter.variable(root, "get_local_id(0)", self.local_size)
        outer, *corner = (named(emitter, x) for x in unflatten(group, (units(self.parallel), *self._counts)))
        far, row, near = unflatten(local, (along // self._near, down, self._near))
        (place,) = places_of(emitter, self.parallel, outer)
        trips = corner[0] * down + row, corner[1] * along + far * self._near + near
        for loop, trip in zip(self._loops, trips, strict=True):
            if trip.high >= loop.trips:
                _leave_from(emitter, str(trip), loop.trips)
            place |= places_of(emitter, [loop], emitter.variable(root, str(trip), loop.trips))[0]
        _leave_beyond_limits(emitter, [*self.parallel, *self._loops], place)
        yield Body(root, [place])


class _PlaceGrid(Grid):
    def __init__(
        self,
        emitter: Emitter,
        pattern: AccessPattern,
        parallel: list[Loop],
        owned: list[Loop],
        lanes: Loop | None,
    ) -> None:
        super().__init__(emitter, pattern, parallel, owned)
        busy, width = emitter.target.busy_items, 1
        if lanes in parallel and not _is_before_short_rows(lanes, [*parallel, *owned], pattern):
            assert lanes
            if pattern.folds:
                self.parallel = [*(loop for loop in parallel if loop is not lanes), lanes]
            has_items = units(parallel) >= busy and not _walks_ragged_rows(lanes, pattern)
            if has_items or not (pattern.folds or owned):
                width = self._change(lanes, width=gpu_width(pattern, lanes)).width
        self.local_size = min(_GROUP, emitter.target.max_work_group)
        self._units = units(self.parallel)
        itemsize = max(term.dtype.itemsize for term in pattern.terms if isinstance(term, terms.Load))
        is_light = self._units >= 4 * busy and not (pattern.folds or owned or any(x.limit for x in parallel))
        self._copies = min(4, max(1, _BYTES_IN_FLIGHT // (width * itemsize))) if is_light else 1
        while self.local_size > 32 and self._units < self.local_size * emitter.target.compute_units:
            self.local_size //= 2
        self.global_size = -(-self._units // (self.local_size * self._copies)) * self.local_size

    def items(self) -> Iterator[Body]:
        emitter, root, count, size = self.emitter, self.emitter.root, self._units, self.local_size
        if self._copies == 1:
            if self.global_size > count:
                _leave_from(emitter, "get_global_id(0)", count)
            places = places_of(emitter, self.parallel, emitter.variable(root, "get_global_id(0)", count))
            _leave_beyond_limits(emitter, self.parallel, places[0])
            yield Body(root, places)
            return
        block = size * self._copies
        local = emitter.variable(root, "get_local_id(0)", size)
        if count % block:
            with root.when(f"get_group_id(0) == {count // block}") as last:
                start = str(local + count // block * block)
                with emitter.loop(last, count, start, str(count), size, is_rolled=True) as (inner, unit):
                    yield Body(inner, places_of(emitter, self.parallel, unit))
                last.statements.append(Jump("return"))
        first = emitter.variable(root, "get_group_id(0)", count // block) * block + local
        numbers = (first + copy * size for copy in range(self._copies))
        yield Body(root, [place for unit in numbers for place in places_of(emitter, self.parallel, unit)])


class _TeamGrid(Grid):
    def __init__(
        self,
        emitter: Emitter,
        pattern: AccessPattern,
        parallel: list[Loop],
        owned: list[Loop],
        row: int,
        is_woven: bool = False,
    ) -> None:
        super().__init__(emitter, pattern, parallel, Team.vectorised(pattern, owned))
        target, self._rows = emitter.target, units(parallel)
        vectors = row // 4
        wanted = vectors // _PASSES_PER_MEMBER if self._rows * vectors > target.busy_items else vectors
        # A team that has a compute unit to itself should fill it.
        is_alone = self._rows <= target.compute_units and not is_woven
        largest = min(_LONE_GROUP if is_alone else _GROUP, target.max_work_group)
        size = 1 << (min(max(wanted, min(vectors, 8)), largest).bit_length() - 1)
        self.local_size = max(
            size, min(largest // 2, max(32, size * self._rows // target.compute_units // 32 * 32))
        )
        self.local_size = 1 << (min(self.local_size, largest).bit_length() - 1)
        if is_woven:
            size = min(_GROUP // _SECTOR, 1 << (row // _PASSES_PER_MEMBER).bit_length() - 1)
            self.local_size = _GROUP if self._rows * size >= _GROUP * target.compute_units else size * _SECTOR
        self._team = Team(emitter, size, self.local_size, is_woven=is_woven)
        self._teams = self.local_size // size
        self.global_size = -(-self._rows // self._teams) * self.local_size
        emitter.fold = Reductions(emitter, self._team)

    def items(self) -> Iterator[Body]:
        emitter, root = self.emitter, self.emitter.root
        group = emitter.variable(root, "get_group_id(0)", self.global_size // self.local_size)
        self._row = group * self._teams + self._team.number
        if any(loop.limit for loop in self.parallel):
            # A group leaves as a whole. Its later rows lie further along each loop, unless the last wraps.
            loops = self.parallel if self.parallel[-1].trips % self._teams == 0 else self.parallel[:1]
            _leave_beyond_limits(emitter, loops, places_of(emitter, self.parallel, group * self._teams)[0])
        # Spare teams repeat the last row and store nothing, since every work-item must reach the barriers.
        last = emitter.memory.number(self._rows - 1)
        row = apply(f"min({self._row}, {{0}})", last) if self._rows % self._teams else str(self._row)
        places = places_of(emitter, self.parallel, emitter.variable(root, row, self._rows))
        self._team.share(list(places[0].values()))
        yield Body(root, places)

    def sweep(self, item: Body) -> Iterator[Body]:
        for step in self._team.sweep_row(item, self.owned):
            if self._rows % self._teams:
                with step.scope.when(
                    apply(f"{self._row} < {{0}}", self.emitter.memory.number(self._rows))
                ) as scope:
                    yield Body(scope, step.places)
            else:
                yield step
