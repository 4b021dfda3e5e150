"""Slices, splits and padding, as both formats define them. Their bounds may be run-time sizes."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fusecl.importers import extents
from fusecl.importers.arrays import Tensor, checked_shape, filled, indexable, listed, sizable
from fusecl.importers.errors import ModelError
from fusecl.importers.extents import as_length, is_from_data
from fusecl.ir.sizes import agree, greatest, has_sizes, least
from fusecl.tracer.arrays.array import is_traced


def _slice_within(extent: int, start: int | None, end: int | None, step: int) -> slice:
    """Going backwards from before the first element, Python takes nothing and the formats take that one."""
    return slice(start if start is None or step > 0 else greatest(start, -extent), end, step)


def sliced(x: Tensor, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Tensor:
    starts, ends, key = listed(starts), listed(ends), [slice(None)] * x.ndim
    x = sizable(x, *starts, *ends)
    axes = normalize_axis_tuple(range(len(starts)) if axes is None else listed(axes), x.ndim)
    steps = [1] * len(starts) if steps is None else listed(steps)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step and (is_traced(start) or is_traced(end)):
            x = np.take(x, extents.sliced_positions(x.shape[axis], start, end, step), axis)
        else:
            key[axis] = _slice_within(x.shape[axis], start, end, step)
    return x[tuple(key)]


def split(x: Tensor, sizes: Sequence[int], axis: int) -> list[Tensor]:
    sizes = [as_length(n, x.shape[axis]) for n in sizes]
    if not agree(sum(sizes), x.shape[axis]) or any(not is_from_data(n) and n < 0 for n in sizes):
        raise ModelError(f"parts of sizes {list(sizes)} do not make up axis {axis} of shape {x.shape}")
    return [sliced(x, *ends, axis) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def pad(x: Tensor, pairs: Sequence[tuple[int, int]], mode: Any = "constant", value: Tensor = None) -> Tensor:
    """Negative widths crop. What is cropped is not mirrored or wrapped."""

    def cropped(x: Tensor) -> Tensor:
        axes = zip(x.shape, pairs, strict=True)
        return x[tuple(slice(greatest(-before, 0), n + least(after, 0)) for n, (before, after) in axes)]

    x = sizable(x, *itertools.chain(*pairs))
    widths = [(greatest(before, 0), greatest(after, 0)) for before, after in pairs]
    checked_shape([n + sum(pair) for n, pair in zip(x.shape, widths, strict=True)], x.dtype)
    checked_shape([n + sum(pair) for n, pair in zip(x.shape, pairs, strict=True)], x.dtype)
    if not any(map(any, widths)):
        return cropped(x)
    if mode != "constant":
        return np.pad(cropped(x), widths, mode)
    fill = np.zeros((), x.dtype) if value is None else value.reshape(())
    if not has_sizes(itertools.chain(*widths)):
        return cropped(np.pad(indexable(x, fill), widths, constant_values=fill))
    axes = list(zip(x.shape, widths, strict=True))
    padded = filled([n + sum(pair) for n, pair in axes], fill).copy()
    padded[tuple(slice(before, before + n) for n, (before, _) in axes)] = x
    return cropped(padded)
