"""Attributes, subscripts and operators, on whatever the user's code applies them to."""

import functools
import operator
from collections.abc import Callable
from types import FunctionType, MemberDescriptorType, ModuleType, WrapperDescriptorType
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.sizes import Size, as_plain, is_size
from fusecl.tracer.arrays.array import (
    PROBES,
    PYTHON_NUMBERS,
    Form,
    TracedArray,
    as_traced,
    is_traced,
    is_weak,
    wrap,
)
from fusecl.tracer.arrays.padded import is_padded
from fusecl.tracer.arrays.scratch import any_symbolic, is_numeric_array
from fusecl.tracer.arrays.surface import ARITHMETIC, COMPARISONS, UNARY
from fusecl.tracer.frontend import numpy_calls, tables
from fusecl.tracer.frontend.conversion import converted, is_users
from fusecl.tracer.frontend.effects import refuse_text, will_mutate
from fusecl.tracer.scipy.sparse import beside_traced
from fusecl.tracer.session import Session, current_session
from fusecl.tracer.state import kinds
from fusecl.tracer.state.bindings import ATTRIBUTE, CLASS_ATTRIBUTE, ITEM, OWN_ATTRIBUTE, UNBOUND, Binding
from fusecl.tracer.state.kinds import class_attribute, is_a
from fusecl.tracer.statements.conditions import none_of, truth
from fusecl.tracer.trace import located, operation

_APPLY = {name: getattr(operator, f"__{name}__", divmod) for name in (*ARITHMETIC, *COMPARISONS, *UNARY)}
_REFLECTED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_CONTAINERS = (*kinds.SEQUENCES, *kinds.DICTS)


def users_method(owner: Any, name: str) -> Callable[..., Any] | None:
    """A special method that the user wrote, rewritten. Python would call it as it is."""
    if is_traced(owner) or type(method := class_attribute(type(owner), name)) is not FunctionType:
        return None
    return functools.partial(converted(method), owner) if is_users(method) else None


def imitated_class(value: Any) -> type:
    if is_traced(value):
        return value._imitated()
    if is_padded(value):
        return np.ndarray
    return int if is_size(value) else type(value)


def _binding(owner: Any, name: str, session: Session) -> tuple[Binding, Any] | None:
    """Where a plain value of that name would be, and its root if `owner` is a module or a class."""
    cls = type(owner)
    if cls is ModuleType:
        is_fixed = session.is_installed(kinds.package_of(vars(owner).get("__name__")))
        return None if is_fixed else (Binding(ITEM, vars(owner), name, name), (id(vars(owner)), name))
    if is_class := issubclass(cls, type):
        if session.is_installed(kinds.package_of(kinds.module_of_class(owner))) or class_attribute(cls, name):
            return None
    elif type(class_attribute(cls, "__getattribute__")) is not WrapperDescriptorType or cls is super:
        return None
    descriptor = class_attribute(owner if is_class else cls, name)
    if class_attribute(type(descriptor), "__get__") and (
        is_class or type(descriptor) is not MemberDescriptorType
    ):
        return None
    if is_class:
        root = None if session.birthplace(owner) else (id(owner), name)
        return Binding(CLASS_ATTRIBUTE, owner, name, f"{owner.__name__}.{name}"), root
    return Binding(ATTRIBUTE, owner, name, name), None


def get_attribute(owner: Any, name: str) -> Any:
    if is_traced(owner) or is_padded(owner):
        if name in PROBES and not hasattr(imitated_class(owner), name):
            raise AttributeError(f"{imitated_class(owner).__name__!r} object has no attribute {name!r}")
        return imitated_class(owner) if name == "__class__" else getattr(owner, name)
    if is_size(owner) or not (session := current_session()):
        return getattr(owner, name)
    if not is_a(owner, np.ndarray):
        descriptor = class_attribute(type(owner), name)
        if type(descriptor) is property and is_users(descriptor.fget):
            return converted(descriptor.fget)(owner)
        if type(descriptor) is functools.cached_property and session.captures.is_live(owner):
            if (value := session.load(Binding(OWN_ATTRIBUTE, owner, name, name))) is UNBOUND:
                store_attribute(owner, name, value := converted(descriptor.func)(owner))
            return value
        if (place := _binding(owner, name, session)) and (value := session.load(*place)) is not UNBOUND:
            return value
        if place and (fallback := users_method(owner, "__getattr__")):
            return fallback(name)
        if name == "__dict__":
            session.captures.expose(owner)
    return session.adopt([getattr(owner, name)])


