"""What stands for a matrix of `scipy.sparse` whose arrays are traced, or that has met a traced array."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ShapeError, UnsupportedError
from fusecl.ir.sizes import agree, greatest, least, on_device, shapes_agree
from fusecl.tracer.arrays.array import is_traced, result_type, wrap
from fusecl.tracer.arrays.padded import whole
from fusecl.tracer.arrays.scratch import Symbolic, any_symbolic
from fusecl.tracer.arrays.surface import disguise
from fusecl.tracer.dispatch import CALLBACK_CURE
from fusecl.tracer.functions.common import Array, array_of, fresh, one_axis, working
from fusecl.tracer.scipy.sparse_entries import Entries, Product
from fusecl.tracer.state.kinds import is_sparse
from fusecl.tracer.trace import located, operation

FORMATS = {"csr": "csc", "csc": "csr", "coo": "coo"}
"""Each with that of its transpose."""


class _UnsupportedAttribute(UnsupportedError, AttributeError):
    pass


def scipy_class(format: str, is_matrix: bool) -> Any:
    return getattr(sys.modules["scipy.sparse"], f"{format}_{'matrix' if is_matrix else 'array'}")


def is_spmatrix(matrix: Any) -> bool:
    """Whether `*` is its product."""
    return isinstance(matrix, sys.modules["scipy.sparse"].spmatrix)


def _operation(method: Callable[..., Any]) -> Any:
    @functools.wraps(method)
    def attributed(*args: Any, **kwargs: Any) -> Any:
        with operation():
            return method(*args, **kwargs)

    return attributed


def as_sparse(value: Any) -> Any:
    """A stand-in for a constant of SciPy's. Any other value stays as it is."""
    if not is_sparse(value):
        return value
    if value.ndim != 2:
        raise located(UnsupportedError(f"a sparse array must have two axes, not {value.ndim}"))
    format = value.format if value.format in FORMATS else "csr"
    term = Entries.of(format, value.shape, *arrays_of(value.asformat(format)))
    return Sparse([term], value.format, is_spmatrix(value), is_stored_so=format == value.format)


def beside_traced(*values: Any) -> tuple[Any, ...]:
    """The operands of one operation. SciPy keeps those that are all constant."""
    if not any(map(is_sparse, values)) or not any_symbolic(values):
        return values
    with operation():
        return tuple(map(as_sparse, values))


def arrays_of(matrix: Any) -> tuple[Any, Any, Any]:
    return (
        (matrix.data, matrix.row, matrix.col)
        if matrix.format == "coo"
        else (matrix.data, matrix.indices, matrix.indptr)
    )


