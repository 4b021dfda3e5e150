"""Runs a function whose source is missing, as in an old REPL or after `exec`.

It cannot be rewritten, so it gets private globals, and stand-ins for the objects that it reaches. They pass
each operation to the hooks. Its own `if` and loops remain Python's.
"""

import builtins
import dis
import enum
import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from fusecl.tracer.arrays.array import is_traced
from fusecl.tracer.arrays.padded import is_padded
from fusecl.tracer.arrays.scratch import is_numeric_array
from fusecl.tracer.arrays.surface import ARITHMETIC, COMPARISONS, UNARY
from fusecl.tracer.frontend import operands
from fusecl.tracer.frontend.calls import callee
from fusecl.tracer.frontend.places import Variable
from fusecl.tracer.session import StandIn, current_session, revealed
from fusecl.tracer.state import kinds
from fusecl.tracer.state.bindings import ITEM, UNBOUND, Binding
from fusecl.tracer.state.kinds import is_a
from fusecl.tracer.trace import user_frame

_OWN_ATTRIBUTES = ("__class__", "__array__", "__array_ufunc__", "__array_function__", "__mro_entries__")


def _true(value: Any) -> Any:
    """Without stand-ins. A list stays the same list if it holds none."""
    session = current_session()
    return session.lifted(value) if session else revealed(value)


def _needs_stand_in(value: Any, compares_classes: bool) -> bool:
    session = current_session()
    if (
        not session
        or is_a(value, (*kinds.PLAIN, *kinds.NUMBERS, StandIn))
        or is_traced(value)
        or is_padded(value)
    ):
        return False
    if is_a(value, type):
        if issubclass(value, np.number | np.bool_):
            return not compares_classes
        is_fixed = session.is_installed(kinds.package_of(kinds.module_of_class(value)))
        return value is object or not (is_fixed or issubclass(value, BaseException | enum.Enum))
    if type(value) in (*kinds.SEQUENCES, *kinds.DICTS):
        return bool(session.captures.read_of(value))
    is_numpys = kinds.package_of(kinds.module_of_class(type(value))) == "numpy"
    is_object = kinds.is_plain_object(value) or kinds.is_sparse(value)
    return callable(value) or is_a(value, (ModuleType, super)) or is_numpys or is_object


def shown(value: Any, compares_classes: bool = False) -> Any:
    """What code without source gets in place of `value`."""
    session = current_session()
    if session and _needs_stand_in(value, compares_classes):
        if (key := (id(value), compares_classes)) not in session.stand_ins:
            session.stand_ins[key] = _stand_in(value, compares_classes)
        return session.stand_ins[key]
    if type(value) in (tuple, list) or (is_a(value, tuple) and hasattr(type(value), "_make")):
        items = [shown(x, compares_classes) for x in value]
        is_same = all(map(operator.is_, items, value))
        return (
            value if is_same else type(value)(items) if type(value) in (tuple, list) else value._make(items)
        )
    return value


