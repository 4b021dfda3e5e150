"""Runs one program on a device, holds it to NumPy, and times it."""

import time
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fusecl import reference
from fusecl.cli.check.programs import PROGRAMS, random_array, scale_for
from fusecl.compiled import Compiled, compile
from fusecl.ir.plan import Launch
from fusecl.placement import to_device
from fusecl.runtime.array import Array
from fusecl.runtime.device import Device
from fusecl.tracer import trees

# By the bits of a float's fraction. TF32 keeps as many as float16.
_MOST_ERROR = {10: 4e-3, 23: 5e-5, 52: 1e-12}
_SECONDS_TO_TIME = 0.05
_MOST_CALLS = 50


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Literal["ok", "wrong", "failed", "skipped"]
    detail: str = ""
    error: float | None = None
    """The largest difference from NumPy, relative to the element's size plus the typical size."""
    seconds: float | None = None
    gbps: float | None = None
    gflops: float | None = None


def _compared(got: NDArray[Any], want: NDArray[Any], precision: str) -> tuple[float, str]:
    """The error, and what is wrong if anything is."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return np.inf, f"it is {got.dtype}{list(got.shape)}, but NumPy gives {want.dtype}{list(want.shape)}"
    errors, most = got != want, 0.0
    if want.dtype.kind in "fc":
        wide = want.astype(np.promote_types(want.dtype, np.float32), copy=False)
        sizes = np.abs(wide)
        with np.errstate(all="ignore"):
            errors = np.abs(got - wide) / (sizes + sizes.mean())
        most = _MOST_ERROR[10 if precision == "tf32" else np.finfo(want.dtype).nmant]
    if (error := float(errors.max())) <= most:
        return error, ""
    places = np.argwhere(~(errors <= most))
    first = tuple(places[0].tolist())
    return error, (
        f"{len(places)} of {want.size} elements differ. "
        f"The first is {got[first]} at {list(first)}, where NumPy gives {want[first]}"
    )


def trial(name: str, device: Device) -> Outcome:
    program, random = PROGRAMS[name], np.random.default_rng(0)
    if program.needs_float64 and "fp64" not in device._target.features:
        return Outcome(name, "skipped", "the device has no float64")
    arrays = [random_array(spec, random) for spec in program.specs(scale_for(device._target))]
    expected = trees.flatten(reference.call(program.function, arrays, {}, None))[0]
    compiled = compile(program.function, device=device, precision=program.precision)
    placed, error = to_device(arrays, device), 0.0
    # A later call takes another path through the runtime, and finds its buffers used.
    for call in ("first", "second"):
        results, seconds = _timed(compiled, placed, 1)
        for got, want in zip(results, expected, strict=True):
            own, problem = _compared(np.asarray(got), np.asarray(want), program.precision)
            if problem:
                return Outcome(name, "wrong", f"in the {call} call, {problem}")
            error = max(error, own)
    if calls := int(_SECONDS_TO_TIME / seconds):
        seconds = _timed(compiled, placed, min(calls, _MOST_CALLS))[1]
    traffic, flops = _work(compiled, placed)
    return Outcome(name, "ok", "", error, seconds, traffic / seconds / 1e9, flops / seconds / 1e9)


def _timed(compiled: Compiled, arguments: list[Array], calls: int) -> tuple[list[Array], float]:
    """By the host's clock, because some drivers' own time stamps mean nothing."""
    fence, started = to_device(np.zeros(1, np.int32), arguments[0].device), time.perf_counter()
    for _ in range(calls):
        results = compiled(*arguments)
    fence.numpy()  # Reading waits for the queue even on rusticl, whose clFinish may not.
    seconds = (time.perf_counter() - started) / calls
    return trees.flatten(results)[0], seconds


def _work(compiled: Compiled, arguments: list[Array]) -> tuple[int, int]:
    """The bytes and the operations of one call. Only running it tells how often a loop's kernels start."""
    starts: dict[Launch, list[float]] = {}
    entry, values, _ = compiled._prepared(tuple(arguments), {})
    entry.executable(values[: entry.input_count], True, entry.sized, starts)
    return sum(x.traffic * len(starts[x]) for x in starts), sum(x.flops * len(starts[x]) for x in starts)
