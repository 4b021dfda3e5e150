"""Times a variant on the device, beside NumPy."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import fusecl
from benchmarks.cliffs.catalogue import UNORDERED
from benchmarks.cliffs.finding import Finding
from benchmarks.cliffs.variants import Variant

_CALLS, _ENOUGH_SECONDS = 5, 0.05
_TOLERANCE = 0.02
"""It only shows that the same thing was computed. NumPy's long sums and products of float32 are far off."""


def _least_seconds(call: Callable[[], object], clock: Callable[[], float]) -> float:
    taken: list[float] = []
    while len(taken) < _CALLS and sum(taken) < _ENOUGH_SECONDS:
        start = clock()
        call()
        taken.append(clock() - start)
    return min(taken)


def _arrays(result: Any) -> list[Any]:
    return [x for part in result for x in _arrays(part)] if isinstance(result, tuple | list) else [result]


def _is_near(result: np.ndarray, expected: np.ndarray) -> bool:
    if (result.shape, result.dtype) != (expected.shape, expected.dtype):
        return False
    scale = np.abs(expected[np.isfinite(expected)] * 1.0).max(initial=0)
    is_near = np.isclose(result, expected, _TOLERANCE, scale * 1e-5, equal_nan=True)
    return bool(np.count_nonzero(~is_near) <= result.size * _TOLERANCE)


def timed(variant: Variant, clock: Callable[[], float]) -> Finding:
    function, operands = variant.function(), variant.operands()
    compiled, resident = fusecl.compile(function), [fusecl.to_device(x) for x in operands]

    def run() -> list[Any]:
        results = _arrays(compiled(*resident))
        return [x.block_until_ready() if isinstance(x, fusecl.Array) else x for x in results]

    start = time.perf_counter()
    results = run()
    first = time.perf_counter() - start
    pairs = zip(results, _arrays(function(*operands)), strict=True)
    if variant.source not in UNORDERED and not all(_is_near(*map(np.asarray, pair)) for pair in pairs):
        return Finding.failure(variant, "WRONG")
    ours, theirs = _least_seconds(run, clock), _least_seconds(lambda: function(*operands), clock)
    times = f"fusecl {ours * 1e3:8.2f} ms   numpy {theirs * 1e3:7.2f} ms   first {first:4.1f} s"
    return Finding(theirs / ours, f"{theirs / ours:6.2f}×   {times}   {variant}")
