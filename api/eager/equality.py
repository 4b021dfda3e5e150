"""`==` and `!=`, whose result is an `Array` that also serves programs which expect a NumPy array there."""

import operator
from typing import Any

import numpy as np

from fusecl.eager.calls import call, map_arrays
from fusecl.runtime.array import Array, Role
from fusecl.tracer.arrays.surface import COMPARISONS

_ONLY_ON_THE_HOST = ("base", "byteswap", "ctypes", "data", "dump", "dumps", "flags", "getfield")


def _is_for_the_device(array: Array, other: Any) -> bool:
    if type(other) in (bool, int, float, complex):
        return True
    if type(other) not in (Array, np.ndarray) and not isinstance(other, np.generic):
        return False
    known = "?bBhHiIlLqQefF" + "dD" * ("fp64" in array.device._target.features)
    is_near = type(other) is not Array or other.device is array.device
    return is_near and array.dtype.char in known and other.dtype.char in known


def compare(name: str, array: Array, other: Any) -> Any:
    """What the device cannot compare, NumPy does."""
    if not _is_for_the_device(array, other):
        return getattr(operator, name)(array.numpy(), other)
    return map_arrays(_marked, call(COMPARISONS[name], array, other))


def _marked(array: Array) -> Array:
    if array.shape:
        array._role = Role.NDARRAY
    return array


def inheriting(result: Any, *operands: Any) -> Any:
    """What an operator or a subscript makes of equalities alone counts as one, as `~(a == b)` does.

    So does `a + numpy_array`, where programs expect a NumPy array too.
    """
    is_derived = all(x._role is Role.NDARRAY for x in operands if type(x) is Array)
    is_derived |= any(issubclass(type(x), np.ndarray | np.generic) for x in operands)
    return map_arrays(_marked, result) if is_derived else result


def method_result(result: Any, equality: Array) -> Any:
    """A view stays on the device. Anything new, such as `(a == b).mean()`, is NumPy's."""
    return map_arrays(lambda x: _marked(x) if x._lease is equality._lease else x.numpy()[()], result)


def other_attribute(array: Array, name: str) -> Any:
    if name in _ONLY_ON_THE_HOST and array._role is Role.NDARRAY:
        return getattr(array.numpy(), name)
    if name == "__array_interface__" and array._role is Role.NDARRAY:
        return (values := array.numpy()).__array_interface__ | {"data": values, "strides": values.strides}
    raise AttributeError(f"an Array has no attribute {name!r}")
