"""Runs a NumPy function on `Array`s, by compiling it.

A *form* of a function does the same with fewer kernels: it takes a view, makes a strided copy, or merges axes
so that one kernel serves every rank.
"""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import numpy as np

from fusecl import reference
from fusecl.compiled import Compiled, compile
from fusecl.ir.errors import ArgumentError, DeviceError
from fusecl.runtime.array import Array, array_from
from fusecl.runtime.device import Device, default_device
from fusecl.tracer.arrays import constants
from fusecl.tracer.arrays.surface import leaves_of
from fusecl.tracer.frontend.calls import callee
from fusecl.tracer.trace import current_trace, operation

Function = Callable[..., Any]
Form = TypeVar("Form", bound=Function)

SMALL = 2**14
"""Elements below which one more pass over an array costs nothing beside building one more kernel."""
_RUN_TIME_OPTIONS = ("initial", "ddof", "rtol")
_FORMS: dict[object, Function] = {}


def form_of(*functions: object) -> Callable[[Form], Form]:
    """A form returns `NotImplemented` for the calls that it leaves to the compiler."""

    def register(form: Form) -> Form:
        _FORMS.update(dict.fromkeys(functions, form))
        return form

    return register


def call(function: Function, /, *args: Any, **options: Any) -> Any:
    """`function(*args, **options)`, on the device of the `Array`s among them, or in the trace in progress."""
    if current_trace():
        return callee(function)(*on_host(args), **{name: on_host(x) for name, x in options.items()})
    try:
        result = _FORMS[function](*args, **options) if function in _FORMS else NotImplemented
    except Exception:
        with operation():  # It makes NumPy's errors ours.
            raise
    return compiled(function, *args, **options) if result is NotImplemented else result


def compiled(function: Function, /, *args: Any, **options: Any) -> Any:
    """Lengths and the positional numbers are run-time values. Most options are compiled in."""
    if reference.is_running():
        with reference.running(False):
            return compiled(function, *args, **options)
    fixed = {name: _frozen(x) for name, x in options.items() if _is_fixed(name, x)}
    others = {name: x for name, x in options.items() if name not in fixed}
    result = _compiled(function, tuple(fixed.items()))(*args, **others)
    # NumPy raises at once, and programs catch that.
    for array in (*(result if isinstance(result, tuple | list) else [result]), *args):
        for check in array._lease.checks if type(array) is Array else ():
            check.raise_if_failed()
    return result


def _is_fixed(name: str, value: Any) -> bool:
    is_data = any(isinstance(x, Array | np.ndarray) for x in leaves_of([value]))
    return name not in _RUN_TIME_OPTIONS and not is_data


def _frozen(value: Any) -> Hashable:
    return tuple(map(_frozen, value)) if type(value) in (list, tuple) else value


@functools.lru_cache(maxsize=1024)
def _compiled(function: Function, options: tuple[tuple[str, Any], ...]) -> Compiled:
    def operate(*args: Any, **others: Any) -> Any:
        return callee(function)(*args, **dict(options), **others)

    operate.__name__ = function.__name__.strip("_")
    usual = compile(operate, dynamic=True)._options
    return Compiled(operate, dataclasses.replace(usual, is_eager=True))


def map_arrays(function: Callable[[Any], Any], value: Any, cls: Any = Array) -> Any:
    """Also inside lists and tuples."""
    if type(value) in (list, tuple):
        return type(value)(map_arrays(function, item, cls) for item in value)
    return function(value) if isinstance(value, cls) else value


def on_host(value: Any) -> Any:
    return map_arrays(Array.numpy, value)


def device_of(values: Iterable[Any]) -> Device:
    found = list(dict.fromkeys(x.device for x in values if type(x) is Array))
    if len(found) > 1:
        raise DeviceError(f"the Arrays are on {found[0]} and on {found[1]}. Move one with to_device")
    return found[0] if found else default_device()


def placed(value: Any, device: Device) -> Array:
    if type(value) is Array:
        return value
    constants.refuse_subclass(value)
    values = np.asarray(value)
    constants.checked_dtype(values.dtype)
    return array_from(values, device, None)


def require_writeable(array: Array) -> None:
    if current_trace():
        raise ArgumentError("a compiled function cannot write to an Array that a library or a cache holds")
    if not array._place().is_writeable:
        raise ArgumentError("assignment destination is read-only; write to a .copy() of it")
