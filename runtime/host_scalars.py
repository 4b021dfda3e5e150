"""A built plan for a device without float64, some of whose scalars the host computes at each call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.ir.graph import Graph
from fusecl.ir.interpreter import interpret
from fusecl.ir.plan import Edges, Launch, Plan
from fusecl.runtime.device import Device
from fusecl.runtime.executable import Executable
from fusecl.runtime.sizing import CallSizes


class WithHostScalars(Executable):
    def __init__(self, device: Device, plan: Plan, graph: Graph, edges: Edges, host: Graph) -> None:
        """`host` maps the first by-value inputs of `graph` to the others, which are its last inputs."""
        super().__init__(device, plan, graph, edges)
        self._host = host
        self._positions = [k for k, x in enumerate(graph.inputs) if x.attrs["by_value"]][: len(host.inputs)]

    def __call__(
        self,
        arguments: Sequence[Any],
        on_device: bool,
        sizes: CallSizes,
        seconds: dict[Launch, list[float]] | None = None,
    ) -> dict[str, Any]:
        computed = interpret(self._host, [arguments[k] for k in self._positions])
        with np.errstate(all="ignore"):  # Each float is also set as a float32, which no kernel may need.
            return super().__call__([*arguments, *computed.values()], on_device, sizes, seconds)
