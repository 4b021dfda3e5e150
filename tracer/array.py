"""The symbolic array that stands in for a NumPy array or scalar while a function is traced."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from fusecl.ir import build
from fusecl.ir.errors import DTypeError, EscapedTracerError
from fusecl.ir.graph import DType, Node
from fusecl.ir.region import Region, Shape
from fusecl.tracer import dispatch, storage
from fusecl.tracer.storage import Path, Storage
from fusecl.tracer.trace import current_trace, operation


class Form(enum.Enum):
    """What the undecorated function would hold."""

    ARRAY = enum.auto()
    SCALAR = enum.auto()
    """A NumPy scalar: `+=` rebinds it."""
    WEAK = enum.auto()
    """A Python number: it also yields to the other operand's dtype."""


class TracedArray(NDArrayOperatorsMixin):
    def __init__(self, base: Storage, path: Path = (), form: Form = Form.ARRAY) -> None:
        self._storage, self._path, self._form = base, path, form

    @property
    def dtype(self) -> DType:
        return self._storage.version.dtype

    @property
    def shape(self) -> Shape:
        last = self._path[-1] if self._path else self._storage.version.shape
        return last.shape if isinstance(last, Region) else last

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        with operation():
            return dispatch.call(ufunc if method == "__call__" else (ufunc, method), inputs, options)

    def __array_function__(
        self, function: Callable[..., Any], types: Collection[type], args: Any, kwargs: Mapping[str, Any]
    ) -> Any:
        with operation():
            return dispatch.call(function, args, kwargs)


def is_traced(value: object) -> bool:
    return isinstance(value, TracedArray)


def wrap(node: Node, form: Form = Form.ARRAY) -> TracedArray:
    """A new array, which shares storage with no other."""
    trace = current_trace()
    if trace is None:
        raise EscapedTracerError("a traced array was used after its compiled function had been traced")
    return TracedArray(Storage(trace, trace.record(node)), (), form)


def wrap_result(node: Node) -> TracedArray:
    """As `wrap`, for the operations that give a NumPy scalar in place of a 0-d array."""
    return wrap(node, Form.ARRAY if node.shape else Form.SCALAR)


def view_of(array: TracedArray, step: Region | Shape) -> TracedArray:
    """A region or a reshape of `array` that shares its storage."""
    return TracedArray(array._storage, storage.extend(array._path, step))


def as_node(value: Any, dtype: DTypeLike | None = None) -> Node:
    """The present value of a traced array, or a copy of a concrete one, cast to `dtype`."""
    if not isinstance(value, TracedArray):
        concrete = np.array(value, dtype)
        if concrete.dtype.kind not in "biufc":
            raise DTypeError(f"arrays of dtype {concrete.dtype} cannot be compiled; use numbers")
        return build.constant(concrete)
    trace = current_trace()
    base = trace and trace.reach(value._storage.version, value._storage.trace)
    if base is None:
        raise EscapedTracerError("a traced array was used after its compiled function had been traced")
    node = storage.read(base, value._path)
    return node if dtype is None else build.cast(node, dtype)


def as_traced(value: Any, dtype: DTypeLike | None = None) -> TracedArray:
    """`np.asarray` for the tracer: the array itself if it is traced and has that dtype."""
    if isinstance(value, TracedArray) and value._form is not Form.WEAK and dtype in (None, value.dtype):
        return value
    return wrap(as_node(value, dtype))


def assign(target: TracedArray, value: Node) -> None:
    """Write `value`, which has the target's dtype, so that every view of the target sees it."""
    base = target._storage
    base.version = base.trace.record(storage.write(base.version, target._path, value))


def result_type(*values: Any) -> DType:
    """NumPy 2 promotion over traced and concrete values."""

    def stand_in(value: Any) -> Any:
        if isinstance(value, TracedArray):
            return value.dtype.type(0).item() if value._form is Form.WEAK else value.dtype
        return as_node(value).dtype if isinstance(value, list | tuple) else value

    return np.result_type(*map(stand_in, values))
