"""How a kernel's loops are spread over work-items: a few large chunks on a CPU, or one place each on a GPU."""

import math
from collections.abc import Iterator, Sequence

from fusecl.codegen import terms
from fusecl.codegen.emitter import Emitter
from fusecl.codegen.folds import Folder
from fusecl.codegen.loops import Loop, Share, named, places_of, units, walk
from fusecl.codegen.scopes import Step
from fusecl.codegen.survey import Survey
from fusecl.codegen.teams import Team, gpu_width
from fusecl.ir.index import unflatten

_LEAST_WORK = 1 << 16
"""Operations that are worth waking another core for."""
_CHUNKS_PER_CORE = 16
_GROUP = 256
_SHORTEST_SHARED_ROW = 16
_PASSES_PER_MEMBER = 4
_BYTES_IN_FLIGHT = 16
_WINDOWS_AT_ONCE = 4
_LONG_VECTOR = 32


class Grid:
    """`parallel` loops may be split between work-items. All of the `owned` ones go to one work-item or team."""

    global_size: int
    local_size: int = 1

    def __init__(self, emitter: Emitter, survey: Survey, parallel: list[Loop], owned: list[Loop]) -> None:
        self.emitter, self.survey, self.parallel, self.owned = emitter, survey, parallel, owned
        emitter.fold = Folder(emitter)

    def items(self) -> Iterator[Step]:
        raise NotImplementedError

    def sweep(self, item: Step) -> Iterator[Step]:
        return walk(self.emitter, item, self.owned)

    def _change(self, loop: Loop, **changes: int) -> Loop:
        changed = loop.replace(**changes)
        self.parallel = [changed if other is loop else other for other in self.parallel]
        self.owned = [changed if other is loop else other for other in self.owned]
        return changed


def grid_for(
    emitter: Emitter,
    survey: Survey,
    parallel: list[Loop],
    owned: list[Loop],
    lanes: Sequence[Loop] | None = None,
) -> Grid:
    """With `lanes`, only those loops may become vectors, and the owned ones run in order."""
    chosen = survey.vectorised([*parallel, *owned] if lanes is None else lanes)
    if emitter.target.is_cpu:
        return _CpuGrid(emitter, survey, parallel, owned, chosen)
    outer = {variable for loop in parallel for variable in loop.variables}
    row = max([units(owned), *(fold.count for fold in survey.folds if fold.variables <= outer)])
    is_along_rows = chosen not in parallel or units(parallel) * 8 < min(row, emitter.target.busy_items)
    if lanes is None and is_along_rows and row >= _SHORTEST_SHARED_ROW:
        return _TeamGrid(emitter, survey, parallel, owned, row)
    return _GpuGrid(emitter, survey, parallel, owned, chosen)


def _slides(survey: Survey, loop: Loop) -> bool:
    """Whether the windows of neighbouring places along `loop` share whole rows."""
    return any(
        isinstance(term, terms.Load)
        and term.offset.stride(loop.variable) == term.offset.stride(fold.own[0]) != 0
        for fold in survey.folds
        if fold.is_short and fold.own
        for term in fold.inside
    )


