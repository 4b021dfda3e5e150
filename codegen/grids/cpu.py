"""On a CPU, each work-item takes a large chunk of the loops."""

import math
from collections.abc import Iterator

from fusecl.codegen.elements import terms
from fusecl.codegen.elements.access_pattern import AccessPattern
from fusecl.codegen.elements.emitter import Emitter
from fusecl.codegen.elements.memory import SHORT_STRIDE, WIDEST
from fusecl.codegen.elements.scopes import Body
from fusecl.codegen.grids.grid import Grid
from fusecl.codegen.grids.loops import Loop, Share, named, walk
from fusecl.ir.costs import LAUNCH_WORK
from fusecl.ir.index import unflatten

_LEAST_WORK = LAUNCH_WORK["cpu"] // 8
"""Operations that are worth waking another core for."""
_CHUNKS_PER_CORE = 16
_TALL_WINDOW = 5
_LONG_VECTOR = 32
_WIDEST_STRIP = 8
_LONGEST_REPEATED = 64
"""In terms. The copies of a longer formula would take long to build."""


def _sliding_height(pattern: AccessPattern, loop: Loop) -> int:
    """The height of the windows whose rows neighbouring places along `loop` share, or 0."""
    heights = (
        fold.own[0].extent
        for fold in pattern.folds
        if fold.is_short and fold.own
        for term in fold.inside
        if isinstance(term, terms.Load)
        and term.offset.stride(loop.variable) == term.offset.stride(fold.own[0]) != 0
    )
    return max(heights, default=0)


def _ends_in_short_axis(pattern: AccessPattern, loops: list[Loop]) -> bool:
    is_short = len(loops) > 1 and loops[-1].extent <= SHORT_STRIDE and not loops[-1].limit
    if not is_short or loops[-2].extent < WIDEST or any(fold.count > SHORT_STRIDE for fold in pattern.folds):
        return False
    return sum(loops[-1].variable in term.variables for term in pattern.terms) <= _LONGEST_REPEATED


class CpuGrid(Grid):
    def __init__(
        self,
        emitter: Emitter,
        pattern: AccessPattern,
        parallel: list[Loop],
        owned: list[Loop],
        lanes: Loop | None,
        is_ordered: bool,
    ) -> None:
        super().__init__(emitter, pattern, parallel, owned)
        if not is_ordered and _ends_in_short_axis(pattern, loops := [*parallel, *owned]):
            # There is a vector along the axis before for each place on the last.
            self._change(loops[-1], unroll=loops[-1].extent)
            self._change(loops[-2], width=pattern.width(loops[-2]))
        elif lanes:
            is_large = pattern.work > _LEAST_WORK
            # OpenCL's widest vector of bytes fills only half of an AVX register.
            is_long = (
                "clang" in emitter.target.features
                and lanes.extent >= 128
                and pattern.only_compares_bytes(lanes)
            )
            lanes = self._change(lanes, width=_LONG_VECTOR if is_long else pattern.width(lanes))
            sliding = [loop for loop in self.parallel if loop is not lanes and _sliding_height(pattern, loop)]
            columns = [
                fold for fold in pattern.folds if lanes.variable in fold.variables and not fold.is_short
            ]
            if is_large and sliding and not owned:
                at_once = 8 if is_long and _sliding_height(pattern, sliding[0]) >= _TALL_WINDOW else 4
                self._change(sliding[0], unroll=min(at_once, sliding[0].extent))
            elif is_large and columns and len(pattern.terms) < 16 and lanes.trips >= 4:
                self._change(lanes, unroll=4 if all(len(fold.inside) < 4 for fold in columns) else 2)
            elif is_large and is_ordered and owned and lanes in self.parallel and len(pattern.terms) < 24:
                # A scatter or a scan walks down a strip of columns, which should be several lines wide.
                strips = emitter.target.compute_units
                self._change(lanes, unroll=max(1, min(_WIDEST_STRIP, lanes.trips // strips)))
            elif not owned and (across := pattern.transposed(self.parallel, lanes)):
                # A vector's lanes then each follow a row, and use all of the cache lines that they load.
                self.parallel = [*(loop for loop in self.parallel if loop is not across), across]
        wanted = min(pattern.work // _LEAST_WORK, emitter.target.compute_units * _CHUNKS_PER_CORE)
        self._sizes: list[int] = []
        for loop in self.parallel:
            self._sizes.append(max(1, loop.trips // max(wanted, 1)))
            wanted = -(-wanted // loop.trips)
        self._counts = [-(-loop.trips // size) for loop, size in zip(self.parallel, self._sizes, strict=True)]
        self.global_size = math.prod(self._counts)

    def items(self) -> Iterator[Body]:
        emitter = self.emitter
        item = emitter.variable(emitter.root, "get_global_id(0)", self.global_size)
        chunks = [named(emitter, chunk) for chunk in unflatten(item, self._counts)]
        shares: dict[Loop, Share] = dict(
            zip(self.parallel, zip(chunks, self._sizes, strict=True), strict=True)
        )
        return walk(emitter, Body(emitter.root, [{}]), self.parallel, shares)
