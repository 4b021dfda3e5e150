"""Plans as JSON. Reading makes objects only of the classes that are listed here.

What JSON has no word for is a list, whose first item says what it is.
"""

import functools
import inspect
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.families import Scope
from fusecl.ir import errors, formula, plan
from fusecl.ir.graph import Failure, Source
from fusecl.ir.guards import Guard
from fusecl.ir.layout import BlockingDesc, TensorDesc
from fusecl.passes.sizes.bounds import Bounds, Volumes
from fusecl.tracer.sizing import Origin

_RECORDS: dict[str, type] = {
    cls.__name__: cls
    for cls in (
        *(plan.Plan, plan.Launch, plan.For, plan.While, plan.Branch, plan.Resume, plan.Budget),
        *(plan.Edges, plan.Unpadded, formula.Formula, formula.Symbol, formula.Call),
        *(BlockingDesc, Bounds, Failure, Guard, Origin, Scope, Source, Volumes),
    )
}
"""Each has an attribute for each parameter of its constructor."""


def _with_subclasses(cls: type[Exception]) -> list[type[Exception]]:
    return [cls, *(x for child in cls.__subclasses__() for x in _with_subclasses(child))]


_ERRORS = {x.__name__: x for x in _with_subclasses(errors.Error) if x.__module__.startswith("fusecl.")}


class NotStorable(Exception):
    """A value, such as a Python function, has no encoding."""


def dumps(value: Any) -> bytes:
    return json.dumps(_encoded(value), separators=(",", ":")).encode()


def loads(text: bytes) -> Any:
    return _decoded(json.loads(text))


@functools.cache
def _fields(record: str) -> list[str]:
    return list(inspect.signature(_RECORDS[record]).parameters)


def _encoded(value: Any) -> Any:
    cls = type(value)
    if value is None or cls in (bool, int, float, str):
        return value
    if cls in (tuple, list):
        return [cls.__name__, *map(_encoded, value)]
    if cls is dict:
        return ["dict", *map(_encoded, value.items())]
    if _RECORDS.get(cls.__name__) is cls:
        return [cls.__name__, *(_encoded(getattr(value, name)) for name in _fields(cls.__name__))]
    if cls is TensorDesc:
        return ["TensorDesc", *map(_encoded, (value.dtype, value.dims, value.blocking))]
    if isinstance(value, np.dtype) and value.kind in "biufc":
        return ["dtype", value.str]
    if cls is np.ndarray or isinstance(value, np.generic):
        tag = "array" if cls is np.ndarray else "scalar"
        return [tag, _encoded(value.dtype), _encoded(value.shape), value.tobytes().hex()]
    if cls is type and value in _ERRORS.values():
        return ["error", value.__name__]
    raise NotStorable(cls)


def _array(dtype: np.dtype[Any], shape: tuple[int, ...], digits: str) -> Any:
    return np.frombuffer(bytes.fromhex(digits), dtype).reshape(shape)


_MAKERS: dict[str, Callable[..., Any]] = {
    **_RECORDS,
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "dict": lambda *items: dict(items),
    "TensorDesc": TensorDesc,
    "dtype": np.dtype,
    "array": _array,
    "scalar": lambda *parts: _array(*parts)[()],
    "error": _ERRORS.__getitem__,
}


def _decoded(data: Any) -> Any:
    return _MAKERS[data[0]](*map(_decoded, data[1:])) if type(data) is list else data
