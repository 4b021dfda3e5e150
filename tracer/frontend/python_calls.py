"""The built-in functions that have to go through the front end: `range`, `getattr`, `sum` and their like."""

import functools
import math
import operator
import sys
from collections.abc import Callable
from types import MethodWrapperType
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError
from fusecl.ir.formula import Formula
from fusecl.ir.sizes import Size, formula_of, is_counted, is_size, size_of
from fusecl.tracer.arrays.array import Form, as_node, is_traced, wrap
from fusecl.tracer.arrays.extents import Selected
from fusecl.tracer.arrays.padded import is_padded
from fusecl.tracer.arrays.scratch import any_symbolic
from fusecl.tracer.arrays.surface import ARITHMETIC
from fusecl.tracer.frontend import folds
from fusecl.tracer.frontend.conversion import converted
from fusecl.tracer.frontend.effects import will_advance
from fusecl.tracer.frontend.operands import (
    get_attribute,
    get_item,
    imitated_class,
    in_place,
    operate,
    set_attribute,
    set_item,
    store_attribute,
    users_method,
)
from fusecl.tracer.frontend.syntax.nodes import is_added
from fusecl.tracer.session import Session
from fusecl.tracer.state import kinds
from fusecl.tracer.state.bindings import UNBOUND
from fusecl.tracer.statements.conditions import truth
from fusecl.tracer.statements.merging import common_type
from fusecl.tracer.statements.walks import Comprehension, Walk, as_usual, traced_range, walk_of
from fusecl.tracer.trace import operation, user_frame

FOLDS = {
    sum: folds.total,
    math.fsum: folds.float_total,
    math.prod: folds.product,
    any: folds.some,
    all: folds.every,
}
_SPECIAL_METHODS = {len: "__len__", abs: "__abs__", iter: "__iter__", next: "__next__", float: "__float__"}
_LONGEST_UNROLLED_LIST = 64