class _CpuGrid(Grid):
    def __init__(
        self, emitter: Emitter, survey: Survey, parallel: list[Loop], owned: list[Loop], lanes: Loop | None
    ) -> None:
        super().__init__(emitter, survey, parallel, owned)
        if lanes:
            is_large = survey.work > _LEAST_WORK
            # OpenCL's widest vector of bytes fills only half of an AVX register.
            is_long = (
                "clang" in emitter.target.features
                and lanes.extent >= 128
                and survey.only_compares_bytes(lanes)
            )
            lanes = self._change(lanes, width=_LONG_VECTOR if is_long else survey.width(lanes))
            sliding = [loop for loop in self.parallel if loop is not lanes and _slides(survey, loop)]
            columns = [
                fold for fold in survey.folds if lanes.variable in fold.variables and not fold.is_short
            ]
            if is_large and sliding and not owned:
                self._change(sliding[0], unroll=min(_WINDOWS_AT_ONCE, sliding[0].extent))
            elif is_large and columns and len(survey.terms) < 16 and lanes.trips >= 4:
                self._change(lanes, unroll=4 if all(len(fold.inside) < 4 for fold in columns) else 2)
        wanted = min(survey.work // _LEAST_WORK, emitter.target.compute_units * _CHUNKS_PER_CORE)
        self._sizes: list[int] = []
        for loop in self.parallel:
            self._sizes.append(max(1, loop.trips // max(wanted, 1)))
            wanted = -(-wanted // loop.trips)
        self._counts = [-(-loop.trips // size) for loop, size in zip(self.parallel, self._sizes, strict=True)]
        self.global_size = math.prod(self._counts)

    def items(self) -> Iterator[Step]:
        emitter = self.emitter
        item = emitter.variable(emitter.root, "get_global_id(0)", self.global_size)
        chunks = [named(emitter, chunk) for chunk in unflatten(item, self._counts)]
        shares: dict[Loop, Share] = dict(
            zip(self.parallel, zip(chunks, self._sizes, strict=True), strict=True)
        )
        return walk(emitter, Step(emitter.root, [{}]), self.parallel, shares)


class _GpuGrid(Grid):
    def __init__(
        self, emitter: Emitter, survey: Survey, parallel: list[Loop], owned: list[Loop], lanes: Loop | None
    ) -> None:
        super().__init__(emitter, survey, parallel, owned)
        busy, width = emitter.target.busy_items, 1
        if lanes in parallel:
            assert lanes
            if survey.folds:
                self.parallel = [*(loop for loop in parallel if loop is not lanes), lanes]
            if units(parallel) >= busy or not (survey.folds or owned):
                width = self._change(lanes, width=gpu_width(survey, lanes)).width
        self.local_size = min(_GROUP, emitter.target.max_work_group)
        self._units = units(self.parallel)
        itemsize = max(term.dtype.itemsize for term in survey.terms if isinstance(term, terms.Load))
        is_light = self._units >= 4 * busy and not (survey.folds or owned)
        self._copies = min(4, max(1, _BYTES_IN_FLIGHT // (width * itemsize))) if is_light else 1
        while self.local_size > 32 and self._units < self.local_size * emitter.target.compute_units:
            self.local_size //= 2
        self.global_size = -(-self._units // (self.local_size * self._copies)) * self.local_size

    def items(self) -> Iterator[Step]:
        emitter, root, count, size = self.emitter, self.emitter.root, self._units, self.local_size
        if self._copies == 1:
            if self.global_size > count:
                root.lines.append(f"if (get_global_id(0) >= {emitter.memory.number(count)}) return;")
            yield Step(
                root, places_of(emitter, self.parallel, emitter.variable(root, "get_global_id(0)", count))
            )
            return
        block = size * self._copies
        local = emitter.variable(root, "get_local_id(0)", size)
        if count % block:
            with root.block(f"if (get_group_id(0) == {count // block})") as last:
                start = str(local + count // block * block)
                with emitter.loop(last, count, start, str(count), size, is_rolled=True) as (inner, unit):
                    yield Step(inner, places_of(emitter, self.parallel, unit))
                last.lines.append("return;")
        first = emitter.variable(root, "get_group_id(0)", count // block) * block + local
        numbers = (first + copy * size for copy in range(self._copies))
        yield Step(root, [place for unit in numbers for place in places_of(emitter, self.parallel, unit)])


class _TeamGrid(Grid):
    def __init__(
        self, emitter: Emitter, survey: Survey, parallel: list[Loop], owned: list[Loop], row: int
    ) -> None:
        super().__init__(emitter, survey, parallel, Team.vectorised(survey, owned))
        target, self._rows = emitter.target, units(parallel)
        vectors = row // 4
        wanted = vectors // _PASSES_PER_MEMBER if self._rows * vectors > target.busy_items else vectors
        largest = min(_GROUP, target.max_work_group)
        size = 1 << (min(max(wanted, min(vectors, 8)), largest).bit_length() - 1)
        self.local_size = max(
            size, min(largest // 2, max(32, size * self._rows // target.compute_units // 32 * 32))
        )
        self.local_size = 1 << (min(self.local_size, largest).bit_length() - 1)
        self._team = Team(emitter, size, self.local_size)
        self._teams = self.local_size // size
        self.global_size = -(-self._rows // self._teams) * self.local_size
        emitter.fold = Folder(emitter, self._team)

    def items(self) -> Iterator[Step]:
        emitter, root = self.emitter, self.emitter.root
        group = emitter.variable(root, "get_group_id(0)", self.global_size // self.local_size)
        self._row = group * self._teams + self._team.number
        # Spare teams repeat the last row and store nothing, since every work-item must reach the barriers.
        last = emitter.memory.number(self._rows - 1)
        text = f"min({self._row}, {last})" if self._rows % self._teams else str(self._row)
        places = places_of(emitter, self.parallel, emitter.variable(root, text, self._rows))
        self._team.share(list(places[0].values()))
        yield Step(root, places)

    def sweep(self, item: Step) -> Iterator[Step]:
        for step in self._team.sweep(item.scope, self.owned):
            places = [item.places[0] | place for place in step.places]
            if self._rows % self._teams:
                with step.scope.block(
                    f"if ({self._row} < {self.emitter.memory.number(self._rows)})"
                ) as scope:
                    yield Step(scope, places)
            else:
                yield Step(step.scope, places)
