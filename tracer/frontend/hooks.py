"""What rewritten code calls. Outside a trace each does what the Python that it replaces would have done."""

import math
import sys
from builtins import slice
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from fusecl.ir.sizes import has_sizes
from fusecl.tracer.arrays.array import is_traced
from fusecl.tracer.frontend import effects, python_calls
from fusecl.tracer.frontend.calls import callee
from fusecl.tracer.frontend.operands import get_item, in_place, operate, users_method
from fusecl.tracer.frontend.places import Attribute, Item, Place, Variable, appender
from fusecl.tracer.session import current_session
from fusecl.tracer.state.bindings import ITEM, Binding
from fusecl.tracer.state.kinds import is_among
from fusecl.tracer.statements import conditions, walks
from fusecl.tracer.statements.branches import both, choose, either, run_if
from fusecl.tracer.statements.conditions import none_of
from fusecl.tracer.statements.loops import Loop, LoopVariables, run_while
from fusecl.tracer.statements.merging import ANYTHING, Unsettled
from fusecl.tracer.statements.raising import before_try, catching, raised
from fusecl.tracer.statements.walks import Comprehension


def local(value: Any) -> Any:
    if type(value) is Unsettled:
        return value.read()
    session = current_session() if issubclass(type(value), np.ndarray) else None
    return session.lift(value) if session else value


def from_globals(value: Any, name: str) -> Any:
    session, names = current_session(), sys._getframe(1).f_globals
    return (
        session.load(Binding(ITEM, names, name, name), (id(names), name))
        if session and name in names
        else value
    )


def in_globals(name: str) -> Place:
    names = sys._getframe(1).f_globals
    return Variable(Binding(ITEM, names, name, name), (id(names), name))


def cell(reader: FunctionType) -> Place:
    """`reader` is a lambda that gives the variable."""
    (holder,), (name,) = reader.__closure__ or (), reader.__code__.co_freevars
    session = current_session()
    return Variable(
        Binding.of_cell(holder, name), None if session and session.birthplace(holder) else id(holder)
    )


def closed_over(reader: FunctionType) -> Any:
    reader()  # Raises if it is unbound.
    return local(cell(reader).value)


def own_cells(reader: FunctionType) -> None:
    if session := current_session():
        for holder in reader.__closure__ or ():
            session.made(holder)


def made(value: Any) -> Any:
    session = current_session()
    return session.made(value) if session else value


def assigned(place: Place, value: Any) -> Any:
    place.value = value
    return value


def updater(place: Place, operator: str) -> Callable[[Any], None]:
    """For `place += value`, which reads the place before it computes the value."""
    old = local(place.value)

    def update(value: Any) -> None:
        place.value = in_place(operator, old, value)

    return update


def truth(value: Any) -> Any:
    method = value is not True and value is not False and users_method(value, "__bool__")
    return conditions.truth(method() if method else value)


def compare(operators: Sequence[str], left: Any, right: Any, *others: Callable[[], Any]) -> Any:
    result = operate(operators[0], left, right)
    return both(result, lambda: compare(operators[1:], right, others[0](), *others[1:])) if others else result


def as_text(value: Any) -> Any:
    if is_traced(value) and (session := current_session()):
        effects.refuse_text(session, [value])
    return value


def managed(manager: Any) -> Any:
    enter, leave = (users_method(manager, name) for name in ("__enter__", "__exit__"))
    return _managed(enter, leave) if enter and leave else manager


@contextmanager
def _managed(enter: Callable[[], Any], leave: Callable[..., Any]) -> Iterator[Any]:
    value = enter()
    try:
        yield value
    except BaseException as error:
        if not leave(type(error), error, error.__traceback__) or not isinstance(error, Exception):
            raise
    else:
        leave(None, None, None)


def iterate(iterable: Any) -> Any:
    """What Python may iterate over."""
    if not (session := current_session()):
        return iterable
    effects.will_advance(session, iterable)
    method = users_method(iterable, "__iter__")
    return method() if method else iterable


def header_callee(function: Any) -> Callable[..., Any]:
    """`callee`, in the header of a loop."""
    if function is range and current_session():
        return _range
    is_combiner = current_session() and is_among(function, walks.COMBINERS)
    return partial(_combined, function) if is_combiner else callee(function)


def _range(*bounds: Any) -> Any:
    return walks.traced_range(*bounds) if has_sizes(bounds) else callee(range)(*bounds)


def _combined(function: Any, /, *args: Any, **options: Any) -> Any:
    walk = walks.combined(function, [walks.walk_of(x, get_item) for x in args], args, options)
    if walk is None and function is reversed and type(args[0]) is walks.Walk:
        args = (list(args[0]),)
    return walk or callee(function)(*map(iterate, args) if function is not reversed else args, **options)


def folding_callee(function: Any) -> Callable[..., Any]:
    """`callee`, where the first argument is a `Comprehension`."""
    if current_session() and is_among(function, (min, max, sum, any, all, math.prod)):
        return callee(function)
    is_array = current_session() and is_among(function, (np.array, np.asarray, np.sum, np.max, np.min))
    prepare = python_calls.as_array_argument if is_array else walks.as_usual
    return lambda first, *args, **kwargs: callee(function)(prepare(first), *args, **kwargs)


def run_for(iterable: Any, block: FunctionType, about: LoopVariables) -> None:
    session = current_session()
    loop = Loop(session, block, about)

    def over(iterable: Any, step: Callable[[Any], None]) -> None:
        if session and (walk := walks.walk_of(session.lift(iterable), get_item)):
            loop.over_walk(walk, step)
        else:
            loop.over_items(iterate(iterable), step)

    if type(iterable) is Comprehension:
        loop.over_comprehension(iterable, over)
    else:
        over(iterable, block)
