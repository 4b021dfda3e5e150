"""Discrete Fourier transforms: a long one is split into short ones, and a short one is a matrix product."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError, DTypeError
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    Array,
    axis_tuple,
    choice,
    deliver,
    fresh,
    inexact,
    integer,
    one_axis,
)

LONGEST_DIRECT = 32
LONGEST_DIRECT_PRIME = 256


def _roots(rows: int, columns: int, n: int, sign: int, dtype: Any) -> Any:
    turns = np.multiply.outer(np.arange(rows), np.arange(columns)) % n
    quarters, rest = np.divmod(4 * turns, n)
    # Taking out whole quarter turns makes the roots on the axes exact.
    return (
        np.array([1, sign * 1j, -1, -sign * 1j])[quarters] * np.exp(sign * 0.5j * np.pi * rest / n)
    ).astype(dtype)


def _resized(x: Array, n: int) -> Array:
    return np.pad(x[..., :n], [(0, 0)] * (x.ndim - 1) + [(0, max(n - x.shape[-1], 0))])


def _as_convolution(x: Array, sign: int) -> Array:
    """Bluestein's algorithm, for a length with no useful factor."""
    n = x.shape[-1]
    padded = 1 << (2 * n - 2).bit_length()
    chirp = np.exp(sign * 1j * np.pi * (np.arange(n) ** 2 % (2 * n)) / n)
    kernel = np.fft.fft(np.concatenate([chirp, np.zeros(padded - 2 * n + 1), chirp[:0:-1]]).conj()) / padded
    spectrum = _transform(_resized(x * chirp.astype(x.dtype), padded), -1) * kernel.astype(x.dtype)
    return _transform(spectrum, 1)[..., :n] * chirp.astype(x.dtype)


def _transform(x: Array, sign: int) -> Array:
    """The unscaled transform of the last axis."""
    *batch, n = x.shape
    short = max(k for k in range(1, math.isqrt(n) + 1) if n % k == 0)
    if n <= (LONGEST_DIRECT if short > 1 else LONGEST_DIRECT_PRIME):
        return x @ _roots(n, n, n, sign, x.dtype)
    if short == 1:
        return _as_convolution(x, sign)
    inner = _transform(np.matrix_transpose(np.reshape(x, (*batch, short, n // short))), sign)
    outer = _transform(np.matrix_transpose(inner * _roots(n // short, short, n, sign, x.dtype)), sign)
    return np.reshape(np.matrix_transpose(outer), x.shape)


def _complete(half: Array, n: int) -> Array:
    """The whole spectrum of `n` real values."""
    half = _resized(half, n // 2 + 1)
    return np.concatenate([half, np.conjugate(np.flip(half[..., 1 : (n + 1) // 2], -1))], -1)


def _register_one_axis(function: Any, sign: int, is_real: bool) -> None:
    @implements(function)
    def transform(a: Array, n: Any = None, axis: int = -1, norm: Any = None, out: Any = None) -> Array:
        choice("norm", norm, (None, "backward", "ortho", "forward"))
        from_half, to_half = is_real and sign > 0, is_real and sign < 0
        if to_half and a.dtype.kind == "c":
            raise DTypeError("np.fft.rfft takes real values. Use np.fft.fft")
        axis, dtype = one_axis(axis, a.ndim), np.result_type(inexact(a.dtype), np.complex64)
        x = np.moveaxis(fresh(a, dtype), axis, -1)
        n = integer(n) if n is not None else 2 * (x.shape[-1] - 1) if from_half else x.shape[-1]
        if n < 1:
            raise ArgumentError(f"Invalid number of FFT data points ({n}) specified")
        x = _transform(_complete(x, n) if from_half else _resized(x, n), sign)
        x = (
            fresh(x.real, np.finfo(inexact(a.dtype)).dtype)
            if from_half
            else x[..., : n // 2 + 1 if to_half else n]
        )
        if norm == "ortho" or (norm == "forward") == (sign < 0):
            x = x * (n**-0.5 if norm == "ortho" else 1 / n)
        return deliver(np.moveaxis(x, -1, axis), out, "same_kind")


def _register_several_axes(
    function: Any, usual_axes: Any, last: Callable[..., Array], others: Callable[..., Array]
) -> None:
    @implements(function)
    def transform(
        a: Array, s: Any = None, axes: Any = usual_axes, norm: Any = None, out: Any = None
    ) -> Array:
        axes = range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes
        if s is not None and len(s) != len(axes):
            raise ArgumentError("Shape and axes have different lengths")
        lengths = [None] * len(axes) if s is None else s
        steps = [(others, a.shape[k] if n == -1 else n, k) for n, k in zip(lengths, axes, strict=True)]
        steps[-1:] = [(last, *step[1:]) for step in steps[-1:]]
        for along_one_axis, n, axis in steps if last is np.fft.irfft else reversed(steps):
            a = along_one_axis(a, n, axis, norm)
        return deliver(a, out, "same_kind")


def _register_shift(function: Any, direction: int) -> None:
    @implements(function)
    def shift(x: Array, axes: Any = None) -> Array:
        axes = axis_tuple(axes, x.ndim)
        return np.roll(x, [direction * (x.shape[k] // 2) for k in axes], axes)


for _name, _sign, _others in (
    ("fft", -1, np.fft.fft),
    ("rfft", -1, np.fft.fft),
    ("ifft", 1, np.fft.ifft),
    ("irfft", 1, np.fft.ifft),
):
    _register_one_axis(getattr(np.fft, _name), _sign, is_real="r" in _name)
    _register_several_axes(getattr(np.fft, f"{_name}2"), (-2, -1), getattr(np.fft, _name), _others)
    _register_several_axes(getattr(np.fft, f"{_name}n"), None, getattr(np.fft, _name), _others)
_register_shift(np.fft.fftshift, 1)
_register_shift(np.fft.ifftshift, -1)
