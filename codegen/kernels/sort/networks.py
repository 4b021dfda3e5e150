"""Bitonic networks over a few vectors, in which every comparison is between two whole vectors.

Each bit of an element's position lies either in its lane or in the number of its vector. Before elements that
differ in a bit of the lane are compared, that bit changes places with one of the number.
"""

from collections.abc import Sequence
from typing import NamedTuple


class Shuffle(NamedTuple):
    """New values for `vectors`, as lanes of their concatenation."""

    vectors: tuple[int, ...]
    lanes: tuple[tuple[int, ...], ...]


class Exchange(NamedTuple):
    """Vector `low` takes the lesser element of each lane, and `high` the greater."""

    low: int
    high: int


class Network(NamedTuple):
    steps: list[Shuffle | Exchange]
    results: list[int]
    """The vectors, from the least to the greatest."""


def sorting_network(vectors: int, width: int) -> Network:
    """Sorts any elements."""
    bits, numbered = (vectors * width).bit_length() - 1, vectors.bit_length() - 1
    stages = [(bit, bit == top) for top in range(bits) for bit in range(top, -1, -1)]
    # Unsorted elements have no positions yet, so the bits that are compared most may start in the number.
    return _Builder(range(numbered, bits), range(numbered)).network(stages)


def merging_network(vectors: int, width: int) -> Network:
    """Sorts elements that first rise and then fall."""
    bits, in_lane = (vectors * width).bit_length() - 1, width.bit_length() - 1
    stages = [(bit, False) for bit in reversed(range(bits))]
    return _Builder(range(in_lane), range(in_lane, bits)).network(stages)


class _Builder:
    def __init__(self, in_lane: Sequence[int], in_number: Sequence[int]) -> None:
        """The bits of the position that the lane and the number hold, from their lowest."""
        self._in_lane, self._in_number = list(in_lane), list(in_number)
        self._lanes, self._vectors = range(1 << len(in_lane)), list(range(1 << len(in_number)))
        self._steps: list[Shuffle | Exchange] = []

    def network(self, stages: Sequence[tuple[int, bool]]) -> Network:
        """A stage compares along a bit, and may first reverse the half in which that bit is set."""
        lowest = len(self._in_lane)
        highest = range(lowest, lowest + len(self._in_number))
        for stage, (bit, reverses) in enumerate(stages):
            self._move_to_number(bit, [*(later for later, _ in stages[stage:]), *highest])
            if reverses:
                self._reverse_below(bit)
            self._steps += [Exchange(*pair) for pair in self._pairs(bit)]
        for bit in highest:
            self._move_to_number(bit, highest)
        lanes = tuple(_packed(lane, self._in_lane) for lane in self._lanes)
        self._permute(self._vectors, lanes)
        numbers = (_packed(k << lowest, self._in_number) for k in range(len(self._vectors)))
        return Network(self._steps, [self._vectors[number] for number in numbers])

    def _pairs(self, bit: int) -> list[tuple[int, int]]:
        step = _packed(1 << bit, self._in_number)
        return [(x, self._vectors[k + step]) for k, x in enumerate(self._vectors) if not k & step]

    def _permute(self, vectors: Sequence[int], lanes: tuple[int, ...]) -> None:
        if lanes != tuple(self._lanes):
            self._steps += [Shuffle((vector,), (lanes,)) for vector in vectors]

    def _move_to_number(self, bit: int, needed: Sequence[int]) -> None:
        if bit in self._in_number:
            return
        evicted = max(self._in_number, key=[*needed, *self._in_number].index)
        step, width = _packed(1 << bit, self._in_lane), len(self._lanes)
        clear = tuple(lane - step + width if lane & step else lane for lane in self._lanes)
        self._steps += [
            Shuffle(pair, (clear, tuple(k + step for k in clear))) for pair in self._pairs(evicted)
        ]
        self._in_lane[self._in_lane.index(bit)] = evicted
        self._in_number[self._in_number.index(evicted)] = bit

    def _reverse_below(self, bit: int) -> None:
        in_lane, in_number = (_packed((1 << bit) - 1, bits) for bits in (self._in_lane, self._in_number))
        self._permute([high for _, high in self._pairs(bit)], tuple(lane ^ in_lane for lane in self._lanes))
        step, vectors = _packed(1 << bit, self._in_number), self._vectors
        self._vectors = [vectors[k ^ in_number if k & step else k] for k in range(len(vectors))]


def _packed(position: int, bits: Sequence[int]) -> int:
    """Those bits of `position`, side by side."""
    return sum((position >> bit & 1) << place for place, bit in enumerate(bits))
