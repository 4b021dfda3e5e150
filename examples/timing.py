"""Checks a compiled function against the undecorated one, and prints the speed of both."""

import copy
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import fusecl

REPEATS = 3


def _timed(function: Callable[..., Any], args: tuple[Any, ...]) -> tuple[float, list[Any]]:
    """The seconds that one call takes, and its results followed by what it left in its arguments."""
    args = copy.deepcopy(args)
    start = time.perf_counter()
    result = function(*args)
    seconds = time.perf_counter() - start
    results = result if isinstance(result, tuple) else (result,)
    return seconds, [x.data if hasattr(x, "nnz") else x for x in (*results, *args) if x is not None]


def compare(function: Callable[..., Any], *args: Any) -> None:
    """Times are the best of a few calls, NumPy arrays in and out, so they include any transfer."""
    compiled = fusecl.compile(function)
    first_call, actual = _timed(compiled, args)
    for got, want in zip(actual, _timed(function, args)[1], strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-9)
    ours, numpy = (min(_timed(f, args)[0] for _ in range(REPEATS)) for f in (compiled, function))
    print(f"{function.__name__} on {fusecl.default_device()}: the result matches NumPy's")
    print(f"  NumPy   {numpy * 1e3:9.1f} ms")
    print(f"  fusecl  {ours * 1e3:9.1f} ms   {numpy / ours:.1f}× (the first call took {first_call:.1f} s)")
