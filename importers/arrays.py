"""Steps on arrays that both formats need. They work on traced arrays and on NumPy's alike."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from fusecl.importers import extents
from fusecl.importers.errors import ModelError
from fusecl.importers.extents import as_length, is_from_data, positions
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.sizes import agree, greatest, has_sizes, is_counted, is_size, least, on_device
from fusecl.tracer.arrays.array import as_traced, is_traced

Tensor = Any
"""A NumPy array or a traced array."""

MAX_TENSOR_BYTES = 2**33


def checked_shape(shape: Sequence[int], dtype: DTypeLike) -> tuple[int, ...]:
    """A shape that comes from the file, before anything of that shape is allocated."""
    shape = tuple(map(as_length, shape))
    if any(not is_counted(n) and n < 0 for n in shape):
        raise ModelError(f"the shape {tuple(shape)} has a negative extent")
    # What a run-time size adds is checked against the device's memory by the call.
    if (
        math.prod(max(int(n), 1) for n in shape if not is_size(n)) * np.dtype(dtype).itemsize
        > MAX_TENSOR_BYTES
    ):
        raise ModelError(f"a {np.dtype(dtype)} tensor of shape {tuple(shape)} is past the limit of 8 GiB")
    return tuple(shape)


def is_known(x: Tensor) -> bool:
    """Whether the values of `x` exist now, and not only when the compiled function runs."""
    return issubclass(type(x), np.ndarray | np.generic)


def copy_beside(x: Tensor, *others: Tensor) -> Tensor:
    """A copy of `x` that `others` can index or be written into: it is traced if one of them is."""
    traced = [other for other in (x, *others) if not is_known(other)]
    return np.array(x, like=traced[0]) if traced else np.array(x)


def indexable(x: Tensor, *indices: Tensor) -> Tensor:
    return copy_beside(x, *indices) if is_known(x) and not all(map(is_known, indices)) else x


def sizable(x: Tensor, *sizes: Any) -> Tensor:
    """`x`, traced if one of `sizes` is known only at the call, since NumPy would take its present value."""
    return as_traced(x) if has_sizes(sizes) or any(map(is_traced, sizes)) else x


def filled(shape: Sequence[int], fill: Tensor) -> Tensor:
    """`fill` broadcast to `shape`."""
    shape = checked_shape(shape, fill.dtype)
    return np.broadcast_to(sizable(fill, *shape), shape)


def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    return x if x.dtype == dtype else x.astype(dtype)


def widened(x: Tensor) -> Tensor:
    """float16 as float32, so that an operator rounds once, at its end."""
    return cast(x, np.float32) if x.dtype == np.float16 else x


def listed(values: Any) -> list[Any]:
    """A static operand that files give as a scalar or as a vector."""
    return list(values) if isinstance(values, list | tuple) else [values]


def single(values: Any) -> Any:
    """A static scalar, which files may wrap in a vector."""
    (value,) = listed(values)
    return value


def choice(name: str, value: Any, options: dict[Any, Any]) -> Any:
    if value not in options:
        raise UnsupportedError(f"{name}={value!r} is not supported, only {', '.join(map(repr, options))}")
    return options[value]


def along(values: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, shaped to broadcast along `axis` of an array of this rank."""
    return values.reshape((values.size, *[1] * (rank - 1 - normalize_axis_index(axis, rank))))


def progression(start: Any, limit: Any, step: Any) -> Tensor:
    if is_traced(step):
        extents.holds(step != 0, "the step of a range is 0")
    elif not step:
        raise ModelError("its step is 0")
    start, limit, step = (cast(x, f"{x.dtype.kind}8") if is_traced(x) else x for x in (start, limit, step))
    is_whole = step.dtype.kind == "i" if is_traced(step) else isinstance(step, int)
    count: Any = -((start - limit) // step) if is_whole else np.ceil((limit - start) / step)
    if is_traced(count):
        count = np.maximum(cast(count, np.int64), 0)
    else:
        count = greatest(count if is_size(count) else int(count), 0)
    return on_device(start) + positions(*checked_shape([count], np.int64)) * on_device(step)


def reshape(x: Tensor, shape: Any, zero_copies: bool) -> Tensor:
    shape = extents.target_shape(x.shape, listed(shape), zero_copies)
    return sizable(x, *shape).reshape(shape)


def expand(x: Tensor, shape: Any) -> Tensor:
    return filled(extents.expanded_shape(x.shape, listed(shape)), x)


def slice_within(extent: int, start: int | None, end: int | None, step: int) -> slice:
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
            key[axis] = slice_within(x.shape[axis], start, end, step)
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


def truncated_quotient(a: Tensor, b: Tensor) -> Tensor:
    """Division as in C: integers round towards zero."""
    if a.dtype.kind == "f":
        return a / b
    return a // b if a.dtype.kind == "u" else (a - np.fmod(a, b)) // b


def standardized(x: Tensor, axes: tuple[int, ...], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """`x` with mean 0 and variance 1 over `axes`, its mean, and the inverse of its standard deviation."""
    mean = x.mean(axis=axes, keepdims=True)
    centred = x - mean
    inverse = 1 / np.sqrt((centred * centred).mean(axis=axes, keepdims=True) + epsilon)
    return centred * inverse, mean, inverse