def _getattr(owner: Any, name: str, *default: Any) -> Any:
    try:
        return get_attribute(owner, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


_AS_SYNTAX: dict[Any, Callable[..., Any]] = {
    getattr: _getattr,
    hasattr: lambda owner, name: _getattr(owner, name, UNBOUND) is not UNBOUND,
    setattr: set_attribute,
    delattr: lambda owner, name: set_attribute(owner, name, UNBOUND),
    object.__setattr__: store_attribute,
    operator.getitem: get_item,
    operator.setitem: set_item,
}
for _name in ARITHMETIC.keys() - {"divmod"}:
    _AS_SYNTAX[getattr(operator, f"__{_name}__")] = functools.partial(operate, _name)
    _AS_SYNTAX[getattr(operator, f"__i{_name}__")] = functools.partial(in_place, _name)
_BUILT_IN = {type(getattr), type(object.__setattr__), type}


def call(session: Session, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`NotImplemented` for a call that needs nothing special."""
    if type(function) is MethodWrapperType and function.__name__ == "__setattr__":
        return store_attribute(function.__self__, *args)
    if type(function) not in _BUILT_IN or kinds.is_a(
        getattr(function, "__self__", None), (list, dict, set, np.ndarray)
    ):
        return NotImplemented
    if function in _AS_SYNTAX:
        return _AS_SYNTAX[function](*args)
    if function in (vars, locals):
        if args:
            return get_attribute(args[0], "__dict__")
        names = (user_frame() or sys._getframe()).f_locals
        return session.made({name: session.lift(x) for name, x in names.items() if not is_added(name)})
    if function in (min, max):
        return _extreme(session, function is max, args, kwargs)
    if function in FOLDS and args and _is_folded(session, args[0]):
        return _fold(function, args, kwargs)
    if function is range or (type(function) is type and function.__module__ == "numba.misc.special"):
        return traced_range(*args) if any_symbolic([x for x in args if not _is_known(x)]) else range(*args)
    if len(args) != 1:
        return NotImplemented
    if function is type:
        # Programs tell a traced array from NumPy's by this.
        return type(args[0]) if (cls := imitated_class(args[0])) is np.ndarray else cls
    if function is len and is_padded(args[0]):
        return len(args[0]) if getattr(args[0]._axes[0], "is_usually_full", False) else args[0].shape[0]
    if function is len and is_traced(args[0]) and args[0]._form is Form.ARRAY and args[0].ndim:
        return args[0].shape[0]
    if function in (int, operator.index, abs, round, math.floor, math.ceil) and is_size(args[0]):
        return abs(args[0]) if function is abs else args[0]
    method = function in _SPECIAL_METHODS and users_method(args[0], _SPECIAL_METHODS[function])
    return method() if method else NotImplemented


def _is_known(value: Any) -> bool:
    """Whether Python can have the value of a size, if it needs it."""
    return is_size(value) and not is_counted(value)


def _is_line(items: Any) -> bool:
    return (is_traced(items) or is_padded(items)) and items.ndim == 1


def _is_lazy(items: Any) -> bool:
    return type(items).__name__ in ("generator", "map", "dict_values")


def _is_folded(session: Session, items: Any) -> bool:
    """Whether the items may be traced."""
    will_advance(session, items)
    if type(items) in (list, tuple):
        return any_symbolic(items) or any(kinds.is_plain_object(x) for x in items[:1])
    return _is_lazy(items) or is_traced(items) or is_padded(items) or type(items) in (Comprehension, Walk)


def _fold(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    items = args[0]
    if _is_line(items) and function in (any, all):
        return truth(items.any() if function is any else items.all())
    if (is_traced(items) or is_padded(items)) and function is sum and not (args[1:] or kwargs):
        return items.sum(0, np.result_type(items.dtype, 0))
    # Python's own sums of floats are more exact than a loop's.
    if function in (math.fsum, sum) and _is_lazy(items) and not any_symbolic(items := list(items)):
        return function(items, *args[1:], **kwargs)
    return converted(FOLDS[function])(items, *args[1:], **kwargs)


def _extreme(session: Session, is_greatest: bool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    items: Any = args[0] if len(args) == 1 else args
    if not args or not (_is_folded(session, items) or kwargs.get("key")):
        return NotImplemented
    if type(items) in (list, tuple) and not kwargs and {type(x) for x in items} in ({Size}, {Size, int}):
        extreme = functools.reduce(
            Formula.maximum if is_greatest else Formula.minimum, map(formula_of, items)
        )
        return size_of(extreme, session.sizing.guards)
    if _is_line(items) and not kwargs and items.dtype.kind != "c":
        with operation():
            if is_traced(items) and not items.size:
                raise ArgumentError("the extreme of an empty sequence")
            if items.dtype.kind != "f":
                return items.max() if is_greatest else items.min()
            # A comparison with NaN is false, so Python keeps a first NaN and passes over the others.
            found = (np.nanmax if is_greatest else np.nanmin)(items)
            is_selection = is_padded(items) and isinstance(items._axes[0], Selected)
            return found if is_selection else np.where(np.isnan(items[0]), items[0], found)[()]
    common = common_type(items) if type(items) in (list, tuple) and items and not kwargs else None
    if not common or common.form is Form.ARRAY or common.dtype.kind == "c":
        return converted(folds.extreme)(is_greatest, items, **kwargs)
    with operation():
        numbers: list[Any] = [wrap(as_node(x, common.dtype), Form.SCALAR) for x in items]
        best, *others = numbers
        for other in others:
            if common.dtype.kind == "f":
                best = np.where(other > best if is_greatest else other < best, other, best)
            else:
                best = np.maximum(best, other) if is_greatest else np.minimum(best, other)
        return wrap(as_node(best), common.form)


def as_array_argument(value: Any) -> Any:
    """For `np.array`: a long comprehension of a known length fills an array in a loop."""
    if type(value) is not Comprehension:
        return value
    walk = walk_of(value.iterable, get_item) if value.is_last and value.is_list else None
    count = walk.counters[0].count() if walk and len(walk.counters) == 1 else None
    if not walk or type(count) is not int or not count or value.clauses(walk.at(0))[0][1:]:
        return as_usual(value)

    def element(position: Any) -> Any:
        return as_array_argument(value.clauses(walk.at(position))[0][0]())

    if count <= _LONGEST_UNROLLED_LIST:
        return list(map(element, range(count)))
    return converted(folds.stacked)(count, element)
