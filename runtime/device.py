"""A device with its queue and its memory, and the choice among devices."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pyopencl as cl

from fusecl.ir.errors import DeviceError, DTypeError
from fusecl.ir.target import Target
from fusecl.runtime import environment, intel_wheel
from fusecl.runtime.drivers import POCL, imitation_rank, kind_of, opencl_devices, target_of
from fusecl.runtime.pool import HostPool, Lease, MemoryStats, Pool
from fusecl.runtime.staging import Staging

_NO_DRIVER = "Install your GPU's OpenCL driver, or PoCL (Debian: pocl-opencl-icd, conda-forge: pocl)"
_CPU_EXTRA = ". On x86-64 Linux, `pip install 'fusecl[cpu]'` installs a faster CPU driver"
_FORKED = (
    "this process was forked after OpenCL had started, and drivers do not survive a fork. Start workers with "
    'multiprocessing.get_context("spawn"), or fork before the first use of fusecl'
)

_lock = threading.RLock()
_devices: list[Device] = []
_obstacles: list[str] = []
"""Why other devices and drivers cannot be used."""
_has_started = _is_forked = False
driver_users: weakref.WeakSet[object] = weakref.WeakSet()
"""What calls the driver when it is freed."""


def _note_fork() -> None:
    global _is_forked
    _is_forked = _has_started
    # The child never frees these, even at exit: a thread of the parent may have held the driver's locks.
    for user in driver_users:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(user))
    # Intel's exit handler would wait for threads that were not forked. Handlers run last to first, so this
    # skips only those of the parent, as a child should.
    if _is_forked and hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc._exit, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def refuse_if_forked() -> None:
    if _is_forked:
        raise DeviceError(_FORKED)


def fault(device: Device, error: cl.Error) -> DeviceError:
    return DeviceError(f"the driver of {device} reported a fault: {error}")


class _MarkedQueue(cl.CommandQueue):
    """In Mesa 22.3, `clFinish` does not wait for what was flushed before."""

    def finish(self) -> None:
        cl.enqueue_marker(self).wait()


class Connection:
    """One in-order queue serves a device, so memory can be reused as soon as its last use is queued."""

    def __init__(self, device: cl.Device, target: Target) -> None:
        driver_users.add(self)
        self.device, self.target, self.platform = device, target, device.platform.name
        self.context = cl.Context([device])
        self.queue = (_MarkedQueue if device.platform.name == "rusticl" else cl.CommandQueue)(self.context)
        self.lock = threading.RLock()
        """Held while queueing, because setting a kernel's arguments is not thread-safe."""
        self.pool = Pool(self.queue, shares_memory=target.is_cpu)
        self.constants: weakref.WeakValueDictionary[Hashable, Lease] = weakref.WeakValueDictionary()
        """By their contents. The executables that use one keep it alive."""
        self.constants_lock = threading.RLock()
        self.copiers: dict[int, cl.Kernel] = {}
        self.staging = None if target.is_cpu else Staging(self.queue)
        self.results = HostPool(self.queue)
        self.driver_caches = device.platform.name == POCL
        """PoCL has a disk cache of its own, and would compile everything a second time to give a binary."""
        has_svm = target.is_cpu and hasattr(cl, "SVM") and not device.version.startswith("OpenCL 1.")
        self.reads_any_pointer = bool(
            has_svm and device.svm_capabilities & cl.device_svm_capabilities.FINE_GRAIN_SYSTEM
        )
        weakref.finalize(self, _close, self.queue, self.pool)


def _close(queue: cl.CommandQueue, pool: Pool) -> None:
    """Also at exit. The pool's memory has to outlive the kernels that are still queued."""
    if not _is_forked:
        queue.finish()
        pool.release()


