"""The neighbourhood of every element, which filters and convolutions fold."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.region import Region
from fusecl.ir.sizes import has_sizes
from fusecl.tracer.arrays.array import as_node, holds_traced, is_traced, wrap
from fusecl.tracer.functions.common import Array, array_of, replaced

_MOST_UNROLLED_TAPS = 16
"""More are a loop in the kernel, so that its length does not grow with the filter."""
_LONGEST_RUN, _SHORT_RUNS = 32, 8

Pick = Callable[[Array], Array]
"""Gives a table's entry for the tap at hand."""


def table_of(value: Any, dtype: Any = None) -> Array:
    """Weights or a footprint. What is known stays a NumPy array, so that it can shape the kernel."""
    return array_of(value, dtype) if holds_traced(value) else np.asarray(value, dtype)


class Windows:
    """Every box of `size` that fits into `padded`. A *tap* is one place of the box."""

    def __init__(self, padded: Array, size: Sequence[int]) -> None:
        self.padded, self.dtype, self.size = padded, padded.dtype, tuple(size)
        self.shape = tuple(n - taps + 1 for n, taps in zip(padded.shape, size, strict=True))
        self.tap_axes = tuple(range(len(size), 2 * len(size)))

    def at(self, tap: Sequence[Any]) -> Array:
        """That tap of every window. It may be traced."""
        if not any(map(is_traced, tap)):
            return wrap(build.view(as_node(self.padded), Region.box(tuple(map(int, tap)), self.shape)))
        places = (wrap(build.iota(self.shape, axis)) + offset for axis, offset in enumerate(tap))
        return wrap(build.make("gather", as_node(self.padded), *map(as_node, places)))

    def every(self) -> Array:
        """A view with the axes of the windows, and then `tap_axes`."""
        rank = len(self.size)
        region = Region.of_axes(rank, (*self.shape, *self.size), [*range(rank)] * 2)
        return wrap(build.view(as_node(self.padded), region))

    def spread(self, values: Array) -> Array:
        """One value for each window, ready to meet `every`."""
        return np.expand_dims(values, self.tap_axes)

    def fold(
        self,
        combine: np.ufunc,
        neutral: Any,
        term: Callable[[Array, Pick], Array] = lambda elements, _: elements,
        footprint: Array = None,
    ) -> Array:
        """Combines `term(elements, pick)` over the taps that `footprint` marks, by default over all."""
        if not is_traced(footprint) and not has_sizes(self.size):
            marks = np.ones(self.size, bool) if footprint is None else footprint
            if 0 < marks.sum() <= _MOST_UNROLLED_TAPS:
                taps = map(tuple, np.argwhere(marks).tolist())
                terms = (term(self.at(tap), lambda table, tap=tap: table[tap]) for tap in taps)  # type: ignore[misc]
                return functools.reduce(combine, terms)
            footprint = None if marks.all() else footprint
        values = term(self.every(), lambda table: table)
        values = values if footprint is None else np.where(footprint, values, neutral)
        return combine.reduce(values, self.tap_axes, values.dtype)

    def weighted_sum(self, weights: Array, footprint: Array = None) -> Array:
        """In the dtype of the weights."""
        zero = weights.dtype.type(0)
        return self.fold(np.add, zero, lambda x, pick: array_of(x, weights.dtype) * pick(weights), footprint)


def fold_along(padded: Array, axis: int, size: int, combine: np.ufunc, dtype: Any) -> Array:
    """Combines each run of `size` elements. A long run is made of short ones, which neighbours share."""
    shape = replaced(padded.shape, axis, padded.shape[axis] - size + 1)

    def runs(x: Array, start: int, count: int, stride: int) -> Array:
        nowhere = (0,) * x.ndim
        box = Region.box(replaced(nowhere, axis, start), shape)
        region = Region((*shape, count), box.start, (*box.steps, replaced(nowhere, axis, stride)))
        return combine.reduce(wrap(build.view(as_node(x), region)).astype(dtype), -1, dtype)

    if size <= _LONGEST_RUN:
        return runs(padded, 0, size, 1)
    short, rest = divmod(size, _SHORT_RUNS)
    result = runs(fold_along(padded, axis, short, combine, dtype), 0, _SHORT_RUNS, short)
    return combine(result, runs(padded, size - rest, rest, 1)) if rest else result
