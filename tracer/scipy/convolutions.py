"""The convolutions and correlations of `scipy.signal`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError, DTypeError, ShapeError
from fusecl.ir.sizes import is_one, typical
from fusecl.tracer.control_flow import cond
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    Array,
    array_of,
    axis_tuple,
    choice,
    deliver,
    sliced,
    working,
)
from fusecl.tracer.scipy.windows import Windows, table_of

_MODES = ("full", "same", "valid")
_BOUNDARIES = {"fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap"}
_BOUNDARIES |= {"symm": "symmetric", "symmetric": "symmetric"}
_TAPS_LIKE_A_TRANSFORM = 128
"""Three Fourier transforms cost about as much for each of their elements as this many taps."""
_LARGEST_EXACT = 2.0**44
"""If the product of two norms is less, the transforms of integers err by far less than 1/2."""


def _operands(in1: Array, in2: Array, mode: str) -> tuple[Array, Array]:
    choice("mode", mode, _MODES)
    a, b = table_of(in1), table_of(in2)
    if a.ndim != b.ndim:
        raise ShapeError(
            f"in1 and in2 must have the same number of axes, but have shapes {a.shape} and {b.shape}"
        )
    return a, b


def _must_swap(a: Array, b: Array, mode: str, axes: Sequence[int]) -> bool:
    if mode != "valid" or all(a.shape[k] >= b.shape[k] for k in axes):
        return False
    if not all(a.shape[k] <= b.shape[k] for k in axes):
        raise ShapeError(
            f"in 'valid' mode one of {a.shape} and {b.shape} must be at least as large in every axis"
        )
    return True


def _part(n: int, taps: int, mode: str, leans_right: bool = False) -> tuple[int, int]:
    """The start and the length of what a mode keeps of the full convolution."""
    if mode == "same":
        return (taps - 1 + leans_right) // 2, n
    return (0, n + taps - 1) if mode == "full" else (taps - 1, n - taps + 1)


def direct(
    a: Array, b: Array, parts: Sequence[tuple[int, int]], mode: str = "constant", **fill: Any
) -> Array:
    """Those parts of the full convolution, with the border of `a` as `np.pad` makes it."""
    dtype = np.result_type(a.dtype, b.dtype)
    widths = [
        (taps - 1 - start, start + length - n)
        for (start, length), n, taps in zip(parts, a.shape, b.shape, strict=True)
    ]
    # A part may also begin or end inside `a`.
    padded = np.pad(array_of(a, dtype), [(max(x, 0), max(y, 0)) for x, y in widths], mode, **fill)  # type: ignore[call-overload]
    for axis, ((before, _), (_, length), taps) in enumerate(zip(widths, parts, b.shape, strict=True)):
        padded = sliced(padded, axis, max(-before, 0), max(-before, 0) + length + taps - 1)
    return array_of(Windows(padded, b.shape).weighted_sum(np.flip(b).astype(working(dtype))), dtype)


def _fast_length(n: int) -> int:
    """The least even length from `n` on whose prime factors are small."""
    return min(odd << max(1, (-(-n // odd) - 1).bit_length()) for odd in (1, 3, 5, 9, 15, 25, 45))


def _by_transforms(a: Array, b: Array, mode: str, axes: Sequence[int]) -> Array:
    shape, axes = a.shape, [k for k in axes if not (is_one(a.shape[k]) or is_one(b.shape[k]))]
    if not all(
        n == m or 1 in (n, m) for k, (n, m) in enumerate(zip(a.shape, b.shape, strict=True)) if k not in axes
    ):
        raise ShapeError(
            f"in1 and in2 have shapes {a.shape} and {b.shape}, which do not broadcast beside the axes"
        )
    a, b = map(array_of, (b, a) if _must_swap(a, b, mode, axes) else (a, b))
    parts = {k: _part(a.shape[k], b.shape[k], mode) for k in axes}
    if axes:
        # What wraps around may fall on the elements that are dropped.
        lengths = [
            _fast_length(int(max(a.shape[k] + b.shape[k] - 1 - parts[k][0], sum(parts[k])))) for k in axes
        ]
        is_real = "c" not in (a.dtype.kind, b.dtype.kind)
        forward, inverse = (np.fft.rfftn, np.fft.irfftn) if is_real else (np.fft.fftn, np.fft.ifftn)
        result = inverse(forward(a, lengths, axes) * forward(b, lengths, axes), lengths, axes)
    else:
        result = a * b
    for k, n in enumerate(result.shape):
        start, length = parts.get(k) or (((n - shape[k]) // 2, shape[k]) if mode == "same" else (0, n))
        result = sliced(result, k, start, start + length)
    return result


@implements("scipy.signal.fftconvolve", "scipy.signal.oaconvolve")
def fftconvolve(in1: Array, in2: Array, mode: str = "full", axes: Any = None) -> Array:
    a, b = _operands(in1, in2, mode)
    if not a.size or not b.size:
        return array_of(np.zeros(0))
    if not (chosen := axis_tuple(axes, a.ndim)) and a.ndim:
        raise ArgumentError("axes must not be empty")
    return deliver(_by_transforms(a, b, mode, chosen))


_LIMITS = "`auto` chooses by costs of its own, so NaN may spread otherwise. Integers stay exact"


@implements("scipy.signal.convolve", limits=_LIMITS)
def convolve(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    a, b = _operands(in1, in2, mode)
    choice("method", method, ("auto", "direct", "fft"))
    if not a.size or not b.size:
        raise ShapeError(f"in1 and in2 must not be empty, but have shapes {a.shape} and {b.shape}")
    if not a.ndim:
        return deliver(a * b)
    dtype, axes = np.result_type(a.dtype, b.dtype), range(a.ndim)
    a, b = (b, a) if _must_swap(a, b, mode, axes) else (a, b)
    parts = [_part(n, taps, mode) for n, taps in zip(a.shape, b.shape, strict=True)]
    sizes = [typical(x.size) for x in (a, b)]

    def by_sums() -> Array:
        return direct(a, b, parts) if sizes[0] >= sizes[1] else direct(b, a, parts)

    def by_transforms() -> Array:
        if dtype.kind in "fc":
            return array_of(_by_transforms(a, b, mode, axes), dtype)
        return np.rint(_by_transforms(a, b, mode, axes)).astype(np.int64).astype(dtype)

    full = math.prod(typical(n + taps) for n, taps in zip(a.shape, b.shape, strict=True))
    is_long = math.prod(typical(length) for _, length in parts) * min(sizes) > _TAPS_LIKE_A_TRANSFORM * full
    if method == "auto" and is_long and dtype.kind in "biu":
        norms = [np.linalg.norm(x.astype(np.float32).ravel()) for x in (a, b)]
        return deliver(cond(norms[0] * norms[1] < _LARGEST_EXACT, by_transforms, by_sums))
    return deliver(by_transforms() if method == "fft" or (method == "auto" and is_long) else by_sums())


@implements("scipy.signal.correlate", limits=_LIMITS)
def correlate(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    return convolve(in1, np.flip(table_of(in2)).conj(), mode, method)


def _register_planar(name: str, correlates: bool) -> None:
    @implements(f"scipy.signal.{name}")
    def planar(
        in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
    ) -> Array:
        a, b = _operands(in1, in2, mode)
        choice("boundary", boundary, _BOUNDARIES)
        if a.ndim != 2 or not a.size or not b.size:
            raise ShapeError(f"{name} takes two matrices with elements, not shapes {a.shape} and {b.shape}")
        if np.iscomplexobj(fillvalue) and "c" not in (a.dtype.kind, b.dtype.kind):
            raise DTypeError("fillvalue cannot be complex if both operands are real")
        b = np.flip(b).conj() if correlates else b
        if _must_swap(a, b, mode, (0, 1)):
            # SciPy then conjugates the other operand.
            a, b = (b.conj(), a.conj()) if correlates else (b, a)
        parts = [_part(n, taps, mode, correlates) for n, taps in zip(a.shape, b.shape, strict=True)]
        fill = {"constant_values": fillvalue} if _BOUNDARIES[boundary] == "constant" else {}
        return deliver(direct(a, b, parts, _BOUNDARIES[boundary], **fill))


_register_planar("convolve2d", correlates=False)
_register_planar("correlate2d", correlates=True)
