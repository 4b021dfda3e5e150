"""Views of an `Array`. NumPy works out where each lies, on a stand-in that has strides but no bytes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from fusecl.runtime.array import Array, View, array_at

_NOTHING = np.empty(1, np.dtype([]))
_OVERLAP_EFFORT: Any = 10**6
_ANY_ADDRESS = 2**12


def stand_in(array: Array) -> NDArray[Any]:
    view = array._place()
    return as_strided(_NOTHING, array.shape, view.strides, writeable=view.is_writeable)


def viewed(array: Array, function: Callable[[NDArray[Any]], NDArray[Any]]) -> Array | None:
    """The view that `function` takes of a NumPy array with these strides. None if it makes a copy."""
    whole = stand_in(array)
    part = function(whole)
    if part.size and part is not whole and part.base is not whole:
        return None
    view = array._place()
    offset = view.offset + part.ctypes.data - whole.ctypes.data if part.size else 0
    view = View(offset, part.strides, part.flags.writeable, view.packing)
    return array_at(array.device, array._lease, array.dtype, part.shape, view)


def reinterpreted(array: Array, dtype: np.dtype[Any], offset: int = 0) -> Array:
    """The bytes from `offset` in each element, as another dtype."""
    view = array._place()
    return array_at(
        array.device, array._lease, dtype, array.shape, view._replace(offset=view.offset + offset)
    )


class _Footprint:
    """Addresses that are compared and never read."""

    def __init__(self, array: Array) -> None:
        view, host = array._place(), array._lease.block.host
        start = (_ANY_ADDRESS if host is None else host.ctypes.data) + view.offset
        self.__array_interface__ = {
            **{"version": 3, "typestr": array.dtype.str, "data": (start, True)},
            **{"shape": array.shape, "strides": view.strides},
        }


def _address_space(array: Array | NDArray[Any]) -> int | None:
    """None for the host's."""
    is_on_host = isinstance(array, np.ndarray) or array._lease.block.host is not None
    return None if is_on_host else array._lease.block.buffer.int_ptr  # type: ignore[union-attr]


def overlap(first: Any, second: Any) -> bool:
    """Whether two values are arrays, on the host or on a device, that have an element in common."""
    if not all(isinstance(x, np.ndarray | Array) for x in (first, second)):
        return False
    leases = [x._lease for x in (first, second) if type(x) is Array]
    is_one_lease = len(leases) == 2 and leases[0] is leases[1]
    if leases and not is_one_lease and not all(x.is_shared for x in leases):
        return False
    if _address_space(first) != _address_space(second):
        return False
    try:
        return _share(*(_Footprint(x) if type(x) is Array else x for x in (first, second)))
    except np.exceptions.TooHardError:
        return True


def _share(first: Any, second: Any) -> bool:
    return np.shares_memory(np.asarray(first), np.asarray(second), max_work=_OVERLAP_EFFORT)
