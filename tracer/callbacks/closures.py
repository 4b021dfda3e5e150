"""A callback's function as it is now. The variables of the trace will not be there when it is called."""

import functools
from types import CellType, FunctionType
from typing import Any

from fusecl.ir.errors import UnsupportedError
from fusecl.ir.sizes import is_size
from fusecl.tracer.arrays.scratch import any_symbolic, is_numeric_array
from fusecl.tracer.frontend.syntax.nodes import HOOKS
from fusecl.tracer.session import Session
from fusecl.tracer.state.bindings import Binding


def detached(session: Session, fn: Any) -> Any:
    copies: dict[int, CellType] = {}

    def own_cell(cell: CellType) -> CellType:
        if id(cell) in session.outer_cells:
            return cell
        if id(cell) not in copies:
            copies[id(cell)] = copy = CellType()
            Binding.of_cell(copy, "").set(held(Binding.of_cell(cell, "").get()))
        return copies[id(cell)]

    def held(value: Any) -> Any:
        if type(value) is functools.partial:
            keywords = {name: held(x) for name, x in value.keywords.items()}
            return functools.partial(held(value.func), *map(held, value.args), **keywords)
        if type(value) is FunctionType and HOOKS in value.__code__.co_freevars:
            defaults, cells = map(held, value.__defaults__ or ()), map(own_cell, value.__closure__ or ())
            copy = FunctionType(value.__code__, value.__globals__, None, tuple(defaults), tuple(cells))
            copy.__kwdefaults__ = {name: held(x) for name, x in (value.__kwdefaults__ or {}).items()}
            return copy
        if type(value) is not FunctionType and callable(value):
            _data(session, getattr(value, "__self__", None))
        return _data(session, value)

    return held(fn)


def _data(session: Session, value: Any) -> Any:
    if is_size(value):
        return int(value)
    if any_symbolic([session.lift(value)]):
        raise UnsupportedError(
            "a callback's function holds a traced value. Pass that as one of its arguments"
        )
    if not (is_numeric_array(value) and session.scratch.memory_of(value)):
        return session.handed_out(value)
    copy = value.copy()
    copy.flags.writeable = False  # A write would not reach the function.
    return copy
