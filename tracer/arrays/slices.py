"""`array[key]` where a slice's bounds, the array's extents or an index's extents are run-time values."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from fusecl.ir.region import Region
from fusecl.ir.sizes import is_zero
from fusecl.tracer.arrays import extents, indexing, keys, spans
from fusecl.tracer.arrays.array import (
    TracedArray,
    as_node,
    is_traced,
    result_type,
    view_of,
    wrap_result,
)
from fusecl.tracer.arrays.extents import Extent, NeedsCompaction, Selected
from fusecl.tracer.arrays.padded import (
    HANDLERS,
    Axes,
    Padded,
    axes_of,
    common_axes,
    conformed,
    contents,
    guarded,
    holds_padded,
    is_padded,
    limited,
    mask_of,
    padded,
    store,
    whole,
)
from fusecl.tracer.arrays.paths import Shift
from fusecl.tracer.dispatch import implements, operand
from fusecl.tracer.trace import active_trace

_EVERY = slice(None)


class _Resolved(NamedTuple):
    """An access as an ordinary key into a view that has the run-time slices applied."""

    view: TracedArray
    axes: Axes
    key: tuple[Any, ...]
    kept: list[Extent]
    """The result's axes that come from slices and None."""
    block: Axes
    """Those that come from index arrays, if one of them is padded."""

    def result_axes(self, shape: tuple[int, ...], position: int) -> Axes:
        """From the padded shape of the result, and the place of the index arrays' axes in it."""
        block = self.block or shape[position : position + len(shape) - len(self.kept)]
        axes = (*self.kept[:position], *block, *self.kept[position:])
        return tuple(n if isinstance(x, int) else x for x, n in zip(axes, shape, strict=True))


