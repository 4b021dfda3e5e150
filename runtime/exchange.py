"""`Array`s to and from other libraries: by DLPack, and as `pyopencl.array`s."""

import importlib
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from fusecl.ir.errors import ArgumentError, DeviceError, DTypeError, Error, LayoutError
from fusecl.runtime.array import Array, View, array_at, connected, host_memory
from fusecl.runtime.device import Device, connect, devices
from fusecl.runtime.drivers import POCL
from fusecl.runtime.pool import ALIGNMENT, Block, Lease

DLPACK_CPU, _DLPACK_OPENCL = 1, 4


class SharingError(Error, BufferError, ValueError):
    """Memory that cannot be shared. The Array API standard has `ValueError` for this in `asarray`."""


def dlpack_device(array: Array) -> tuple[int, int]:
    if connect(array.device).pool.shares_memory:
        return DLPACK_CPU, 0
    return _DLPACK_OPENCL, [x._device for x in devices()].index(array.device._device)


def to_dlpack(
    array: Array,
    /,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """The array's own memory on a CPU, and else a copy on the host that is flagged as one."""
    if stream is not None:
        raise ArgumentError(f"stream must be None, not {stream!r}")
    if dl_device is not None and tuple(dl_device) != (DLPACK_CPU, 0):
        raise SharingError(f"an Array is exported only to the host, not to the DLPack device {dl_device}")
    memory = None if copy else host_memory(array.block_until_ready())
    if memory is not None:
        array._lease.is_shared = True
        return memory.__dlpack__(max_version=max_version, copy=copy)
    if copy is False:
        raise SharingError(f"{array!r} is not in the host's memory in C order, so exporting it takes a copy")
    return array.numpy().__dlpack__(max_version=max_version, copy=True)


class _Span:
    """Bytes around an array's, which keep it alive. pyopencl wraps only what claims to be writable."""

    def __init__(self, owner: NDArray[Any], start: int, end: int) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (end - start,),
            "data": (start, False),
        }


def _foreign(block: Block) -> Lease:
    lease = Lease()
    lease.block, lease.is_shared = block, True
    return lease


def sharing(values: NDArray[Any], device: Device) -> Array | None:
    """An `Array` on the memory of `values`, if the device can work there."""
    with connected(device) as connection:
        is_usable = values.size and values.flags.aligned and values.dtype.isnative
        if not (connection.pool.shares_memory and is_usable):
            return None
        start, end = byte_bounds(values)
        if connection.platform != POCL:
            start -= start % ALIGNMENT  # Other drivers would keep a copy of what is not aligned.
        connection.pool.check(end - start)
        host = np.asarray(_Span(values, start, end))
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
        block = Block(cl.Buffer(connection.context, flags, hostbuf=host), end - start, host)
    view = View(values.ctypes.data - start, values.strides, values.flags.writeable)
    return array_at(device, _foreign(block), values.dtype, values.shape, view)


def _pyopencl_array() -> Any:
    """It is slow to import, and few programs need it."""
    return importlib.import_module("pyopencl.array").Array


def to_pyopencl(array: Array) -> Any:
    """A `pyopencl.array.Array` on the same memory, and on `device.queue`."""
    view = array._place()
    if view.packing or not view.is_writeable:
        problem = f"in the layout {view.packing.layout}" if view.packing else "read-only"
        raise (LayoutError if view.packing else ArgumentError)(f"the Array is {problem}. Pass on its .copy()")
    for check in array._lease.checks:
        check.raise_if_failed()
    # The pool must not lend the block again while anything refers to this handle.
    buffer: Any = cl.Buffer.from_int_ptr(array._lease.block.buffer.int_ptr)
    buffer.fusecl_lease = array._lease
    options = {"data": buffer, "offset": view.offset, "strides": view.strides}
    return _pyopencl_array()(array.device.queue, array.shape, array.dtype, **options)


def from_pyopencl(theirs: Any, candidates: list[Device]) -> Array:
    if not isinstance(theirs, _pyopencl_array()):
        raise DTypeError(f"from_pyopencl takes a pyopencl.array.Array, not {type(theirs).__name__}")
    device = next((x for x in candidates if x._connection and x._connection.context == theirs.context), None)
    if device is None:
        raise DeviceError("the array belongs to another OpenCL context. Make it on a fusecl device's .queue")
    data, view = theirs.base_data, View(theirs.offset, tuple(theirs.strides))
    with connected(device) as connection:
        theirs.finish()
        if theirs.queue is not None and theirs.queue != connection.queue:
            theirs.queue.finish()
        if not theirs.size:
            return array_at(device, connection.pool.take(0), theirs.dtype, theirs.shape)
        if not isinstance(data, cl.MemoryObjectHolder):
            raise DTypeError(f"the array must be held by a buffer, not by {type(data).__name__}")
        reaches = [(n - 1) * stride for n, stride in zip(theirs.shape, view.strides, strict=True)]
        first, last = (view.offset + sum(end(n, 0) for n in reaches) for end in (min, max))
        if first < 0 or last + theirs.dtype.itemsize > data.size:
            raise ArgumentError("the array's shape, strides and offset reach outside its buffer")
        if (lease := getattr(data, "fusecl_lease", None)) is None:
            buffer: Any = cl.Buffer.from_int_ptr(data.int_ptr)
            buffer.fusecl_owner = data  # It may be on loan from a pool of pyopencl's.
            lease = _foreign(Block(buffer, data.size, None))
    return array_at(device, lease, theirs.dtype, theirs.shape, view)
