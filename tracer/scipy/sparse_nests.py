"""A sparse matrix as a nest of its arrays, so that it can be an argument, a result or a loop's carry."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fusecl.ir.errors import UnsupportedError
from fusecl.ir.sizes import is_size
from fusecl.tracer import trees
from fusecl.tracer.arrays.array import as_size, is_traced
from fusecl.tracer.scipy.sparse import FORMATS, Sparse, arrays_of, from_arrays, is_spmatrix, scipy_class
from fusecl.tracer.state import kinds

_NAMES = {"coo": ("data", "row", "col"), **dict.fromkeys(("csr", "csc"), ("data", "indices", "indptr"))}
_LENGTHS = ("rows", "columns")


def _rebuilt(format: str, is_matrix: bool, parts: list[Any]) -> Any:
    """Nests are also rebuilt from marks, for messages."""
    *arrays, rows, columns = parts
    if any(map(is_traced, arrays)):
        return from_arrays(format, is_matrix, (as_size(rows), as_size(columns)), arrays)
    if not all(isinstance(x, np.ndarray) or kinds.is_device_array(x) for x in arrays):
        return tuple(parts)
    # SciPy's constructor would check the arrays, and might narrow the indices.
    matrix = scipy_class(format, is_matrix)((int(rows), int(columns)))
    data, *indices = (np.require(np.asarray(x), requirements="W") for x in arrays)  # SciPy sorts in place.
    if format == "coo":
        vars(matrix).update(data=data, coords=tuple(indices), has_canonical_format=False)
    else:
        vars(matrix).update(data=data, indices=indices[0], indptr=indices[1])
    return matrix


def _register_scipys(cls: type) -> bool:
    format = cls.__name__.partition("_")[0]
    if not kinds.is_sparse_class(cls) or format not in FORMATS:
        return False

    def parts(matrix: Any) -> tuple[list[Any], Any, tuple[str, ...]]:
        if matrix.ndim != 2:
            raise UnsupportedError(f"a sparse array must have two axes, not {matrix.ndim}")
        return (
            [*arrays_of(matrix), *map(int, matrix.shape)],
            is_spmatrix(matrix),
            (*_NAMES[format], *_LENGTHS),
        )

    trees.register(cls, parts, lambda is_matrix, leaves: _rebuilt(format, is_matrix, list(leaves)))
    return True


def _own_parts(matrix: Sparse) -> tuple[list[Any], Any, tuple[str, ...]]:
    """A fixed length is no leaf, or a loop would carry it."""
    sizes = [n if is_size(n) else None for n in matrix.shape]
    fixed = tuple(None if is_size(n) else n for n in matrix.shape)
    about = matrix.format, matrix._is_matrix, fixed
    return [*arrays_of(matrix), *sizes], about, (*_NAMES[matrix.format], *_LENGTHS)


def _own_rebuilt(about: Any, leaves: Iterable[Any]) -> Any:
    (format, is_matrix, fixed), (*arrays, rows, columns) = about, leaves
    shape = [size if n is None else n for n, size in zip(fixed, (rows, columns), strict=True)]
    if not all(hasattr(x, "dtype") for x in arrays):
        return *arrays, rows, columns
    return _rebuilt(format, is_matrix, [*arrays, *shape])


trees.register(Sparse, _own_parts, _own_rebuilt)
trees.RECOGNISERS.append(_register_scipys)