def store_attribute(owner: Any, name: str, value: Any) -> None:
    """As `object.__setattr__`. `UNBOUND` deletes."""
    session, descriptor = current_session(), class_attribute(type(owner), name)
    if session and type(descriptor) is property and is_users(descriptor.fset) and value is not UNBOUND:
        return converted(descriptor.fset)(owner, value)
    if session:
        _refuse_frozen(owner, session)
        session.will_store(*_binding(owner, name, session) or (Binding(ATTRIBUTE, owner, name, name), None))
    base = type if is_a(owner, type) else object
    return base.__delattr__(owner, name) if value is UNBOUND else base.__setattr__(owner, name, value)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    session, special = current_session(), "__delattr__" if value is UNBOUND else "__setattr__"
    arguments = (name,) if value is UNBOUND else (name, value)
    if session and (is_numeric_array(owner) or is_traced(owner)):
        if name in ("real", "imag", "flat"):
            owner = session.target(owner, any_symbolic([value]))
        elif session.here.is_staged:
            raise located(
                UnsupportedError(f"an array's `{name}` cannot be set in a loop or a branch on the device")
            )
    elif session and type(class_attribute(type(owner), special)) is WrapperDescriptorType:
        return store_attribute(owner, name, value)
    elif session and (method := users_method(owner, special)) and not hasattr(owner, "__dataclass_fields__"):
        return method(*arguments)
    elif session:
        will_mutate(session, owner)
    return (delattr if value is UNBOUND else setattr)(owner, *arguments)


def _refuse_frozen(container: Any, session: Session) -> None:
    if id(container) in session.frozen:
        will_mutate(session, container)


def _lifted_key(key: Any, session: Session) -> Any:
    return session.lifted(key) if session.scratch.traced else key


def get_item(owner: Any, key: Any) -> Any:
    if is_traced(owner) or is_padded(owner) or not (session := current_session()):
        return owner[key]
    key = _lifted_key(key, session)
    # Computing the key may have written to it.
    if is_traced(owner := session.lift(owner)):
        return owner[key]
    if method := users_method(owner, "__getitem__"):
        return method(key)
    if not any_symbolic([key]):
        if type(owner) is np.flatiter and is_traced(session.lift(owner.base)):
            return session.lift(owner.base).flat[key]
        return session.adopt([owner[key]])
    if owner is np.r_ or owner is np.c_:
        return numpy_calls.joined(owner, key)
    if type(owner) is np.flatiter:
        return as_traced(owner.base).flat[key]
    if is_a(owner, (list, tuple, range)) and is_traced(key):
        return tables.item_of(session.lifted(owner), key)
    if not is_numeric_array(owner) and not is_a(owner, (np.number, np.bool_)):
        return session.adopt([owner[as_plain(key)]])
    with operation():
        copy = as_traced(owner)
    result = copy[key]
    # A row at a traced index is a view, which must see later writes and pass its own on.
    is_view = (result._values if is_padded(result) else result)._storage is copy._storage
    return session.traced(owner)[key] if is_view else result


def set_item(owner: Any, key: Any, value: Any, name: str = "") -> None:
    """`UNBOUND` deletes."""
    session, special = current_session(), "__delitem__" if value is UNBOUND else "__setitem__"
    arguments = (key,) if value is UNBOUND else (key, value)
    if not session:
        pass
    elif is_traced(owner) or is_padded(owner) or is_numeric_array(owner):
        arguments = _lifted_key(arguments, session)
        owner = session.target(owner, any_symbolic(arguments))
        if is_traced(owner):
            owner._storage.name = owner._storage.name or name
    elif type(owner) is np.flatiter:
        owner = session.target(owner.base, any_symbolic(arguments)).flat
    elif method := users_method(owner, special):
        return method(*arguments)
    elif type(owner) is list and is_traced(key):
        for position, new in enumerate(tables.with_item(session.lifted(owner), key, value)):
            set_item(owner, position, new, name)
        return None
    elif (
        type(owner) in _CONTAINERS and type(key) is not slice and (value is not UNBOUND or is_a(owner, dict))
    ):
        _refuse_frozen(owner, session)
        place = key if is_a(owner, dict) else range(len(owner))[key]
        session.will_store(Binding(ITEM, owner, place, f"{name}[{key!r}]"))
    else:
        will_mutate(session, owner)
    return (operator.delitem if value is UNBOUND else operator.setitem)(owner, *arguments)


