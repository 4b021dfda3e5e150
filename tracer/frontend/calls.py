"""What is called in place of a function. The user's own are rewritten. A library gets true arrays."""

import inspect
import operator
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType
from typing import Any

import numpy as np

from fusecl.ir.errors import Error, UnsupportedError
from fusecl.ir.sizes import as_plain, on_device
from fusecl.tracer import dispatch
from fusecl.tracer.arrays.array import as_node, as_traced, is_traced
from fusecl.tracer.arrays.padded import is_padded
from fusecl.tracer.arrays.scratch import any_symbolic, is_numeric_array
from fusecl.tracer.arrays.surface import leaves_of
from fusecl.tracer.callbacks.staged import callback
from fusecl.tracer.frontend import draws, effects, numpy_calls, python_calls, scalars
from fusecl.tracer.frontend.conversion import converted, is_users
from fusecl.tracer.frontend.frozen_draws import is_generator
from fusecl.tracer.frontend.operands import users_method
from fusecl.tracer.scipy.sparse import beside_traced
from fusecl.tracer.session import Session, current_session
from fusecl.tracer.state import kinds
from fusecl.tracer.state.kinds import class_attribute, is_a
from fusecl.tracer.trace import located, operation, user_line

_SEE_THEIR_CALLER = (isinstance, super, globals, dir, eval, sys._getframe, inspect.currentframe)
_SEE_THEIR_CALLER_AND_ACT = (exec, breakpoint, warnings.warn)
_NEVER_REWRITTEN = frozenset(("numpy", "scipy", "fusecl", "optree", "pandas", *sys.stdlib_module_names))
_CALL_THEIR_ARGUMENTS = ("numpy", "fusecl", "optree", "itertools", "_functools")
_WRITING_METHODS = ("fill", "put", "sort", "partition", "resize", "setfield", "__setitem__")
_ZEROED = {np.empty: np.zeros, np.empty_like: np.zeros_like}
"""What an empty array holds would become a constant."""


def _is_among(function: Any, others: Sequence[Any]) -> bool:
    return any(function is x for x in others)


def numba_source(function: Any) -> FunctionType | None:
    is_numbas = kinds.package_of(kinds.module_of_class(type(function))) == "numba"
    return getattr(function, "py_func", None) if is_numbas else None


def callee(function: Any) -> Any:
    cls, session = type(function), current_session()
    if not session or _is_among(function, _SEE_THEIR_CALLER):
        return function
    if cls is FunctionType and (is_users(function) or _wraps_users(function)):
        return converted(function)
    if cls is MethodType and (is_users(function.__func__) or _wraps_users(function.__func__)):
        return MethodType(converted(function.__func__), function.__self__)
    if cls is partial:
        parts = (python_calls.get_attribute(function, name) for name in ("func", "args", "keywords"))
        return partial(callee(next(parts)), *next(parts), **next(parts))
    if _is_among(function, _SEE_THEIR_CALLER_AND_ACT):
        effects.may_call(session, function, ())
        return function
    is_usual_class = is_a(function, type) and class_attribute(cls, "__call__") is vars(type)["__call__"]
    if is_usual_class and is_users(class_attribute(function, "__init__")):
        return partial(_instantiate, session, function)
    return users_method(function, "__call__") or partial(_call, function)


def _wraps_users(function: Any) -> bool:
    """As a library's decorator does."""
    is_wrapper = type(function) is FunctionType and "__wrapped__" in vars(function)
    if not is_wrapper or kinds.package_of(function.__globals__.get("__name__")) == "fusecl":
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
        parts = (python_calls.get_attribute(function, name) for name in ("func", "args", "keywords"))
        return partial(entry_point(next(parts)), *next(parts), **next(parts))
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
    if (result := python_calls.call(session, callee, function, args, kwargs)) is not NotImplemented:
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


_BOUND = (MethodType, BuiltinMethodType, MethodWrapperType)


def _may_be_rewritten(function: Any) -> bool:
    is_pythons = type(function) is FunctionType
    return is_pythons and kinds.package_of(function.__globals__.get("__name__")) not in _NEVER_REWRITTEN


def _holds_arrays(args: Sequence[Any]) -> bool:
    """Numba's function might write to them, which its source shows."""
    return any(map(is_numeric_array, leaves_of(args)))


