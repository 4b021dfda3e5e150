"""The stored entries of a sparse matrix, and their products with dense arrays.

Duplicates and unsorted indices need no care, since every operation is a sum over the entries.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, DTypeError, UnsupportedError
from fusecl.ir.graph import Node
from fusecl.ir.sizes import agree, on_device
from fusecl.tracer.arrays.array import as_node, is_traced, wrap
from fusecl.tracer.control_flow import fori_loop
from fusecl.tracer.devices import by_device
from fusecl.tracer.functions.common import Array, fresh, require_all
from fusecl.tracer.trace import current_trace, is_differentiated

_SHORT_ROW, _MOST_PADDING = 12, 1.5


def _is_empty(*lengths: Any) -> bool:
    return any(type(n) is int and not n for n in lengths)


def _places(x: Node, index: Array) -> list[Node]:
    """Of the rows of `x` that `index` names."""
    rows = as_node(index, np.int64)
    shape = (*rows.shape, *x.shape[1:])
    kept = (build.iota(shape, axis) for axis in range(rows.ndim, len(shape)))
    return [build.reshape(rows, (*rows.shape, *[1] * (x.ndim - 1))), *kept]


def rows_at(x: Array, index: Array) -> Array:
    """`x[index]`, with no check. An index that is out of range reads some other row."""
    node = as_node(x)
    return wrap(build.make("gather", node, *_places(node, index)))


def added_at(x: Array, index: Array, rows: Array) -> Array:
    """`np.add.at` on a copy, with no check. An index that is out of range adds nothing."""
    node = as_node(x)
    return wrap(
        build.make("scatter", node, as_node(rows), *_places(node, index), combine="add", unique=False)
    )


def _require(holds: Array, problem: str) -> None:
    message = f"a sparse matrix is malformed: {problem}"
    if is_traced(holds):
        require_all(holds, message)
    elif not np.all(holds):
        raise ArgumentError(message)


@dataclass(frozen=True, eq=False)
class Entries:
    shape: tuple[int, int]
    data: Array
    coords: tuple[Array, Array]
    """Each entry's row and column."""
    indptr: Array = None
    """Where the entries of each row or column start, if they lie together."""
    axis: int = 0
    """Which of the two that is."""

    @staticmethod
    def of(format: str, shape: tuple[int, int], data: Array, first: Array, second: Array) -> "Entries":
        """From `indices` and `indptr`, or from `row` and `col`. Those that are traced, the call checks."""
        if any(np.ndim(x) != 1 for x in (data, first, second)) or {first.dtype.kind, second.dtype.kind} - {
            *"iu"
        }:
            raise DTypeError("a sparse matrix is malformed: it takes three vectors, the last two of integers")
        count, axis = data.shape[0], int(format == "csc")
        lengths = count, count if format == "coo" else shape[axis] + 1
        _require(all(map(agree, (first.shape[0], second.shape[0]), lengths)), "its lengths do not agree")
        if format == "coo":
            for index, n in zip((first, second), shape, strict=True):
                _require(_is_below(index, n), "an index is out of range")
            return Entries(shape, data, (first, second))
        _require(
            (second[0] == 0) & (second[-1] == on_device(count)), "`indptr` must go from 0 to `len(data)`"
        )
        _require(second[1:] >= second[:-1], "`indptr` falls")
        _require(_is_below(first, shape[1 - axis]), "an index is out of range")
        return Entries(shape, data, (_owners(second, count), first)[:: 1 - 2 * axis], second, axis)

    def transposed(self) -> "Entries":
        return Entries(self.shape[::-1], self.data, self.coords[::-1], self.indptr, 1 - self.axis)

    def with_data(self, data: Array) -> "Entries":
        return dataclasses.replace(self, data=data)

    def conjugated(self) -> "Entries":
        return self.with_data(fresh(self.data).conj())

    def summed_into(self, length: int, index: Array, values: Array) -> Array:
        """Zeros, to which each entry adds its value or its row of values."""
        zeros = wrap(build.full((length, *values.shape[1:]), 0, values.dtype))
        return zeros if _is_empty(*zeros.shape, *values.shape) else added_at(zeros, index, values)

    def sampled(self, dense: Array) -> Array:
        """The element of `dense` in each entry's place."""
        if _is_empty(self.data.shape[0]):
            return np.zeros(0, dense.dtype)
        return wrap(build.make("gather", as_node(dense), *(as_node(x, np.int64) for x in self.coords)))

    def times(self, x: Array) -> Array:
        """`x` is a vector or a matrix, of the result's dtype."""
        if _is_empty(self.shape[0], self.data.shape[0], *x.shape):
            return wrap(build.full((self.shape[0], *x.shape[1:]), 0, x.dtype))
        own = self if any(map(is_traced, self.coords)) else self._in_rows()
        if own.indptr is not None and not is_traced(own.indptr) and not own.axis and own._has_even_rows():
            return own._by_slots(x)
        # A derivative would need a limit on the length of a row.
        if own.indptr is None or is_differentiated(current_trace()):
            return self._by_entries(x)
        if not own.axis:
            return own._by_rows(x)
        # Each worker adds to a copy of the result, and a GPU has too many.
        return by_device(lambda: own._by_columns(x), lambda: own._by_entries(x))

    def _by_entries(self, x: Array) -> Array:
        terms = _beside(fresh(self.data, x.dtype), x) * rows_at(x, self.coords[1])
        return self.summed_into(self.shape[0], self.coords[0], terms)

    def _in_rows(self) -> "Entries":
        """For constant indices, which can be sorted while tracing."""
        if self.indptr is not None and not self.axis and not is_traced(self.indptr):
            return self
        order = np.argsort(self.coords[0], kind="stable")
        rows, columns = (x[order] for x in self.coords)
        data = rows_at(self.data, order) if is_traced(self.data) else self.data[order]
        return Entries(self.shape, data, (rows, columns), np.searchsorted(rows, np.arange(self.shape[0] + 1)))

    def _has_even_rows(self) -> bool:
        longest = np.diff(self.indptr).max()
        return bool(longest <= _SHORT_ROW and longest * self.shape[0] <= _MOST_PADDING * self.indptr[-1])

    def _by_slots(self, x: Array) -> Array:
        """Every row's first entry, plus every row's second, and so on. It has no loop, and so fuses."""
        lengths, total = np.diff(self.indptr), None
        for slot in range(lengths.max()):
            places = np.minimum(self.indptr[:-1] + slot, self.indptr[-1] - 1)
            data = rows_at(self.data, places) if is_traced(self.data) else self.data[places]
            factors = rows_at(x, self.coords[1][places])
            if not (is_filled := slot < lengths).all():
                # Both factors, so that no infinity of another row gets in.
                data, factors = (
                    np.where(is_filled, data, False),
                    np.where(_beside(is_filled, x), factors, False),
                )
            term = _beside(fresh(data, x.dtype), x) * factors
            total = term if total is None else total + term
        return total

    def _over_line(self, line: Array, step: Callable[[Array, Array, Array], Array], initial: Array) -> Array:
        """`step(index, value, carry)` for the entries of one row or column."""
        start, stop = (rows_at(self.indptr, line + k).astype(np.int64) for k in (0, 1))
        # A malformed matrix makes the call raise, but must not keep it busy first.
        stop = np.where((start >= 0) & (stop <= on_device(self.data.shape[0])), stop, start)

        def entry(k: Array, carry: Array) -> Array:
            index, value = rows_at(self.coords[1 - self.axis], k), rows_at(self.data, k)
            return step(index, value.astype(initial.dtype), carry)

        return fori_loop(start, stop, entry, initial)

    def _by_rows(self, x: Array) -> Array:
        def row(i: Array, sums: Array) -> Array:
            zeros = wrap(build.full(x.shape[1:], 0, x.dtype))
            sums[i] = self._over_line(i, lambda j, value, total: total + value * rows_at(x, j), zeros)
            return sums

        blank = wrap(build.make("empty", dtype=x.dtype, shape=(self.shape[0], *x.shape[1:])))
        return fori_loop(0, self.shape[0], row, blank)

    def _by_columns(self, x: Array) -> Array:
        def column(j: Array, sums: Array) -> Array:
            factor = rows_at(x, j)
            return self._over_line(j, lambda i, value, sums: added_at(sums, i, value * factor), sums)

        zeros = wrap(build.full((self.shape[0], *x.shape[1:]), 0, x.dtype))
        return fori_loop(0, self.shape[1], column, zeros)