class Sparse(Symbolic):
    """A sum of `Entries` and `Product`s. It has `data` and indices only if it `is_stored_so` in SciPy."""

    __array_ufunc__ = None
    __class__ = disguise(lambda self: scipy_class(self.format, self._is_matrix))
    ndim = 2

    def __init__(self, terms: Sequence[Any], format: str, is_matrix: bool, is_stored_so: bool) -> None:
        self._terms, self.format, self._is_matrix, self._is_stored_so = terms, format, is_matrix, is_stored_so
        self._is_callers = False

    def __repr__(self) -> str:
        return f"<traced {self.format} {self.dtype}{list(self.shape)}>"

    def __getattr__(self, name: str) -> NoReturn:
        if not hasattr(scipy_class(self.format, self._is_matrix), name) or name.startswith("_"):
            raise AttributeError(f"a sparse matrix has no attribute {name!r}")
        raise located(
            _UnsupportedAttribute(f"a sparse matrix's `{name}` cannot be compiled. {CALLBACK_CURE}")
        )

    def _refuse(self, what: str, cure: str = CALLBACK_CURE) -> NoReturn:
        raise located(UnsupportedError(f"{what} cannot be compiled. {cure}"))

    def __getitem__(self, _: Any) -> NoReturn:
        self._refuse("indexing a sparse matrix")

    def __setitem__(self, *_: Any) -> NoReturn:
        self._refuse("assigning to an element of a sparse matrix")

    def __eq__(self, _: object) -> NoReturn:
        self._refuse("comparing a sparse matrix")

    __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__
    __hash__ = None  # type: ignore[assignment]

    def __abs__(self, *_: Any) -> NoReturn:
        self._refuse("`abs`, `**` or the truth of a sparse matrix")

    __pow__ = __bool__ = __abs__

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        self._refuse("a function of NumPy's on a sparse matrix", "Use `@`, or `.toarray()`")

    shape = property(lambda self: self._terms[0].shape)
    dtype = property(lambda self: np.result_type(*(x.data.dtype for x in self._terms)))

    def _stored(self, *formats: str) -> Entries:
        if self.format not in (formats or [self.format]):
            raise AttributeError(f"a {self.format} matrix has no such array")
        if not self._is_stored_so:
            self._refuse("the stored form of a sparse sum, product or conversion", "Use only its products")
        return self._terms[0]

    @property
    def data(self) -> Array:
        return self._stored().data

    @data.setter
    def data(self, data: Array) -> None:
        if data is self.data:
            return
        if self._is_callers:
            self._refuse("a new `data` for a sparse matrix from outside", "Write `data[:] = ...`")
        if not shapes_agree(np.shape(data), self.data.shape):
            raise located(ShapeError(f"`data` has the shape {self.data.shape}, not {np.shape(data)}"))
        self._terms = [self._stored().with_data(array_of(data))]

    nnz = size = property(lambda self: self.data.shape[0])
    indptr = property(lambda self: self._stored("csr", "csc").indptr)
    indices = property(lambda self: self._stored("csr", "csc").coords[self.format == "csr"])
    coords = property(lambda self: self._stored("coo").coords)
    row, col = property(lambda self: self.coords[0]), property(lambda self: self.coords[1])

    def _like(self, terms: Sequence[Any], format: str = "", is_stored_so: bool = True) -> Sparse:
        return Sparse(terms, format or self.format, self._is_matrix, self._is_stored_so and is_stored_so)

    @_operation
    def _mapped(self, function: Callable[[Array], Array]) -> Sparse:
        """For a function that is linear."""
        return self._like([x.with_data(array_of(function(x.data))) for x in self._terms])

    def copy(self) -> Sparse:
        return self._mapped(fresh)

    def conjugate(self, copy: bool = True) -> Sparse:
        return self._like([x.conjugated() for x in self._terms]) if copy or self.dtype.kind == "c" else self

    conj = conjugate

    def astype(self, dtype: Any, casting: Any = "unsafe", copy: bool = True) -> Sparse:
        if not copy and self.dtype == dtype:
            return self
        if np.dtype(dtype).kind not in "fc" and self.dtype != dtype:
            self._refuse("`astype` of a sparse matrix to integers, which sums its duplicates first,")
        return self._mapped(lambda data: array_of(data).astype(dtype, casting=casting))

    def transpose(self, axes: Any = None, copy: bool = False) -> Sparse:
        if axes not in (None, (1, 0)):
            self._refuse("`transpose` of a sparse matrix with `axes`", "Leave it out")
        terms = (self.copy() if copy else self)._terms
        return self._like([x.transposed() for x in terms], FORMATS.get(self.format, self.format))

    T = property(transpose)

    def asformat(self, format: str | None, copy: bool = False) -> Sparse:
        if format in (None, self.format):
            return self.copy() if copy else self
        if format not in FORMATS:
            self._refuse(f"the sparse format {format!r}")
        return self._like(self.copy()._terms, format, is_stored_so=False)

    tocsr, tocsc, tocoo = (
        functools.partialmethod(asformat, "csr"),
        functools.partialmethod(asformat, "csc"),
        functools.partialmethod(asformat, "coo"),
    )

    def __neg__(self) -> Sparse:
        return self._mapped(operator.neg)

    def __mul__(self, other: Any) -> Any:
        return self @ other if self._is_matrix and not _is_scalar(other) else self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        return self.__rmatmul__(other) if self._is_matrix and not _is_scalar(other) else self.multiply(other)

    def __truediv__(self, other: Any) -> Sparse:
        if not _is_scalar(other):
            self._refuse("dividing a sparse matrix by an array", "Write `A.multiply(1 / x)`")
        # SciPy makes every real matrix float64 first.
        return self._mapped(lambda data: fresh(data, np.result_type(data.dtype, float)) * (1.0 / other))

    def _update(self, update: Callable[[Array, Any], Array], other: Any) -> Any:
        if not _is_scalar(other):
            return NotImplemented
        for term in self._terms:
            update(term.data, other)
        return self

    def __imul__(self, other: Any) -> Any:
        return self._update(operator.imul, other)

    def __itruediv__(self, other: Any) -> Any:
        return self._update(operator.itruediv, other)

    @_operation
    def multiply(self, other: Any) -> Sparse:
        if _is_scalar(other):
            return self._mapped(lambda data: data * other)
        dense = np.atleast_2d(self._dense(other))
        if dense.ndim > 2 or not all(agree(n, own) or n == 1 for n, own in zip(dense.shape, self.shape)):  # noqa: B905
            raise ShapeError(f"inconsistent shapes {self.shape} and {dense.shape}")
        flat = np.broadcast_to(dense, self.shape)
        terms = [x.with_data(array_of(x.data * x.sampled(flat))) for x in self._terms]
        return self._like(terms, "coo", is_stored_so=False)

    @_operation
    def __add__(self, other: Any) -> Any:
        if type(other) is int and not other:
            return self.copy()
        if type(other := as_sparse(other)) is not Sparse:
            if self._is_matrix or _is_scalar(other):
                self._refuse(
                    "adding a number to a sparse matrix, or an array to an `spmatrix`,", "Use `.toarray()`"
                )
            return self.toarray() + other
        if not shapes_agree(self.shape, other.shape):
            raise ShapeError(f"inconsistent shapes {self.shape} and {other.shape}")
        dtype = np.result_type(self.dtype, other.dtype)
        terms = [x.with_data(fresh(x.data, dtype)) for x in (*self._terms, *other._terms)]
        return self._like(terms, "csc" if self.format == "csc" else "csr", is_stored_so=False)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self + -as_sparse(other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def _dense(self, other: Any) -> Array:
        if type(other) is Sparse or is_sparse(other):
            self._refuse("the elementwise product of two sparse matrices")
        return array_of(whole(other))

    def _total(self, part: Callable[[Entries], Array]) -> Array:
        return fresh(functools.reduce(operator.add, map(part, self._terms)))

    @_operation
    def __matmul__(self, other: Any) -> Array:
        if type(other := as_sparse(other)) is Sparse:
            return self._composed(other)
        if (x := self._dense(other)).ndim > 2:
            self._refuse("the product of a sparse matrix and an array of more than two axes", "Reshape it")
        if not x.ndim or not agree(x.shape[0], self.shape[1]):
            raise ShapeError(f"matmul: dimension mismatch of a sparse {self.shape} with {x.shape}")
        x = array_of(x, working(result_type(self.dtype, x)))
        return self._total(lambda term: term.times(x))

    @_operation
    def __rmatmul__(self, other: Any) -> Array:
        return as_sparse(other) @ self if is_sparse(other) else (self.T @ self._dense(other).T).T

    def _composed(self, other: Sparse) -> Sparse:
        if not agree(self.shape[1], other.shape[0]):
            raise ShapeError(f"matmul: dimension mismatch of a sparse {self.shape} with {other.shape}")
        dtype = np.result_type(self.dtype, other.dtype)
        left, right = (x._mapped(lambda data: fresh(data, dtype))._terms for x in (self, other))
        terms = [Product(a, b).with_data(fresh(a.data)) for a in left for b in right]
        return self._like(terms, "csc" if self.format == "csc" else "csr", is_stored_so=False)

    def dot(self, other: Any) -> Any:
        return self * other if _is_scalar(other) else self @ other

    @_operation
    def diagonal(self, k: int = 0) -> Array:
        rows, columns = self.shape
        length = greatest(least(rows + least(k, 0), columns - greatest(k, 0)), 0)

        def part(term: Entries) -> Array:
            row, column = map(array_of, term.coords)
            places = np.where(column - row == on_device(k), np.minimum(row, column), -1)
            return term.summed_into(length, places, array_of(term.data))

        return self._total(part)

    def trace(self, offset: int = 0) -> Array:
        return self.diagonal(offset).sum()

    @_operation
    def toarray(self) -> Array:
        rows, columns = self.shape

        def part(term: Entries) -> Array:
            places = fresh(term.coords[0], np.int64) * on_device(columns) + term.coords[1]
            return term.summed_into(rows * columns, places, array_of(term.data)).reshape(self.shape)

        return self._total(part)

    def todense(self) -> Array:
        if self._is_matrix:
            self._refuse("`todense` of an `spmatrix`, which gives an `np.matrix`,", "Use `.toarray()`")
        return self.toarray()

    @_operation
    def sum(self, axis: int | None = None) -> Array:
        dtype = np.zeros(0, self.dtype).sum().dtype
        if axis is None:
            return (self @ _ones(self.shape[1], dtype)).sum()
        if self._is_matrix:
            self._refuse(
                "a sum along an axis of an `spmatrix`, which is an `np.matrix`,", "Write `A @ np.ones(n)`"
            )
        turned = self if one_axis(axis, 2) else self.T
        return turned @ _ones(turned.shape[1], dtype)


def _ones(length: int, dtype: Any) -> Array:
    return wrap(build.full((length,), 1, dtype))


def _is_scalar(value: Any) -> bool:
    return type(value) is not Sparse and not is_sparse(value) and not np.ndim(value)


def from_arrays(format: str, is_matrix: bool, shape: Sequence[int], arrays: Sequence[Array]) -> Sparse:
    """The indices become read-only, since they have been checked."""
    data, *indices = arrays
    indices = [np.broadcast_to(x, x.shape) if is_traced(x) else x for x in indices]
    with operation():
        return Sparse([Entries.of(format, (shape[0], shape[1]), data, *indices)], format, is_matrix, True)