def _call_library(
    session: Session, function: Any, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    package, name = effects.package_of_callable(function), getattr(function, "__name__", "")
    if package in _CALL_THEIR_ARGUMENTS or _is_among(function, (map, filter, sorted)):
        args, kwargs = tuple(map(_as_callback, args)), {key: _as_callback(x) for key, x in kwargs.items()}
    if package == "fusecl" and not (is_traced(owner) or is_padded(owner)):
        return function(*args, **kwargs)
    is_symbolic, is_arrays = (
        any_symbolic([args, *kwargs.values()]),
        package == "fusecl" or is_numeric_array(owner),
    )
    is_dispatched = package == "numpy" or (
        package == "scipy" and is_symbolic and dispatch.key_of(function) is not None
    )
    if is_arrays or is_dispatched:
        written = (
            dispatch.written_arguments(_dispatch_key(function, owner, name)) if not is_arrays else ["out"]
        )
        is_symbolic |= is_arrays and not is_numeric_array(session.lift(owner))
        args = tuple(_targets(session, x, is_symbolic) if k in written else x for k, x in enumerate(args))
        kwargs = {
            key: _targets(session, x, is_symbolic) if key in written else x for key, x in kwargs.items()
        }
    if is_arrays:
        is_update = name in _WRITING_METHODS or (name.startswith("__i") and hasattr(operator, name) and args)
        owner = session.target(owner, is_symbolic) if is_update else session.lift(owner)
        with operation():
            is_plain = is_numeric_array(owner) and any_symbolic([args, *kwargs.values()])
            owner = as_traced(owner) if is_plain else owner
        return (
            session.adopt([getattr(owner, name)(*args, **kwargs)])
            if is_plain or name != "<lambda>"
            else function(*args, **kwargs)
        )
    try:
        if is_dispatched and any_symbolic([args, *kwargs.values()]):
            return numpy_calls.call_numpy(function, args, kwargs)
        if package in ("numpy", "builtins") and not is_generator(owner):
            return _adopted(
                session, _ZEROED.get(function, function) if package == "numpy" else function, args, kwargs
            )
        return _watched(
            session, function, owner, as_plain(args), {key: as_plain(x) for key, x in kwargs.items()}
        )
    except Error as error:
        # If these are state, the next trace can take them for constants.
        traced = [as_node(x) for x in leaves_of([args, *kwargs.values()]) if is_traced(x)]
        vars(error).setdefault("inputs", [x for node in traced for x in session.here.inputs_behind(node)])
        if not is_dispatched and package == "scipy" and is_symbolic:
            culprit = f"SciPy's `{name or type(function).__name__}` cannot be compiled"
            error.args = (f"{error} {culprit}, but runs while tracing if all its arguments are static.",)
        if not is_dispatched and package != "builtins" and is_symbolic and "callback" not in str(error):
            error.args = (f"{error} {dispatch.CALLBACK_CURE}",)
        raise
    except Exception as error:
        if not is_dispatched and package != "builtins" and is_symbolic:
            error.add_note(f"`{name or function}` was given a traced value. {dispatch.CALLBACK_CURE}")
        raise


def _dispatch_key(function: Any, owner: Any, name: str) -> Any:
    return (
        (owner, name)
        if is_a(owner, np.ufunc)
        else function
        if owner is None or is_a(owner, type(np))
        else None
    )


def _targets(session: Session, value: Any, is_symbolic: bool) -> Any:
    return (
        tuple(_targets(session, x, is_symbolic) for x in value)
        if type(value) is tuple
        else session.target(value, is_symbolic)
    )


def _as_callback(value: Any) -> Any:
    is_function = type(value) in (FunctionType, MethodType, partial, BuiltinMethodType) or numba_source(value)
    if not (is_function or users_method(value, "__call__")):
        return value
    is_own = effects.package_of_callable(value) not in ("numpy", "fusecl")
    return callee(value) if is_own or is_generator(getattr(value, "__self__", None)) else value


def _adopted(session: Session, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    result = session.adopt([function(*args, **kwargs)])
    if function is np.ndarray and is_numeric_array(result) and result.base is None:
        result.fill(0)
    return result


def _watched(session: Session, function: Any, owner: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A library may write to any array that it gets. That is right only for one of the function's own."""
    given = list(leaves_of([args, *kwargs.values()]))
    for value in (owner, *given):
        session.captures.expose(value)
    foreign = [
        x for x in given if is_numeric_array(x) and x.flags.writeable and not session.may_write_plainly(x)
    ]
    copies = [x.copy() for x in foreign]
    result = _adopted(session, function, args, kwargs)
    for array, before in zip(foreign, copies, strict=True):
        if not np.array_equal(array, before, equal_nan=array.dtype.kind in "fc"):
            array[...] = before
            raise located(
                UnsupportedError(
                    f"{user_line()} lets a library write to an array from outside, which it would do only "
                    "while the function is traced. Let it fill a new array, and assign that"
                )
            )
    return result
