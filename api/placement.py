"""Makes `Array`s of other arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecl.arguments import is_tensor, tensor_values
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.layout import BlockingDesc, rank_of
from fusecl.runtime import exchange
from fusecl.runtime.array import Array, array_from, dense_copy
from fusecl.runtime.device import Device, choose_device, devices
from fusecl.tracer import trees
from fusecl.tracer.arrays import constants
from fusecl.tracer.trace import current_trace


def to_device(
    tree: Any, device: Device | str | int | None = None, layout: str | BlockingDesc | None = None
) -> Any:
    """A copy of `tree` with each array as an `Array`. Python numbers, strings and None stay as they are.

    An `Array` is left as it is, unless a device or a layout is given.
    """

    if current_trace():
        raise UnsupportedError(
            "to_device belongs outside compiled functions. Inside, fusecl.reorder chooses a layout"
        )
    chosen = None if device is None else choose_device(device)
    if layout is not None and not isinstance(layout, BlockingDesc):
        rank_of(layout)

    def place(leaf: Any) -> Any:
        if type(leaf) is Array:
            if device is None and layout is None:
                return leaf
            return array_from(
                leaf.numpy(), chosen or leaf.device, leaf.desc.blocking if layout is None else layout
            )
        leaf = tensor_values(leaf) if is_tensor(leaf) else leaf
        if not hasattr(leaf, "__array__") or isinstance(leaf, str | type):
            return leaf
        constants.refuse_subclass(leaf)
        values = np.asarray(leaf)
        constants.checked_dtype(values.dtype)
        array = array_from(values, choose_device(chosen), layout)
        return array._as_scalar() if isinstance(leaf, np.generic) else array

    return trees.map_leaves(place, tree)


def from_dlpack(x: Any, /, *, device: Device | str | int | None = None, copy: bool | None = None) -> Array:
    """An `Array` of any library's array. On a CPU they share their memory, and elsewhere it is copied.

    `copy=True` always copies, and `copy=False` raises `BufferError` rather than copy.
    """
    if current_trace():
        raise UnsupportedError(
            "from_dlpack belongs outside compiled functions. Pass the array as an argument"
        )
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"from_dlpack takes an array with __dlpack__, not {type(x).__name__}")
    chosen = x.device if type(x) is Array and device is None else choose_device(device)
    if type(x) is Array and x.device is chosen:
        return dense_copy(x) if copy else x
    is_on_host = x.__dlpack_device__()[0] == exchange.DLPACK_CPU
    values = np.from_dlpack(x) if is_on_host else np.from_dlpack(x, device="cpu", copy=copy)
    constants.checked_dtype(values.dtype)
    return adopted(values, chosen, copy)


def adopted(values: NDArray[Any], device: Device, copy: bool | None) -> Array:
    shared = None if copy else exchange.sharing(values, device)
    if shared is None and copy is False and values.size:
        raise exchange.SharingError(f"{device} cannot work in this array's memory, so it takes a copy")
    return array_from(values, device, None) if shared is None else shared


def from_pyopencl(array: Any, /) -> Array:
    """An `Array` on the memory of a `pyopencl.array.Array`, which was made on a device's `queue`."""
    result = exchange.from_pyopencl(array, devices())
    constants.checked_dtype(result.dtype)
    return result
