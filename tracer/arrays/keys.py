"""Splits an index into a view, and the index arrays that then apply to the view's axes."""

import itertools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError, IndexingError
from fusecl.ir.region import Region, Shape
from fusecl.ir.sizes import Size, formula_of, greatest, has_sizes, is_counted, least, shapes_agree
from fusecl.tracer.arrays.array import Form, as_node, as_size, as_traced, holds_traced, is_traced
from fusecl.tracer.arrays.bounds import checked_index


@dataclass(frozen=True)
class Key:
    region: Region
    """The slices, integers and new axes. It keeps whole the axes that `arrays` index."""
    arrays: dict[int, Any]
    """By axis of the region: concrete indices in range, traced ones, or a traced mask that starts there."""
    base_axes: dict[int, int]
    """The axis of the array behind each of `arrays`, for messages."""
    position: int
    """Where in the result the axes of the broadcast index arrays stand."""
    has_ellipsis: bool

    @property
    def is_basic(self) -> bool:
        """Whether NumPy sees no index array, so that the result is a view or a scalar."""
        return all(
            is_traced(x) and x._form is not Form.ARRAY and not is_mask(x) for x in self.arrays.values()
        )


def is_mask(entry: Any) -> bool:
    return (is_traced(entry) or type(entry) is np.ndarray) and entry.dtype.kind == "b"


def entry_of(item: Any) -> Any:
    """None, Ellipsis, a slice, an int, or an array of integers or bools."""
    if item is None or item is ... or type(item) in (slice, int, Size):
        return item
    if isinstance(item, np.integer):
        return int(item)
    array: Any = item if is_traced(item) else as_traced(item) if holds_traced(item) else np.asarray(item)
    if not array.size and isinstance(item, list | tuple | range):
        return array.astype(np.intp)
    if array.dtype.kind == "O" and hasattr(item, "__index__"):
        return operator.index(item)
    if array.dtype.kind not in "biu":
        raise IndexingError(
            "only integers, slices, `...`, None and integer or boolean arrays are valid indices, not "
            f"{array.dtype}. Use // for / or convert with .astype(int)"
        )
    return array


def _axes_taken(entry: Any) -> int:
    return 0 if entry is None or entry is ... else entry.ndim if is_mask(entry) else 1


def _from_start(index: Any, extent: int) -> Any:
    """A negative number counts from the end."""
    return (
        index - extent * least(greatest(index, -1), 0) if is_counted(index) else index + extent * (index < 0)
    )


def _wrapped(index: Any, extent: int, axis: int) -> Any:
    """The indices are concrete. The call checks them if the data decide the extent."""
    is_number = type(index) in (int, Size)
    for extreme in (index,) if is_number else map(int, (index.min(), index.max())) if index.size else ():
        if is_counted(extreme) or (is_counted(extent) and formula_of(extent - extreme).range()[1] > 0):
            checked_index(as_node(extreme), extent, axis)
        elif is_counted(extent) or not -extent <= extreme < extent:
            raise IndexingError(f"index {extreme} is out of bounds for axis {axis} with size {extent}")
    if is_number:
        return _from_start(index, extent)
    index = index.astype(np.int64)
    return index + (index < 0) * extent if (index < 0).any() else index


