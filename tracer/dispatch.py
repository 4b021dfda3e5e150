"""The table from NumPy's and SciPy's functions to their traced forms."""

import functools
import inspect
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import MethodType
from typing import Any, TypeVar

import numpy as np

from fusecl.ir.errors import UnsupportedError
from fusecl.tracer.arrays.constants import refuse_subclass
from fusecl.tracer.trace import current_trace

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

IMPLEMENTATIONS: dict[object, Callable[..., Any]] = {}
"""By NumPy function, ufunc, `(ufunc, method name)`, or the dotted name of a function of SciPy."""

LIMITS: dict[object, str] = {}
"""For the support table: what a traced form does not do, beyond the arguments that it lacks."""

CALLBACK_CURE = "Call it outside the compiled function, or on the host through fusecl.callback"

_WRITE_FIRST_ARGUMENT = (np.copyto, np.put, np.putmask, np.place, np.put_along_axis, np.fill_diagonal)
_UFUNC_DEFAULTS = {"out": None, "where": True, "casting": "same_kind", "order": "K", "subok": True}


def implements(*targets: object, limits: str = "") -> Callable[[Implementation], Implementation]:
    """Register a traced form. It takes the original's parameter names, and only those that it honours."""

    def register(implementation: Implementation) -> Implementation:
        IMPLEMENTATIONS.update(dict.fromkeys(targets, implementation))
        LIMITS.update(dict.fromkeys(targets, limits))
        return implementation

    return register


def _imported(name: str) -> Any:
    """What a dotted name stands for, or None if the user has not imported its module."""
    module, _, attribute = name.rpartition(".")
    if module in sys.modules:
        return vars(sys.modules[module]).get(attribute)
    owner = _imported(module) if "." in module else None
    return getattr(owner, attribute, None)


def _identity(function: Any) -> tuple[int, ...]:
    """A frozen distribution has its own instance of the distribution's class."""
    is_method = type(function) is MethodType
    return (id(type(function.__self__)), id(function.__func__)) if is_method else (id(function),)


def key_of(target: Any) -> object | None:
    """Where `target` stands in `IMPLEMENTATIONS`, if it does."""
    if isinstance(target, Hashable) and target in IMPLEMENTATIONS:
        return target
    names = (name for name in IMPLEMENTATIONS if type(name) is str)
    return next((name for name in names if _identity(_imported(name)) == _identity(target)), None)


def name_of(target: Any) -> str:
    if type(name := key_of(target)) is str:
        return name
    if isinstance(target, tuple):
        return f"{name_of(target[0])}.{target[1]}"
    module = getattr(target, "__module__", "numpy" if hasattr(np, target.__name__) else "")
    return f"{module.replace('numpy', 'np', 1)}.{target.__name__}".lstrip(".")


@functools.cache
def numpy_signature(target: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(target) if callable(target) and not isinstance(target, np.ufunc) else None
    except ValueError:
        return None


@functools.cache
def written_arguments(target: Any) -> frozenset[int | str]:
    """The positions and keywords of the arguments that `target` changes."""
    signature = numpy_signature(target)
    names = list(signature.parameters) if signature else []
    if target in _WRITE_FIRST_ARGUMENT or (isinstance(target, tuple) and target[1] == "at"):
        return frozenset([0, *names[:1]])
    out = "output" if "output" in names else "out"
    if signature and out in names and signature.parameters[out].kind is not inspect.Parameter.KEYWORD_ONLY:
        return frozenset([out, names.index(out)])
    return frozenset([out])


def operand(value: Any, is_written: bool) -> Any:
    cls = type(value)
    if cls is tuple or cls is list:
        return cls(operand(item, is_written) for item in value)
    if cls not in (int, float) and (trace := current_trace()):
        value = trace.lift(value)
    if is_written and issubclass(type(value), np.ndarray):
        raise untraceable_write()
    refuse_subclass(value)
    return value


def untraceable_write() -> UnsupportedError:
    return UnsupportedError(
        "this writes into an array that a library or a cache holds, where the call could not leave its "
        "values. Pass the array as an argument, or write to a copy from np.array"
    )


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (
        type(value) is type(default) and type(value) in (str, int) and value == default
    )


def _without_defaults(
    target: object, accepted: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """The call without the arguments that only repeat NumPy's defaults and that `accepted` lacks."""
    signature, defaults = numpy_signature(target), dict(_UFUNC_DEFAULTS)
    if signature:
        given = signature.bind(*args, **kwargs).arguments
        defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
        names = list(given)[: len(args)]
        if all(signature.parameters[name].kind is not inspect.Parameter.VAR_POSITIONAL for name in names):
            required = sum(defaults[name] is inspect.Parameter.empty for name in names)
            args, kwargs = args[:required], {**{name: given[name] for name in names[required:]}, **kwargs}
    return args, {
        name: value
        for name, value in kwargs.items()
        if name in accepted.parameters or not _is_default(value, defaults.get(name, inspect.Parameter.empty))
    }


def _mismatch(signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        unknown = [name for name in kwargs if name not in signature.parameters]
        return f"the argument `{unknown[0]}`. Leave it out" if unknown else f"these arguments: {error}"
    return None


def call(target: object, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    implementation = IMPLEMENTATIONS.get(key_of(target))
    if implementation is None:
        raise UnsupportedError(f"{name_of(target)} cannot be compiled. {CALLBACK_CURE}")
    written = written_arguments(target)
    args = [operand(value, position in written) for position, value in enumerate(args)]
    kwargs = {name: operand(value, name in written) for name, value in kwargs.items()}
    try:
        return implementation(*args, **kwargs)
    except TypeError:
        accepted = inspect.signature(implementation)
        if not _mismatch(accepted, args, kwargs):
            raise
    args, kwargs = _without_defaults(target, accepted, args, kwargs)
    if problem := _mismatch(accepted, args, kwargs):
        raise UnsupportedError(f"{name_of(target)} cannot be compiled with {problem}")
    return implementation(*args, **kwargs)
