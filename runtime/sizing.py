"""What the run-time sizes of one call mean for a plan: some arguments, and the shapes of the results."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from fusecl.ir.formula import Values
from fusecl.ir.graph import Graph
from fusecl.ir.layout import TensorDesc
from fusecl.ir.plan import Edges, Plan, Unpadded
from fusecl.runtime import transfers
from fusecl.runtime.array import signature_of
from fusecl.runtime.device import Connection, Device
from fusecl.runtime.pool import Lease, is_roomy, usual_size


class Outgrown(Exception):
    """The call needs more room for a result whose length the data decide. It has changed nothing."""

    def __init__(self, rooms: dict[int, int]) -> None:
        self.rooms = rooms


class Result(NamedTuple):
    name: str
    slot: int
    desc: TensorDesc
    signature: str


def slot_bytes(plan: Plan, edges: Edges, values: Values) -> dict[int, int]:
    """The caller's arrays have no padding."""

    def unpadded(slot: int, array: Unpadded) -> int:
        lengths = (n.value(values) if n else bound for bound, n in zip(*array, strict=True))
        return plan.sizes[slot] // math.prod(array.bounds) * math.prod(lengths)

    sizes = dict(plan.sizes)
    for name, array in edges.outputs.items():
        slot = plan.outputs[name][0]
        sizes[slot] = min(sizes[slot], usual_size(unpadded(slot, array)))
    return sizes | {plan.inputs[k]: unpadded(plan.inputs[k], x) for k, x in edges.inputs.items()}


class CallSizes:
    """All that is the same for the calls of a plan with the same sizes."""

    def __init__(
        self, device: Device, plan: Plan, graph: Graph, edges: Edges, values: Values, shares_memory: bool
    ) -> None:
        self._device, self._shapes, self._values = device, edges.shapes, values
        self.scalars = {slot: np.int64(formula.value(values)) for slot, formula in plan.formulas.items()}
        lent = {*plan.constants, *plan.inputs}
        nbytes, unpadded = slot_bytes(plan, edges, values), [plan.inputs[k] for k in edges.inputs]
        self.own = [(slot, n) for slot, n in nbytes.items() if slot not in lent]
        """The slots that a call takes from the pool, with their bytes."""
        taken, room = (sum(sizes[slot] for slot in unpadded) for sizes in (nbytes, plan.sizes))
        self.fullness = taken / room if room else 1.0
        """The share of their bounds that the arguments fill."""
        effects = {*graph.writes, *graph.checks}
        described = {name: x for name, x in plan.outputs.items() if name not in effects}
        self._counted = {
            name: x for name, x in described.items() if name in edges.shapes.keys() - edges.outputs.keys()
        }
        known = list(self._results({k: x for k, x in described.items() if k not in self._counted}, values))
        self.results = [x for x in known if x.name not in (*edges.counts.values(), *graph.demands.values())]
        """Without those whose length the data decide."""
        self.small = _small_results(plan, known) if shares_memory else {}
        self.changed = [*self.small, *(plan.outputs[name][0] for name in graph.writes)]
        """The slots whose contents have to reach the host, if their memory is borrowed."""

    def require_room(self, demands: dict[int, int]) -> None:
        if short := {number: n for number, n in demands.items() if n > self._values[number]}:
            raise Outgrown(short)

    def counted_results(self, counts: dict[int, int]) -> list[Result]:
        return list(self._results(self._counted, {**self._values, **counts}))

    def _results(self, outputs: Mapping[str, tuple[int, TensorDesc]], values: Values) -> Iterator[Result]:
        for name, (slot, desc) in outputs.items():
            if lengths := self._shapes.get(name):
                desc = TensorDesc(desc.dtype, tuple(max(n.value(values), 0) for n in lengths))
            yield Result(name, slot, desc, signature_of(self._device, desc))


def _small_results(plan: Plan, results: Sequence[Result]) -> dict[int, tuple[tuple[int, ...], np.dtype[Any]]]:
    """By slot, those that kernels can write straight to a new array. A driver's copy would take longer."""
    slots = [slot for slot, _ in plan.outputs.values()]
    return {
        slot: (desc.dims, desc.dtype)
        for name, slot, desc, _ in results
        if slot not in (*plan.constants, *plan.inputs)
        and slots.count(slot) == 1
        and desc.blocking.order == tuple(range(len(desc.dims)))
        and plan.sizes[slot] == plan.outputs[name][1].blocking.size * desc.dtype.itemsize
        and 0 < desc.blocking.size * desc.dtype.itemsize < transfers.WORTH_SHARING
    }


def trimmed(connection: Connection, lease: Lease, desc: TensorDesc) -> Lease:
    """A result that stays on the device must not hold on to much padding."""
    nbytes = desc.blocking.size * desc.dtype.itemsize
    if not is_roomy(lease, nbytes):
        return lease
    smaller = connection.pool.take(usual_size(nbytes))
    if nbytes:
        cl.enqueue_copy(connection.queue, smaller.block.buffer, lease.block.buffer, byte_count=nbytes)
    return smaller
