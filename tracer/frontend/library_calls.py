"""Calls of libraries and of arrays' methods. They are traced if they can be, and else get true arrays."""

import operator
from collections.abc import Collection, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from fusecl.ir.errors import Error, UnsupportedError
from fusecl.ir.sizes import as_plain
from fusecl.tracer import dispatch
from fusecl.tracer.arrays.array import as_node, as_traced, is_traced
from fusecl.tracer.arrays.padded import is_padded
from fusecl.tracer.arrays.scratch import any_symbolic, is_numeric_array
from fusecl.tracer.arrays.surface import leaves_of
from fusecl.tracer.frontend import effects, numpy_calls
from fusecl.tracer.frontend.frozen_draws import is_generator
from fusecl.tracer.session import Session
from fusecl.tracer.state.kinds import is_a
from fusecl.tracer.trace import located, operation, user_line

_WRITING_METHODS = ("fill", "put", "sort", "partition", "resize", "setfield", "__setitem__")
_ZEROED = {np.empty: np.zeros, np.empty_like: np.zeros_like}
"""What an empty array holds would become a constant."""


def call(session: Session, function: Any, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`owner` is the object of a bound method."""
    package, name = effects.package_of_callable(function), getattr(function, "__name__", "")
    if package == "fusecl" and not (is_traced(owner) or is_padded(owner)):
        return function(*args, **kwargs)
    if package == "fusecl" or is_numeric_array(owner):
        return _array_method(session, function, owner, args, kwargs)
    is_symbolic = any_symbolic([args, *kwargs.values()])
    is_dispatched = package == "numpy" or (
        package == "scipy" and is_symbolic and dispatch.key_of(function) is not None
    )
    if is_dispatched:
        written = dispatch.written_arguments(_dispatch_key(function, owner, name))
        args, kwargs = _with_targets(session, args, kwargs, written, is_symbolic)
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


def _array_method(
    session: Session, method: Any, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    name = getattr(method, "__name__", "")
    is_symbolic = any_symbolic([args, *kwargs.values()]) or not is_numeric_array(session.lift(owner))
    args, kwargs = _with_targets(session, args, kwargs, ["out"], is_symbolic)
    is_update = name in _WRITING_METHODS or (name.startswith("__i") and hasattr(operator, name) and args)
    owner = session.target(owner, is_symbolic) if is_update else session.lift(owner)
    with operation():
        must_be_traced = is_numeric_array(owner) and any_symbolic([args, *kwargs.values()])
        owner = as_traced(owner) if must_be_traced else owner
    if name == "<lambda>" and not must_be_traced:  # It cannot be looked up again by its name.
        return method(*args, **kwargs)
    return session.adopt([getattr(owner, name)(*args, **kwargs)])


def _dispatch_key(function: Any, owner: Any, name: str) -> Any:
    if is_a(owner, np.ufunc):
        return owner, name
    return function if owner is None or is_a(owner, ModuleType) else None


def _with_targets(
    session: Session,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    written: Collection[int | str],
    is_symbolic: bool,
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """With the arguments at the `written` positions and names made ready for that."""

    def target(value: Any) -> Any:
        return tuple(map(target, value)) if type(value) is tuple else session.target(value, is_symbolic)

    args = tuple(target(x) if k in written else x for k, x in enumerate(args))
    return args, {key: target(x) if key in written else x for key, x in kwargs.items()}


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
