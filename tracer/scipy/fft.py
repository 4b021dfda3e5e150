"""`scipy.fft`: NumPy's transforms under SciPy's signatures, and the cosine and sine transforms."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError
from fusecl.tracer.dispatch import IMPLEMENTATIONS, implements
from fusecl.tracer.functions.common import (
    Array,
    array_of,
    axis_tuple,
    choice,
    fresh,
    inexact,
    integers,
    one_axis,
    replaced,
    sliced,
    working,
)
from fusecl.tracer.functions.composites import make_complex
from fusecl.tracer.functions.fourier import opposite_norm

_LIMITS = "`overwrite_x` and `workers` change nothing"
_LONGEST_BY_MATRIX = 32


def _signal(x: Array) -> Array:
    x = array_of(x)
    return array_of(x, working(inexact(x.dtype)))


def _lengths_and_axes(x: Array, s: Any, axes: Any) -> tuple[Any, tuple[int, ...]]:
    lengths = None if s is None else integers(s)
    axes = axis_tuple(range(-len(lengths), 0) if lengths and axes is None else axes, x.ndim)
    if lengths is not None and len(lengths) != len(axes):
        raise ArgumentError(f"s has {len(lengths)} lengths for {len(axes)} axes")
    return lengths, axes


def _register_fourier(name: str) -> None:
    @implements(f"scipy.fft.{name}", limits=_LIMITS)
    def of_one_axis(
        x: Array,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Array:
        return getattr(np.fft, name)(_signal(x), n, axis, norm)

    def of_axes(usual: Any) -> Callable[..., Array]:
        def transform(
            x: Array,
            s: Any = None,
            axes: Any = usual,
            norm: Any = None,
            overwrite_x: bool = False,
            workers: Any = None,
        ) -> Array:
            x = _signal(x)
            return getattr(np.fft, f"{name}n")(x, *_lengths_and_axes(x, s, axes), norm)

        return transform

    implements(f"scipy.fft.{name}2", limits=_LIMITS)(of_axes((-2, -1)))
    implements(f"scipy.fft.{name}n", limits=_LIMITS)(of_axes(None))


for _name in ("fft", "ifft", "rfft", "irfft"):
    _register_fourier(_name)
for _name in ("fftfreq", "rfftfreq"):
    implements(f"scipy.fft.{_name}")(IMPLEMENTATIONS[getattr(np.fft, _name)])


def _on_axis(values: Any, x: Array, axis: int) -> Any:
    """Constants, in the precision of `x`."""
    dtype = np.result_type(x.dtype, np.complex64) if values.dtype.kind == "c" else x.dtype
    return values.astype(dtype).reshape(replaced((1,) * x.ndim, axis, -1))


def _cosines(x: Array, type: int, axis: int) -> Array:
    """The DCT without scaling, by one Fourier transform. Types 2 and 3 follow Makhoul."""
    n = int(x.shape[axis])
    half = n // 2

    def turns(counts: Any) -> Any:
        return _on_axis(np.exp(-0.5j * math.pi / n * counts), x, axis)

    if type == 1:
        return np.fft.rfft(np.concatenate([x, sliced(x, axis, -2, 0, -1)], axis), axis=axis).real
    if type == 2:
        folded = np.concatenate(
            [sliced(x, axis, 0, None, 2), np.flip(sliced(x, axis, 1, None, 2), axis)], axis
        )
        spectrum = np.fft.rfft(folded, axis=axis) * (2 * turns(np.arange(half + 1)))
        return np.concatenate([spectrum.real, -np.flip(sliced(spectrum.imag, axis, 1, n - half), axis)], axis)
    if type == 3:
        mirrored = np.concatenate(
            [np.zeros_like(sliced(x, axis, 0, 1)), np.flip(sliced(x, axis, n - half), axis)], axis
        )
        spectrum = make_complex(sliced(x, axis, 0, half + 1), -mirrored) * turns(-np.arange(half + 1))
        folded = np.fft.irfft(spectrum, n, axis, "forward")
        return _interleaved(
            sliced(folded, axis, 0, n - half), np.flip(sliced(folded, axis, n - half), axis), axis
        )
    if n % 2:
        spectrum = sliced(np.fft.fft(x * turns(np.arange(n)), 2 * n, axis), axis, 0, n)
        return (spectrum * (2 * turns(np.arange(n) + 0.5))).real
    pairs = make_complex(sliced(x, axis, 0, None, 2), sliced(x, axis, -1, None, -2))
    spectrum = np.fft.fft(pairs * turns(2 * np.arange(half) + 0.5), axis=axis) * (
        2 * turns(2 * np.arange(half))
    )
    return _interleaved(spectrum.real, -np.flip(spectrum.imag, axis), axis)


def _interleaved(even: Array, odd: Array, axis: int) -> Array:
    result = np.empty_like(even, shape=replaced(even.shape, axis, even.shape[axis] + odd.shape[axis]))
    sliced(result, axis, 0, None, 2)[...] = even
    sliced(result, axis, 1, None, 2)[...] = odd
    return result


def _sines(x: Array, type: int, axis: int) -> Array:
    """The DST without scaling."""
    n = int(x.shape[axis])
    if type == 1:
        zero = np.zeros_like(sliced(x, axis, 0, 1))
        odd = np.concatenate([zero, x, zero, -np.flip(x, axis)], axis)
        return -sliced(np.fft.rfft(odd, axis=axis).imag, axis, 1, n + 1)
    signs = _on_axis((-1.0) ** np.arange(n), x, axis)
    return (
        np.flip(_cosines(x * signs, 2, axis), axis)
        if type == 2
        else _cosines(np.flip(x, axis), type, axis) * signs
    )


def _lone_ends(is_sine: bool, type: int, n: int) -> tuple[list[int], list[int]]:
    """The elements of the operand, and of the result, that have no mirror image in the periodic extension."""
    ends = ([] if is_sine else [0, n - 1]) if type == 1 else [n - 1] if is_sine else [0]
    return ends if type in (1, 3) else [], ends if type in (1, 2) else []


def _period(is_sine: bool, type: int, n: int) -> int:
    return 2 * n if type != 1 else 2 * (n + 1) if is_sine else 2 * (n - 1)


def _matrix(is_sine: bool, type: int, n: int) -> Any:
    """The transform without scaling, with a row for each element of the operand."""
    rows, columns = (np.arange(n) + (0.5 if type in (own, 4) else is_sine) for own in (2, 3))
    matrix = 2 * (np.sin if is_sine else np.cos)(
        2 * math.pi / _period(is_sine, type, n) * np.outer(rows, columns)
    )
    matrix[_lone_ends(is_sine, type, n)[0]] /= 2
    return matrix


def _real_transform(
    x: Array, is_sine: bool, type: int, n: Any, axis: int, norm: Any, orthogonalize: Any
) -> Array:
    if x.dtype.kind == "c":
        parts = (
            _real_transform(part, is_sine, type, n, axis, norm, orthogonalize) for part in (x.real, x.imag)
        )
        return make_complex(*parts)
    n = int(x.shape[axis] if n is None else n)
    if n < 1 or (period := _period(is_sine, type, n)) < 1:
        raise ArgumentError(f"invalid number of data points ({n}) for a transform of type {type}")
    x = sliced(x, axis, 0, n)
    x = np.pad(x, replaced([(0, 0)] * x.ndim, axis, (0, n - x.shape[axis])))
    before, after = np.ones(n), np.full(n, {"ortho": period**-0.5, "forward": 1 / period}.get(norm, 1.0))
    if norm == "ortho" if orthogonalize is None else orthogonalize:
        of_operand, of_result = _lone_ends(is_sine, type, n)
        before[of_operand] *= math.sqrt(2)
        after[of_result] /= math.sqrt(2)
    if n <= _LONGEST_BY_MATRIX:
        matrix = (before[:, None] * _matrix(is_sine, type, n) * after).astype(x.dtype)
        return np.moveaxis(np.moveaxis(x, axis, -1) @ matrix, -1, axis)

    def scaled(x: Array, factors: Any) -> Array:
        return x * (_on_axis(factors, x, axis) if np.ptp(factors) else float(factors[0]))

    return scaled((_sines if is_sine else _cosines)(scaled(x, before), type, axis), after)


def _register_real(name: str) -> None:
    def along(x: Array, type: int, n: Any, axis: int, norm: Any, orthogonalize: Any) -> Array:
        choice("type", type, (1, 2, 3, 4))
        choice("norm", norm, (None, "backward", "ortho", "forward"))
        if name.startswith("i"):
            type, norm = {2: 3, 3: 2}.get(type, type), opposite_norm(norm)
        return _real_transform(x, name.endswith("dst"), type, n, axis, norm, orthogonalize)

    @implements(f"scipy.fft.{name}", limits=_LIMITS)
    def of_one_axis(
        x: Array,
        type: int = 2,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Array:
        x = _signal(x)
        return fresh(along(x, type, n, one_axis(axis, x.ndim), norm, orthogonalize))

    @implements(f"scipy.fft.{name}n", limits=_LIMITS)
    def of_axes(
        x: Array,
        type: int = 2,
        s: Any = None,
        axes: Any = None,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Array:
        x = _signal(x)
        lengths, axes = _lengths_and_axes(x, s, axes)
        for n, axis in zip(lengths or [-1] * len(axes), axes, strict=True):
            x = along(x, type, None if n == -1 else n, axis, norm, orthogonalize)
        return fresh(x)


for _name in ("dct", "idct", "dst", "idst"):
    _register_real(_name)
