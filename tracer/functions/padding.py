"""`np.pad`, one axis after another as NumPy does it, so that corners come out the same."""

from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, DTypeError, UnsupportedError
from fusecl.ir.region import Region
from fusecl.ir.sizes import greatest, is_counted, is_many, is_size
from fusecl.tracer.arrays.array import as_node, is_traced, wrap
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    Array,
    choice,
    fresh,
    gather_axis,
    integer,
    one_axis,
    positions,
    replaced,
    require_at_least,
    sliced,
)

_STATISTICS: dict[str, Any] = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}
_OPTIONS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(("empty", "edge", "wrap")),
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
    **dict.fromkeys(_STATISTICS, "stat_length"),
}


def _per_side(values: Any, ndim: int) -> Any:
    return np.broadcast_to(values, (ndim, 2))


def _widths(pad_width: Any, ndim: int) -> list[list[int]]:
    """Before and after each axis. Run-time sizes stay so, and NumPy arranges only their places."""
    given: list[int] = []

    def placed(x: Any) -> Any:
        if type(x) in (tuple, list):
            return list(map(placed, x))
        if not is_size(x) and not is_traced(x):
            if (x := np.asarray(x)).dtype.kind not in "iu":
                raise DTypeError("`pad_width` must be of integral type")
            if x.ndim:
                return placed(x.tolist())
        require_at_least(width := integer(x), 0, "`pad_width` can't contain negative values", ArgumentError)
        given.append(greatest(width, 0))
        return len(given) - 1

    return [[given[k] for k in pair] for pair in _per_side(placed(pad_width), ndim)]


def _copied(a: Array, axis: int, before: int, after: int, mode: str) -> Array:
    n = a.shape[axis]
    index = positions(replaced(a.shape, axis, before + n + after), axis) - before
    if mode == "wrap":
        index = index % greatest(n, 1)
    elif mode != "edge" and is_many(n):
        repeats_edge = int(mode == "symmetric")
        period = greatest(2 * (n - 1 + repeats_edge), 1)
        index = index % period
        index = np.minimum(index, period - repeats_edge - index)
    else:
        index = np.clip(index, 0, n - 1)
    return wrap(gather_axis(as_node(a), axis, as_node(index)))


def _leading(a: Array, axis: int, width: int, mode: str, option: Any) -> Array:
    """What goes before `a`. What goes after it is the same for its mirror image."""
    edge, shape = sliced(a, axis, 0, 1), replaced(a.shape, axis, width)
    if mode == "constant":
        border = fresh(option, a.dtype)
    elif mode == "edge":
        border = edge
    elif mode == "wrap":
        border = sliced(a, axis, a.shape[axis] - width)
    elif mode == "linear_ramp":
        border = np.linspace(option, np.squeeze(edge, axis), width, False, dtype=a.dtype, axis=axis)
    elif mode in _STATISTICS:
        border = _STATISTICS[mode](sliced(a, axis, 0, option), axis, keepdims=True)
        border = np.rint(border) if a.dtype.kind in "iu" and border.dtype.kind == "f" else border
    else:
        skipped = int(mode == "reflect")
        border = np.flip(sliced(a, axis, skipped, skipped + width), axis)
        border = 2 * edge - border if option == "odd" else border
    return np.broadcast_to(fresh(border, a.dtype), shape)


def _pad_axis(a: Array, axis: int, widths: list[int], mode: str, options: Any) -> Array:
    n = a.shape[axis]
    if mode != "constant":
        require_at_least(n, 1, f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'")
    if mode in ("wrap", "reflect", "symmetric") and (is_counted(n) or max(widths) > n - (mode == "reflect")):
        if options[0] == "odd":
            raise UnsupportedError(
                "odd reflection cannot pad by more than the array is known to hold. Pad in steps"
            )
        return _copied(a, axis, widths[0], widths[1], mode)
    before = _leading(a, axis, widths[0], mode, options[0])
    after = np.flip(_leading(np.flip(a, axis), axis, widths[1], mode, options[1]), axis)
    return np.concatenate([before, a, after], axis)


@implements(np.pad)
def pad(array: Array, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    if callable(mode):
        raise UnsupportedError("np.pad cannot be compiled with a function as its mode. Use np.concatenate")
    choice("mode", mode, _OPTIONS)
    if unknown := set(kwargs) - {_OPTIONS[mode]}:
        raise ArgumentError(f"unsupported keyword arguments for mode {mode!r}: {unknown}")
    result = fresh(array)
    if isinstance(pad_width, dict):
        by_axis = {one_axis(axis, result.ndim): width for axis, width in pad_width.items()}
        pad_width = [_widths(by_axis.get(axis, 0), 1)[0] for axis in range(result.ndim)]
    widths = _widths(pad_width, result.ndim)
    mode = "constant" if mode == "empty" else mode
    takes_values = mode in ("constant", "linear_ramp")
    option: Any = next(iter(kwargs.values()), 0 if takes_values else None)
    if mode == "constant" and not np.ndim(option):
        shape = tuple(n + before + after for n, (before, after) in zip(result.shape, widths, strict=True))
        background = build.broadcast(as_node(fresh(option), result.dtype), shape)
        return wrap(
            build.update(background, as_node(result), Region.box([x[0] for x in widths], result.shape))
        )
    options = _per_side(fresh(option) if takes_values else option, result.ndim)
    for axis, pair in enumerate(widths):
        if any(pair := list(map(int, pair))):
            result = _pad_axis(result, axis, pair, mode, options[axis])
    return result