def span_in(entry: slice, extent: int) -> tuple[int, int, int]:
    """The start, the length and the step of a slice."""
    if not has_sizes((extent, entry.start, entry.stop)):
        span = range(*entry.indices(extent))
        return span.start if span else 0, len(span), span.step
    step = 1 if entry.step is None else operator.index(entry.step)
    if not step:
        raise ArgumentError("slice step cannot be zero")
    floor, ceiling = (0, extent) if step > 0 else (-1, extent - 1)

    def clipped(end: Any, default: Any) -> Any:
        if end is None:
            return default
        if is_counted(end := as_size(end)):
            return least(greatest(_from_start(end, extent), floor), ceiling)
        return greatest(end + extent, floor) if end < 0 else least(end, ceiling)

    ends = (floor, ceiling)[:: 1 if step > 0 else -1]
    start, stop = clipped(entry.start, ends[0]), clipped(entry.stop, ends[1])
    first, last = start, stop
    if step > 0 and is_counted(extent):
        # Clipping these only empties the slice. Without it, `x[1:]` and `x[:-1]` have one formula.
        first = entry.start if type(entry.start) is int and entry.start >= 0 else start
        last = extent + entry.stop if type(entry.stop) is int and entry.stop < 0 else stop
    length = greatest((last - first + step - (1 if step > 0 else -1)) // step, 0)
    return start if length else 0, length, step


def axes_covered(entries: list[Any], rank: int) -> list[range]:
    """The array's axes for each entry, and for a last `...` if there is none among them."""
    taken, ellipses = sum(map(_axes_taken, entries)), sum(entry is ... for entry in entries)
    if ellipses > 1:
        raise IndexingError("an index can only have a single ellipsis ('...')")
    if taken > rank:
        raise IndexingError(
            f"too many indices for array: array is {rank}-dimensional, but {taken} were indexed"
        )
    counts = (
        rank - taken if x is ... else _axes_taken(x) for x in (entries if ellipses else [*entries, ...])
    )
    return [range(*ends) for ends in itertools.pairwise(itertools.accumulate(counts, initial=0))]


def parse(key: Any, shape: Shape) -> Key:
    entries = [entry_of(item) for item in (key if isinstance(key, tuple) else (key,))]
    rank, coverage = len(shape), axes_covered(entries, len(shape))
    start, extents, steps = [0] * rank, list[int](), list[tuple[int, ...]]()
    arrays: dict[int, Any] = {}
    base_axes: dict[int, int] = {}
    advanced: dict[int, int] = {}

    def add_axis(extent: int, axis: int | None, stride: int = 1) -> None:
        extents.append(extent)
        steps.append(tuple(stride * (axis == other) for other in range(rank)))

    for place, (entry, covered) in enumerate(zip([*entries, ...], coverage, strict=False)):
        axis = covered.start
        if entry is None:
            add_axis(1, None)
        elif type(entry) is slice:
            start[axis], length, step = span_in(entry, shape[axis])
            add_axis(length, axis, step)
        elif type(entry) in (int, Size):
            start[axis], advanced[place] = _wrapped(entry, shape[axis], axis), len(extents)
        else:
            if entry is not ...:
                advanced[place] = len(extents)
                for offset, index in enumerate(_indices(entry, shape[axis : covered.stop], axis)):
                    arrays[len(extents) + offset], base_axes[len(extents) + offset] = index, axis + offset
                if not covered:
                    add_axis(1, None)
            for kept in covered:
                add_axis(shape[kept], kept)

    # Index arrays and integers that stand apart from each other move to the front.
    together = advanced and max(advanced) - min(advanced) == len(advanced) - 1
    has_ellipsis = len(coverage) == len(entries)
    region = Region(tuple(extents), tuple(start), tuple(steps))
    return Key(region, arrays, base_axes, advanced[min(advanced)] if together else 0, has_ellipsis)


def require_mask_fits(mask: Any, extents: Shape, axis: int) -> None:
    if not shapes_agree(mask.shape, extents):
        raise IndexingError(
            f"a boolean index of shape {mask.shape} does not match the array, which has shape {extents} "
            f"from axis {axis} on"
        )


def _indices(entry: Any, extents: Shape, axis: int) -> list[Any]:
    if not is_mask(entry):
        return [
            entry
            if is_traced(entry) or is_traced(entry := _wrapped(entry, extents[0], axis))
            else np.asarray(entry)
        ]
    require_mask_fits(entry, extents, axis)
    if is_traced(entry):
        return [entry if entry.ndim else entry[None]]
    return list(np.nonzero(np.atleast_1d(entry)))
