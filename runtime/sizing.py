"""What the run-time sizes of one call mean for a plan: some arguments, and the shapes of the results."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from fusecl.ir.formula import Values
from fusecl.ir.layout import TensorDesc
from fusecl.ir.plan import Edges, Plan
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


class CallSizes:
    def __init__(
        self, device: Device, plan: Plan, edges: Edges, values: Values, results: list[Result]
    ) -> None:
        self._device, self._edges, self._values, self._padded = device, edges, values, results
        self.scalars = {slot: np.int64(formula.value(values)) for slot, formula in plan.formulas.items()}
        self._results = None if edges.counts else list(self._sized(values))

    def require_room(self, demands: dict[int, int]) -> None:
        if short := {number: n for number, n in demands.items() if n > self._values[number]}:
            raise Outgrown(short)

    def results(self, count: dict[int, int]) -> list[Result]:
        """`count` has the values of `Edges.counts`."""
        return list(self._sized({**self._values, **count})) if self._results is None else self._results

    def _sized(self, values: Values) -> Iterator[Result]:
        for result in self._padded:
            if lengths := self._edges.shapes.get(result.name):
                desc = TensorDesc(result.desc.dtype, tuple(n.value(values) for n in lengths))
                result = Result(result.name, result.slot, desc, signature_of(self._device, desc))
            yield result


def trimmed(connection: Connection, lease: Lease, desc: TensorDesc) -> Lease:
    """A result that stays on the device must not hold on to much padding."""
    nbytes = desc.blocking.size * desc.dtype.itemsize
    if not is_roomy(lease, nbytes):
        return lease
    smaller = connection.pool.take(usual_size(nbytes))
    if nbytes:
        cl.enqueue_copy(connection.queue, smaller.block.buffer, lease.block.buffer, byte_count=nbytes)
    return smaller
