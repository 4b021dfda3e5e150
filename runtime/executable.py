"""A built plan. A call lends it memory, replays its launches and hands the results back."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from numpy import empty
from numpy.typing import NDArray

from fusecl.ir.formula import Values
from fusecl.ir.graph import Graph
from fusecl.ir.layout import TensorDesc
from fusecl.ir.plan import Edges, Launch, Plan
from fusecl.runtime import transfers
from fusecl.runtime.array import Array, PendingCheck, signature_of
from fusecl.runtime.constants import shared_copy
from fusecl.runtime.device import Connection, Device, connect, fault
from fusecl.runtime.pool import Lease
from fusecl.runtime.replay import Replay
from fusecl.runtime.sizing import CallSizes, Result, trimmed

_MOST_PENDING_CHECKS = 32

Checks = tuple[PendingCheck, ...]


class Executable:
    def __init__(self, device: Device, plan: Plan, graph: Graph, edges: Edges) -> None:
        self._device, connection = device, connect(device)
        self._edges, self._plan = edges, dataclasses.replace(plan, constants={}, kernels={})
        connection.pool.check(max(plan.sizes.values(), default=0))
        self._inputs = [
            (position, slot, node.dtype, plan.scalars[slot].type if slot in plan.scalars else None)
            for position, (slot, node) in enumerate(zip(plan.inputs, graph.inputs, strict=True))
        ]
        self._outputs, self._checks, self._demands = plan.outputs, graph.checks, graph.demands
        self._writes, self.written = graph.writes, set(graph.writes.values())
        self._results = [
            Result(name, slot, desc, signature_of(device, desc))
            for name, (slot, desc) in plan.outputs.items()
            if name not in graph.writes
            and name not in (*graph.checks, *edges.counts.values(), *graph.demands.values())
        ]
        lent = {*plan.constants, *plan.inputs}
        self._own = [(slot, nbytes) for slot, nbytes in plan.sizes.items() if slot not in lent]
        self._small_results = _small_results(plan, graph, edges) if connection.pool.shares_memory else {}
        self._changed = [*self._small_results, *(plan.outputs[name][0] for name in graph.writes)]
        """The slots whose contents have to reach the host, if their memory is borrowed."""
        try:
            self._replay = Replay(connection, plan)
            self._constants = {slot: shared_copy(connection, x) for slot, x in plan.constants.items()}
            self._replay.bind({slot: lease.block.buffer for slot, lease in self._constants.items()})
        except cl.Error as error:
            raise fault(device, error) from None

    def sized(self, values: Values) -> CallSizes:
        """For all calls whose run-time sizes have these values."""
        return CallSizes(self._device, self._plan, self._edges, values, self._results)

    def __call__(
        self,
        arguments: Sequence[Any],
        on_device: bool,
        sizes: CallSizes | None = None,
        seconds: dict[Launch, list[float]] | None = None,
    ) -> dict[str, Any]:
        """The outputs by name: `Array`s at once if `on_device`, and else NumPy arrays when they are ready.

        The caller sees to it that the arguments in `written` are safe to write.
        """
        connection = connect(self._device)
        values: dict[int, Any] = dict(sizes.scalars) if sizes else {}
        leases: dict[int, Lease] = {}
        borrowed: dict[int, NDArray[Any]] = {}
        checks: Checks = ()
        try:
            for position, slot, dtype, number in self._inputs:
                if type(argument := arguments[position]) is Array:
                    values[slot] = argument._lease.block.buffer
                    checks += argument._checks
                elif number:
                    values[slot] = number(argument)
                else:
                    array = np.asarray(argument, dtype, "C")
                    own = None if on_device else self._borrowed(connection, array, position, borrowed)
                    if own is not None:
                        values[slot] = transfers.borrow(connection, own, position in self.written)
                        borrowed[slot] = own
                    else:
                        leases[slot] = transfers.upload(connection, array, position in self._edges.inputs)
                        values[slot] = leases[slot].block.buffer
            for slot, nbytes in self._own:
                if slot in self._small_results and not on_device:
                    borrowed[slot] = empty(*self._small_results[slot])
                    values[slot] = transfers.borrow(connection, borrowed[slot], True)
                else:
                    leases[slot] = connection.pool.take(nbytes)
                    values[slot] = leases[slot].block.buffer
            try:
                self._replay.run(values, seconds)
                if borrowed and not connection.reads_any_pointer:
                    # Dropping one of these events would wait for it, and each wait wakes a thread.
                    _reads = [
                        transfers.hand_back(connection, values[slot], borrowed[slot])
                        for slot in self._changed
                        if slot in borrowed
                    ]
            finally:
                # Also after Ctrl-C: the caller's memory must not be used once the call is over.
                connection.queue.finish() if borrowed else connection.queue.flush()
            if sizes and self._demands:
                sizes.require_room(self._integers(self._demands, leases, borrowed))
            if checks or self._checks:
                checks = self._checked(arguments, on_device, leases, checks)
            results = self._written_back(connection, arguments, leases, borrowed) if self._writes else {}
            described = (
                sizes.results(self._integers(self._edges.counts, leases, borrowed))
                if sizes
                else self._results
            )
            for name, slot, desc, signature in described:
                if on_device:
                    lease = trimmed(connection, leases[slot], desc) if sizes else leases[slot]
                    results[name] = Array(self._device, lease, desc, signature, checks)
                elif slot in borrowed and slot in self._small_results:
                    results[name] = borrowed[slot]
                else:
                    results[name] = transfers.download(connection, leases[slot], desc, is_last_use=True)
            return results
        except cl.Error as error:
            raise fault(self._device, error) from None
        finally:
            # A traceback keeps this frame, and must not keep the device's memory.
            del values
            leases.clear()

    def _integers(
        self, names: Mapping[int, str], leases: Mapping[int, Lease], borrowed: Mapping[int, NDArray[Any]]
    ) -> dict[int, int]:
        """Some scalar outputs, for which the host waits."""
        connection, places = connect(self._device), {k: self._outputs[name] for k, name in names.items()}
        return {
            k: int(borrowed[slot] if slot in borrowed else transfers.download(connection, leases[slot], desc))
            for k, (slot, desc) in places.items()
        }

    def _borrowed(
        self, connection: Connection, array: NDArray[Any], position: int, borrowed: Mapping[int, NDArray[Any]]
    ) -> NDArray[Any] | None:
        """The host's memory that the kernels can use for an argument, if there is any."""
        if not (connection.pool.shares_memory and array.size):
            return None
        # A failed check leaves the caller's array as it was.
        is_usable = array.flags.aligned and not (self._checks and position in self.written)
        if is_usable and connection.reads_any_pointer:
            return array
        if array.nbytes < transfers.WORTH_SHARING:
            return array.copy()
        # Pointers may overlap, but buffers may not.
        is_usable = is_usable and not any(np.may_share_memory(array, x) for x in borrowed.values())
        return array if is_usable else None

    def _checked(
        self, arguments: Sequence[Any], on_device: bool, leases: Mapping[int, Lease], inherited: Checks
    ) -> Checks:
        """What the results still have to pass. Nothing reaches the host before it has passed."""
        checks = _still_open(inherited)
        for name, failure in self._checks.items():
            checks += (PendingCheck(self._device, leases[self._outputs[name][0]], failure),)
        written_arrays = [arguments[k] for k in self.written if type(arguments[k]) is Array]
        for array in written_arrays:
            array._checks = checks
        if not on_device or len(written_arrays) < len(self.written):
            for check in checks:
                check.raise_if_failed()
        return checks

    def _written_back(
        self,
        connection: Connection,
        arguments: Sequence[Any],
        leases: Mapping[int, Lease],
        borrowed: Mapping[int, NDArray[Any]],
    ) -> dict[str, Any]:
        results = {}
        for name, position in self._writes.items():
            argument = results[name] = arguments[position]
            slot, desc = self._outputs[name]
            if slot in borrowed:
                if borrowed[slot] is not argument:
                    argument[...] = borrowed[slot]
            elif type(argument) is not Array:
                desc = TensorDesc(desc.dtype, argument.shape) if name in self._edges.shapes else desc
                argument[...] = transfers.download(connection, leases[slot], desc, is_last_use=True)
        return results


def _small_results(
    plan: Plan, graph: Graph, edges: Edges
) -> dict[int, tuple[tuple[int, ...], np.dtype[Any]]]:
    """By slot, those that kernels can write straight to a new array. A driver's copy would take longer."""
    slots = [slot for slot, _ in plan.outputs.values()]
    return {
        slot: (desc.dims, desc.dtype)
        for name, (slot, desc) in plan.outputs.items()
        if name not in (*graph.writes, *graph.checks, *edges.shapes)
        and slot not in (*plan.constants, *plan.inputs)
        and slots.count(slot) == 1
        and desc.blocking.order == tuple(range(len(desc.dims)))
        and 0 < plan.sizes[slot] == desc.blocking.size * desc.dtype.itemsize < transfers.WORTH_SHARING
    }


def _still_open(inherited: Checks) -> Checks:
    """A result inherits its operands' checks. In a long chain of calls they are settled now and then."""
    checks = dict.fromkeys(inherited)
    if len(checks) > _MOST_PENDING_CHECKS:
        for check in checks:
            check.settle()
    failed = [check for check in checks if check.has_failed]
    return tuple(failed[:1] or (check for check in checks if check.flag))
