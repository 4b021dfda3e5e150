"""A built plan. A call lends it memory, replays its launches and hands the results back."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from fusecl.ir.errors import ArgumentError, UnsupportedError
from fusecl.ir.graph import Graph
from fusecl.ir.plan import Launch, Plan
from fusecl.runtime import transfers
from fusecl.runtime.array import Array, IndexCheck
from fusecl.runtime.device import Device, connect
from fusecl.runtime.pool import Lease
from fusecl.runtime.replay import Replay

_MOST_PENDING_CHECKS = 32
_OVERLAP_EFFORT = 10**6


class Executable:
    def __init__(self, device: Device, plan: Plan, graph: Graph) -> None:
        self._device, connection = device, connect(device)
        connection.pool.check(max(plan.sizes.values(), default=0))
        self._inputs = [
            (slot, node.dtype, node.attrs["name"])
            for slot, node in zip(plan.inputs, graph.inputs, strict=True)
        ]
        self._scalars, self._writes, self._checks = plan.scalars, graph.writes, graph.checks
        self.written = set(graph.writes.values())
        self._outputs = plan.outputs
        self._own = {
            s: n for s, n in plan.sizes.items() if s not in plan.constants and s not in set(plan.inputs)
        }
        self._replay = Replay(connection, plan)
        self._constants = {
            slot: transfers.upload(connection, value) for slot, value in plan.constants.items()
        }
        self._constant_buffers = {slot: lease.block.buffer for slot, lease in self._constants.items()}
        for slot, buffer in self._constant_buffers.items():
            self._replay.bind(slot, buffer)

    def __call__(
        self, arguments: Sequence[Any], on_device: bool, seconds: dict[Launch, list[float]] | None = None
    ) -> dict[str, Any]:
        """The outputs by name: `Array`s if `on_device`, at once, and else NumPy arrays, when they are ready."""
        connection = connect(self._device)
        if self.written:
            self._refuse_unsafe_writes(arguments)
        leases: dict[int, Lease] = {}
        values: dict[int, Any] = {}
        borrowed: dict[int, NDArray[Any]] = {}
        pending: dict[IndexCheck, None] = {}
        for position, ((slot, dtype, _), argument) in enumerate(zip(self._inputs, arguments, strict=True)):
            if type(argument) is Array:
                values[slot] = argument._lease.block.buffer
                pending.update(dict.fromkeys(argument._checks))
            elif slot in self._scalars:
                values[slot] = self._scalars[slot].type(argument)
            else:
                array = np.require(argument, dtype, "CA")
                if (
                    not on_device
                    and connection.pool.shares_memory
                    and self._may_borrow(array, position, borrowed)
                ):
                    values[slot] = transfers.borrow(connection, array, position in self.written)
                    borrowed[slot] = array
                else:
                    leases[slot] = transfers.upload(connection, array)
        for slot, nbytes in self._own.items():
            leases[slot] = connection.pool.take(nbytes)
        for slot, lease in leases.items():
            values[slot] = lease.block.buffer
        events: dict[Launch, list[cl.Event]] | None = None if seconds is None else {}
        try:
            self._replay.run(values, events)
            if seconds is not None and events:
                seconds |= {
                    k: [(e.profile.end - e.profile.start) * 1e-9 for e in v] for k, v in events.items()
                }
            return self._results(
                arguments, on_device, leases, {s: (values[s], x) for s, x in borrowed.items()}, pending
            )
        finally:
            # Also after Ctrl-C: the caller's memory must not be used once the call is over.
            connection.queue.finish() if borrowed else connection.queue.flush()

    def _may_borrow(self, array: NDArray[Any], position: int, borrowed: Mapping[int, NDArray[Any]]) -> bool:
        # A failed index check must leave the caller's array as it was. Buffers must not overlap.
        if array.nbytes < transfers.WORTH_SHARING or (self._checks and position in self.written):
            return False
        return not any(np.may_share_memory(array, other) for other in borrowed.values())

    def _refuse_unsafe_writes(self, arguments: Sequence[Any]) -> None:
        for position in self.written:
            if isinstance(x := arguments[position], np.ndarray) and not x.flags.writeable:
                raise ArgumentError(
                    f"the function writes to `{self._inputs[position][2]}`, which is read-only"
                )
        for written, other in itertools.product(self.written, range(len(arguments))):
            if written != other and _overlap(arguments[written], arguments[other]):
                first, second = self._inputs[written][2], self._inputs[other][2]
                raise UnsupportedError(
                    f"the function writes to `{first}`, which shares memory with `{second}`. Pass a copy, or pass "
                    "the array once and take the views inside the function"
                )

    def _results(
        self,
        arguments: Sequence[Any],
        on_device: bool,
        leases: Mapping[int, Lease],
        borrowed: Mapping[int, tuple[cl.Buffer | cl.SVM, NDArray[Any]]],
        pending: Mapping[IndexCheck, None],
    ) -> dict[str, Any]:
        device, connection = self._device, connect(self._device)
        checks = _still_open(list(pending)) if pending else ()
        for name, message in self._checks.items():
            checks += (IndexCheck(device, leases[self._outputs[name][0]], message),)
        if checks and (not on_device or any(type(arguments[k]) is not Array for k in self.written)):
            for check in checks:
                check.raise_if_failed()
        results: dict[str, Any] = {}
        for name, (slot, desc) in self._outputs.items():
            if name in self._writes:
                argument = results[name] = arguments[self._writes[name]]
                if type(argument) is Array:
                    argument._checks = checks
                elif slot not in borrowed:
                    argument[...] = transfers.download(connection, leases[slot], desc, is_last_use=True)
                else:
                    transfers.read_into(connection, *borrowed[slot])
                    if borrowed[slot][1] is not argument:
                        argument[...] = borrowed[slot][1]
            elif on_device:
                results[name] = Array(device, leases[slot], desc, checks)
            elif name not in self._checks:
                results[name] = transfers.download(connection, leases[slot], desc, is_last_use=True)
        return results


def _still_open(checks: Sequence[IndexCheck]) -> tuple[IndexCheck, ...]:
    """A result inherits its operands' checks. In a long chain of calls they are settled now and then."""
    if len(checks) > _MOST_PENDING_CHECKS:
        for check in checks:
            check.settle()
    failed = [check for check in checks if check.has_failed]
    return tuple(failed[:1] or (check for check in checks if check.flag))


def _overlap(first: Any, second: Any) -> bool:
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return first is second
    try:
        return np.shares_memory(first, second, max_work=_OVERLAP_EFFORT)
    except np.exceptions.TooHardError:
        return True
