"""Checks and times each case for each contender, and prints every row as soon as it is known."""

import gc
import math
import statistics
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from benchmarks import bare
from benchmarks.case import Case, Options
from benchmarks.clock import median_quotient, median_seconds
from benchmarks.contenders import (
    PEERS,
    Contender,
    as_list,
    fusecl_from_host,
    fusecl_on_device,
    fusecl_portable,
)

FROM_HOST = "fusecl, NumPy in/out"
PORTABLE = "fusecl, portable"
DYNAMIC = "fusecl, dynamic"

_CHECKED_ON_GPU = 2**20
"""Elements of the first input. All of a GPU's input would take float64 NumPy minutes."""
_MOST_HOST_BYTES = 2**28


def compare(cases: Iterable[Case], options: Options) -> list[bool]:
    """For each case that the options select, whether fusecl gave the right result."""
    outcomes: list[bool] = []
    speeds: dict[str, list[float]] = {"fusecl": [], FROM_HOST: [], PORTABLE: [], DYNAMIC: []}
    for case in filter(lambda case: options.wants(case.name), cases):
        ours, theirs = _compare_case(case, options)
        outcomes.append(None not in ours.values())
        if theirs:
            best = min(theirs, key=theirs.__getitem__)
            for label, seconds in ours.items():
                if seconds:
                    speeds[label].append(theirs[best] / seconds)
                    print(f"  => {label}: {speeds[label][-1]:.2f}× the speed of {best}", flush=True)
    for label, ratios in speeds.items():
        if len(ratios) > 1:
            summary = f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}"
            print(f"\n{label} over the fastest peer, in {len(ratios)} rows: {summary}")
    if speeds["fusecl"] and not options.on_gpu:
        print("Most peers' times include faulting in a fresh output, which fusecl's memory pool avoids.")
    return outcomes


def _compare_case(case: Case, options: Options) -> tuple[dict[str, float | None], dict[str, float]]:
    """The seconds of fusecl's rows, None for one that failed, and those of the peers that ran."""
    expected, share = _reference(case, options)
    print(
        f"\n{case.name}, {'×'.join(map(str, case.inputs[0].shape))}: {_floor(case, expected, share, options)}"
    )

    def row(label: str, set_up: Callable[[Case, Options], Contender]) -> float | None:
        seconds = None
        try:
            contender = set_up(case, options)
            error = _error(contender, expected, case)
            if error <= (case.tolerance or _tolerance(options)):
                seconds = median_seconds(contender.call, options.tiny)
            text = f"{seconds * 1e3:10.3f} ms   error {error:.0e}" if seconds else f"WRONG: error {error:.1e}"
        except ModuleNotFoundError as missing:
            text = f"absent: {missing.name} is not installed"
        except Exception as failure:  # One contender's failure must not cost the rest of a long run.
            text = f"FAILED: {type(failure).__name__}: {str(failure).strip()[:500]}"
        print(f"  {label:22}{text}", flush=True)
        gc.collect()
        return seconds

    ours = {"fusecl": row("fusecl", fusecl_on_device)}
    if options.dynamic:
        ours[DYNAMIC] = row(DYNAMIC, partial(fusecl_on_device, dynamic=True))
        if ours["fusecl"] and ours[DYNAMIC]:
            dynamic, static = (fusecl_on_device(case, options, dynamic=x).call for x in (True, False))
            quotient = median_quotient(dynamic, static, options.tiny)
            print(f"  => run-time sizes take {quotient:.2f}× the time", flush=True)
            del dynamic, static  # The peers need their memory.
    is_small = sum(x.nbytes for x in case.inputs) <= _MOST_HOST_BYTES
    if case.is_timed_from_host and (is_small or not options.on_gpu):
        ours[FROM_HOST] = row(FROM_HOST, fusecl_from_host)
    if options.on_gpu and case.flops and _is_float32(options):
        ours[PORTABLE] = row(PORTABLE, fusecl_portable)
    peers = [name for name in case.peers if options.peers is None or name in options.peers]
    if others := [name for name in options.peers or () if name not in peers]:
        print(f"  not among this row's peers: {', '.join(others)}")
    return ours, {name: seconds for name in peers if (seconds := row(name, PEERS[name]))}


def _end(axis: int, count: int) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(-count, None))


def _reference(case: Case, options: Options) -> tuple[list[np.ndarray], float]:
    """NumPy's results for the end of the inputs, and what share of the whole that is."""
    first = case.inputs[0]
    length = first.shape[case.slice_axis]
    is_sliced = options.on_gpu and not first.shared
    count = min(length, math.ceil(length * _CHECKED_ON_GPU / first.size)) if is_sliced else length
    count = min(length, case.checked or count)
    arguments = [
        x.part(seed, () if x.shared else _end(case.slice_axis, count)) for seed, x in enumerate(case.inputs)
    ]
    if case.check_in_float64:
        arguments = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in arguments]
    return as_list(case.program(*arguments)), count / length


def _error(contender: Contender, expected: list[np.ndarray], case: Case) -> float:
    """The largest difference, relative to the largest value of its result."""
    errors, axis = [], case.slice_axis
    for result, want in zip(contender.call(), expected, strict=True):
        got = contender.fetch(result, _end(axis, want.shape[axis])).astype(np.float64)
        largest = (
            np.quantile(np.abs(got - want), 1 - case.chaotic) if case.chaotic else np.abs(got - want).max()
        )
        errors.append(largest / np.abs(want, dtype=np.float64).max())
    return float(np.max(errors))


def _is_float32(options: Options) -> bool:
    return options.dtype == np.float32 and options.precision == "highest"


def _tolerance(options: Options) -> float:
    """TF32 and float16 both keep 10 bits of a factor."""
    return 1e-4 if _is_float32(options) else 2e-2


def _floor(case: Case, expected: list[np.ndarray], share: float, options: Options) -> str:
    """The time to move the inputs and results once or, if that is longer, to do the arithmetic."""
    written = (
        sum(y.size * (options.dtype if y.dtype.kind == "f" else y.dtype).itemsize for y in expected) / share
    )
    bandwidth = bare.bandwidth(options)
    floors = {f"{bandwidth / 1e9:.0f} GB/s": (sum(x.nbytes for x in case.inputs) + written) / bandwidth}
    if case.flops and _is_float32(options):
        floors[f"{bare.peak(options) / 1e9:.0f} GFLOP/s"] = case.flops / bare.peak(options)
    limit = max(floors, key=floors.__getitem__)
    return f"floor {floors[limit] * 1e3:.3f} ms at {limit}"
