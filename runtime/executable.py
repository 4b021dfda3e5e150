"""A built plan. A call lends it memory, replays its launches and hands the results back."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from numpy import empty
from numpy.typing import NDArray

from fusecl.ir.graph import Graph
from fusecl.ir.plan import Launch, Plan
from fusecl.runtime import transfers
from fusecl.runtime.aliasing import refuse_unsafe_writes
from fusecl.runtime.array import Array, PendingCheck, signature_of
from fusecl.runtime.constants import shared_copy
from fusecl.runtime.device import Connection, Device, connect, fault
from fusecl.runtime.pool import Lease
from fusecl.runtime.replay import Replay

_MOST_PENDING_CHECKS = 32

Checks = tuple[PendingCheck, ...]


class Executable:
    def __init__(self, device: Device, plan: Plan, graph: Graph) -> None:
        self._device, connection = device, connect(device)
        connection.pool.check(max(plan.sizes.values(), default=0))
        self._inputs, self._scalars, self._checks = plan.inputs, plan.scalars, graph.checks
        self._dtypes, self._names = [x.dtype for x in graph.inputs], [x.attrs["name"] for x in graph.inputs]
        self._outputs, self._writes, self.written = plan.outputs, graph.writes, set(graph.writes.values())
        self._results = [
            (name, slot, desc, signature_of(device, desc))
            for name, (slot, desc) in plan.outputs.items()
            if name not in graph.writes and name not in graph.checks
        ]
        lent = {*plan.constants, *plan.inputs}
        self._own = [(slot, nbytes) for slot, nbytes in plan.sizes.items() if slot not in lent]
        self._small_results = _small_results(plan, graph) if connection.reads_any_pointer else {}
        try:
            self._replay = Replay(connection, plan)
            self._constants = {slot: shared_copy(connection, x) for slot, x in plan.constants.items()}
            for slot, lease in self._constants.items():
                self._replay.bind(slot, lease.block.buffer)
        except cl.Error as error:
            raise fault(device, error) from None

    def __call__(
        self, arguments: Sequence[Any], on_device: bool, seconds: dict[Launch, list[float]] | None = None
    ) -> dict[str, Any]:
        """The outputs by name: `Array`s at once if `on_device`, and else NumPy arrays when they are ready."""
        connection = connect(self._device)
        if self.written:
            refuse_unsafe_writes(arguments, self._names, self.written)
        values: dict[int, Any] = {}
        leases: dict[int, Lease] = {}
        borrowed: dict[int, NDArray[Any]] = {}
        checks: Checks = ()
        try:
            for position, slot in enumerate(self._inputs):
                if type(argument := arguments[position]) is Array:
                    values[slot] = argument._lease.block.buffer
                    checks += argument._checks
                elif slot in self._scalars:
                    values[slot] = self._scalars[slot].type(argument)
                else:
                    array = np.asarray(argument, self._dtypes[position], "C")
                    own = None if on_device else self._borrowed(connection, array, position, borrowed)
                    if own is not None:
                        values[slot] = transfers.borrow(connection, own, position in self.written)
                        borrowed[slot] = own
                    else:
                        leases[slot] = transfers.upload(connection, array)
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
            finally:
                # Also after Ctrl-C: the caller's memory must not be used once the call is over.
                connection.queue.finish() if borrowed else connection.queue.flush()
            if checks or self._checks:
                checks = self._checked(arguments, on_device, leases, checks)
            results = self._written_back(arguments, values, leases, borrowed) if self._writes else {}
            for name, slot, desc, signature in self._results:
                if on_device:
                    results[name] = Array(self._device, leases[slot], desc, signature, checks)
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

    def _borrowed(
        self, connection: Connection, array: NDArray[Any], position: int, borrowed: Mapping[int, NDArray[Any]]
    ) -> NDArray[Any] | None:
        """The host's memory that the kernels can use for an argument, if there is any."""
        is_small = array.nbytes < transfers.WORTH_SHARING
        if not (connection.pool.shares_memory and array.flags.aligned and array.size):
            return None
        if self._checks and position in self.written:
            # A failed check leaves the caller's array as it was.
            return array.copy() if is_small and connection.reads_any_pointer else None
        if connection.reads_any_pointer:
            return array
        # Pointers may overlap, but buffers may not.
        return None if is_small or any(np.may_share_memory(array, x) for x in borrowed.values()) else array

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
        arguments: Sequence[Any],
        values: Mapping[int, Any],
        leases: Mapping[int, Lease],
        borrowed: Mapping[int, NDArray[Any]],
    ) -> dict[str, Any]:
        connection = connect(self._device)
        for name, position in self._writes.items():
            argument, (slot, desc) = arguments[position], self._outputs[name]
            if slot in borrowed:
                if not connection.reads_any_pointer:
                    transfers.read_into(connection, values[slot], borrowed[slot])
                if borrowed[slot] is not argument:
                    argument[...] = borrowed[slot]
            elif type(argument) is not Array:
                argument[...] = transfers.download(connection, leases[slot], desc, is_last_use=True)
        return {name: arguments[position] for name, position in self._writes.items()}


def _small_results(plan: Plan, graph: Graph) -> dict[int, tuple[tuple[int, ...], np.dtype[Any]]]:
    """By slot, those that kernels can write straight to a new array. A driver's copy would take longer."""
    slots = [slot for slot, _ in plan.outputs.values()]
    return {
        slot: (desc.dims, desc.dtype)
        for name, (slot, desc) in plan.outputs.items()
        if name not in (*graph.writes, *graph.checks)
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
