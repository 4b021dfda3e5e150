"""An array that stays on its device."""

from __future__ import annotations

import enum
import functools
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import DTypeLike, NDArray

from fusecl.ir.errors import ArgumentError, DTypeError
from fusecl.ir.graph import Failure
from fusecl.ir.layout import BlockingDesc, TensorDesc, pack
from fusecl.runtime import strided, transfers
from fusecl.runtime.device import Connection, Device, connect, fault
from fusecl.runtime.pool import Lease, usual_size

_MOST_PENDING_CHECKS = 32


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


Checks = tuple[PendingCheck, ...]


def still_open(inherited: Checks) -> Checks:
    """A result inherits its operands' checks. In a long chain of calls they are settled now and then."""
    checks = dict.fromkeys(inherited)
    if len(checks) > _MOST_PENDING_CHECKS:
        for check in checks:
            check.settle()
    failed = [check for check in checks if check.has_failed]
    return tuple(failed[:1] or (check for check in checks if check.flag))


def _fetched(device: Device, lease: Lease, desc: TensorDesc) -> NDArray[Any]:
    try:
        return transfers.download(connect(device), lease, desc)
    except cl.Error as error:
        raise fault(device, error) from None


def signature_of(device: Device, desc: TensorDesc | str) -> str:
    """All that a trace depends on, as text, because a string keeps its hash and a call looks it up."""
    return f"{id(device)} {desc}"


class View(NamedTuple):
    """Where an array lies in its block, in bytes."""

    offset: int
    strides: tuple[int, ...]
    is_writeable: bool = True
    packing: TensorDesc | None = None
    """The block's, if that is not in C order. The offset and strides are then as if it were."""


class Role(enum.Enum):
    """What a program on NumPy would hold in place of an `Array`."""

    ARRAY = enum.auto()
    SCALAR = enum.auto()
    """A NumPy scalar: `+=` rebinds it, and it is hashed by its value."""
    NDARRAY = enum.auto()
    """A result of `==`, `!=` or an operator with NumPy on its right. It answers as a host array does too."""


class Array:
    """An array on a device, with NumPy's operators, indexing and methods. Reading it waits for its value.

    It is made by `to_device`, by `array_api`, and by compiled functions that are given one.
    """

    # What computes needs the compiler, so `fusecl.eager.members` adds that.

    __slots__ = ("__weakref__", "_desc", "_device", "_lease", "_role", "_signature", "_view")

    def __init__(
        self, device: Device, lease: Lease, desc: TensorDesc, signature: str, view: View | None = None
    ) -> None:
        """Without a view, it starts its block, lies as `desc` says, and may be written."""
        self._device, self._lease, self._desc = device, lease, desc
        self._signature, self._view, self._role = signature, view, Role.ARRAY

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """pandas, for one, takes only an ndarray for a mask, and would take other bools for positions."""
        if self._role is not Role.NDARRAY:
            return Array
        return Array if sys._getframe(1).f_globals.get("__name__", "").startswith("fusecl.") else np.ndarray

    def _place(self) -> View:
        if self._view:
            return self._view
        is_plain = self._desc.blocking.order == tuple(range(self.ndim))
        return View(0, dense_strides(self.shape, self.dtype.itemsize), True, None if is_plain else self._desc)

    def _as_scalar(self) -> Array:
        self._role = Role.SCALAR
        return self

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
        for check in self._lease.checks:
            check.raise_if_failed()
        return self

    def numpy(self) -> NDArray[Any]:
        """A copy on the host, in C order."""
        for check in self._lease.checks:
            check.raise_if_failed()
        return _fetched(self._device, (dense_copy(self) if self._view else self)._lease, self._desc)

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

    def __complex__(self) -> complex:
        return complex(self.numpy())

    def __index__(self) -> int:
        # NumPy asks this of each array that indexes one of its own, so the refusal must not wait.
        if self.shape or self.dtype.kind not in "iu":
            raise DTypeError("only integer scalar arrays can be converted to a scalar index")
        return int(self.numpy())

    def __hash__(self) -> int:
        is_number = self._role is Role.SCALAR and not np.isnan(value := self.numpy()[()])
        return hash(value) if is_number else object.__hash__(self)

    def __format__(self, spec: str) -> str:
        return format(self.numpy(), spec)

    def __str__(self) -> str:
        return str(self.numpy())

    def __repr__(self) -> str:
        return f"<Array {self.dtype}{list(self.shape)} {self._desc.layout} on {self._device.name}>"

    def __reduce__(self) -> tuple[Callable[..., Array], tuple[Any, ...]]:
        layout = self._desc.blocking if self._desc.layout == "blocked" else self._desc.layout
        return array_from, (self.numpy(), self._device, layout)


