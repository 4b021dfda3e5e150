"""The runner of the groups that time single library calls: one line for each, and the group's mean."""

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import fusecl
from benchmarks.case import Options, Shape
from benchmarks.clock import median_seconds

Program = Callable[..., Any]
Arrays = tuple[np.ndarray, ...]
Check = Callable[[Program, Arrays, Arrays], bool]
"""Whether the results that a program gave for these arguments are right."""


def _as_tuple(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def is_equal(program: Program, arguments: Arrays, results: Arrays) -> bool:
    return all(np.array_equal(*pair) for pair in zip(results, _as_tuple(program(*arguments)), strict=True))


def is_within(ulps: float) -> Check:
    """Bounds the norm of each result's error, relative to its own norm. NumPy is given doubles."""

    def is_near(result: np.ndarray, expected: np.ndarray) -> bool:
        allowed = ulps * np.finfo(result.dtype).eps if result.dtype.kind in "fc" else 0
        return bool(np.linalg.norm(result - expected) <= allowed * np.linalg.norm(expected))

    def check(program: Program, arguments: Arrays, results: Arrays) -> bool:
        wide = (x.astype(np.result_type(x, np.float64)) if x.dtype.kind in "fc" else x for x in arguments)
        return all(is_near(*pair) for pair in zip(results, _as_tuple(program(*wide)), strict=True))

    return check


@dataclass(frozen=True)
class Call:
    name: str
    program: Program
    """Plain NumPy. CuPy and JAX run it too, passed to it as `xp`."""
    arguments: Callable[[], Arrays]
    """They are made only if the row is run."""
    check: Check = is_equal
    in_jax: Program | bool = True
    """Whether JAX can run the program, or the one that it runs in its place."""


def titled(name: str, shape: Shape, dtype: str) -> str:
    return f"{name}, {dtype} {'×'.join(map(str, shape))}"


def normal(shape: Shape, dtype: str, scale: float = 1, seed: int = 0) -> np.ndarray:
    draw = partial(np.random.default_rng(seed).normal, 0, scale, shape)
    return (draw() + 1j * draw() if np.dtype(dtype).kind == "c" else draw()).astype(dtype)


def _peer_call(call: Call, arguments: Arrays, peer: str, options: Options) -> Callable[[], object]:
    if peer == "numpy":
        return lambda: call.program(*arguments)
    if peer == "cupy":
        import cupy

        resident = [cupy.asarray(x) for x in arguments]
        return lambda: (call.program(*resident, xp=cupy), cupy.cuda.Device().synchronize())
    import jax

    def run_in_jax() -> object:
        with jax.enable_x64(), jax.default_matmul_precision("highest"):
            return jax.block_until_ready(compiled(*placed))

    with jax.enable_x64():
        placed = jax.device_put(arguments, jax.devices("gpu" if options.on_gpu else "cpu")[0])
    compiled = jax.jit(partial(call.in_jax if callable(call.in_jax) else call.program, xp=jax.numpy))
    return run_in_jax


def _speeds(call: Call, options: Options) -> list[float] | None:
    """fusecl's speed over each peer's, or None if its result is wrong."""
    arguments, compiled = call.arguments(), fusecl.compile(call.program)
    resident = [fusecl.to_device(x) for x in arguments]

    def run_in_fusecl() -> list[fusecl.Array]:
        return [x.block_until_ready() for x in _as_tuple(compiled(*resident))]

    start = time.perf_counter()
    results = run_in_fusecl()
    first = time.perf_counter() - start
    if not call.check(call.program, arguments, tuple(x.numpy() for x in results)):
        print("WRONG")
        return None
    ours, speeds = median_seconds(run_in_fusecl, options.tiny), []
    print(f"first {first:4.1f} s   fusecl {ours * 1e3:8.3f} ms", end="")
    for peer in "cupy" if options.on_gpu else "numpy", *["jax"] * bool(call.in_jax):
        try:
            if options.peers is None or peer in options.peers:
                theirs = median_seconds(_peer_call(call, arguments, peer, options), options.tiny)
                print(f"   {peer} {theirs * 1e3:8.3f} ms {theirs / ours:5.2f}×", end="")
                speeds.append(theirs / ours)
        except ModuleNotFoundError as missing:
            print(f"   absent: {missing.name} is not installed", end="")
    print(flush=True)
    return speeds


def compare_calls(calls: Iterable[Call], options: Options) -> list[bool]:
    """Whether each result was right. The peers are NumPy and JAX on a CPU, and CuPy and JAX on a GPU."""
    wanted, rows = [call for call in calls if options.wants(call.name)], []
    for call in wanted:
        print(f"  {call.name:{max(len(x.name) for x in wanted) + 2}}", end="")
        rows.append(_speeds(call, options))
    if speeds := [min(row) for row in rows if row]:
        mean = statistics.geometric_mean(speeds)
        print(f"  Over the fastest peer: {mean:.2f}× as a geometric mean, and {min(speeds):.2f}× at worst")
    return [row is not None for row in rows]
