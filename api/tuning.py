"""`tune=True`: times the schedules of each matmul, convolution and attention, and keeps the fastest."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from fusecl.codegen.program import generate
from fusecl.ir import build
from fusecl.ir.errors import DeviceError
from fusecl.ir.graph import Graph, Node
from fusecl.ir.plan import Edges, Launch
from fusecl.ir.target import Target
from fusecl.options import Options
from fusecl.passes.plan_memory import plan_memory
from fusecl.runtime import tuning_file
from fusecl.runtime.array import Array, array_from
from fusecl.runtime.device import Device
from fusecl.runtime.executable import Executable
from fusecl.tuning_keys import tuning_key

SECONDS_PER_KERNEL = 10.0
_RUNS = 5
_WORTH_CHANGING = 0.97
"""A smaller gain than this is noise."""


class Tuner:
    def __init__(self, device: Device, target: Target, options: Options, may_run: bool) -> None:
        """Unless it `may_run` kernels, it only looks winners up."""
        self._may_run, self._target = may_run, target
        self._device, self._flags = device, (options.float64 == "demote", options.precision == "tf32")
        self._winners = tuning_file.read(str(device))

    def choose(self, kernel: Node, names: list[str]) -> str:
        graph = _alone(kernel)
        key = tuning_key(graph, kernel, self._flags, names, self._target)
        if self._winners.get(key) not in names:
            if not self._may_run or len(names) == 1:
                return names[0]
            seconds = self.timings(graph, names)
            best = min(seconds, key=seconds.__getitem__)
            self._winners[key] = best if seconds[best] < _WORTH_CHANGING * seconds[names[0]] else names[0]
            tuning_file.add(str(self._device), key, self._winners[key])
        return self._winners[key]

    def timings(self, graph: Graph, names: list[str]) -> dict[str, float]:
        """Of the schedules that there was time for, and that give the first one's result."""
        random = np.random.default_rng(0)
        operands = [array_from(_sample(random, x), self._device, x.blocking) for x in graph.inputs]
        deadline = time.monotonic() + SECONDS_PER_KERNEL
        expected, first = self._run(graph, names[0], operands)
        seconds = {names[0]: first}
        for name in tqdm(names[1:], "tuning", leave=False, disable=None, unit="schedule"):
            if time.monotonic() > deadline:
                break
            try:
                result, took = self._run(graph, name, operands)
            except DeviceError:
                continue  # It needs more registers than the device has.
            if _agrees(result, expected):
                seconds[name] = took
        return seconds

    def _run(self, graph: Graph, name: str, operands: list[Array]) -> tuple[NDArray[Any], float]:
        plan = generate(graph, self._target, *self._flags, lambda *_: name)
        executable = Executable(self._device, plan, graph, Edges())
        # Run-time sizes are timed at their bounds.
        sizes = executable.sized({x.number: x.high for n in plan.formulas.values() for x in n.symbols})
        runs: list[dict[Launch, list[float]]] = [{} for _ in range(_RUNS)]
        for run in runs:
            result = executable(operands, True, sizes, run)["0"]
        return result.numpy(), min(sum(map(sum, run.values())) for run in runs)


def _alone(kernel: Node) -> Graph:
    """A graph of just this kernel."""
    inputs = [
        build.parameter(f"x{k}", x.dtype, x.shape).with_layout(x.layout) for k, x in enumerate(kernel.inputs)
    ]
    return plan_memory(Graph.of("tuning", inputs, {"0": kernel.with_inputs(inputs).with_slot(None)}))


def _sample(random: np.random.Generator, x: Node) -> NDArray[Any]:
    """Small whole numbers: their sums are exact in any order, so right schedules agree after any epilogue."""
    block = random.integers(-2 * (x.dtype.kind in "if"), 3, min(x.size, 100_003)).astype(x.dtype)
    return np.resize(block, x.shape)


def _agrees(result: NDArray[Any], expected: NDArray[Any]) -> bool:
    if np.array_equal(result, expected, equal_nan=True):
        return True
    if expected.dtype.kind != "f":
        return False
    # Attention's weights are not whole, and nor are operands that the kernel computes.
    typical = np.median(np.abs(np.nan_to_num(expected)))
    return np.allclose(result, expected, 1e-2, 1e-2 * min(typical or 1, 1), equal_nan=True)