@contextmanager
def connected(device: Device) -> Iterator[Connection]:
    try:
        yield connect(device)
    except cl.Error as error:
        raise fault(device, error) from None


@functools.lru_cache(maxsize=1024)
def _plainly(dtype: np.dtype[Any], shape: tuple[int, ...]) -> tuple[TensorDesc, str]:
    return (desc := TensorDesc(dtype, shape)), repr(desc)


def dense_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    strides = [itemsize]
    for n in shape[:0:-1]:
        strides.append(strides[-1] * n)
    return tuple(strides[::-1]) if shape else ()


def is_dense(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> bool:
    """NumPy's C-contiguous."""
    wanted = dense_strides(shape, itemsize)
    return 0 in shape or all(n == 1 or a == b for n, a, b in zip(shape, strides, wanted, strict=True))


def array_at(
    device: Device, lease: Lease, dtype: np.dtype[Any], shape: tuple[int, ...], view: View | None = None
) -> Array:
    is_usual = view and view.is_writeable and not (view.offset or view.packing)
    if view and is_usual and is_dense(shape, view.strides, dtype.itemsize):
        view = None
    desc, text = _plainly(dtype, shape)
    return Array(device, lease, desc, signature_of(device, text), view)


def array_from(values: NDArray[Any], device: Device, layout: str | BlockingDesc | None) -> Array:
    dtype = values.dtype.newbyteorder("=")
    desc = _plainly(dtype, values.shape)[0] if layout is None else TensorDesc(dtype, values.shape, layout)
    with connected(device) as connection:
        connection.pool.check(desc.blocking.size * dtype.itemsize)
        values = np.asarray(values, dtype, "C" if layout is None else None)
        lease = transfers.upload(connection, values if layout is None else pack(values, desc.blocking))
    return Array(device, lease, desc, signature_of(device, desc))


def uninitialised(device: Device, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    nbytes = math.prod(shape) * dtype.itemsize
    with connected(device) as connection:
        lease = connection.pool.take(min(usual_size(nbytes), max(nbytes, connection.pool.largest)))
    return array_at(device, lease, dtype, shape)


def dense_copy(array: Array) -> Array:
    copy = uninitialised(array.device, array.dtype, array.shape)
    copy_into(copy, array)
    return copy


def copy_into(target: Array, source: Array) -> None:
    """They have one device, shape and dtype, and do not overlap."""
    device, view = target.device, target._place()
    if source._lease.checks:
        target._lease.checks = still_open(target._lease.checks + source._lease.checks)
    with connected(device) as connection:
        part = _in_c_order(target)
        strided.copy(connection, target.shape, target.dtype.itemsize, part, _in_c_order(source))
        if packing := view.packing:
            values = _fetched(device, part.lease, TensorDesc(packing.dtype, packing.dims))
            packed = transfers.upload(connection, pack(values, packing.blocking))
            ends = (strided.Part(x, 0, ()) for x in (target._lease, packed))
            strided.copy(connection, (), packed.block.nbytes, *ends)


def _in_c_order(array: Array) -> strided.Part:
    """No strides describe a blocked layout, so the host reorders a copy of such a block."""
    view, lease = array._place(), array._lease
    if view.packing:
        lease = transfers.upload(connect(array.device), _fetched(array.device, lease, view.packing))
    return strided.Part(lease, view.offset, view.strides)


def host_memory(array: Array) -> NDArray[Any] | None:
    """The array's own memory, if that is the host's. Queued work may still be using it."""
    view, lease = array._place(), array._lease
    if lease.block.host is None or view.packing:
        return None
    memory = np.ndarray(array.shape, array.dtype, np.asarray(lease), view.offset, view.strides)
    memory.flags.writeable = view.is_writeable
    return memory
