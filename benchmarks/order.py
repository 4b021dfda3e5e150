"""Sorting, selection and compaction, beside NumPy on a CPU and CuPy on a GPU."""

import math
from collections.abc import Iterator

import numpy as np

from benchmarks.calls import Arrays, Call, Program, compare_calls, is_equal, normal, titled
from benchmarks.case import Options, Shape

PROGRAMS: dict[str, Program] = {
    "sort": lambda x, xp=np: xp.sort(x),
    "argsort": lambda x, xp=np: xp.argsort(x),
    "ten least": lambda x, xp=np: xp.sort(xp.partition(x, 9)[..., :10]),
    "partition": lambda x, xp=np: xp.partition(x, x.shape[-1] // 2)[..., x.shape[-1] // 2],
    "median": lambda x, xp=np: xp.median(x, -1),
    "mask, half": lambda x, xp=np: x[x > 0],
    "mask, few": lambda x, xp=np: x[x > 2 * x.size],
    "nonzero": lambda x, xp=np: xp.nonzero(x > 0)[-1],
    "unique": lambda x, xp=np: xp.unique(x),
}


def inputs(options: Options) -> Iterator[tuple[Shape, str]]:
    for dtype in ("float32", "float64", "int32"):
        yield options.shape((2**22,), (2**24,)), dtype
    for shapes in ((2**17,), (2**19,)), ((2**20,), (2**22,)), ((40, 10**5), (160, 10**5)):
        yield options.shape(*shapes), "float32"
    for length in 1000, 16:
        yield options.shape((2**22 // length, length), (2**24 // length, length)), "float32"


def _is_stable_order(_: Program, arguments: Arrays, results: Arrays) -> bool:
    return np.array_equal(results[0], np.argsort(arguments[0], kind="stable"))


def _call(name: str, shape: Shape, dtype: str) -> Call:
    return Call(
        titled(name, shape, dtype),
        PROGRAMS[name],
        lambda: (normal(shape, dtype, scale=math.prod(shape)),),
        _is_stable_order if name == "argsort" else is_equal,
        in_jax=False,
    )


def run(options: Options) -> list[bool]:
    return compare_calls((_call(name, *x) for x in inputs(options) for name in PROGRAMS), options)
