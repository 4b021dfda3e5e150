"""Fourier transforms, beside NumPy and JAX on a CPU, and CuPy and JAX on a GPU."""

from collections.abc import Iterator
from itertools import starmap
from typing import Any

import numpy as np

from benchmarks.calls import Call, Program, compare_calls, is_within, normal, titled
from benchmarks.case import Options, Shape


def forward(x: Any, xp: Any = np) -> Any:
    return xp.fft.fft(x)


def every_axis(x: Any, xp: Any = np) -> Any:
    return xp.fft.fftn(x)


def half_spectrum(x: Any, xp: Any = np) -> Any:
    return xp.fft.rfft(x)


def power_spectrum(x: Any, xp: Any = np) -> Any:
    spectrum = xp.fft.rfft(x * xp.hanning(x.shape[-1]).astype(x.dtype))
    return spectrum.real**2 + spectrum.imag**2


def filtered_image(x: Any, xp: Any = np) -> Any:
    rows, columns = xp.fft.fftfreq(x.shape[0]), xp.fft.rfftfreq(x.shape[1])
    gain = 1 / (1 + 100 * (rows.astype(x.dtype)[:, None] ** 2 + columns.astype(x.dtype) ** 2))
    return xp.fft.irfft2(xp.fft.rfft2(x) * gain, x.shape)


def autocorrelation(x: Any, xp: Any = np) -> Any:
    spectrum = xp.fft.rfft(x, 2 * x.shape[-1])
    return xp.fft.irfft(spectrum * spectrum.conj())


def cases(options: Options) -> Iterator[tuple[str, Program, Shape, str]]:
    for dtype in ("complex64", "complex128"):
        yield "fft", forward, options.shape((2**20,), (2**23,)), dtype
    for length in (64, 1000, 4096, 1009):
        yield "fft", forward, options.shape((2**21 // length, length), (2**24 // length, length)), "complex64"
    yield "fftn", every_axis, options.shape((1080, 1920), (2160, 3840)), "complex64"
    yield "fftn", every_axis, options.shape((96, 96, 96), (192, 192, 192)), "complex128"
    yield "rfft", half_spectrum, options.shape((10**6,), (10**7,)), "float64"
    yield "power spectrum", power_spectrum, options.shape((8192, 512), (65536, 512)), "float32"
    yield "filtered image", filtered_image, options.shape((1024, 1024), (4096, 4096)), "float32"
    yield "autocorrelation", autocorrelation, options.shape((64, 16000), (512, 16000)), "float32"


def _call(name: str, program: Program, shape: Shape, dtype: str) -> Call:
    return Call(titled(name, shape, dtype), program, lambda: (normal(shape, dtype),), is_within(ulps=8))


def run(options: Options) -> list[bool]:
    return compare_calls(starmap(_call, cases(options)), options)
