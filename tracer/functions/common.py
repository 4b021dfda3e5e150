"""What the traced forms of NumPy's functions share: operands, axes and `out=`."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fusecl.ir import build
from fusecl.ir.errors import (
    ArgumentError,
    DTypeError,
    ShapeError,
)
from fusecl.ir.graph import DType, Node
from fusecl.ir.primitives.elementwise import broadcast_shape
from fusecl.ir.region import Region, Shape
from fusecl.ir.sizes import greatest, is_counted, is_size, on_device, shapes_agree
from fusecl.tracer.arrays.array import Form, TracedArray, as_node, as_size, assign, view_of, wrap, wrap_result
from fusecl.tracer.arrays.keys import span_in
from fusecl.tracer.trace import active_trace

Array = Any
"""A traced array, or anything that NumPy would turn into an array."""

UNSET: Any = vars(np)["_NoValue"]
"""NumPy's mark for an argument that was not given."""


def stand_in(x: Node | TracedArray) -> Any:
    """A NumPy array of the same type that takes no memory, for questions to NumPy."""
    return np.broadcast_to(np.ones((), x.dtype), x.shape)


def of_rank(x: TracedArray) -> Any:
    """As `stand_in`, for questions that are not about lengths."""
    return np.ones((1,) * x.ndim, x.dtype)


integer = as_size
one_axis = normalize_axis_index


def integers(value: Any) -> tuple[int, ...]:
    """One integer or several, as NumPy takes shapes."""
    return tuple(
        map(
            integer,
            value if type(value) in (tuple, list) or (not is_size(value) and np.ndim(value)) else [value],
        )
    )


def axis_tuple(axis: Any, ndim: int) -> tuple[int, ...]:
    """None stands for all axes."""
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def choice(name: str, value: Any, allowed: Iterable[Any]) -> None:
    if value not in allowed:
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")


def given(value: Any) -> bool:
    return value is not None and value is not UNSET


def flag(value: Any) -> bool:
    return value is not UNSET and bool(value)


def inexact(dtype: DType) -> DType:
    """The dtype of a mean."""
    return dtype if dtype.kind in "fc" else np.dtype(np.float64)


def working(dtype: DType) -> DType:
    """What a composition computes in, so that float16 is rounded only once."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def fresh(value: Any, dtype: Any = None) -> Array:
    """A copy."""
    return wrap(as_node(value, dtype))


def array_of(value: Any, dtype: Any = None) -> Array:
    """`np.asarray`: a scalar is copied, so that no view can change it."""
    is_array = isinstance(value, TracedArray) and value._form is Form.ARRAY
    return value if is_array and (dtype is None or dtype == value.dtype) else fresh(value, dtype)


def flat(x: Node) -> Node:
    return build.reshape(x, (x.size,))


def along(value: Any, axis: Any, dtype: Any = None) -> tuple[Node, int]:
    """An operand and its axis, for the functions that flatten it if `axis` is None."""
    x = as_node(value, dtype)
    x = flat(x) if axis is None or not x.ndim else x
    return x, 0 if axis is None else one_axis(axis, x.ndim)


def replaced(values: Sequence[Any], axis: int, value: Any) -> tuple[Any, ...]:
    return (*values[:axis], value, *values[axis + 1 :])


def positions(shape: Shape, axis: int) -> Array:
    """The index along `axis`, ready to broadcast against `shape`."""
    return wrap(build.iota(shape, axis))


def sliced(a: Array, axis: int, start: Any, stop: Any = None, step: int = 1) -> Array:
    """The view `a[start:stop:step]` along `axis`."""
    first, length, _ = span_in(slice(start, stop, step), a.shape[axis])
    starts, strides = replaced((0,) * a.ndim, axis, first), replaced((1,) * a.ndim, axis, step)
    return view_of(a, Region.box(starts, replaced(a.shape, axis, length), strides))


def gather_axis(x: Node, axis: int, index: Node) -> Node:
    """`x` at `index` along `axis`. `index` has the rank of `x`, and must lie inside the axis."""
    kept = [build.iota(x.shape, k) for k in range(x.ndim)]
    return build.make("gather", x, *replaced(kept, axis, index))


def stretched(x: Node, shape: Shape) -> Node:
    """`x` broadcast to exactly `shape`."""
    if not shapes_agree(broadcast_shape([x.shape, shape]), shape):
        raise ShapeError(f"could not broadcast an array of shape {x.shape} into shape {shape}")
    return build.broadcast(x, shape)


def mask_of(where: Any) -> Node:
    mask = as_node(where)
    if mask.dtype != bool and isinstance(where, np.ndarray | TracedArray):
        raise DTypeError(f"where= takes bools, not {mask.dtype}. Compare it first, as in `where != 0`")
    return build.cast(mask, bool)


def check_cast(source: DType, target: DType, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise DTypeError(f"cannot cast from {source} to {target} by the rule {casting!r}. Use astype first")


def require_all(holds: Array, message: str, error: type[Exception] = ArgumentError) -> None:
    """Make the compiled call raise unless `holds` is true throughout."""
    failed = as_node(~array_of(holds))
    active_trace(failed).check(failed, error, message)


def require_at_least(n: int, least: int, message: str, error: type[Exception] = ShapeError) -> None:
    """A length that the data decide is checked by the call."""
    if is_counted(spare := n - least):
        require_all(on_device(spare) >= 0, message, error)
    elif spare < 0:
        raise error(message)


def require_elements(shape: Shape, message: str) -> None:
    require_at_least(math.prod(shape), 1, message, ArgumentError)


def is_empty(a: Node | Array) -> bool:
    """Whether it is known to be. One whose length the data decide may still turn out to be."""
    return not is_counted(a.size) and not a.size


def cycled(values: Array, turn: Array) -> Array:
    """The elements of `values` at `turn`, starting again when they run out. Zeros if there are none."""
    x = flat(as_node(values))
    if is_empty(x):
        return wrap(build.full(turn.shape, 0, x.dtype))
    picked = wrap(build.make("gather", x, as_node(turn % greatest(x.size, 1))))
    return np.where(on_device(x.size) > 0, picked, x.dtype.type(0)) if is_counted(x.size) else picked


def unbounded(length: Array, what: str) -> int:
    """A traced integer as a size."""
    count = as_node(length, np.int64)
    return active_trace(count).root.sizing.unbounded(count, what)


def target_of(out: Any) -> TracedArray:
    """The array that a function is to write."""
    if not isinstance(out, TracedArray) or out._form is not Form.ARRAY:
        raise DTypeError("the output must be an array, not a scalar or a list")
    return out


def deliver(result: Array, out: Any = None, casting: str = "unsafe") -> Array:
    """Return a node or an array as NumPy does: in `out` if there is one, else as a new array or scalar."""
    node = result if isinstance(result, Node) else as_node(result)
    if out is None:
        return wrap_result(node)
    target = target_of(out[0] if isinstance(out, tuple) else out)
    if not shapes_agree(target.shape, node.shape):
        raise ShapeError(f"out has shape {target.shape}, but the result has shape {node.shape}")
    check_cast(node.dtype, target.dtype, casting)
    assign(target, as_node(wrap(node), target.dtype))
    return target
