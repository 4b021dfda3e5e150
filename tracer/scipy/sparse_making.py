"""`scipy.sparse`: the matrices that a function makes from traced arrays."""

import functools
from typing import Any

import numpy as np

from fusecl.ir.errors import ShapeError, UnsupportedError
from fusecl.tracer.arrays.array import is_traced
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import Array, array_of, fresh, integers, positions
from fusecl.tracer.scipy.sparse import FORMATS, Sparse, from_arrays
from fusecl.tracer.scipy.sparse_entries import Entries


def _made(
    format: str, is_matrix: bool, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False
) -> Sparse:
    if type(arg1) is Sparse and shape is None:
        kept = Sparse(arg1._terms, arg1.format, is_matrix, arg1._is_stored_so)
        kept._is_callers = arg1._is_callers
        return kept.astype(dtype or arg1.dtype, copy=copy).asformat(format)
    if type(arg1) is not tuple or shape is None or len(arg1) not in ((2,) if format == "coo" else (2, 3)):
        raise UnsupportedError(
            "a sparse matrix is made from traced values only as (data, indices, indptr) or "
            "(data, (row, col)), and with `shape`"
        )
    if len(shape := integers(shape)) != 2:
        raise ShapeError(f"a sparse array must have two axes, not {len(shape)}")
    data, *indices = arg1 if len(arg1) == 3 else (arg1[0], *arg1[1])
    arrays = [
        (fresh if copy else array_of)(data, dtype),
        *(fresh(x) if is_traced(x) else np.array(x) for x in indices),
    ]
    return from_arrays(format if len(arg1) == 3 else "coo", is_matrix, shape, arrays).asformat(format)


def _diagonals(
    is_matrix: bool,
    diagonals: Any,
    offsets: Any = 0,
    shape: Any = None,
    format: Any = None,
    dtype: Any = None,
) -> Sparse:
    if not np.ndim(offsets):
        diagonals, offsets = [diagonals], [offsets]
    lines, offsets = [np.atleast_1d(array_of(x)) for x in diagonals], integers(offsets)
    if len(lines) != len(offsets) or len(set(offsets)) < len(offsets) or any(x.ndim > 1 for x in lines):
        raise ShapeError("there must be one vector for each offset, and no offset twice")
    rows, columns = (lines[0].shape[0] + abs(offsets[0]),) * 2 if shape is None else integers(shape)
    dtype = dtype or np.result_type(*(x.dtype if x.dtype.kind in "fc" else float for x in lines))

    def term(line: Array, k: int) -> Entries:
        if (length := min(rows + k, columns - k, rows, columns)) < 0:
            raise ShapeError(f"the offset {k} is out of bounds")
        along = positions((length,), 0)
        data = fresh(np.broadcast_to(line[:length], (length,)), dtype)
        return Entries((rows, columns), data, (along + max(-k, 0), along + max(k, 0)))

    return Sparse(list(map(term, lines, offsets)), "dia", is_matrix, is_stored_so=False).asformat(format)


_FROM_ARRAYS = "from another, or from `(data, indices, indptr)` or `(data, (row, col))`, with `shape`"
for _format in FORMATS:
    for _kind in ("array", "matrix"):
        _maker = functools.partial(_made, _format, _kind == "matrix")
        implements(f"scipy.sparse.{_format}_{_kind}", limits=_FROM_ARRAYS)(_maker)
for _name in ("diags", "diags_array"):
    implements(f"scipy.sparse.{_name}")(functools.partial(_diagonals, _name == "diags"))
