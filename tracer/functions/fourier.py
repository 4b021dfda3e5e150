"""Discrete Fourier transforms. Those of several axes take one axis at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, DTypeError
from fusecl.ir.primitives.fourier import Domain
from fusecl.tracer.arrays.array import as_node
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import Array, axis_tuple, choice, deliver, inexact, integer, one_axis


def _register_one_axis(function: Any, sign: int, is_real: bool) -> None:
    domain = Domain.COMPLEX if not is_real else Domain.TO_HALF if sign < 0 else Domain.FROM_HALF

    @implements(function)
    def transform(a: Array, n: Any = None, axis: int = -1, norm: Any = None, out: Any = None) -> Array:
        choice("norm", norm, (None, "backward", "ortho", "forward"))
        if domain is Domain.TO_HALF and a.dtype.kind == "c":
            raise DTypeError("np.fft.rfft takes real values. Use np.fft.fft")
        axis, dtype = one_axis(axis, a.ndim), np.result_type(inexact(a.dtype), np.complex64)
        x = as_node(a, np.finfo(dtype).dtype if domain is Domain.TO_HALF else dtype)
        given = int(x.shape[axis])
        n = int(integer(n)) if n is not None else 2 * (given - 1) if domain is Domain.FROM_HALF else given
        if n < 1:
            raise ArgumentError(f"Invalid number of FFT data points ({n}) specified")
        taken = n // 2 + 1 if domain is Domain.FROM_HALF else max(1, min(given, n))
        x = build.slice_axis(x, axis, 0, min(given, taken))
        if given < taken:
            x = build.pad(x, [(0, (taken - given) * (k == axis)) for k in range(x.ndim)], 0)
        scale = n**-0.5 if norm == "ortho" else 1 / n if (norm == "forward") == (sign < 0) else 1
        x = build.make("fft", x, axis=axis, length=n, sign=sign, domain=domain, scale=scale)
        x = build.cast(x, np.finfo(inexact(a.dtype)).dtype) if domain is Domain.FROM_HALF else x
        return deliver(x, out, "same_kind")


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
