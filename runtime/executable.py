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
from fusecl.ir.plan import Callback, Edges, Launch, Plan, all_steps
from fusecl.runtime import transfers
from fusecl.runtime.array import Array, Checks, PendingCheck, copy_into, dense_copy, host_memory, still_open
from fusecl.runtime.constants import shared_copy
from fusecl.runtime.device import Connection, Device, connect, fault
from fusecl.runtime.pool import Lease
from fusecl.runtime.replay import Replay
from fusecl.runtime.sizing import CallSizes, trimmed


class Executable:
    def __init__(
        self,
        device: Device,
        plan: Plan,
        graph: Graph,
        edges: Edges,
        uploaded: Mapping[int, Lease] | None = None,
    ) -> None:
        """`uploaded` has further constants, which are on the device already."""
        self._device, self._edges, connection = device, edges, connect(device)
        self._constants = dict(uploaded or {})
        slots = dict.fromkeys([*plan.constants, *self._constants], np.zeros(0))
        self._plan = dataclasses.replace(plan, constants=slots, kernels={})
        self._graph = graph.replace(inputs=(), nodes=(), outputs={})
        connection.pool.check(max(plan.sizes.values(), default=0))
        self._inputs = [
            (position, slot, node.dtype, plan.scalars[slot].type if slot in plan.scalars else None)
            for position, (slot, node) in enumerate(zip(plan.inputs, graph.inputs, strict=True))
        ]
        self._outputs, self._checks, self._demands = plan.outputs, graph.checks, graph.demands
        self._may_fail = bool(graph.checks) or Callback in map(type, all_steps(plan.steps))
        self._writes, self.written = graph.writes, set(graph.writes.values())
        try:
            self._constants |= {slot: shared_copy(connection, x) for slot, x in plan.constants.items()}
            buffers = {slot: lease.block.buffer for slot, lease in self._constants.items()}
            self._replay = Replay(connection, plan, buffers)
        except cl.Error as error:
            raise fault(device, error) from None

    def sized(self, values: Values) -> CallSizes:
        """For all calls whose run-time sizes have these values."""
        shares_memory = connect(self._device).pool.shares_memory
        return CallSizes(self._device, self._plan, self._graph, self._edges, values, shares_memory)

    def __call__(
        self,
        arguments: Sequence[Any],
        on_device: bool,
        sizes: CallSizes,
        seconds: dict[Launch, list[float]] | None = None,
    ) -> dict[str, Any]:
        """The outputs by name: `Array`s at once if `on_device`, and else NumPy arrays when they are ready.

        The caller sees to it that the arguments in `written` are safe to write.
        """
        connection = connect(self._device)
        values: dict[int, Any] = {}
        leases: dict[int, Lease] = {}
        borrowed: dict[int, NDArray[Any]] = {}
        copies: dict[int, Array | None] = {}
        checks: Checks = ()
        is_shared = False
        try:
            for position, slot, dtype, number in self._inputs:
                if type(argument := arguments[position]) is Array:
                    values[slot] = (lease := argument._lease).block.buffer
                    checks, is_shared = checks + lease.checks, is_shared or lease.is_shared
                    if argument._view:
                        values[slot], copies[position] = _lent(connection, argument, position in self.written)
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
            for slot, nbytes in sizes.own:
                if slot in sizes.small and not on_device:
                    borrowed[slot] = empty(*sizes.small[slot])
                    values[slot] = transfers.borrow(connection, borrowed[slot], True)
                else:
                    leases[slot] = connection.pool.take(nbytes)
                    values[slot] = leases[slot].block.buffer
            try:
                self._replay.run(values, sizes.scalars, seconds)
                if borrowed and not connection.reads_any_pointer:
                    # Dropping one of these events would wait for it, and each wait wakes a thread.
                    _reads = [
                        transfers.hand_back(connection, values[slot], borrowed[slot])
                        for slot in sizes.changed
                        if slot in borrowed
                    ]
            finally:
                # Also after Ctrl-C: the caller's memory must not be used once the call is over.
                connection.queue.finish() if borrowed or is_shared else connection.queue.flush()
            if self._demands:
                sizes.require_room(self._integers(self._demands, leases, borrowed))
            if checks or self._checks:
                checks = self._checked(arguments, on_device, leases, checks)
            for position, copy in copies.items():
                if copy is not None and position in self.written:
                    copy_into(arguments[position], copy)
            results = self._written_back(connection, arguments, leases, borrowed) if self._writes else {}
            described = sizes.results
            if self._edges.counts:
                counted = sizes.counted_results(self._integers(self._edges.counts, leases, borrowed))
                described = described + counted
                leases |= {x.slot: trimmed(connection, leases[x.slot], x.desc) for x in counted if on_device}
            for name, slot, desc, signature in described:
                if on_device:
                    results[name] = Array(self._device, leases[slot], desc, signature)
                    if checks:
                        leases[slot].checks = checks
                elif slot in borrowed and slot in sizes.small:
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
            copies.clear()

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
        # A failed check or callback leaves the caller's array as it was.
        is_usable = array.flags.aligned and not (self._may_fail and position in self.written)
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
        checks = still_open(inherited)
        for name, failure in self._checks.items():
            checks += (PendingCheck(self._device, leases[self._outputs[name][0]], failure),)
        written_arrays = [arguments[k] for k in self.written if type(arguments[k]) is Array]
        for array in written_arrays:
            array._lease.checks = checks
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


def _lent(connection: Connection, view: Array, is_written: bool) -> tuple[Any, Array | None]:
    """What a kernel takes for a view, and the dense copy that this is of, if it needs one."""
    memory = host_memory(view) if connection.reads_any_pointer and view.size else None
    if memory is not None and memory.flags.c_contiguous:
        return transfers.borrow(connection, memory, is_written), None
    copy = dense_copy(view)
    return copy._lease.block.buffer, copy
