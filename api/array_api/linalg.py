"""The standard's linear algebra extension."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl import reference
from fusecl.array_api import _eigenvalues
from fusecl.array_api._calls import Axes, call, is_eager
from fusecl.array_api._data_types import DType
from fusecl.array_api._statistics import sum as _sum
from fusecl.ir.errors import ShapeError
from fusecl.tracer import trees

__all__ = [
    *(
        "cholesky",
        "cross",
        "det",
        "diagonal",
        "eig",
        "eigh",
        "eigvals",
        "eigvalsh",
        "inv",
        "matmul",
        "matrix_norm",
    ),
    *("matrix_power", "matrix_rank", "matrix_transpose", "outer", "pinv", "qr", "slogdet", "solve", "svd"),
    *("svdvals", "tensordot", "trace", "vecdot", "vector_norm"),
]


_FEW_MATRICES = 16


def _each(function: Any, x: Any, /, **options: Any) -> Any:
    """A plan for stacks is slow to build. So a few matrices take turns, and a stack's axes are merged."""
    if x.ndim <= 2 or not is_eager():
        return call(function, x, **options)
    stack = x.shape[:-2]
    matrices = x.reshape(math.prod(stack), *x.shape[-2:])
    if 0 < len(matrices) <= _FEW_MATRICES:
        members, structures = zip(
            *(trees.flatten(call(function, m, **options)) for m in matrices), strict=True
        )
        results = structures[0].unflatten(call(np.stack, parts) for parts in zip(*members, strict=True))
    else:
        results = call(function, matrices, **options)
    return trees.map_leaves(lambda result: result.reshape(*stack, *result.shape[1:]), results)


def cholesky(x: Any, /, *, upper: bool = False) -> Any:
    return _each(np.linalg.cholesky, x, upper=upper)


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    return call(np.linalg.cross, x1, x2, axis=axis)


def det(x: Any, /) -> Any:
    return _each(np.linalg.det, x)


def diagonal(x: Any, /, *, offset: int = 0) -> Any:
    return call(np.linalg.diagonal, x, offset=offset)


def eig(x: Any, /) -> Any:
    """The results are complex, where NumPy's dtype depends on the values."""
    return _each(np.linalg.eig if reference.is_running() else _eigenvalues.eig, _complex(x))


def eigvals(x: Any, /) -> Any:
    return _each(np.linalg.eigvals if reference.is_running() else _eigenvalues.eigvals, _complex(x))


def _complex(x: Any) -> Any:
    return call(np.astype, x, np.result_type(x.dtype, np.complex64), copy=False)


def eigh(x: Any, /) -> Any:
    return _each(np.linalg.eigh, x)


def eigvalsh(x: Any, /) -> Any:
    return _each(np.linalg.eigvalsh, x)


def inv(x: Any, /) -> Any:
    return _each(np.linalg.inv, x)


def matmul(x1: Any, x2: Any, /) -> Any:
    return call(np.matmul, x1, x2)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: float | str = "fro") -> Any:
    return _each(np.linalg.matrix_norm, x, keepdims=keepdims, ord=ord)


def matrix_power(x: Any, n: int, /) -> Any:
    return _each(np.linalg.matrix_power, x, n=n)


def matrix_rank(x: Any, /, *, rtol: Any = None) -> Any:
    return (call if np.ndim(rtol) else _each)(np.linalg.matrix_rank, x, rtol=rtol)


def matrix_transpose(x: Any, /) -> Any:
    return call(np.matrix_transpose, x)


def outer(x1: Any, x2: Any, /) -> Any:
    if x1.ndim != 1 or x2.ndim != 1:
        raise ShapeError(f"outer takes two vectors, not the shapes {x1.shape} and {x2.shape}")
    return call(np.multiply, x1[:, None], x2)


def pinv(x: Any, /, *, rtol: Any = None) -> Any:
    return (call if np.ndim(rtol) else _each)(np.linalg.pinv, x, rtol=rtol)


def qr(x: Any, /, *, mode: str = "reduced") -> Any:
    return _each(np.linalg.qr, x, mode=mode)


def slogdet(x: Any, /) -> Any:
    return _each(np.linalg.slogdet, x)


def solve(x1: Any, x2: Any, /) -> Any:
    return call(np.linalg.solve, x1, x2)


def svd(x: Any, /, *, full_matrices: bool = True) -> Any:
    return _each(np.linalg.svd, x, full_matrices=full_matrices)


def svdvals(x: Any, /) -> Any:
    return _each(np.linalg.svdvals, x)


def tensordot(x1: Any, x2: Any, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2) -> Any:
    return call(np.tensordot, x1, x2, axes=axes)


def trace(x: Any, /, *, offset: int = 0, dtype: DType | None = None) -> Any:
    return _sum(diagonal(x, offset=offset), axis=-1, dtype=dtype)


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    return call(np.vecdot, x1, x2, axis=axis)


def vector_norm(x: Any, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Any:
    return call(np.linalg.vector_norm, x, axis=axis, keepdims=keepdims, ord=ord)
