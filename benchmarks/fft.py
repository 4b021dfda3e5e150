"""Fourier transforms, beside NumPy and JAX on a CPU, and CuPy and JAX on a GPU."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import fusecl
from benchmarks.case import Options, Shape
from benchmarks.clock import median_seconds

Program = Callable[..., Any]
_TOLERANCE_IN_ULPS = 8
"""Of the error's norm, relative to the result's."""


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


def _peer_call(program: Program, x: np.ndarray, peer: str, options: Options) -> Callable[[], object]:
    if peer == "numpy":
        return lambda: program(x)
    if peer == "cupy":
        import cupy

        resident = cupy.asarray(x)
        return lambda: (program(resident, cupy), cupy.cuda.Device().synchronize())
    import jax

    def call() -> object:
        with jax.enable_x64():
            return compiled(placed).block_until_ready()

    with jax.enable_x64():
        placed = jax.device_put(x, jax.devices("gpu" if options.on_gpu else "cpu")[0])
    compiled = jax.jit(partial(program, xp=jax.numpy))
    return call


def _compare(program: Program, x: np.ndarray, options: Options) -> bool:
    resident, compiled, start = fusecl.to_device(x), fusecl.compile(program), time.perf_counter()
    result = compiled(resident).block_until_ready()
    first, expected = time.perf_counter() - start, program(x.astype(np.result_type(x, np.float64)))
    error = np.linalg.norm(result.numpy() - expected) / np.linalg.norm(expected)
    if not error <= _TOLERANCE_IN_ULPS * np.finfo(x.dtype).eps:
        print(f"WRONG by {error:.1e}")
        return False
    ours = median_seconds(lambda: compiled(resident).block_until_ready(), options.tiny)
    print(f"first {first:4.1f} s   fusecl {ours * 1e3:8.3f} ms", end="")
    for peer in "cupy" if options.on_gpu else "numpy", "jax":
        try:
            if options.peers is None or peer in options.peers:
                theirs = median_seconds(_peer_call(program, x, peer, options), options.tiny)
                print(f"   {peer} {theirs * 1e3:8.3f} ms {theirs / ours:5.2f}×", end="")
        except ModuleNotFoundError as missing:
            print(f"   absent: {missing.name} is not installed", end="")
    print(flush=True)
    return True


def run(options: Options) -> list[bool]:
    outcomes = []
    for name, program, shape, dtype in cases(options):
        if options.wants(label := f"{name}, {dtype} {'×'.join(map(str, shape))}"):
            print(f"  {label:38}", end="")
            re, im = np.random.default_rng(0).normal(size=(2, *shape))
            x = re + 1j * im if np.dtype(dtype).kind == "c" else re
            outcomes.append(_compare(program, x.astype(dtype), options))
    return outcomes
