"""Sorting, selection and compaction, beside NumPy on a CPU and CuPy on a GPU."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import fusecl
from benchmarks.case import Options, Shape
from benchmarks.clock import median_seconds

PROGRAMS: dict[str, Callable[..., Any]] = {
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


def _peer_call(program: Callable[..., Any], x: np.ndarray, peer: str) -> Callable[[], object]:
    if peer == "numpy":
        return lambda: program(x)
    import cupy

    resident = cupy.asarray(x)
    return lambda: (program(resident, cupy), cupy.cuda.Device().synchronize())


def _compare(name: str, x: np.ndarray, options: Options) -> bool:
    program, resident, peer = PROGRAMS[name], fusecl.to_device(x), "cupy" if options.on_gpu else "numpy"
    compiled = fusecl.compile(program)
    expected = np.argsort(x, kind="stable") if name == "argsort" else program(x)
    if not np.array_equal(compiled(resident).numpy(), expected):
        print("WRONG")
        return False
    ours = median_seconds(lambda: compiled(resident).block_until_ready(), options.tiny)
    print(f"fusecl {ours * 1e3:8.3f} ms", end="")
    try:
        if options.peers is None or peer in options.peers:
            theirs = median_seconds(_peer_call(program, x, peer), options.tiny)
            print(f"   {peer} {theirs * 1e3:8.3f} ms   {theirs / ours:.2f}×", end="")
    except ModuleNotFoundError as missing:
        print(f"   absent: {missing.name} is not installed", end="")
    print(flush=True)
    return True


def run(options: Options) -> list[bool]:
    outcomes = []
    for shape, dtype in inputs(options):
        x = np.random.default_rng(0).normal(0, math.prod(shape), shape).astype(dtype)
        for name in PROGRAMS:
            if options.wants(label := f"{name}, {dtype} {'×'.join(map(str, shape))}"):
                print(f"  {label:34}", end="")
                outcomes.append(_compare(name, x, options))
    return outcomes
