"""Factorisations of large matrices and of many small ones, beside LAPACK on a CPU and cuSOLVER on a GPU."""

from collections.abc import Iterator

import numpy as np

from benchmarks.calls import Arrays, Call, Program, compare_calls, is_within, normal, titled
from benchmarks.case import Options, Shape


def _gives_back(_: Program, arguments: Arrays, results: Arrays) -> bool:
    """Vectors have no one sign, so the factors of `eigh` and `svd` are multiplied."""
    (a,), (values, vectors) = arguments, results[-2:]
    left, right = (results[0], vectors) if results[2:] else (vectors, vectors.conj().mT)
    return is_within(1000)(lambda a: a, (a,), (left * values[..., None, :] @ right,))


def _arguments(name: str, shape: Shape, dtype: str) -> Arrays:
    a = normal(shape, dtype)
    if name in ("cholesky", "eigh", "eigvalsh"):
        return (a @ a.conj().mT + shape[-1] * np.eye(shape[-1], dtype=dtype),)
    if name in ("solve", "inv", "slogdet"):
        a += 2 * (1 + shape[-1] ** 0.5) * np.eye(shape[-1], dtype=dtype)[::-1]
    return (a, normal((*shape[:-1], 1), dtype, seed=1)) if name in ("solve", "lstsq") else (a,)


PROGRAMS: dict[str, Program] = {
    "solve": lambda a, b, xp=np: xp.linalg.solve(a, b),
    "inv": lambda a, xp=np: xp.linalg.inv(a),
    "slogdet": lambda a, xp=np: xp.linalg.slogdet(a)[1],
    "cholesky": lambda a, xp=np: xp.linalg.cholesky(a),
    "qr": lambda a, xp=np: tuple(xp.linalg.qr(a)),
    "lstsq": lambda a, b, xp=np: xp.linalg.lstsq(a, b, rcond=None)[0],
    "eigh": lambda a, xp=np: tuple(xp.linalg.eigh(a)),
    "eigvalsh": lambda a, xp=np: xp.linalg.eigvalsh(a),
    "svd": lambda a, xp=np: tuple(xp.linalg.svd(a, full_matrices=False)),
}


def _rows(options: Options) -> Iterator[tuple[str, Shape, str]]:
    def square(on_cpu: int, on_gpu: int) -> Shape:
        return options.shape((on_cpu,), (on_gpu,)) * 2

    def many(n: int, count: int) -> Shape:
        return (*options.shape((count,), (8 * count,)), n, n)

    for name in "solve", "inv", "cholesky", "qr":
        yield name, square(1000, 4000), "float64"
    for name in "solve", "eigh", "svd":
        yield name, square(100, 100), "float64"
    for name in "eigh", "eigvalsh", "svd":
        yield name, square(500, 2000), "float64"
    yield "solve", square(2000, 8000), "float32"
    yield "solve", square(500, 2000), "complex128"
    for name in "qr", "lstsq", "svd":
        yield name, (*options.shape((20_000,), (200_000,)), 20), "float64"
    for name in "solve", "inv", "slogdet", "eigh", "svd":
        yield name, many(3, 50_000), "float32"
    for name in "solve", "cholesky", "eigh":
        yield name, many(16, 2000), "float64"


def _call(name: str, shape: Shape, dtype: str) -> Call:
    check = _gives_back if name in ("eigh", "svd") else is_within(1000)
    return Call(titled(name, shape, dtype), PROGRAMS[name], lambda: _arguments(name, shape, dtype), check)


def run(options: Options) -> list[bool]:
    return compare_calls((_call(*row) for row in _rows(options)), options)
