"""Elementwise work and reductions at awkward shapes."""

from collections.abc import Iterator
from itertools import starmap
from typing import Any

import numpy as np

from benchmarks.calls import Call, Program, compare_calls, is_within, normal, titled
from benchmarks.case import Options, Shape
from benchmarks.fusion import standardise


def unit_vectors(x: Any, xp: Any = np) -> Any:
    return x / xp.sqrt((x * x).sum(axis=1, keepdims=True))


def cases(options: Options) -> Iterator[tuple[str, Program, Shape, str]]:
    vector, points = options.shape((2**22,), (2**26,)), options.shape((2**21, 3), (2**24, 3))
    yield "var", lambda x, xp=np: x.var(), vector, "float64"
    yield "argmax", lambda x, xp=np: x.argmax(), vector, "float32"
    yield "x.T + 1", lambda x, xp=np: x.T + 1, options.shape((4096, 4096), (16384, 16384)), "float32"
    yield "exp", lambda x, xp=np: xp.exp(x), vector, "complex64"
    yield "x * conj(x + 1)", lambda x, xp=np: x * xp.conj(x + 1), vector, "complex128"
    yield "unit vectors", unit_vectors, points, "float32"
    yield "cross", lambda x, xp=np: xp.cross(x, x * x), points, "float32"
    yield "column means", lambda x, xp=np: (x + 1).mean(axis=0), points, "float64"
    yield (
        "roll",
        lambda x, xp=np: xp.roll(x, (5, 7), (0, 1)),
        options.shape((2048, 2048), (8192, 8192)),
        "float32",
    )
    for cpu, gpu in ((65536, 256), (2**20, 256)), ((4096, 4096), (16384, 16384)):
        rows, columns = options.shape(cpu, gpu)
        yield "standardise", standardise, (rows, columns), "float32"
        yield "standardise", standardise, (rows - 3, columns + 3), "float32"


def _call(name: str, program: Program, shape: Shape, dtype: str) -> Call:
    # NumPy adds a column's terms one by one, which is the larger error in float64.
    ulps = 1024 if name == "column means" else 16
    return Call(titled(name, shape, dtype), program, lambda: (normal(shape, dtype),), is_within(ulps))


def run(options: Options) -> list[bool]:
    return compare_calls(starmap(_call, cases(options)), options)
