"""What `f.profile(...)` returns."""

import copy
import statistics
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fusecl.ir.plan import Launch


@dataclass(frozen=True)
class KernelProfile:
    name: str
    operations: tuple[str, ...]
    launches: int
    """More than one inside a loop."""
    seconds: float
    """On the device, for all launches."""
    gflops: float
    gbps: float
    """Counting each element of its operands and results once."""


class Profile(tuple[KernelProfile, ...]):
    """One entry for each kernel, in run order. It prints as a table."""

    @property
    def seconds(self) -> float:
        return sum(kernel.seconds for kernel in self)

    def __repr__(self) -> str:
        from tabulate import tabulate  # Only here, so that other programs start sooner.

        rows: list[Sequence[object]] = [(k.name, k.launches, k.seconds * 1e3, k.gflops, k.gbps) for k in self]
        rows.append(("total", sum(kernel.launches for kernel in self), self.seconds * 1e3))
        headers = ("kernel", "launches", "ms", "GFLOP/s", "GB/s")
        return str(tabulate(rows, headers, floatfmt=("", "", ".3f", ".1f", ".1f")))


RUNS = 5


def copied_arguments(values: Sequence[Any], written: Collection[int]) -> list[Any]:
    return [copy.copy(value) if position in written else value for position, value in enumerate(values)]


def profile_of(runs: Sequence[Mapping[Launch, Sequence[float]]], fullness: float) -> Profile:
    """Each kernel's time is its median over the runs. A launch states its work at the plan's bounds."""
    kernels = []
    for launch, times in runs[0].items():
        seconds = statistics.median(sum(run[launch]) for run in runs)
        rate = fullness * len(times) / max(seconds, 1e-9) / 1e9
        rates = launch.flops * rate, launch.traffic * rate
        kernels.append(KernelProfile(launch.kernel, launch.operations, len(times), seconds, *rates))
    return Profile(kernels)
