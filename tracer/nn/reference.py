"""What the primitives of `fusecl.nn` mean on NumPy arrays. It shares no code with the compiler.

Arrays are `(batch, channel, *spatial)`, and the options have one entry for each spatial axis.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]
Ints = tuple[int, ...]
Pads = tuple[tuple[int, int], ...]


def erf(x: Values) -> Values:
    return np.fromiter(map(math.erf, x.flat), x.dtype, x.size).reshape(x.shape)


def matmul(a: Values, b: Values) -> Values:
    if a.itemsize == 1:
        # float64 holds these sums exactly, and has BLAS.
        return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64).astype(np.int32)
    return a @ b


def _taps(x: Values, fill: Any, size: Ints, stride: Ints, dilation: Ints, padding: Pads) -> Iterator[Values]:
    """For each tap of the window in C order, what lies under it at every position."""
    x = np.pad(x, ((0, 0), (0, 0), *padding), constant_values=np.array(fill, x.dtype))
    for tap in np.ndindex(size):
        axes = zip(tap, x.shape[2:], size, stride, dilation, strict=True)
        yield x[:, :, *(slice(t * gap, n - (k - 1 - t) * gap, step) for t, n, k, step, gap in axes)]


def conv(x: Values, w: Values, groups: int, stride: Ints, dilation: Ints, padding: Pads) -> Values:
    patches = np.stack(list(_taps(x, 0, w.shape[2:], stride, dilation, padding)), axis=2)
    positions, depth = patches.shape[3:], math.prod(w.shape[1:])
    columns = patches.reshape(len(x), groups, depth, math.prod(positions))
    return matmul(w.reshape(groups, len(w) // groups, depth), columns).reshape(len(x), len(w), *positions)


def conv_transpose(
    x: Values, w: Values, groups: int, stride: Ints, dilation: Ints, start: Ints, extents: Ints
) -> Values:
    """Each input element adds a scaled filter to a canvas, of which `extents` from `start` are kept."""
    spatial, size, channels = x.shape[2:], w.shape[2:], w.shape[1] * groups
    axes = list(zip(spatial, size, stride, dilation, strict=True))
    kept = [slice(first, first + n) for first, n in zip(start, extents, strict=True)]
    ample = (max(n * step + k * gap, part.stop) for (n, k, step, gap), part in zip(axes, kept, strict=True))
    canvas = np.zeros((len(x), channels, *ample), np.int32 if x.itemsize == 1 else x.dtype)
    rows = x.reshape(len(x), groups, len(w) // groups, math.prod(spatial))
    for tap in np.ndindex(size):
        mixing = w[:, :, *tap].reshape(groups, len(w) // groups, w.shape[1]).swapaxes(1, 2)
        hit = (
            slice(t * gap, t * gap + n * step, step) for t, (n, _, step, gap) in zip(tap, axes, strict=True)
        )
        canvas[:, :, *hit] += matmul(mixing, rows).reshape(len(x), channels, *spatial)
    return canvas[:, :, *kept].copy()


def _lowest(x: Values) -> Any:
    return -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min


def pool(x: Values, combine: str, size: Ints, stride: Ints, dilation: Ints, padding: Pads) -> Values:
    first, *others = _taps(x, 0 if combine == "add" else _lowest(x), size, stride, dilation, padding)
    result = first.copy()
    for tap in others:
        getattr(np, combine)(result, tap, out=result)
    return result


def max_pool_indices(x: Values, size: Ints, stride: Ints, dilation: Ints, padding: Pads) -> Values:
    window, plane = (size, stride, dilation, padding), math.prod(x.shape[2:])
    places = np.arange(plane, dtype=np.int64).reshape(1, 1, *x.shape[2:])
    best, found = np.array(_lowest(x), x.dtype), np.array(plane, np.int64)
    for value, place in zip(_taps(x, 0, *window), _taps(places, plane, *window), strict=True):
        wins = (place < plane) & ((found == plane) | (value > best) | np.isnan(value))
        best, found = np.where(wins, value, best), np.where(wins, place, found)
    return found
