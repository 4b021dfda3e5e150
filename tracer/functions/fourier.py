"""Discrete Fourier transforms. Those of several axes take one axis at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, DTypeError
from fusecl.ir.graph import Node
from fusecl.ir.primitives.fourier import Domain
from fusecl.ir.sizes import are_same, as_plain, greatest, is_counted, is_zero, least, on_device
from fusecl.tracer.arrays.array import as_node, is_traced, wrap
from fusecl.tracer.arrays.integers import DivisionByZeroError
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    Array,
    axis_tuple,
    choice,
    deliver,
    fresh,
    gather_axis,
    inexact,
    integer,
    one_axis,
    positions,
    replaced,
    require_at_least,
)
from fusecl.tracer.functions.creation import checked_shape


def _unless_counted(n: int) -> int:
    """A transform of a fixed length is several times cheaper, so a run-time size is taken at its value."""
    return n if is_counted(n) else int(n)


def _whole_spectrum(half: Node, axis: int, n: int) -> Node:
    k = positions(replaced(half.shape, axis, n), axis)
    z = wrap(gather_axis(half, axis, as_node(np.minimum(k, n - k))))
    imag = np.where((k == 0) | (2 * k == n), 0, np.where(2 * k > n, -z.imag, z.imag))
    return build.make("complex", as_node(z.real), as_node(imag))


def _of_counted_length(x: Node, axis: int, n: int, sign: int, domain: Domain, power: float) -> Node:
    """Divided by `n ** power`. A length that the data decide has only the complex, unscaled transform."""
    real = np.finfo(x.dtype).dtype
    z = _whole_spectrum(x, axis, n) if domain is Domain.FROM_HALF else x
    z = build.cast(z, np.result_type(real, np.complex64))
    z = build.make("fft", z, axis=axis, length=n, sign=sign, domain=Domain.COMPLEX, scale=1)
    if domain is not Domain.COMPLEX:
        z = build.make("real", z) if domain is Domain.FROM_HALF else build.slice_axis(z, axis, 0, n // 2 + 1)
    return as_node(wrap(z) * fresh(on_device(n), real) ** -power) if power else z


def _register_one_axis(function: Any, sign: int, is_real: bool) -> None:
    domain = Domain.COMPLEX if not is_real else Domain.TO_HALF if sign < 0 else Domain.FROM_HALF

    @implements(function)
    def transform(a: Array, n: Any = None, axis: int = -1, norm: Any = None, out: Any = None) -> Array:
        choice("norm", norm, (None, "backward", "ortho", "forward"))
        if domain is Domain.TO_HALF and a.dtype.kind == "c":
            raise DTypeError("np.fft.rfft takes real values. Use np.fft.fft")
        axis, dtype = one_axis(axis, a.ndim), np.result_type(inexact(a.dtype), np.complex64)
        x = as_node(a, np.finfo(dtype).dtype if domain is Domain.TO_HALF else dtype)
        given = _unless_counted(x.shape[axis])
        usual = 2 * (given - 1) if domain is Domain.FROM_HALF else given
        n = usual if n is None else _unless_counted(integer(n))
        require_at_least(n, 1, f"Invalid number of FFT data points ({n}) specified", ArgumentError)
        n = greatest(n, 0)
        taken = n // 2 + 1 if domain is Domain.FROM_HALF else 1 if is_zero(given) else least(given, n)
        x = build.slice_axis(x, axis, 0, kept := least(given, taken))
        if not are_same([kept], [taken]):
            x = build.pad(x, replaced([(0, 0)] * x.ndim, axis, (0, taken - kept)), 0)
        power = 0.5 if norm == "ortho" else 1 if (norm == "forward") == (sign < 0) else 0
        if is_counted(n):
            x = _of_counted_length(x, axis, n, sign, domain, power)
        else:
            scale = 1 / n if power == 1 else n**-power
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
        steps = [
            (others, a.shape[k] if not is_counted(n) and n == -1 else n, k)
            for n, k in zip(lengths, axes, strict=True)
        ]
        steps[-1:] = [(last, *step[1:]) for step in steps[-1:]]
        for along_one_axis, n, axis in steps if last is np.fft.irfft else reversed(steps):
            a = along_one_axis(a, n, axis, norm)
        return deliver(a, out, "same_kind")


@implements(np.fft.hfft)
def hfft(a: Array, n: int | None = None, axis: int = -1, norm: Any = None, out: Any = None) -> Array:
    return np.fft.irfft(np.conjugate(a), n, axis, opposite_norm(norm), out)


@implements(np.fft.ihfft)
def ihfft(a: Array, n: int | None = None, axis: int = -1, norm: Any = None, out: Any = None) -> Array:
    return deliver(as_node(np.conjugate(np.fft.rfft(a, n, axis, opposite_norm(norm)))), out, "same_kind")


def opposite_norm(norm: Any) -> Any:
    """The one that scales the transform in the other direction alike."""
    return {None: "forward", "backward": "forward", "forward": "backward"}.get(norm, norm)


def _register_frequencies(function: Any, is_half: bool) -> None:
    @implements(function)
    def frequencies(n: Any, d: Array = 1.0, device: Any = None) -> Array:
        choice("device", device, ("cpu", None))
        if not is_counted(n := _unless_counted(integer(n))) and not is_traced(d):
            return function(n, as_plain(d))
        require_at_least(n, 1, "a signal of no elements has no frequencies", DivisionByZeroError)
        k = positions(checked_shape(n // 2 + 1 if is_half else n), 0)
        return (k if is_half else np.where(2 * k < n, k, k - n)) * (1.0 / (on_device(n) * d))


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
_register_frequencies(np.fft.fftfreq, is_half=False)
_register_frequencies(np.fft.rfftfreq, is_half=True)
_register_shift(np.fft.fftshift, 1)
_register_shift(np.fft.ifftshift, -1)
