"""The namespace of the Array API standard, for `Array`s and for the arrays of a compiled function."""

import sys as _sys
import types as _types
from math import e, inf, nan, pi

from fusecl.array_api import _data_types, _elementwise, fft, linalg
from fusecl.array_api._creation import (
    arange,
    asarray,
    empty,
    empty_like,
    eye,
    from_dlpack,
    full,
    full_like,
    linspace,
    meshgrid,
    ones,
    ones_like,
    tril,
    triu,
    zeros,
    zeros_like,
)
from fusecl.array_api._data_types import (
    __array_namespace_info__,
    astype,
    can_cast,
    finfo,
    iinfo,
    isdtype,
    result_type,
)
from fusecl.array_api._manipulation import (
    broadcast_arrays,
    broadcast_shapes,
    broadcast_to,
    concat,
    expand_dims,
    flip,
    moveaxis,
    permute_dims,
    repeat,
    reshape,
    roll,
    squeeze,
    stack,
    take,
    take_along_axis,
    tile,
    unstack,
)
from fusecl.array_api._searching import (
    argsort,
    isin,
    nonzero,
    searchsorted,
    sort,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
    where,
)
from fusecl.array_api._statistics import (
    all,
    any,
    argmax,
    argmin,
    count_nonzero,
    cumulative_prod,
    cumulative_sum,
    diff,
    max,
    mean,
    min,
    prod,
    std,
    sum,
    var,
)
from fusecl.array_api.linalg import matmul, matrix_transpose, tensordot, vecdot
from fusecl.ir.errors import ArgumentError as _ArgumentError
from fusecl.runtime.array import Array as _Array
from fusecl.tracer.arrays.array import TracedArray as _TracedArray

__array_api_version__ = "2025.12"
_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", __array_api_version__)
newaxis = None


def _namespace(self: object, /, *, api_version: str | None = None) -> _types.ModuleType:
    if api_version not in (None, *_VERSIONS):
        raise _ArgumentError(f"api_version must be one of {', '.join(_VERSIONS)}, not {api_version!r}")
    return _sys.modules[__name__]


_namespace.__name__ = "__array_namespace__"
_Array.__array_namespace__ = _TracedArray.__array_namespace__ = _namespace  # type: ignore[attr-defined]
globals().update(_data_types.DTYPES, **_elementwise.FUNCTIONS)
__all__ = [
    *(name for name in list(globals()) if not name.startswith("_")),
    "__array_api_version__",
    "__array_namespace_info__",
]