@dataclass(frozen=True, eq=False)
class Product:
    """Of two sparse matrices of one dtype. It is never formed: each multiplies a dense array in turn."""

    left: Any
    right: Any

    shape = property(lambda self: (self.left.shape[0], self.right.shape[1]))
    data = property(lambda self: self.left.data, doc="Scaling it scales the product.")

    @property
    def coords(self) -> NoReturn:
        raise UnsupportedError("the entries of a product of two sparse matrices cannot be compiled")

    sampled = summed_into = coords

    def transposed(self) -> "Product":
        return Product(self.right.transposed(), self.left.transposed())

    def with_data(self, data: Array) -> "Product":
        return Product(self.left.with_data(data), self.right.with_data(fresh(self.right.data, data.dtype)))

    def conjugated(self) -> "Product":
        return Product(self.left.conjugated(), self.right.conjugated())

    def times(self, x: Array) -> Array:
        return self.left.times(self.right.times(x))


def _beside(vector: Array, x: Array) -> Array:
    """Ready to scale rows like those of `x`."""
    return vector.reshape(vector.shape + (1,) * (x.ndim - 1))


def _is_below(index: Array, n: int) -> Array:
    return (index >= 0) & (index < on_device(n))


def _owners(indptr: Array, count: int) -> Array:
    """The row or column of each entry. A graph that does not use this drops it."""
    if not is_traced(indptr):
        return np.repeat(np.arange(len(indptr) - 1, dtype=indptr.dtype), np.diff(indptr))
    starts, zeros = indptr[1:], wrap(build.full((count,), 0, indptr.dtype))
    if _is_empty(count, starts.shape[0]):
        return zeros
    return np.cumsum(added_at(zeros, starts, np.ones_like(starts)), dtype=indptr.dtype)
