"""Python's effects. In a loop or a branch that runs on the device they are stopped before they happen."""

import builtins
import collections
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fusecl.ir.errors import UnsupportedError
from fusecl.tracer.arrays.array import Form, as_node, is_traced
from fusecl.tracer.arrays.surface import leaves_of
from fusecl.tracer.dispatch import CALLBACK_CURE
from fusecl.tracer.session import Session
from fusecl.tracer.state import kinds
from fusecl.tracer.state.kinds import is_among
from fusecl.tracer.statements.body import bodies_around, refuse_effect
from fusecl.tracer.trace import located, user_line, warn_user

_PURE_PACKAGES = frozenset((
    "numpy", "scipy", "math", "cmath", "fusecl", "optree", "operator", "_operator", "itertools",
    "functools", "_functools", "copy", "dataclasses", "collections", "typing", "abc", "numbers", "enum",
    "statistics", "contextlib", "_contextvars", "types",
))  # fmt: skip
_IMPURE = frozenset((
    "print", "input", "open", "exec", "breakpoint", "__import__", "save", "savez", "savez_compressed",
    "savetxt", "tofile", "dump", "load", "loadtxt", "genfromtxt", "fromfile", "seterr", "set_printoptions",
    "name",
))  # fmt: skip
_READING_METHODS = frozenset((
    "get", "keys", "values", "items", "index", "count", "copy", "union", "intersection", "difference",
    "issubset", "issuperset", "isdisjoint", "most_common", "__getitem__", "__contains__", "__len__",
))  # fmt: skip
_LOGGING_METHODS = ("append", "appendleft", "extend", "add")
_CONTAINERS = (list, dict, set, bytearray, collections.deque)
_TEXT_MAKERS = (str, repr, format, print, ascii)
_FIXED_SIZE = "Fill an array of fixed size, and count how much of it is used"


def package_of_callable(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    if owner is not None and not kinds.is_a(owner, type(builtins)):
        return kinds.package_of(kinds.module_of_class(owner if kinds.is_a(owner, type) else type(owner)))
    own = kinds.package_of(getattr(function, "__module__", None))
    return own or kinds.package_of(kinds.module_of_class(getattr(function, "__objclass__", type(function))))


def may_unroll(session: Session) -> bool:
    return any(x.is_optional for x in bodies_around(session.here))


def will_mutate(session: Session, target: Any, is_logging: bool = False) -> None:
    """`target` changes in a way that no binding describes.

    A list that only grows, and that is no object's attribute, is a log of the tracing and no state.
    """
    if id(target) in session.frozen:
        problem = (
            f"{user_line()} changes a {type(target).__name__} that a loop or a branch on the device has "
            "chosen among several. Change a copy, or use an array"
        )
        raise located(UnsupportedError(problem))
    if bodies_around(session.here, session.birthplace(target)):
        raise refuse_effect(f"changes a {type(target).__name__} from outside", _FIXED_SIZE)
    if not is_logging and not session.is_in_traced_body() and kinds.is_a(target, _CONTAINERS):
        session.captures.will_write(target)


def will_advance(session: Session, value: Any) -> None:
    is_iterator = session.here.is_staged and issubclass(type(value), Iterator)
    if is_iterator and bodies_around(session.here, session.birthplace(value)):
        raise refuse_effect("advances an iterator from outside", "Index an array by the step")


def refuse_text(session: Session, values: Sequence[Any]) -> None:
    """A number that Python would know, had a loop been unrolled, must not turn into a placeholder."""
    if not session.is_raising and (session.staged_by_choice or may_unroll(session)):
        for value in leaves_of(values):
            is_known = is_traced(value) and value._form is not Form.ARRAY
            inputs = session.here.inputs_behind(as_node(value)) if is_known else session.inputs
            if is_known and not any(x in session.inputs for x in inputs):
                value._refuse("Text is made while tracing, so make it outside the compiled function")


def may_call(session: Session, function: Any, args: Sequence[Any]) -> bool:
    """Whether the call of a library is to be made. Raises if it would do once what Python does many times."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if is_among(function, _TEXT_MAKERS) or type(owner) is str:
        refuse_text(session, args)
    package = package_of_callable(function)
    if kinds.is_a(owner, _CONTAINERS):
        if name not in _READING_METHODS:
            will_mutate(session, owner, name in _LOGGING_METHODS)
    elif package in ("_heapq", "_bisect") and not name.startswith("bisect"):
        will_mutate(session, args[0])
    elif bodies_around(session.here):
        is_error = kinds.is_a(function, type) and issubclass(function, BaseException)
        is_pure = is_error or (package in (*_PURE_PACKAGES, "builtins") and name not in _IMPURE)
        if not is_pure and may_unroll(session):
            raise refuse_effect(f"calls `{name or function}`", CALLBACK_CURE)
        if function is print:
            message = "print is left out of a loop or a branch that runs on the device. Use fusecl.callback"
            warn_user(message, UserWarning)
            return False
    for value in (owner, *args) if function is not iter else ():
        if type(value) is not np.ndarray:
            will_advance(session, value)
    return True
