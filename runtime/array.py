"""An array that stays on its device."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import DTypeLike, NDArray

from fusecl.ir.errors import ArgumentError
from fusecl.ir.graph import Failure
from fusecl.ir.layout import BlockingDesc, TensorDesc, pack
from fusecl.runtime import transfers
from fusecl.runtime.device import Device, connect, fault
from fusecl.runtime.pool import Lease


class PendingCheck:
    """A flag on the device that a kernel sets where NumPy would have raised."""

    def __init__(self, device: Device, flag: Lease, failure: Failure) -> None:
        self._device, self._failure = device, failure
        self.flag: Lease | None = flag
        self.has_failed = False

    def settle(self) -> None:
        if flag := self.flag:
            self.has_failed = bool(_fetched(self._device, flag, TensorDesc(bool, ())))
            self.flag = None

    def raise_if_failed(self) -> None:
        self.settle()
        if self.has_failed:
            raise self._failure.error(self._failure.message)


def _fetched(device: Device, lease: Lease, desc: TensorDesc) -> NDArray[Any]:
    try:
        return transfers.download(connect(device), lease, desc)
    except cl.Error as error:
        raise fault(device, error) from None


def signature_of(device: Device, desc: TensorDesc) -> str:
    """All that a trace depends on, as text, because a string keeps its hash and a call looks it up."""
    return f"{id(device)} {desc!r}"


class Array:
    """Made by `to_device`, and by compiled functions that are given one. Reading it waits for its value."""

    __slots__ = ("__weakref__", "_checks", "_desc", "_device", "_lease", "_signature")

    def __init__(
        self, device: Device, lease: Lease, desc: TensorDesc, signature: str, checks: tuple[PendingCheck, ...]
    ) -> None:
        self._device, self._lease, self._desc = device, lease, desc
        self._signature, self._checks = signature, checks

    @property
    def device(self) -> Device:
        return self._device

    @property
    def desc(self) -> TensorDesc:
        return self._desc

    @property
    def shape(self) -> tuple[int, ...]:
        return self._desc.dims

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._desc.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def block_until_ready(self) -> Array:
        """Wait for all the work queued on the device, and raise what computing this array raised."""
        try:
            connect(self._device).queue.finish()
        except cl.Error as error:
            raise fault(self._device, error) from None
        for check in self._checks:
            check.raise_if_failed()
        return self

    def numpy(self) -> NDArray[Any]:
        """A copy on the host, in C order."""
        for check in self._checks:
            check.raise_if_failed()
        return _fetched(self._device, self._lease, self._desc)

    def raw(self) -> NDArray[Any]:
        """A flat copy in storage order, with zeros in the unused lanes of blocks."""
        return pack(self.numpy(), self._desc.blocking).ravel()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("an Array cannot become a NumPy array without a copy")
        return np.asarray(self.numpy(), dtype)

    def __len__(self) -> int:
        return len(np.broadcast_to(0, self.shape))

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __eq__(self, other: object) -> Any:
        return self.numpy() == other

    def __ne__(self, other: object) -> Any:
        return self.numpy() != other

    __hash__ = object.__hash__

    def __format__(self, spec: str) -> str:
        return format(self.numpy(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        return f"<Array {self.dtype}{list(self.shape)} {self._desc.layout} on {self._device.name}>"

    def __reduce__(self) -> tuple[Callable[..., Array], tuple[Any, ...]]:
        layout = self._desc.blocking if self._desc.layout == "blocked" else self._desc.layout
        return array_from, (self.numpy(), self._device, layout)


def array_from(values: NDArray[Any], device: Device, layout: str | BlockingDesc | None) -> Array:
    desc = TensorDesc(values.dtype.newbyteorder("="), values.shape, layout)
    connection = connect(device)
    connection.pool.check(desc.blocking.size * desc.dtype.itemsize)
    try:
        lease = transfers.upload(connection, pack(np.asarray(values, desc.dtype), desc.blocking))
    except cl.Error as error:
        raise fault(device, error) from None
    return Array(device, lease, desc, signature_of(device, desc), ())
