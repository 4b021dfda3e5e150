"""The parameters, the `size` and the result of a draw, as NumPy treats them."""

from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError, DTypeError, Error, ShapeError, TracedValueError
from fusecl.ir.graph import DType
from fusecl.ir.primitives.elementwise import broadcast_shape
from fusecl.ir.region import Shape
from fusecl.ir.sizes import shapes_agree
from fusecl.tracer.arrays.array import Form, as_node, as_size, holds_traced, is_traced, wrap
from fusecl.tracer.functions.common import Array, fresh, require_all, unbounded
from fusecl.tracer.functions.creation import checked_shape
from fusecl.tracer.session import current_session

_MOST_ROOMS = 4
"""Each may take a plan of its own when it grows."""


def parameter(value: Any, dtype: Any = np.float64) -> Array:
    """A constant stays a NumPy array, so that it is checked, and chooses the algorithm, while tracing."""
    array = fresh(value) if holds_traced(value) else np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise DTypeError(f"a distribution's parameters are real numbers, not {array.dtype}")
    return array.astype(dtype or array.dtype)


def refuse(is_bad: Array, message: str, error: type[Error] = ArgumentError) -> None:
    """Raise now if that can be known, and else in the call."""
    if is_traced(is_bad):
        require_all(~is_bad, message, error)
    elif np.any(is_bad):
        raise error(message)


def _length(n: Any) -> Any:
    """A length may itself be random, as the number of events in a Poisson process is."""
    try:
        return as_size(n) if is_traced(n) and not n.shape else n
    except TracedValueError:
        session = current_session()
        assert session
        if n.dtype.kind not in "iu" or not session.is_drawn(n) or len(session.sizing.demands) >= _MOST_ROOMS:
            raise
    refuse(n < 0, "negative dimensions are not allowed")
    return unbounded(n, "a draw")


def result_shape(size: Any, *shapes: Shape) -> Shape:
    common = broadcast_shape(shapes)
    if size is None:
        return common
    shape = checked_shape(tuple(map(_length, size)) if type(size) in (tuple, list) else _length(size))
    if not shapes_agree(broadcast_shape([shape, common]), shape):
        raise ShapeError(f"parameters of shape {common} cannot be broadcast to size={shape}")
    return shape


def result(values: Array, size: Any, form: Form = Form.WEAK) -> Array:
    """Without a `size`, one number is no array. Python's are 64 bits wide."""
    node = as_node(values)
    if size is not None or node.shape:
        return wrap(node)
    is_float = form is Form.WEAK and node.dtype.kind == "f"
    return wrap(as_node(values, np.float64) if is_float else node, form)


def written(array: Any) -> Array:
    """What a write of random numbers to `array` goes to."""
    session = current_session()
    assert session
    target = session.target(array, True)
    if not is_traced(target) or target._form is not Form.ARRAY:
        raise DTypeError(f"random numbers are written to an array, not to {array!r}")
    return target


def float_dtype(dtype: Any) -> DType:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise DTypeError(f"the dtype of a draw must be float32 or float64, not {np.dtype(dtype)}")
    return np.dtype(dtype)