class Device:
    """An OpenCL device. Get one from `devices()` or `default_device()`."""

    def __init__(self, device: cl.Device, target: Target | None = None) -> None:
        self._device = device
        self._connection: Connection | None = None
        if target:
            self._target = target

    @functools.cached_property
    def _target(self) -> Target:
        """Only of a device that is used, since it may take a probe."""
        return target_of(self._device)

    @property
    def name(self) -> str:
        return self._device.name.strip()

    @property
    def kind(self) -> str:
        """`"gpu"` or `"cpu"`."""
        return self._target.kind if "_target" in vars(self) else kind_of(self._device)

    @property
    def driver(self) -> str:
        return f"{self._device.platform.name.strip()} {self._device.driver_version.strip()}"

    @property
    def queue(self) -> cl.CommandQueue:
        """pyopencl's, in which all of the device's work runs in order."""
        return connect(self).queue

    def memory_stats(self) -> MemoryStats:
        return connect(self).pool.stats()

    def release_memory(self) -> None:
        """Give back the memory that is kept for reuse, and start `memory_stats().peak` afresh."""
        connect(self).pool.release()
        connect(self).results.release()

    def __str__(self) -> str:
        return f"{self.name} ({self.driver})"

    def __repr__(self) -> str:
        return f"<Device {self}>"

    def __reduce__(self) -> tuple[Callable[..., Device], tuple[Any, ...]]:
        twins = [device._device for device in devices() if str(device) == str(self)]
        return _unpickled, (str(self), twins.index(self._device))

    def __deepcopy__(self, _: object) -> Device:
        return self


def _unpickled(name: str, position: int) -> Device:
    twins = [device for device in devices() if str(device) == name]
    return twins[position] if position < len(twins) else choose_device(name)


def connect(device: Device) -> Connection:
    if _is_forked:
        raise DeviceError(_FORKED)
    if device._connection is None:
        try:
            with _lock, environment.without_extra_flags():
                device._connection = device._connection or Connection(device._device, device._target)
        except cl.Error as error:
            raise fault(device, error) from None
    return device._connection


def _preference(device: Device) -> tuple[object, ...]:
    own = device._device
    # Among CPU drivers, Intel's builds kernels fastest.
    rank = (
        own.max_compute_units * own.max_clock_frequency if device.kind == "gpu" else "Intel" in device.driver
    )
    return -imitation_rank(own), device.kind == "gpu", not own.host_unified_memory, rank


def devices() -> list[Device]:
    """Every usable device, the best first."""
    global _has_started
    refuse_if_forked()
    _has_started = True
    with _lock:
        if not _devices:
            with environment.without_extra_flags():
                usable, _obstacles[:] = opencl_devices()
            _devices.extend(sorted(map(Device, usable), key=_preference, reverse=True))
    return list(_devices)


def default_device() -> Device:
    """The one that `FUSECL_DEVICE` names, else the best GPU, else a CPU."""
    return choose_device(None)


def choose_device(choice: Device | str | int | None) -> Device:
    if isinstance(choice, Device):
        return choice
    if isinstance(choice, bool) or not isinstance(choice, str | int | np.integer | None):
        raise DTypeError(f'device must be a Device, "gpu", "cpu", an index or part of a name, not {choice!r}')
    origin = "device" if choice is not None else "FUSECL_DEVICE"
    choice = os.environ.get("FUSECL_DEVICE", "") if choice is None else choice
    found, obstacles = devices(), "".join(f". {obstacle}" for obstacle in _obstacles)
    if not found:
        cure = _NO_DRIVER + _CPU_EXTRA * (not intel_wheel.library())
        raise DeviceError(f"no OpenCL device was found{obstacles}. {cure}")
    wanted = str(choice).strip().lower()
    if not isinstance(choice, str):
        matches = found[choice:] if choice >= 0 else []
    elif wanted in ("cpu", "gpu"):
        matches = [device for device in found if device.kind == wanted]
    elif wanted.isdecimal() and len(wanted) < 3:  # "4090" is part of a name.
        matches = found[int(wanted) :]
    else:
        wanted = POCL.lower() if wanted == "pocl" else wanted
        # By driver first: PoCL on an Intel processor has "Intel" in its name too.
        matches = [device for device in found if wanted in device.driver.lower()]
        matches += [device for device in found if wanted in str(device).lower()]
    if not matches:
        listed = "; ".join(f"{number}: {device}, a {device.kind}" for number, device in enumerate(found))
        raise DeviceError(f"{origin}={choice!r} matches no device. The devices are {listed}{obstacles}")
    return matches[0]
