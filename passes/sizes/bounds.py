"""Chooses the range of sizes that one plan serves."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from fusecl.ir.formula import Formula, Range, Ranges, Symbol, Values, product
from fusecl.ir.graph import Graph, all_nodes
from fusecl.ir.guards import Guards
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.sizes import formula_of, has_sizes

_ROOMY = 16 * 2**20
"""Bounds are doubled beyond need for as long as no array has more bytes."""
_ROOMY_IF_UNLIMITED = 2**16
"""The same where some work follows the bound and not the size, as in a sort."""
_ROOM_IF_UNLIMITED = 4
_LOOSE = 2**29
"""Up to so many bytes, a bound is a power of two. Beyond, it is one of `_STEPS` between two of those."""
_STEPS = 8
_WORTH_FITTING = 2**20
"""From so many bytes, schedules that suit the very sizes are worth the risk of one more build."""
_EMPTIEST = 32
"""A plan with large bounds leaves calls that are so many times smaller to another."""
_SPARE = 256
"""Beyond `_ROOMY` bytes, rooms that no call has asked for may make the largest array so many times larger."""


def with_ranges(guards: Guards, ranges: Ranges) -> dict[int, Formula]:
    """For each symbol of a trace, one that knows its range in a plan."""
    found: dict[int, Formula] = {}
    for x in sorted(guards.symbols, key=lambda x: bool(x.most)):
        most = x.most and guards.resolved(x.most).replaced(found)
        found[x.number] = Symbol(x.number, x.name, *ranges.get(x.number, (x.low, x.high)), most).formula
    return found


@dataclass(frozen=True)
class Volumes:
    """The bytes of a graph's arrays, as formulas."""

    formulas: tuple[Formula, ...]
    counts: tuple[tuple[int, Formula], ...]
    """By symbol, what each count cannot exceed."""

    def largest(self, ranges: Ranges) -> int:
        given = dict(ranges)
        for number, most in self.counts:
            given[number] = 0, most.range(given)[1]
        return max((x.range(given)[1] for x in self.formulas), default=0)


@dataclass(frozen=True)
class Bounds:
    ranges: Ranges
    """Of the symbols on which a shape depends."""
    volumes: Volumes
    least_bytes: int
    """It serves no call whose largest array is smaller."""

    def serves(self, values: Values) -> bool:
        if not all(low <= values[k] <= high for k, (low, high) in self.ranges.items()):
            return False
        return not self.least_bytes or self.volumes.largest(_exactly(self.ranges, values)) >= self.least_bytes


def _exactly(numbers: Iterable[int], values: Values) -> dict[int, Range]:
    return {k: (values[k], values[k]) for k in numbers}


class BoundsChooser:
    def __init__(self, graph: Graph, guards: Guards) -> None:
        self._guards, nodes = guards, list(all_nodes(graph)) if guards.symbols else []
        sized = {(tuple(map(formula_of, x.shape)), x.dtype.itemsize) for x in nodes if has_sizes(x.shape)}
        formulas = {product(shape) * itemsize for shape, itemsize in sized}
        symbols = [x for shape, _ in sized for n in shape for x in n.symbols]
        for symbol in symbols:
            symbols += guards.resolved(symbol.most).symbols if symbol.most else []
        self._numbers = sorted({x.number for x in symbols if not x.most})
        counts = tuple((x.number, guards.resolved(x.most)) for x in guards.symbols if x.most)
        self._volumes = Volumes(tuple(formulas), counts)
        self._is_unlimited = not all(x.at_most() for x in formulas) or any(
            kind_of(x) is Kind.CONTROL or x.op in ("argsort", "sort") or x.dtype.kind == "c" for x in nodes
        )

    def _rounded(self, values: Values, up: Callable[[int], int]) -> dict[int, Range]:
        ranges = {}
        for k in self._numbers:
            symbol, bound = self._guards.symbols[k], up(max(abs(values[k]), 2))
            ranges[k] = max(symbol.low, 0 if values[k] >= 0 else -bound), min(symbol.high, bound)
        return ranges

    def affordable(self, values: Values, spare: Collection[int]) -> Values:
        """With less of the `spare` rooms, if they multiply to a vast array."""
        values, spare = dict(values), [k for k in self._numbers if k in spare]
        if not spare:
            return values

        def largest(volumes: Volumes, changed: Values) -> int:
            return volumes.largest(_exactly(self._numbers, {**values, **changed}))

        most = max(_ROOMY, _SPARE * largest(self._volumes, dict.fromkeys(spare, 1)))
        for formula in sorted(self._volumes.formulas, key=str):
            array = Volumes((formula,), self._volumes.counts)
            while (now := largest(array, {})) > most:
                k = max(spare, key=lambda k: (largest(array, {k: 1}) < now, values[k]))
                values[k] //= 2
        return values

    def bounds(self, values: Values, largest_buffer: int, may_grow: bool) -> Bounds:
        """For a plan that serves `values`. Unless they `may_grow`, large arrays get no room to."""
        largest_of, exact_ranges = self._volumes.largest, _exactly(self._numbers, values)
        exact, roomy = largest_of(exact_ranges), _ROOMY
        if self._is_unlimited:
            roomy = min(roomy, max(_ROOMY_IF_UNLIMITED, exact * _ROOM_IF_UNLIMITED))
        roomy = min(roomy, largest_buffer // 8)
        is_loose = may_grow or exact < _WORTH_FITTING
        choices = (
            (self._rounded(values, _power_of_two), min(_LOOSE, largest_buffer // 2) * is_loose),
            (self._rounded(values, _next_step), largest_buffer // 2),
            (self._rounded(values, lambda n: n), largest_buffer),
        )
        ranges = next((x for x, room in choices if largest_of(x) <= room), exact_ranges)
        growing = list(ranges) * is_loose
        while growing:
            k = growing.pop(0)
            low, high = ranges[k]
            wider = ranges | {k: (low, min(2 * high, self._guards.symbols[k].high))}
            if high < wider[k][1] <= roomy and largest_of(wider) <= roomy:
                ranges, growing = wider, [*growing, k]
        largest = largest_of(ranges)
        is_small = largest <= (_ROOMY_IF_UNLIMITED if self._is_unlimited else _ROOMY)
        return Bounds(ranges, self._volumes, 0 if is_small else min(exact, largest // _EMPTIEST))


def _power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()


def _next_step(n: int) -> int:
    step = max(1, _power_of_two(n) // (2 * _STEPS))
    return -(-n // step) * step
