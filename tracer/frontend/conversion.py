"""The rewritten form of a Python function."""

import importlib
import threading
import weakref
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any

from fusecl.tracer.frontend.syntax.nodes import HOOKS
from fusecl.tracer.frontend.syntax.source import rewritten
from fusecl.tracer.session import current_session
from fusecl.tracer.state import kinds

_rewritten: dict[tuple[int, bool], CodeType | None] = {}
_lock = threading.Lock()


def _front_end(name: str) -> Any:
    """Those modules call functions that have to be converted in turn, so they import this one."""
    return importlib.import_module(f"fusecl.tracer.frontend.{name}")


def is_users(function: Any) -> bool:
    if type(function) is not FunctionType:
        return False
    session, package = current_session(), kinds.package_of_globals(function)
    return not (session.is_installed(package) if session else kinds.is_installed(package))


def _code_of(function: FunctionType, is_watched: bool) -> CodeType | None:
    # Equal code objects may come from different files, so they are known by identity.
    key = id(function.__code__), is_watched
    with _lock:
        if key not in _rewritten:
            _rewritten[key] = rewritten(function, is_watched)
            weakref.finalize(function.__code__, _rewritten.pop, key, None)
        return _rewritten[key]


def converted(function: Any) -> Callable[..., Any]:
    """It shares the globals, the closure and the defaults of `function`, which is a plain Python function."""
    code = function.__code__
    if HOOKS in code.co_freevars or type(function.__globals__) is not dict:
        return function
    if (new_code := _code_of(function, is_watched := is_users(function))) is None:
        return _front_end("sourceless").with_stand_ins(function) if is_watched else function
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    if session := current_session():
        session.outer_cells.update(map(id, cells.values()))
    cells[HOOKS] = CellType(_front_end("hooks"))
    closure = tuple(cells[name] for name in new_code.co_freevars)
    new = FunctionType(new_code, function.__globals__, function.__name__, function.__defaults__, closure)
    new.__kwdefaults__ = function.__kwdefaults__
    return new
