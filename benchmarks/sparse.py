"""Sparse products. The peer `numpy` is SciPy, and `cupy` is `cupyx.scipy.sparse`."""

import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.calls import Arrays, Call, compare_calls, is_within, normal
from benchmarks.case import Options


@functools.cache
def _module(xp: Any) -> Any:
    return importlib.import_module("scipy.sparse" if xp is np else "cupyx.scipy.sparse")


def laplacian(side: int) -> Any:
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sparse.kronsum(line, line, "csr")


def scattered(side: int, per_row: int = 30) -> Any:
    n = side * side
    return sparse.random_array((n, n), density=min(per_row / n, 0.5), format="csr", rng=0)


def _passed(name: str, make: Callable[[], Any], format: str, shape: tuple[int, ...]) -> Call:
    """Every contender puts the matrix together from its arrays, and makes its own checks."""

    def arguments() -> Arrays:
        a = make().asformat(format)
        return a.data, *(a.coords if format == "coo" else (a.indices, a.indptr)), normal(shape, "float64")

    def program(data: Any, first: Any, second: Any, x: Any, xp: Any = np) -> Any:
        arrays = (data, (first, second)) if format == "coo" else (data, first, second)
        return getattr(_module(xp), f"{format}_matrix")(arrays, shape=shape[:1] * 2) @ x

    return Call(f"{name}, {format}", program, arguments, is_within(ulps=20), in_jax=False)


def _captured(name: str, make: Callable[[], Any], shape: tuple[int, ...]) -> Call:
    matrix = functools.cache(lambda xp: _module(xp).csr_matrix(make()))

    def program(x: Any, xp: Any = np) -> Any:
        return matrix(xp) @ x

    return Call(f"{name}, constant", program, lambda: (normal(shape, "float64"),), is_within(20), False)


def calls(options: Options) -> Iterator[Call]:
    (side,) = options.shape((512,), (1024,))
    for maker in (laplacian, scattered):
        make = functools.cache(functools.partial(maker, side))
        for kind, shape in (("vector", (side**2,)), ("16 columns", (side**2, 16))):
            name = f"{maker.__name__} of {side**2} rows by {kind}"
            yield _captured(name, make, shape)
            yield from (_passed(name, make, format, shape) for format in ("csr", "csc", "coo"))


def run(options: Options) -> list[bool]:
    return compare_calls(calls(options), options)
