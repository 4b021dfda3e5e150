"""Writes by index, histograms and running totals."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.calls import Arrays, Call, Program, compare_calls, is_within, normal, titled
from benchmarks.case import Options, Shape

_BINS = 256


def assigned(base: Any, index: Any, values: Any, xp: Any = np) -> Any:
    result = base.copy()
    result[index] = values
    return result


def merged(name: str, base: Any, index: Any, values: Any, xp: Any = np) -> Any:
    result = base.copy()
    getattr(xp, name).at(result, index, values)
    return result


def in_jax(method: str) -> Program:
    return lambda base, index, values, xp: getattr(base.at[index], method)(values)


def writes(length: int, shape: Shape) -> Arrays:
    """A base of `length` rows, and values of `shape` with their rows' indices, which repeat."""
    index = np.random.default_rng(1).integers(0, length, shape[0])
    return normal((length, *shape[1:]), "float32", seed=2), index, normal(shape, "float32")


def scatters(options: Options) -> Iterator[Call]:
    vector, rows = options.shape((2**22,), (2**24,)), options.shape((2**16, 64), (2**18, 64))
    add, maximum = partial(merged, "add"), partial(merged, "maximum")
    for name, program, method, length, shape in (
        ("a[index] = v", assigned, "set", vector[0], vector),
        ("a[index] = rows", assigned, "set", rows[0], rows),
        ("add.at", add, "add", vector[0], vector),
        ("add.at of rows", add, "add", rows[0] // 8, rows),
        (f"maximum.at, {_BINS} places", maximum, "max", _BINS, vector),
    ):
        arguments = partial(writes, length, shape)
        yield Call(titled(name, shape, "float32"), program, arguments, is_within(8), in_jax(method))
    yield Call(
        titled(f"bincount, {_BINS} bins", vector, "int64"),
        lambda index, xp=np: xp.bincount(index, minlength=_BINS),
        lambda: writes(_BINS, vector)[1:2],
        in_jax=lambda index, xp: xp.bincount(index, length=_BINS),
    )
    yield Call(
        titled("histogram, 100 bins", vector, "float32"),
        lambda x, xp=np: xp.histogram(x, 100, (-4, 4))[0],
        lambda: (normal(vector, "float32"),),
    )


def scans(options: Options) -> Iterator[Call]:
    vector, matrix = options.shape((2**22,), (2**24,)), options.shape((4096, 1024), (4096, 4096))
    for shape, axis, dtype in (
        (vector, 0, "float32"),
        (vector, 0, "int64"),
        (matrix, 1, "float32"),
        (matrix, 0, "float32"),
    ):
        yield Call(
            titled(f"cumsum along axis {axis}", shape, dtype),
            lambda x, xp=np, axis=axis: xp.cumsum(x, axis),
            lambda shape=shape, dtype=dtype: (normal(shape, dtype, scale=100),),
            # Rounding errors add up as the root of the length.
            is_within(shape[axis] ** 0.5),
        )


def run(options: Options) -> list[bool]:
    return compare_calls([*scatters(options), *scans(options)], options)
