"""The calls on traced values that NumPy's dispatch does not see, such as `np.array([a, b])` and SciPy's."""

import math
from typing import Any

import numpy as np

from fusecl.ir.errors import UnsupportedError
from fusecl.ir.sizes import Size, on_device
from fusecl.tracer import dispatch
from fusecl.tracer.arrays import padded
from fusecl.tracer.arrays.array import (
    Form,
    as_node,
    as_traced,
    holds_traced,
    is_weak,
    result_type,
    traced_call,
    wrap,
)
from fusecl.tracer.trace import operation

_ARRAY_PARAMETERS = ("a", "x", "m", "v", "array", "ary", "arr")


def stacked(value: Any) -> Any:
    return as_traced(value) if type(value) in (list, tuple) and holds_traced(value) else value


def call_numpy(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Something among the arguments is traced."""
    with operation():
        if isinstance(function, type) and issubclass(function, np.generic):
            converted = stacked(on_device(args[0])).astype(function, copy=False)
            return converted if converted.ndim else converted[()]
        if isinstance(getattr(function, "__self__", function), np.ufunc):
            is_indexed = function.__name__ == "at"
            return function(
                *(x if is_indexed and k == 1 else stacked(x) for k, x in enumerate(args)), **kwargs
            )
        if function is np.ndarray:
            function = np.zeros
        if (
            function is np.prod
            and not (args[1:] or kwargs)
            and type(args[0]) is tuple
            and {*map(type, args[0])} <= {int, Size}
        ):
            return wrap(as_node(math.prod(args[0])), Form.SCALAR)
        if padded.holds_padded([args, *kwargs.values()]):
            return padded.call(function, args, kwargs, padded.HANDLERS.get(function))
        if dispatch.key_of(function) is None:
            return function(*args, **kwargs)
        signature = dispatch.numpy_signature(function)
        if args and signature and next(iter(signature.parameters)) in _ARRAY_PARAMETERS:
            args = (stacked(on_device(args[0])), *args[1:])
        return traced_call(function, args, kwargs)


def joined(joiner: Any, key: Any) -> Any:
    """`np.r_[key]` or `np.c_[key]`."""
    with operation():
        items = padded.whole(list(key) if type(key) is tuple else [key])
        if any(type(item) is str for item in items):
            raise UnsupportedError("np.r_ and np.c_ cannot be compiled with a string. Use np.concatenate")
        items = [np.r_[item] if type(item) is slice else item for item in items]
        items = [item if is_weak(item) else as_traced(item) for item in items]
        pieces: list[Any] = [as_traced(item, result_type(*items)) for item in items]
        return (
            np.column_stack(pieces) if joiner is np.c_ else np.concatenate(list(map(np.atleast_1d, pieces)))
        )
