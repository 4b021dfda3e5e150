"""What the functions of `ndimage` share: axes, origins, boundary modes and `output=`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError, DTypeError, ShapeError
from fusecl.ir.sizes import is_size, on_device
from fusecl.tracer.arrays.array import is_traced
from fusecl.tracer.arrays.constants import checked_dtype
from fusecl.tracer.functions.common import (
    Array,
    array_of,
    axis_tuple,
    choice,
    deliver,
    fresh,
    require_all,
    working,
)
from fusecl.tracer.scipy.windows import Windows

PADDING = {
    **{"reflect": "symmetric", "grid-mirror": "symmetric", "mirror": "reflect", "nearest": "edge"},
    **{"wrap": "wrap", "grid-wrap": "wrap", "constant": "constant", "grid-constant": "constant"},
}
"""The mode of `np.pad` for each of a filter."""


def real_array(input: Array) -> Array:
    input = array_of(input)
    if input.dtype.kind == "c":
        raise DTypeError("this filter takes real numbers, not complex ones")
    return input


def require(holds: Any, message: str) -> None:
    """At once if it is known, and else when the call runs."""
    if is_traced(holds):
        require_all(holds, message)
    elif not holds:
        raise ArgumentError(message)


def per_axis(name: str, value: Any, count: int) -> list[Any]:
    is_one = isinstance(value, str) or is_size(value) or not (type(value) in (list, tuple) or np.ndim(value))
    if not is_one and len(value) != count:
        raise ArgumentError(f"{name} must be one value, or one for each of {count} axes, not {len(value)}")
    return [value] * count if is_one else list(value)


def output_dtype(output: Any, input: Array, is_complex: bool = False) -> Any:
    """`output` is None, a dtype or an array."""
    dtype = input.dtype if output is None else output.dtype if is_traced(output) else checked_dtype(output)
    if not is_complex and input.dtype.kind != "c":
        return dtype
    if is_traced(output) and dtype.kind != "c":
        raise DTypeError("output must have a complex dtype")
    return np.promote_types(dtype, np.complex64)


def precision(input: Array, dtype: Any) -> Any:
    """What to compute in. A result that becomes an integer needs SciPy's float64 to the last bit."""
    return working(np.result_type(input.dtype, dtype)) if dtype.kind in "fc" else np.dtype(np.float64)


def stored(values: Array, dtype: Any) -> Array:
    """As C converts: towards zero, and modulo the range of a narrow integer."""
    if dtype.kind in "biu" and values.dtype.kind == "f" and dtype.itemsize < 8:
        values = values.astype(np.int64 if dtype == np.uint32 else np.int32)
    is_truncated = dtype.kind == "b" and values.dtype.kind != "b"
    return fresh(values.astype(np.uint8) if is_truncated else values, dtype)


def delivered(result: Array, output: Any) -> Array:
    return deliver(result, output) if is_traced(output) else fresh(result)


def extended(x: Array, widths: Sequence[tuple[int, int]], mode: str, cval: Any) -> Array:
    """`x` with borders, in float64 if its integers cannot hold `cval`."""
    choice("mode", mode if isinstance(mode, str) else repr(mode), PADDING)
    if not x.ndim:
        return x
    if PADDING[mode] != "constant" and x.size:
        return np.pad(x, widths, PADDING[mode])  # type: ignore[call-overload]
    cval = on_device(cval)
    if np.iscomplexobj(cval) and x.dtype.kind != "c":
        raise DTypeError("cval cannot be complex if the input is real")
    if x.dtype.kind in "biu" and (is_traced(cval) or np.asarray(cval).astype(x.dtype) != cval):
        x = x.astype(np.float64)
    return np.pad(x, widths, constant_values=cval)


def borders(size: int, origin: int) -> tuple[int, int]:
    if size < 1:
        raise ArgumentError("a filter must have at least one element")
    before = size // 2 + int(origin)
    if not 0 <= before < size:
        raise ArgumentError(f"invalid origin {origin} for a filter of {size} elements")
    return before, size - 1 - before


def only_along(axis: int, ndim: int, value: Any, others: Any) -> list[Any]:
    return [value if k == axis else others for k in range(ndim)]


class Placement:
    """Where a filter of some shape lies on an input. Its axes are the input's `axes`, in ascending order."""

    def __init__(self, input: Array, shape: Sequence[int], origin: Any, axes: Any, is_mirrored: bool) -> None:
        axes = axis_tuple(axes, input.ndim)
        if len(shape) != len(axes):
            raise ShapeError(f"a filter of shape {tuple(shape)} must have {len(axes)} axes")
        lengths = dict(zip(sorted(axes), map(int, shape), strict=True))
        order = axes if len(axes) < input.ndim else sorted(axes)
        origins = dict(zip(order, per_axis("origin", origin, len(axes)), strict=True))
        self.size = tuple(lengths.get(k, 1) for k in range(input.ndim))
        self._is_mirrored = is_mirrored
        self._widths = [borders(n, origins.get(k, 0)) for k, n in enumerate(self.size)]

    def table(self, values: Array) -> Array:
        """Weights or a footprint, with an axis for each of the input's."""
        return (np.flip(values) if self._is_mirrored else values).reshape(self.size)

    def windows(self, x: Array, mode: str, cval: Any) -> Windows:
        widths = [(after, before) if self._is_mirrored else (before, after) for before, after in self._widths]
        return Windows(extended(x, widths, mode, cval), self.size)