def _entries(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _is_ordinary(array: Any, key: Any) -> bool:
    return not is_padded(array) and not any(is_padded(x) or spans.is_run_time(x) for x in _entries(key))


def _sliced(view: TracedArray, found: dict[int, spans.Span]) -> TracedArray:
    trace = active_trace(view._storage.version)
    starts = {axis: trace.record(as_node(span.start, np.int64)) for axis, span in found.items()}
    shape = [extents.bound_of(found[k].extent) if k in found else n for k, n in enumerate(view.shape)]
    steps = [found[k].step if k in found else 1 for k in range(view.ndim)]
    shift = Shift(view.shape, tuple(map(starts.get, range(view.ndim))), trace)
    return view_of(view_of(view, shift), Region.box([0] * view.ndim, shape, steps))


def _without_padded_indices(entries: list[Any]) -> tuple[list[Any], Axes]:
    """The indices in the padding may be out of range, so they become 0."""
    if not holds_padded(entries):
        return entries, ()
    if any(x.dtype.kind not in "iu" for x in entries if hasattr(x, "dtype")):
        return whole(entries), ()
    block = common_axes([x for x in entries if hasattr(x, "dtype")])
    mask = mask_of(block)
    return [np.where(mask, conformed(x, block), 0) if hasattr(x, "dtype") else x for x in entries], block


def _resolve(array: Any, key: Any) -> _Resolved:
    entries = [x if is_padded(x) else keys.entry_of(x) for x in _entries(key)]
    if holds_padded(entries) and any(map(is_zero, axes_of(array))):
        raise NeedsCompaction  # Not even 0 could fill an index's padding.
    entries, block = _without_padded_indices(entries)
    axes, found, kept = list(axes_of(array)), {}, list[Extent]()
    for place, covered in enumerate(keys.axes_covered(entries, len(axes))):
        entry = entries[place] if place < len(entries) else ...
        extent = axes[covered.start] if covered else 1
        if entry is None or entry is ... or (type(entry) is slice and _is_every(entry)):
            kept += [1] if entry is None else [axes[k] for k in covered]
        elif not spans.is_run_time(entry) and all(isinstance(axes[k], int) for k in covered):
            kept += [1] * (type(entry) is slice)
        elif isinstance(extent, Selected) or keys.is_mask(entry):
            raise NeedsCompaction
        elif type(entry) is slice:
            found[covered.start] = span = spans.span_of(entry, extent)
            entries[place], axes[covered.start] = _EVERY, span.extent
            kept.append(span.extent)
        else:
            entries[place] = spans.index_along(entry, extent, covered.start, mask_of(block))
    view = array._values if is_padded(array) else array
    return _Resolved(_sliced(view, found) if found else view, tuple(axes), tuple(entries), kept, block)


def _is_every(entry: slice) -> bool:
    return entry.start is None and entry.stop is None and (entry.step is None or entry.step == 1)


def _whole_mask(array: Any, key: Any) -> Any:
    """The mask in `y[y > 0]` for a padded `y`, which is false in the padding. None for other keys."""
    if not (is_padded(key) and key.dtype == bool and key.ndim == array.ndim and is_padded(array)):
        return None
    if not all(map(extents.are_equal, key._axes, array._axes)):
        return None
    return conformed(key, array._axes) & mask_of(array._axes)


@implements(np.ndarray.__getitem__)
def _getitem(array: Any, key: Any) -> Any:
    try:
        return _read(array, key)
    except NeedsCompaction:
        return _read(whole(array), _by_positions(whole(array), key))


def _by_positions(array: TracedArray, key: Any) -> tuple[Any, ...]:
    """With index arrays in the place of traced masks."""
    entries = whole(_entries(key))
    for entry, covered in zip(
        entries, keys.axes_covered(list(map(keys.entry_of, entries)), array.ndim), strict=False
    ):
        if keys.is_mask(entry):
            keys.require_mask_fits(entry, array.shape[covered.start : covered.stop], covered.start)
    parts = (np.nonzero(x) if is_traced(x) and x.dtype == bool and x.ndim else [x] for x in entries)
    return tuple(itertools.chain(*parts))


def _read(array: Any, key: Any) -> Any:
    if _is_ordinary(array, key):
        return indexing.gather_from(array, key)
    if (mask := _whole_mask(array, key)) is not None:
        return contents(array)[mask]
    resolved = _resolve(array, key)
    parsed = keys.parse(resolved.key, resolved.view.shape)
    if parsed.is_basic:
        view = indexing.gather_from(resolved.view, resolved.key)
        return padded(view, resolved.result_axes(view.shape, 0))
    if any(map(keys.is_mask, parsed.arrays.values())):
        selection = contents(padded(resolved.view, resolved.axes))[resolved.key]
        if not is_padded(selection):
            raise NeedsCompaction
        resolved = resolved._replace(block=selection._axes[parsed.position :][:1])
        return Padded(selection._values, resolved.result_axes(selection._values.shape, parsed.position))
    view = indexing.taken(resolved.view, parsed)
    axes = resolved.result_axes(view.shape, parsed.position)
    values = wrap_result(as_node(limited(view, axes)))
    return padded(guarded(values, axes, [k for k, x in enumerate(axes) if isinstance(x, Selected)]), axes)


def _is_same(view: TracedArray, axes: Axes, value: Any) -> bool:
    """`a[i:] += b` ends by assigning the updated view to itself."""
    same_view = view._writeable and indexing.is_same_view(view, getattr(value, "_values", value))
    return same_view and all(map(extents.are_equal, axes, axes_of(value)))


@implements(np.ndarray.__setitem__)
def _setitem(array: Any, key: Any, value: Any, combine: str | None = None) -> None:
    try:
        _write(array, key, value, combine)
    except NeedsCompaction:
        _write(whole(array), _by_positions(whole(array), key), whole(value), combine)


def _write(array: Any, key: Any, value: Any, combine: str | None) -> None:
    is_masked = any(is_traced(x) and keys.is_mask(x) for x in _entries(key))
    is_selection = is_masked and is_padded(value) and any(isinstance(x, Selected) for x in value._axes)
    if _is_ordinary(array, key) and (is_selection or not is_padded(value)):
        return indexing.scatter_into(array, key, value if is_selection else whole(value), combine)
    if (mask := _whole_mask(array, key)) is not None:
        values = contents(array)
        indexing.scatter_into(values, mask, value, combine)
        return store(array._values, array._axes, padded(values, array._axes))
    resolved = _resolve(array, key)
    parsed = keys.parse(resolved.key, resolved.view.shape)
    if any(map(keys.is_mask, parsed.arrays.values())) or any(isinstance(x, Selected) for x in resolved.block):
        raise NeedsCompaction
    if parsed.is_basic and not combine:
        view = indexing.basic_view(resolved.view, parsed)
        axes = resolved.result_axes(view.shape, 0)
        return None if _is_same(view, axes, value) else store(view, axes, value)
    view = indexing.taken(resolved.view, parsed, is_written=True, combine=combine)
    return store(view, resolved.result_axes(view.shape, parsed.position), value)


def _at(method: Any, array: Any, key: Any, *operands: Any) -> Any:
    name = method.__self__.__name__
    if name not in ("add", "subtract", "multiply", "maximum", "minimum") or not hasattr(array, "dtype"):
        return NotImplemented
    (value,) = operands
    if (
        array.dtype.kind not in "iuf"
        or result_type(array.dtype, getattr(value, "_values", value)) != array.dtype
    ):
        return NotImplemented
    return _setitem(operand(array, is_written=True), key, value, name)


HANDLERS["at"] = _at
