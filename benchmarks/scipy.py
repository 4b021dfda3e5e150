"""Calls of SciPy. The peer `numpy` is SciPy itself, and `cupy` is `cupyx.scipy`."""

import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.calls import Arrays, Call, compare_calls, is_equal, is_within, normal, titled
from benchmarks.case import Options, Shape

DISC = np.hypot(*np.ogrid[-3:4, -3:4]) <= 3
_EXACT = ("median", "maximum", "binary", "grey")


@functools.cache
def _function(name: str, xp: Any) -> Callable[..., Any]:
    module, _, function = name.rpartition(".")
    return getattr(importlib.import_module(f"{'' if xp is np else 'cupyx.'}scipy.{module}"), function)


def row(
    name: str, shape: Shape, dtype: str, arguments: Callable[..., Arrays], note: str = "", **options: Any
) -> Call:
    """The arrays that `arguments(shape, dtype)` gives are passed at each call, and the options are fixed."""
    theirs = _function(name, np)

    def program(*arrays: Any, xp: Any = np) -> Any:
        if xp is np:
            return theirs(*arrays, **options)
        return _function(name, xp)(
            *arrays, **{k: xp.asarray(x) if x is DISC else x for k, x in options.items()}
        )

    is_exact = dtype == "uint8" or any(word in name for word in _EXACT)
    check = is_equal if is_exact else is_within(ulps=200)
    return Call(
        titled(f"{name} {note}".strip(), shape, dtype), program, lambda: arguments(shape, dtype), check, False
    )


def noise(shape: Shape, dtype: str) -> Arrays:
    if dtype in ("uint8", "bool"):
        return (np.random.default_rng(0).integers(0, 256 if dtype == "uint8" else 20, shape).astype(dtype),)
    return (normal(shape, dtype, 3),)


def between(*ranges: tuple[float, float]) -> Callable[..., Arrays]:
    return lambda shape, dtype: tuple(
        np.random.default_rng(k).uniform(low, high, shape).astype(dtype)
        for k, (low, high) in enumerate(ranges)
    )


def beside(*other: int) -> Callable[..., Arrays]:
    return lambda shape, dtype: (normal(shape, dtype), normal(other, dtype, seed=1))


def after(*coefficients: np.ndarray) -> Callable[..., Arrays]:
    return lambda shape, dtype: (*coefficients, normal(shape, dtype))


def warp(shape: Shape, dtype: str) -> Arrays:
    grid = np.indices(shape)
    return normal(shape, dtype), (grid + 5 * np.sin(grid[::-1] / 40)).astype(dtype)


def special(options: Options) -> Iterator[Call]:
    line = options.shape((2**20,), (2**24,))
    for name, dtype in (
        ("erf", "float32"),
        ("log_ndtr", "float64"),
        ("expit", "float32"),
        ("i0e", "float32"),
    ):
        yield row(f"special.{name}", line, dtype, noise)
    yield row("special.ndtri", line, "float64", between((0, 1)))
    for name in ("gamma", "gammaln", "digamma", "j0", "k1"):
        yield row(f"special.{name}", line, "float64", between((0.1, 20)))
    yield row("special.gammainc", line, "float64", between((0.1, 20), (0, 30)))
    yield row("special.betainc", line, "float64", between((0.1, 20), (0.1, 20), (0, 1)))
    yield row("special.logsumexp", options.shape((2048, 1000), (16384, 1000)), "float32", noise, axis=1)


def ndimage(options: Options) -> Iterator[Call]:
    image, volume = options.shape((1024, 1024), (4096, 4096)), options.shape((96,) * 3, (256,) * 3)
    for dtype in ("float32", "uint8"):
        yield row("ndimage.gaussian_filter", image, dtype, noise, "2", sigma=2)
        yield row("ndimage.median_filter", image, dtype, noise, "3", size=3)
        yield row("ndimage.median_filter", image, dtype, noise, "7", size=7)
    yield row("ndimage.median_filter", image, "float32", noise, "5", size=5)
    yield row("ndimage.gaussian_filter", image, "float64", noise, "20", sigma=20)
    yield row("ndimage.gaussian_filter", volume, "float32", noise, "1.5", sigma=1.5)
    yield row("ndimage.correlate", image, "float32", beside(7, 7), "7×7")
    yield row("ndimage.uniform_filter", image, "float32", noise, "51", size=51)
    yield row("ndimage.maximum_filter", image, "uint8", noise, "15", size=15)
    yield row("ndimage.sobel", image, "float32", noise)
    yield row("ndimage.laplace", image, "float64", noise)
    yield row("ndimage.binary_erosion", image, "bool", noise, "3 times", iterations=3, brute_force=True)
    yield row("ndimage.grey_dilation", image, "uint8", noise, "disc", footprint=DISC)
    for order in (1, 3):
        yield row("ndimage.map_coordinates", image, "float32", warp, f"order {order}", order=order)
    yield row("ndimage.shift", image, "float64", noise, shift=(2.5, -7.25))
    yield row("ndimage.zoom", image, "float32", noise, "1.5", zoom=1.5)


def signals(options: Options) -> Iterator[Call]:
    line, batch = options.shape((2**20,), (2**23,)), options.shape((256, 8192), (4096, 8192))
    image, design = options.shape((1024, 1024), (4096, 4096)), _function("signal.butter", np)
    yield row("signal.convolve", line, "float64", beside(31), "31", mode="same")
    yield row("signal.convolve2d", image, "float32", beside(5, 5), "5×5", mode="same")
    yield row("signal.fftconvolve", line, "float32", beside(4001), "4001")
    yield row("signal.fftconvolve", image, "float64", beside(63, 63), "63×63", mode="same")
    for shape in (line, batch):
        yield row("signal.lfilter", shape, "float64", after(*design(4, 0.3)))
        yield row("signal.sosfilt", shape, "float64", after(design(8, 0.3, output="sos")))
    yield row("fft.dct", options.shape((2048, 1024), (16384, 1024)), "float32", noise)
    yield row("fft.idctn", image, "float64", noise)
    yield row("fft.dctn", options.shape((16384, 8, 8), (262144, 8, 8)), "float32", noise, axes=(1, 2))


def without_cupy(options: Options) -> Iterator[Call]:
    """CuPy has no `integrate`, and its distances need another library."""
    points = options.shape((2000, 32))
    yield row("spatial.distance.cdist", points, "float64", beside(1000, points[1]))
    yield row("spatial.distance.cdist", points, "float64", beside(1000, points[1]), "cosine", metric="cosine")
    yield row("spatial.distance.pdist", (points[0], 3), "float64", noise)
    yield row("integrate.cumulative_trapezoid", options.shape((512, 4096)), "float64", noise)


def run(options: Options) -> list[bool]:
    groups = (special, ndimage, signals, *[without_cupy] * (not options.on_gpu))
    return compare_calls([call for group in groups for call in group(options)], options)