def _contains(item: Any, container: Any) -> Any:
    if method := users_method(container, "__contains__"):
        return truth(method(item))
    if is_traced(container) or is_padded(container) or (is_traced(item) and is_numeric_array(container)):
        return truth((container == item).any())
    if type(container) is range and is_traced(item) and item.dtype.kind in "iu" and container:
        low, high = sorted((container[0], container[-1]))
        return truth((item >= low) & (item <= high) & ((item - low) % abs(container.step) == 0))
    is_listed = type(container) in (list, tuple, set, frozenset)
    if is_listed and (not np.ndim(item) if is_traced(item) else any(map(is_traced, container))):
        return functools.reduce(operator.or_, (truth(item == x) for x in container), False)
    return item in container


def _is(first: Any, second: Any) -> Any:
    for flag, other in ((first, second), (second, first)):
        if is_traced(flag) and flag._form is Form.WEAK and flag.dtype == bool and type(other) is bool:
            return flag == other
    if first is not second and (session := current_session()):
        a, b = (session.lift(x) if type(x) is np.ndarray else x for x in (first, second))
        for merged, other in ((a, b), (b, a)):
            if is_traced(merged) and is_traced(other) and merged._storage.identity and not merged._path:
                return _is_merged_from(merged, other)
    return first is second


def _is_merged_from(merged: TracedArray, other: TracedArray) -> Any:
    """`merged` is a variable that a branch or a loop may have assigned."""
    own, storage = merged._storage, other._storage
    with operation():
        if storage in own.originals and not (other._path or storage.identity):
            return wrap(build.make("equal", own.number(), storage.number()), Form.WEAK)
        if storage in own.aliases or set(own.originals) & {storage, *storage.originals}:
            raise UnsupportedError(
                "whether these are one array depends on a branch or a loop on the device. Keep a flag instead"
            )
    return False


def operate(name: str, first: Any, *others: Any) -> Any:
    apply = _APPLY.get(name)
    if not apply:
        found = _is(first, *others) if name.startswith("is") else _contains(first, *others)
        return none_of(found) if "not" in name else found
    is_plain = type(first) in PYTHON_NUMBERS and type(others[0] if others else 0) in PYTHON_NUMBERS
    if is_plain or not (session := current_session()):
        return apply(first, *others)
    if name == "mod" and type(first) is str:
        refuse_text(session, others)
    if method := users_method(first, f"__{name}__"):
        if (result := method(*others)) is not NotImplemented:
            return result
    elif others and is_weak(first):
        method = users_method(others[0], f"__{_REFLECTED.get(name, f'r{name}')}__")
        if method and (result := method(first)) is not NotImplemented:
            return result
    first, others = session.lift(first), tuple(map(session.lift, others))
    first, *others = beside_traced(first, *others)  # type: ignore[assignment]
    if is_numeric_array(first) and others and type(others[0]) in (list, tuple):
        others = (numpy_calls.stacked(session.lifted(others[0])),)
    return session.adopt([apply(first, *others)])


def in_place(name: str, target: Any, value: Any) -> Any:
    apply = getattr(operator, f"__i{name}__")
    if (is_number := type(target) in (*PYTHON_NUMBERS, Size)) or not (session := current_session()):
        return operate(name, target, value) if is_number else apply(target, value)
    value = session.lifted(value)
    if is_numeric_array(target) or is_traced(target) or is_padded(target):
        return apply(session.target(target, any_symbolic([value])), value)
    if (method := users_method(target, f"__i{name}__")) and (result := method(value)) is not NotImplemented:
        return result
    if kinds.is_sparse(target):
        session.captures.will_write(target)
    if not class_attribute(type(target), f"__i{name}__") or beside_traced(target, value)[0] is not target:
        return operate(name, target, value)
    will_mutate(session, target)
    return apply(target, value)
