"""A call with NumPy arrays in and out that computes next to nothing. On a GPU, CuPy is beside it."""

from collections.abc import Callable

import numpy as np

import fusecl
from benchmarks.case import Options
from benchmarks.clock import median_seconds


def _in_cupy(x: np.ndarray) -> np.ndarray:
    import cupy

    return (-cupy.asarray(x)).get()


def _is_right(megabytes: int, options: Options) -> bool:
    x, compiled = np.arange(*options.shape((megabytes * 2**18,)), dtype=np.int32), fusecl.compile(np.negative)
    if not np.array_equal(compiled(x), -x):
        print(f"  {megabytes:4} MB   WRONG")
        return False
    contenders: dict[str, Callable[[], object]] = {"fusecl": lambda: compiled(x)}
    if options.on_gpu and "cupy" in ("cupy" if options.peers is None else options.peers):
        contenders["cupy"] = lambda: _in_cupy(x)
    times = (
        f"{name} {median_seconds(call, options.tiny) * 1e3:8.3f} ms" for name, call in contenders.items()
    )
    print(f"  {megabytes:4} MB", *times, sep="   ", flush=True)
    return True


def run(options: Options) -> list[bool]:
    return [_is_right(size, options) for size in (1, 16, 256) if options.wants(f"{size} MB")]
