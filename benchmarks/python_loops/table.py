"""Checks and times each program for each contender, and prints every row as soon as it is known."""

import statistics
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np

import fusecl
from benchmarks.case import Options
from benchmarks.clock import OutOfTime, median_seconds, time_limit
from benchmarks.python_loops.program import Mismatch, Program, effects

_SLOW_SECONDS = 0.5
"""A call that takes longer is timed only once."""
_CUPY_SECONDS = 4
"""CuPy takes minutes over some loops of small steps."""


class Runner(NamedTuple):
    function: Callable[..., Any]
    place: Callable[[np.ndarray], Any] = np.copy
    """Makes the contender's own copy of an argument."""
    wait: Callable[[list[Any]], object] = lambda arrays: None
    fetch: Callable[[Any], np.ndarray] = np.asarray
    limit: float = 0
    """Unless it is 0, a call is stopped after these seconds, which then count as its time."""


def _fusecl(program: Program, is_resident: bool) -> Runner:
    def wait(arrays: list[Any]) -> list[Any]:
        return [x.block_until_ready() for x in arrays if isinstance(x, fusecl.Array)]

    compiled = fusecl.compile(program.function)
    return Runner(compiled, fusecl.to_device, wait) if is_resident else Runner(compiled)


def _cupy(program: Program) -> Runner:
    import cupy

    # CuPy's kernels serve all sizes, so a tiny call builds them before the limit applies.
    function = program.plain(np=cupy)
    function(*(cupy.array(x) if isinstance(x, np.ndarray) else x for x in program.arguments(True)))
    return Runner(
        function, cupy.array, lambda _: cupy.cuda.Device().synchronize(), cupy.asnumpy, _CUPY_SECONDS
    )


_PEERS: dict[str, Callable[[Program], Runner]] = {
    "numpy": lambda program: Runner(program.plain()),
    "numba": lambda program: Runner(numba.njit(program.function)),
    "numba.parallel": lambda program: Runner(numba.njit(program.function, parallel=True)),
    "cupy": _cupy,
}


def compare(
    programs: Iterable[Program],
    options: Options,
    reference: str,
    baselines: Mapping[str, Sequence[str]],
    is_resident: bool = False,
) -> list[bool]:
    """For each program that the options select, whether fusecl did what the peer `reference` does.

    Speeds are given over each of the `baselines`, which is the fastest of the peers that it lists.
    """
    outcomes: list[bool] = []
    speeds: dict[str, dict[str, float]] = {label: {} for label in baselines}
    peers = [name for name in _PEERS if any(name in names for names in baselines.values())]
    peers = [name for name in peers if options.peers is None or name in options.peers]
    for program in filter(lambda program: options.wants(program.name), programs):
        print(f"\n{program.name}", flush=True)
        with warnings.catch_warnings(action="ignore", category=numba.NumbaPerformanceWarning):
            row = _Row(program, _PEERS[reference](program), options.tiny)
            ours = row.report("fusecl", partial(_fusecl, is_resident=is_resident))
            has_prange = "prange" in program.function.__code__.co_names
            names = [name for name in peers if has_prange or name != "numba.parallel"]
            theirs = {name: seconds for name in names if (seconds := row.report(name, _PEERS[name]))}
        outcomes.append(ours is not None)
        fastest = {}
        for label, listed in baselines.items():
            if ours and (best := min(theirs.keys() & listed, key=theirs.__getitem__, default=None)):
                speeds[label][program.name] = fastest[best] = theirs[best] / ours
        for name, speed in fastest.items():
            print(
                f"  => fusecl: {'at least ' * (name in row.stopped)}{speed:.2f}× the speed of {name}",
                flush=True,
            )
    for label, ratios in speeds.items():
        if len(ratios) > 1:
            mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
            summary = f"geometric mean {mean:.2f}, least {ratios[worst]:.2f} ({worst})"
            print(f"\nfusecl over {label}, in {len(ratios)} rows: {summary}")
    if not all(outcomes):
        print(f"\nfusecl failed in {outcomes.count(False)} of {len(outcomes)} rows, which no mean includes")
    return outcomes


class _Row:
    """A program's arguments, and what the reference makes of them."""

    def __init__(self, program: Program, reference: Runner, tiny: bool) -> None:
        self.program, self.tiny, self.originals = program, tiny, program.arguments(tiny)
        after = self._placed(reference)
        self.expected = effects(reference.function(*after), after)
        self.written = [k for k, x in enumerate(after) if not np.array_equal(x, self.originals[k])]
        self.stopped = set[str]()
        """The contenders whose time is only a lower bound."""

    def report(self, label: str, set_up: Callable[[Program], Runner]) -> float | None:
        """Prints a contender's line. Gives its seconds, or None if it has none."""
        seconds = None
        try:
            first, seconds = self._measure(set_up(self.program))
            text = f"{seconds * 1e3:10.3f} ms   first call {first:.2f} s"
        except OutOfTime as stopped:
            seconds = stopped.seconds
            self.stopped.add(label)
            text = f"{seconds * 1e3:10.3f} ms   or more: it was stopped, so its result is not checked"
        except Mismatch as mismatch:
            text = f"WRONG: {mismatch}"
        except ModuleNotFoundError as missing:
            text = f"absent: {missing.name} is not installed"
        except numba.NumbaError:
            text = "absent: Numba refuses the program"
        except Exception as failure:  # One contender's failure must not cost the rest of a long run.
            text = f"FAILED: {type(failure).__name__}: {str(failure).strip()[:500]}"
        print(f"  {label:22}{text}", flush=True)
        return seconds

    def _placed(self, runner: Runner) -> list[Any]:
        return [runner.place(x) if isinstance(x, np.ndarray) else x for x in self.originals]

    def _measure(self, runner: Runner) -> tuple[float, float]:
        """The seconds of the first call, which is checked, and the median of later ones."""
        arguments = self._placed(runner)

        def restore() -> None:
            for k in self.written:
                arguments[k] = runner.place(self.originals[k])
            runner.wait(arguments)

        def call() -> list[Any]:
            arrays = effects(runner.function(*arguments), arguments)
            runner.wait(arrays)
            return arrays

        start = time.perf_counter()
        try:
            with time_limit(runner.limit):
                arrays = call()
        except OutOfTime:  # That call may have built kernels, and this one does not.
            restore()
            with time_limit(runner.limit):
                arrays = call()
        first = time.perf_counter() - start
        self.program.check([runner.fetch(x) for x in arrays], self.expected)
        restore()
        start = time.perf_counter()
        call()
        second = time.perf_counter() - start
        return first, second if second > _SLOW_SECONDS else median_seconds(call, self.tiny, restore)
