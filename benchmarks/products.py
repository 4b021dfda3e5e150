"""Products of other shapes and dtypes than a network's, beside OpenBLAS on a CPU and cuBLAS on a GPU."""

from collections.abc import Iterator

import numpy as np

from benchmarks.calls import Call, Program, compare_calls, is_within, normal, titled
from benchmarks.case import Options, Shape


def _call(name: str, program: Program, dtype: str, *shapes: Shape) -> Call:
    def arguments() -> tuple[np.ndarray, ...]:
        return tuple(normal(shape, dtype, seed=k) for k, shape in enumerate(shapes))

    return Call(titled(name, max(shapes, key=np.prod), dtype), program, arguments, is_within(100))


def _product(a: np.ndarray, b: np.ndarray, xp: object = np) -> np.ndarray:
    return a @ b


def _calls(options: Options) -> Iterator[Call]:
    n, large, long = options.shape((1024, 4096, 200_000), (4096, 16384, 2_000_000))
    wide = (large, large)
    for dtype in "float64", "complex64", "complex128":
        yield _call("matmul", _product, dtype, (n, n), (n, n))
    yield _call("by a transpose", lambda a, b, xp=np: a @ b.T, "float64", (n, n), (n, n))
    for dtype in "float32", "float64":
        yield _call("matrix by vector", _product, dtype, wide, (large,))
        yield _call("vector by matrix", _product, dtype, (large,), wide)
    yield _call("12 rows by a matrix", _product, "float32", (12, large), wide)
    yield _call("a matrix by 6 columns", _product, "float32", wide, (large, 6))
    yield _call("points by 3×3", _product, "float32", (10 * long, 3), (3, 3))
    for dtype in "float32", "float64":
        yield _call("Gram", lambda x, xp=np: x.T @ x, dtype, (long, 60))
    for size in 3, 8, 32:
        yield _call("many", _product, "float32", *[(20 * long // size**2, size, size)] * 2)
    for taps in 31, 1000:
        program: Program = lambda x, k, xp=np: xp.convolve(x, k, "same")  # noqa: E731
        yield _call(f"convolve with {taps}", program, "float32", (5 * long,), (min(taps, long),))
    yield _call("r @ A, A @ p", lambda a, r, p, xp=np: (r @ a, a @ p), "float64", wide, (large,), (large,))
    yield _call("(A @ x) @ A", lambda a, x, xp=np: (a @ x) @ a, "float64", wide, (large,))


def run(options: Options) -> list[bool]:
    return compare_calls(_calls(options), options)
