"""Calls of ufuncs."""

import functools
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.primitives.elementwise import UFUNCS
from fusecl.tracer.array import Form, TracedArray, as_node, wrap_result
from fusecl.tracer.dispatch import implements


def _operand_type(value: Any) -> Any:
    if isinstance(value, TracedArray):
        return type(value.dtype.type(0).item()) if value._form is Form.WEAK else value.dtype
    return type(value) if type(value) in (int, float, complex) else as_node(value).dtype


def _call(ufunc: np.ufunc, *inputs: Any) -> TracedArray:
    *dtypes, _ = ufunc.resolve_dtypes((*map(_operand_type, inputs), None))
    return wrap_result(build.make(ufunc.__name__, *map(as_node, inputs, dtypes)))


for _name in UFUNCS:
    implements(getattr(np, _name))(functools.partial(_call, getattr(np, _name)))
