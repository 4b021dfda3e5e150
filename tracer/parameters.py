"""The inputs of a traced function."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import DTypeError
from fusecl.ir.graph import DType
from fusecl.ir.layout import BlockingDesc, plain
from fusecl.ir.region import Shape
from fusecl.tracer.arrays import constants
from fusecl.tracer.arrays.array import PYTHON_NUMBERS, Form, TracedArray
from fusecl.tracer.arrays.storage import Storage
from fusecl.tracer.arrays.strides import order_of
from fusecl.tracer.sizing import Origin
from fusecl.tracer.trace import Trace

_EXAMPLE = 64
"""What a size that a `Spec` names is taken for, if Python asks."""


@dataclass(frozen=True)
class Parameter:
    """One array or run-time scalar among the arguments."""

    name: str
    dtype: DType
    shape: Shape
    form: Form = Form.ARRAY
    layout: BlockingDesc | None = None
    axis_order: tuple[int, ...] | None = None
    """None for a C-contiguous array. Else its axes from the largest stride to the smallest."""
    sizes: tuple[str | None, ...] = ()
    """For each axis whose length is a run-time size, its name. `shape` then has an example."""

    def varying(self, axes: Collection[int]) -> "Parameter":
        """An empty array, and one in a blocked layout, has a trace of its own."""
        names = tuple(f"{self.name}.shape[{k}]" if k in axes else None for k, n in enumerate(self.shape))
        return (
            dataclasses.replace(self, sizes=names)
            if any(names) and self.may_vary and not self.sizes
            else self
        )

    def suits(self, value: Any) -> bool:
        """Whether `value` is such an array, with any lengths where there are run-time sizes."""
        if not hasattr(value, "ndim") or value.ndim != len(self.shape) or value.dtype != self.dtype:
            return False
        other = parameter_for(self.name, value)
        fixed = all(name or a == b for name, a, b in zip(self.sizes, self.shape, other.shape, strict=True))
        is_alike = (other.axis_order, other.layout is None) == (self.axis_order, self.layout is None)
        return fixed and is_alike and other.may_vary

    @property
    def may_vary(self) -> bool:
        return self.layout in (None, plain(self.shape)) and 0 not in self.shape


def about_argument(name: str, error: DTypeError) -> DTypeError:
    return DTypeError(f"the argument `{name}`: {error}")


def axis_order_of(array: Any) -> tuple[int, ...] | None:
    is_dense = not isinstance(array, np.ndarray) or array.flags.c_contiguous
    return None if is_dense else order_of(array.shape, array.strides)


def parameter_for(name: str, value: Any) -> Parameter:
    """`value` is a number, or an array on the host or on a device, or a `Spec`."""
    try:
        constants.refuse_subclass(value)
        dtype = constants.checked_dtype(getattr(value, "dtype", type(value)))
    except DTypeError as error:
        raise about_argument(name, error) from None
    if isinstance(value, (np.generic, *PYTHON_NUMBERS)):
        return Parameter(name, dtype, (), Form.SCALAR if isinstance(value, np.generic) else Form.WEAK)
    layout = value.desc.blocking if hasattr(value, "desc") else None
    names = tuple(n if type(n) is str else None for n in value.shape)
    shape = tuple(_EXAMPLE if name else n for name, n in zip(names, value.shape, strict=True))
    return Parameter(name, dtype, shape, Form.ARRAY, layout, axis_order_of(value), names * any(names))


def add_parameter(trace: Trace, p: Parameter) -> TracedArray:
    shape = list(p.shape)
    for axis, name in enumerate(p.sizes):
        shape[axis] = (
            trace.root.sizing.size(name, shape[axis], Origin(len(trace.inputs), axis))
            if name
            else shape[axis]
        )
    node = build.parameter(
        p.name, constants.checked_dtype(p.dtype), tuple(shape), by_value=p.form is not Form.ARRAY
    )
    order = p.axis_order or tuple(range(len(p.shape)))
    storage = Storage(
        trace,
        trace.add_input(node if p.sizes else node.with_layout(p.layout)),
        order,
        is_dense=p.axis_order is None,
    )
    return TracedArray(storage, (), p.form)