class _Object(StandIn):
    __slots__ = ("_compares_classes",)

    def __getattribute__(self, name: str) -> Any:
        if name == "__class__":
            return operands.imitated_class(_true(self))
        if name in _OWN_ATTRIBUTES and kinds.class_attribute(type(self), name):
            return object.__getattribute__(self, name)
        if name.startswith("__array") and type(self) is _Array:
            raise AttributeError(name)
        return _through(self, operands.get_attribute, self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        operands.set_attribute(_true(self), name, _true(value))

    def __mro_entries__(self, _: Any) -> tuple[type]:
        return (_true(self),)


class _Callable(_Object):
    __slots__ = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function = _true(self)
        return _through(self, lambda *given: callee(function)(*given, **_true(kwargs)), *args)


class _Array(_Object):
    __slots__ = ()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(_true(self), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return shown(ufunc if method == "__call__" else getattr(ufunc, method))(*inputs, **options)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return shown(function)(*args, **kwargs)


def _stand_in(value: Any, compares_classes: bool) -> Any:
    stand_in: Any = object.__new__(
        _Array if is_numeric_array(value) else _Callable if callable(value) else _Object
    )
    object.__setattr__(stand_in, "_object", value)
    object.__setattr__(stand_in, "_compares_classes", compares_classes)
    return stand_in


def _through(stand_in: Any, hook: Callable[..., Any], *args: Any) -> Any:
    return shown(hook(*map(_true, args)), object.__getattribute__(stand_in, "_compares_classes"))


def _forward(name: str, hook: Any) -> None:
    setattr(_Object, f"__{name}__", lambda self, *args: _through(self, hook, self, *args))


def _items(iterable: Any) -> Iterator[Any]:
    method = operands.users_method(iterable, "__iter__")
    return map(shown, map(_true, method() if method else iterable))


for _name in (*ARITHMETIC, *COMPARISONS, *UNARY):
    _forward(_name, functools.partial(operands.operate, _name))
for _name in ARITHMETIC:
    _forward(f"r{_name}", functools.partial(lambda name, a, b: operands.operate(name, b, a), _name))
    _forward(f"i{_name}", functools.partial(operands.in_place, _name))
for _name, _hook in {
    **{
        "getitem": operands.get_item,
        "setitem": operands.set_item,
        "delitem": operator.delitem,
        "iter": _items,
    },
    **{"contains": operator.contains, "index": operator.index, "reversed": lambda x: _items(reversed(x))},
    **{
        "instancecheck": lambda cls, x: isinstance(x, cls),
        "subclasscheck": lambda cls, x: issubclass(x, cls),
    },
    **{"enter": lambda x: callee(x.__enter__)(), "exit": lambda x, *error: callee(x.__exit__)(*error)},
    **{x.__name__: x for x in (len, bool, int, float, complex, repr, str, format, hash, next, round)},
}.items():
    _forward(_name, _hook)


def _super(*args: Any) -> Any:
    frame = user_frame()
    if not args and frame:
        args = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
    return shown(super(*_true(args)))


@functools.cache
def _compares_classes(code: CodeType) -> bool:
    """Whether it may ask `x is np.float32`. Then those classes stay as they are, and take no traced value."""
    pairs = itertools.pairwise(dis.get_instructions(code))
    is_here = any(b.opname == "IS_OP" and a.opname != "LOAD_CONST" for a, b in pairs)
    return is_here or any(_compares_classes(x) for x in code.co_consts if type(x) is CodeType)


class _Globals(dict[str, Any]):
    """It holds only what the function assigns."""

    def __init__(self, names: dict[str, Any], compares_classes: bool) -> None:
        self.names, self._show = names, functools.partial(shown, compares_classes=compares_classes)
        replaced = {"super": _super, "__import__": lambda *args: self._show(builtins.__import__(*args))}
        replaced |= {x.__name__: _stand_in(x, compares_classes) for x in (type, id, vars, object)}
        super().__init__(__builtins__=vars(builtins) | replaced, __name__=names.get("__name__", ""))

    def variable(self, name: str) -> Variable:
        return Variable(Binding(ITEM, self.names, name, name), (id(self.names), name))

    def __missing__(self, name: str) -> Any:
        if name not in self.names:
            raise KeyError(name)
        return self._show(self.variable(name).get())


def with_stand_ins(function: FunctionType) -> Callable[..., Any]:
    code, compares = function.__code__, _compares_classes(function.__code__)
    named = zip(code.co_freevars, function.__closure__ or (), strict=True)
    closed_over = [(Binding.of_cell(cell, name), id(cell)) for name, cell in named]

    def run(*args: Any, **kwargs: Any) -> Any:
        session, names = current_session(), _Globals(function.__globals__, compares)
        if not session:
            return function(*args, **kwargs)
        given = [session.load(*place) for place in closed_over]
        given = [
            x if name == "__class__" else shown(x, compares)
            for name, x in zip(code.co_freevars, given, strict=True)
        ]
        cells = tuple(CellType() if x is UNBOUND else CellType(x) for x in given)
        private = FunctionType(code, names, function.__name__, function.__defaults__, cells)
        private.__kwdefaults__ = function.__kwdefaults__
        result = private(
            *(shown(x, compares) for x in args), **{k: shown(x, compares) for k, x in kwargs.items()}
        )
        for name in names.keys() - {"__builtins__", "__name__", "__warningregistry__"}:
            names.variable(name).set(_true(names.pop(name)))
        for place, cell, old in zip(closed_over, cells, given, strict=True):
            if (new := Binding.of_cell(cell, "").get()) is not old:
                Variable(*place).set(_true(new))
        return _true(result)

    return run
