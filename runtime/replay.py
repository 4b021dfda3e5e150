"""Queues a plan's launches. Each has a kernel object to itself, so constants are bound only once."""

from __future__ import annotations

import time
from collections import ChainMap, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from fusecl.ir.errors import DeviceError
from fusecl.ir.plan import Callback, For, Launch, Plan, Resume, Step, While, launches
from fusecl.runtime import bindings
from fusecl.runtime.callbacks import run_callback
from fusecl.runtime.device import Connection, driver_users
from fusecl.runtime.pacing import Throttle, next_budget
from fusecl.runtime.programs import built_program

_MOST_QUEUED = 4096

Events = dict[Launch, list[cl.Event]]


class Replay:
    def __init__(self, connection: Connection, plan: Plan, constants: Mapping[int, Any]) -> None:
        driver_users.add(self)
        self._connection, self._steps = connection, plan.steps
        self._kernels: dict[Launch, cl.Kernel] = {}
        self._launchers: dict[Launch, Callable[[], int]] = {}
        self._users: dict[int, list[tuple[cl.Kernel, int]]] = defaultdict(list)
        self._queued, self._runs, self._constants = 0, 0, constants
        self._sizes: Mapping[int, Any] | None = None
        self._throttles: dict[For, Throttle] = defaultdict(Throttle)
        self._budgets: dict[Resume, int] = {}
        program = built_program(connection, plan) if plan.kernels else None
        for launch in launches(plan.steps):
            assert program
            kernel = self._kernels[launch] = bindings.kernel(program, launch.kernel)
            sizes = launch.global_size, launch.local_size
            self._launchers[launch] = bindings.launcher(connection.queue, kernel, *sizes)
            for position, argument in enumerate(launch.arguments):
                if isinstance(argument, int):
                    self._users[argument].append((kernel, position))
                else:
                    bindings.set_number(kernel, position, argument)
        self.bind(constants)

    def bind(self, values: Mapping[int, Any]) -> None:
        """Buffers, pointers and NumPy scalars, by slot."""
        setter_for, set_number, users = bindings.SETTERS.get, bindings.set_number, self._users
        for slot, value in values.items():
            set_argument = setter_for(type(value), set_number)
            for kernel, position in users[slot]:
                set_argument(kernel, position, value)

    def _start(self, values: Mapping[int, Any], sizes: Mapping[int, Any] | None) -> None:
        self._runs += 1
        if sizes is not self._sizes:
            self._sizes = None  # Ctrl-C may strike half way.
            self.bind(sizes or {})
            self._sizes = sizes
        self.bind(values)

    def run(
        self, values: dict[int, Any], sizes: Mapping[int, Any], seconds: dict[Launch, list[float]] | None
    ) -> None:
        """`values` are for the slots that are not bound for good. `seconds` gets each launch's times."""
        connection = self._connection
        with connection.lock:
            self._start(values, sizes)
            if seconds is None:
                self._queue(connection.queue, self._steps, values, None)
                return
            connection.queue.finish()
            timed = cl.CommandQueue(
                connection.context, properties=cl.command_queue_properties.PROFILING_ENABLE
            )
            events: Events = {}
            try:
                self._queue(timed, self._steps, values, events)
            finally:
                timed.finish()
            for launch, its_events in events.items():
                seconds[launch] = [(event.profile.end - event.profile.start) * 1e-9 for event in its_events]

    def _queue(
        self, queue: cl.CommandQueue, steps: Sequence[Step], values: dict[int, Any], events: Events | None
    ) -> None:
        for step in steps:
            if type(step) is Launch:
                if events is not None:
                    sizes = step.global_size, step.local_size
                    event = cl.enqueue_nd_range_kernel(queue, self._kernels[step], *sizes)
                    events.setdefault(step, []).append(event)
                elif status := self._launchers[step]():
                    reason = bindings.status_name(status)
                    raise DeviceError(f"the driver could not launch the kernel {step.kernel}: {reason}")
                # Drivers keep every queued command in memory, and many calls would outrun the device.
                self._queued += 1
                if self._queued % _MOST_QUEUED == 0:
                    queue.finish()
            elif isinstance(step, For):
                self._count(queue, step, values, events)
            elif isinstance(step, Resume):
                self._resume(queue, step, values, events)
            elif isinstance(step, Callback):
                self._call_back(queue, step, values)
            elif isinstance(step, While):
                while _is_true(queue, values[step.condition]):
                    self._queue(queue, step.steps, values, events)
            elif not isinstance(step, Launch):
                chosen = step.steps if _is_true(queue, _given(step.condition, values)) else step.otherwise
                self._queue(queue, chosen, values, events)

    def _call_back(self, queue: cl.CommandQueue, step: Callback, values: dict[int, Any]) -> None:
        queue.finish()
        runs, sizes = self._runs, self._sizes
        run_callback(self._connection, step, ChainMap(values, self._constants))  # type: ignore[arg-type]
        if runs != self._runs:
            self._start(values, sizes)  # Another call of this plan has set the kernels' arguments.

    def _count(
        self, queue: cl.CommandQueue, loop: For, values: dict[int, Any], events: Events | None
    ) -> None:
        lower, upper = (_read(queue, _given(x, values), np.int64) for x in loop.bounds)
        counters, users, throttle = (
            range(lower, upper, loop.stride),
            self._users[loop.counter],
            self._throttles[loop],
        )
        per_step = max(len(loop.steps), 1)
        throttle.restart()
        while counters:
            batch, counters = (
                counters[: -(-throttle.batch // per_step)],
                counters[-(-throttle.batch // per_step) :],
            )
            for counter in batch:
                values[loop.counter] = number = np.int64(counter)
                for kernel, position in users:
                    bindings.set_number(kernel, position, number)
                self._queue(queue, loop.steps, values, events)
            if counters:
                throttle.end_batch(cl.enqueue_marker(queue))

    def _resume(
        self, queue: cl.CommandQueue, step: Resume, values: dict[int, Any], events: Events | None
    ) -> None:
        """Only a first launch sets the budget of the next call, since some workers are done in later ones."""
        budget, flag, is_resumed = (
            self._budgets.get(step, step.first_budget),
            values[step.slots.is_unfinished],
            0,
        )
        while True:
            self.bind({step.slots.work: np.int64(budget), step.slots.is_resumed: np.int64(is_resumed)})
            cl.enqueue_fill_buffer(queue, flag, bytes(1), 0, 1)
            start = time.perf_counter()
            self._queue(queue, step.steps, values, events)
            if not _is_true(queue, flag):
                return
            budget = next_budget(budget, time.perf_counter() - start)
            if not is_resumed:
                self._budgets[step], is_resumed = max(budget, step.first_budget), 1


def _given(operand: int | np.generic, values: dict[int, Any]) -> Any:
    return values[operand] if isinstance(operand, int) else operand


def _is_true(queue: cl.CommandQueue, condition: cl.Buffer | np.generic) -> bool:
    return bool(_read(queue, condition, np.uint8))


def _read(queue: cl.CommandQueue, scalar: cl.Buffer | cl.SVM | np.generic, dtype: type[np.integer]) -> Any:
    if isinstance(scalar, np.generic):
        return scalar
    if not isinstance(scalar, cl.Buffer):
        queue.finish()
        return np.asarray(scalar.mem).reshape(-1).view(dtype)[0]
    value = np.empty(1, dtype)
    cl.enqueue_copy(queue, value, scalar, is_blocking=True)
    return value[0]
