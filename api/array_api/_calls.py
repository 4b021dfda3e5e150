"""The standard's functions are NumPy's, on the device or in the trace in progress."""

from typing import Any

import numpy as np

from fusecl import reference
from fusecl.eager import calls, members  # noqa: F401
from fusecl.ir.errors import DTypeError
from fusecl.runtime.array import Array
from fusecl.tracer.arrays.surface import leaves_of
from fusecl.tracer.trace import current_trace

Axes = int | tuple[int, ...] | None
Shape = tuple[int, ...]


def is_eager() -> bool:
    """If not, arrays are traced ones or NumPy's."""
    return not (current_trace() or reference.is_running())


def call(function: calls.Function, /, *args: Any, **options: Any) -> Any:
    """NumPy arrays among the positional arguments are copied to the device."""
    if current_trace():
        return calls.call(function, *args, **options)
    if reference.is_running():
        return function(*calls.on_host(args), **options)
    values = list(leaves_of(args))
    movable = np.ndarray if Array in map(type, values) else np.ndarray | np.generic
    if any(isinstance(x, movable) for x in values):
        device = calls.device_of(values)
        args = calls.map_arrays(lambda x: calls.placed(x, device), args, movable)
    elif values and Array not in map(type, values):
        raise DTypeError(f"{function.__name__} takes an array, not {type(args[0]).__name__}. Use asarray")
    return calls.call(function, *args, **options)
