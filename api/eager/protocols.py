"""NumPy's own functions take an `Array` for its copy on the host, and give NumPy arrays."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from fusecl.eager.calls import Function, map_arrays
from fusecl.eager.movement import assign
from fusecl.runtime.array import Array
from fusecl.tracer.dispatch import written_arguments

_NEED_NO_VALUES = (np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj)
_ANY_ARRAY = np.empty(0)


def _on_copies(target: Any, function: Function, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """What the function writes, as with `out=`, goes back to the device."""
    copies: dict[int, Any] = {}

    def copy_of(array: Array) -> Any:
        if id(array) not in copies:
            is_unread = target in _NEED_NO_VALUES
            copies[id(array)] = (
                np.broadcast_to(array.dtype.type(0), array.shape) if is_unread else array.numpy()
            )
        return copies[id(array)]

    result = function(
        *map_arrays(copy_of, list(args)), **{k: map_arrays(copy_of, x) for k, x in options.items()}
    )
    given: dict[Any, Any] = dict(enumerate(args))
    given.update(options)
    is_in_place = target is np.nan_to_num and not given.get("copy", given.get(1, True))
    for key in (0, "x") if is_in_place else written_arguments(target):
        map_arrays(lambda array: assign(array, copies[id(array)]), given.get(key))
    # `out` is what a ufunc returns.
    return (
        next((x for x in given.get("out") or () if copies.get(id(x)) is result), result)
        if isinstance(target, np.ufunc)
        else result
    )


def array_ufunc(self: Array, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
    return _on_copies(
        ufunc if method == "__call__" else (ufunc, method), getattr(ufunc, method), inputs, options
    )


def array_function(
    self: Array, function: Function, types: Collection[type], args: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    def undispatched(*args: Any, **options: Any) -> Any:
        """An `Array` may be left in some other container, and would bring the call back here."""
        return _ANY_ARRAY.__array_function__(function, (np.ndarray,), args, options)

    return _on_copies(
        function, undispatched if set(types) <= {Array, np.ndarray} else function, args, options
    )
