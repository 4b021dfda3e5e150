"""What is called in place of a function. The user's own are rewritten, and the others sorted by kind."""

import inspect
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType
from typing import Any

import numpy as np

from fusecl.ir.sizes import on_device
from fusecl.tracer.arrays.scratch import any_symbolic, is_numeric_array
from fusecl.tracer.arrays.surface import leaves_of
from fusecl.tracer.callbacks.staged import callback
from fusecl.tracer.frontend import draws, effects, library_calls, python_calls, scalars
from fusecl.tracer.frontend.conversion import converted, is_users
from fusecl.tracer.frontend.frozen_draws import is_generator
from fusecl.tracer.frontend.operands import get_attribute, users_method
from fusecl.tracer.scipy.sparse import beside_traced
from fusecl.tracer.session import Session, current_session
from fusecl.tracer.state import kinds
from fusecl.tracer.state.kinds import class_attribute, is_a, is_among
from fusecl.tracer.trace import operation

_SEE_THEIR_CALLER = (isinstance, super, globals, dir, eval, sys._getframe, inspect.currentframe)
_SEE_THEIR_CALLER_AND_ACT = (exec, breakpoint, warnings.warn)
_NEVER_REWRITTEN = frozenset(("numpy", "scipy", "fusecl", "optree", "pandas", *sys.stdlib_module_names))
_BOUND = (MethodType, BuiltinMethodType, MethodWrapperType)
_CALL_THEIR_ARGUMENTS = ("numpy", "fusecl", "optree", "itertools", "_functools")


def numba_source(function: Any) -> FunctionType | None:
    is_numbas = kinds.package_of(kinds.module_of_class(type(function))) == "numba"
    return getattr(function, "py_func", None) if is_numbas else None


def callee(function: Any) -> Any:
    cls, session = type(function), current_session()
    if not session or is_among(function, _SEE_THEIR_CALLER):
        return function
    if cls is FunctionType and (is_users(function) or _wraps_users(function)):
        return converted(function)
    if cls is MethodType and (is_users(function.__func__) or _wraps_users(function.__func__)):
        return MethodType(converted(function.__func__), function.__self__)
    if cls is partial:
        return _with_function(function, callee)
    if is_among(function, _SEE_THEIR_CALLER_AND_ACT):
        effects.may_call(session, function, ())
        return function
    is_usual_class = is_a(function, type) and class_attribute(cls, "__call__") is vars(type)["__call__"]
    if is_usual_class and is_users(class_attribute(function, "__init__")):
        return partial(_instantiate, session, function)
    return users_method(function, "__call__") or partial(_call, function)


def _with_function(bound: partial[Any], resolve: Callable[[Any], Any]) -> partial[Any]:
    """`bound`, with its function resolved. Its parts are read as the user's attributes are."""
    function = resolve(get_attribute(bound, "func"))
    return partial(function, *get_attribute(bound, "args"), **get_attribute(bound, "keywords"))


def _wraps_users(function: Any) -> bool:
    """As a library's decorator does."""
    is_wrapper = type(function) is FunctionType and "__wrapped__" in vars(function)
    if not is_wrapper or kinds.package_of_globals(function) == "fusecl":
        return False
    return is_users(function.__wrapped__) or _wraps_users(function.__wrapped__)


def entry_point(function: Any) -> Any:
    """`callee`, for a function that is compiled or transformed. It is rewritten whoever wrote it."""
    session = current_session()
    if not session:
        return function
    function = numba_source(function) or function
    if type(function) is not FunctionType and not session.birthplace(function):
        owner = function.__self__ if type(function) is MethodType else function
        if not session.birthplace(owner):
            session.captures.root(owner, "self")
    if type(function) is partial:
        return _with_function(function, entry_point)
    return function if effects.package_of_callable(function) == "fusecl" else callee(function)


def _instantiate(session: Session, cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    instance = session.made(cls.__new__(cls, *args, **kwargs))
    if is_a(instance, cls):
        converted(class_attribute(cls, "__init__"))(instance, *args, **kwargs)
    return instance


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`function` is not the user's."""
    if not (session := current_session()):
        return function(*args, **kwargs)
    if session.scratch.traced:
        args, kwargs = session.lifted(args), session.lifted(kwargs)
    owner: Any = getattr(function, "__self__", None) if type(function) in _BOUND else None
    if function is callback:
        return function(*args, **kwargs)
    is_symbolic = any_symbolic([args, *kwargs.values()])
    if (result := python_calls.call(session, function, args, kwargs)) is not NotImplemented:
        return result
    if is_symbolic and type(function) in (type, BuiltinMethodType) and function in scalars.FUNCTIONS:
        with operation(), np.errstate(all="ignore"):
            return scalars.FUNCTIONS[function](*map(on_device, args), **kwargs)
    if (source := numba_source(function)) and (is_symbolic or session.here.is_staged or _holds_arrays(args)):
        return converted(source)(*args, **kwargs)
    if is_symbolic and _may_be_rewritten(inner := getattr(function, "__func__", function)):
        return converted(inner)(*([] if inner is function else [owner]), *args, **kwargs)
    if is_symbolic and kinds.is_frozen_distribution(owner) and hasattr(owner.dist, function.__name__):
        return _call(getattr(owner.dist, function.__name__), *args, *owner.args, **kwargs, **owner.kwds)
    if kinds.is_sparse(owner) and (matrix := beside_traced(owner, *args, *kwargs.values())[0]) is not owner:
        return getattr(matrix, function.__name__)(*args, **kwargs)
    library = partial(_call_library, session, function, owner)
    if (result := draws.call(session, function, owner, args, kwargs, library)) is not NotImplemented:
        return result
    if not effects.may_call(session, function, args):
        return None
    return library(args, kwargs)


def _may_be_rewritten(function: Any) -> bool:
    is_pythons = type(function) is FunctionType
    return is_pythons and kinds.package_of_globals(function) not in _NEVER_REWRITTEN


def _holds_arrays(args: Sequence[Any]) -> bool:
    """Numba's function might write to them, which its source shows."""
    return any(map(is_numeric_array, leaves_of(args)))


def _call_library(
    session: Session, function: Any, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    package = effects.package_of_callable(function)
    if package in _CALL_THEIR_ARGUMENTS or is_among(function, (map, filter, sorted)):
        args, kwargs = tuple(map(_as_callback, args)), {key: _as_callback(x) for key, x in kwargs.items()}
    return library_calls.call(session, function, owner, args, kwargs)


def _as_callback(value: Any) -> Any:
    is_function = type(value) in (FunctionType, MethodType, partial, BuiltinMethodType) or numba_source(value)
    if not (is_function or users_method(value, "__call__")):
        return value
    is_own = effects.package_of_callable(value) not in ("numpy", "fusecl")
    return callee(value) if is_own or is_generator(getattr(value, "__self__", None)) else value
