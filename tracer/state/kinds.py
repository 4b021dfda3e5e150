"""Sorts the values that a function finds outside itself, without running any of their code."""

import collections
import enum
import functools
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from types import EllipsisType, ModuleType, NoneType, SimpleNamespace
from typing import Any

import numpy as np

SEQUENCES = (list, collections.deque)
DICTS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)
NUMBERS = (float, complex, np.number, np.bool_)
PLAIN = (int, str, bytes, NoneType, EllipsisType, range, slice, frozenset, enum.Enum, np.dtype, np.generic)
GENERATORS = (np.random.Generator, np.random.RandomState)
_IMMUTABLE_TYPE = 1 << 8
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")


def is_a(value: Any, classes: Any) -> bool:
    """`isinstance`, but it does not ask the value for its `__class__`."""
    return issubclass(type(value), classes)


def class_attribute(cls: type, name: str, default: Any = None) -> Any:
    """As it stands in the class or a base, past any metaclass."""
    for base in type.__getattribute__(cls, "__mro__"):
        if name in (names := type.__getattribute__(base, "__dict__")):
            return names[name]
    return default


def package_of(module: object) -> str:
    return module.partition(".")[0] if type(module) is str else ""


def package_of_globals(function: Any) -> str:
    """Where a function was written. A wrapper's `__module__` is that of what it wraps."""
    return package_of(getattr(function, "__globals__", {}).get("__name__"))


def is_among(value: Any, others: Iterable[Any]) -> bool:
    """By identity, since `in` would call the user's `__eq__`."""
    return any(value is x for x in others)


def module_of_class(cls: type) -> object:
    module, flags = (vars(type)[name].__get__(cls) for name in ("__module__", "__flags__"))
    # A class that `exec` made in a nameless namespace calls itself a built-in.
    return "__main__" if module == "builtins" and not flags & _IMMUTABLE_TYPE else module


@functools.cache
def is_installed(package: str) -> bool:
    """Whether it is a library's, and not of the user's own project."""
    if package in ("fusecl", "builtins"):
        return True
    module = sys.modules.get(package)
    names = vars(module) if type(module) is ModuleType else {}
    place = str(names.get("__file__") or next(iter(names.get("__path__", ())), ""))
    if package in sys.stdlib_module_names and (not place or place.startswith(sysconfig.get_path("stdlib"))):
        return True
    if package == "__main__" or not place:
        return False
    return any(part in place for part in _INSTALLED) or _is_recorded(package, Path(place))


def _is_recorded(package: str, place: Path) -> bool:
    """By an installer, as `pip install --target` does in a folder that may also hold the user's code."""
    place = place.parent if place.stem == "__init__" else place
    records = (x.read_text(encoding="utf-8") for x in place.parent.glob("*.dist-info/RECORD"))
    return any(re.search(rf"^{re.escape(package)}(/|\.py,)", x, re.MULTILINE) for x in records)


def is_device_array(value: Any) -> bool:
    return module_of_class(type(value)) == "fusecl.runtime.array"


def is_frozen_distribution(value: Any) -> bool:
    """Such as `scipy.stats.norm(0, 2)`."""
    cls = type(value)
    return package_of(module_of_class(cls)) == "scipy" and cls.__name__ == "rv_continuous_frozen"


def is_sparse_class(cls: type) -> bool:
    module = module_of_class(cls)
    return type(module) is str and module.startswith("scipy.sparse._") and hasattr(cls, "tocsr")


def is_sparse(value: Any) -> bool:
    """A matrix of SciPy's own."""
    return is_sparse_class(type(value))


def is_plain_object(value: Any, installed: Callable[[str], bool] = is_installed) -> bool:
    """An instance of a class of the user's."""
    cls = type(value)
    if issubclass(cls, (*PLAIN, *NUMBERS, type, np.ndarray, tuple, list, dict, set)):
        return False
    return cls is SimpleNamespace or not installed(package_of(module_of_class(cls)))


def key_from(generator: Any) -> np.uint64:
    """64 random bits, by the one quick method that all generators have."""
    return np.uint64(int(generator.random() * 2**32) << 32 | int(generator.random() * 2**32))


# What a call compares with the time of the trace. Each takes any value.


def by_type(value: Any) -> Any:
    return type(value)


def by_size(value: Any) -> Hashable:
    """For an integer that is passed to the device."""
    return type(value) is int and -(2**63) <= value < 2**63


def by_layout(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return type(value), value.dtype, value.shape, value.strides
    return value._signature if is_device_array(value) else None


def by_shape(value: Any) -> Any:
    return type(value), value.shape if is_sparse(value) else None


def by_place(value: Any) -> Hashable:
    """Of a view, in the array that it is a view of."""
    if not isinstance(value, np.ndarray):
        return None
    base = value.base if isinstance(value.base, np.ndarray) else value
    return by_layout(value), value.ctypes.data - base.ctypes.data


def by_value(value: Any) -> Any:
    cls = type(value)
    if cls is int:
        return value
    if cls is float:
        return cls, value.hex()
    if issubclass(cls, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if is_device_array(value):
        return by_value(value.numpy())
    if issubclass(cls, NUMBERS):
        return cls, repr(value)
    return (cls, value) if issubclass(cls, PLAIN) else None


def by_keys(value: Any) -> Any:
    cls = type(value)
    if cls in DICTS or cls is set:
        return cls, *value
    return cls, len(value) if cls in SEQUENCES or issubclass(cls, tuple) else None
