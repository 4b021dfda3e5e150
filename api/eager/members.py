"""Gives `Array` its operators and methods, from the tables that give the traced array its own."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from fusecl.eager import along_axes, equality, protocols  # noqa: F401
from fusecl.eager.calls import Function, call, require_writeable
from fusecl.eager.indexing import Flat
from fusecl.ir.errors import ArgumentError, DTypeError
from fusecl.placement import to_device
from fusecl.runtime import exchange
from fusecl.runtime.array import Array, Role, array_from
from fusecl.runtime.device import choose_device
from fusecl.tracer.arrays.surface import ARITHMETIC, COMPARISONS, SAME_AS_FUNCTION, UNARY
from fusecl.tracer.trace import current_trace


def _is_operand(value: Any) -> bool:
    """Other objects, such as a DataFrame or a masked array, have operators of their own."""
    if type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic):
        return value.dtype.kind in "biufc"
    return isinstance(value, Array | int | float | complex | list | tuple | range)


def _operate(ufunc: np.ufunc, array: Array, other: Any, is_reflected: bool = False) -> Any:
    is_repetition = ufunc is np.multiply and array._role is Role.SCALAR and isinstance(other, list | tuple)
    if is_repetition or not _is_operand(other):
        return NotImplemented
    if ufunc is np.power and not is_reflected and type(other) is int and other == 2:
        return _operate_on_one(np.square, array)  # As NumPy's operator does, which gives bools another dtype.
    operands = (other, array) if is_reflected else (array, other)
    return equality.inheriting(call(ufunc, *operands), *operands)


def _operate_on_one(ufunc: np.ufunc, array: Array) -> Any:
    return equality.inheriting(call(ufunc, array), array)


def _operate_in_place(ufunc: np.ufunc, array: Array, other: Any) -> Any:
    if array._role is Role.SCALAR:
        return _operate(ufunc, array, other)
    other = other if _is_operand(other) else np.asanyarray(other)
    require_writeable(array)
    if ufunc is not np.matmul:
        return call(ufunc, array, other, out=array)
    product = call(ufunc, array, other)
    if product.shape != array.shape:
        raise ArgumentError(f"the product has the shape {product.shape}, and cannot replace {array.shape}")
    call(operator.setitem, array, ..., product.astype(array.dtype, casting="same_kind", copy=False))
    return array


def _method(function: Function) -> Function:
    def method(self: Array, /, *args: Any, **options: Any) -> Any:
        result = call(function, self, *args, **options)
        return equality.method_result(result, self) if self._role is Role.NDARRAY else result

    method.__name__ = function.__name__
    return method


def _one_or_several(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values


class _Members:
    """Those that are more than a call of the NumPy function of the same name."""

    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.dtype.itemsize)
    strides = property(lambda self: self._place().strides)
    T, mT = property(_method(np.transpose)), property(_method(np.matrix_transpose))
    real = property(_method(np.real), lambda self, value: self.real.__setitem__(..., value))
    imag = property(_method(np.imag), lambda self, value: self.imag.__setitem__(..., value))
    flat = property(Flat, lambda self, value: self.flat.__setitem__(slice(None), value))
    astype, view = _method(np.ndarray.astype), _method(np.ndarray.view)
    __array_ufunc__, __array_function__ = protocols.array_ufunc, protocols.array_function
    __dlpack__, __dlpack_device__ = exchange.to_dlpack, exchange.dlpack_device
    __getattr__ = equality.other_attribute
    to_pyopencl = exchange.to_pyopencl

    def __getitem__(self: Any, key: Any, /) -> Any:
        return equality.inheriting(call(operator.getitem, self, key), self)

    def __setitem__(self: Any, key: Any, value: Any, /) -> None:
        require_writeable(self)
        call(operator.setitem, self, key, value)

    def __iter__(self: Any) -> Iterator[Any]:
        if not self.shape:
            raise DTypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(len(self)))

    def __contains__(self: Any, value: Any) -> bool:
        return bool((self == value).any())

    def __round__(self: Any, ndigits: int | None = None) -> Any:
        return round(self.numpy()[()], ndigits)

    def __copy__(self: Any) -> Any:
        if self._view is None and self._place().packing and not current_trace():
            return array_from(self.numpy(), self.device, self.__reduce__()[1][2])
        return self.copy("K")

    def __deepcopy__(self: Any, _: object) -> Any:
        return self.__copy__()

    def reshape(self: Any, *shape: Any, **options: Any) -> Any:
        return _method(np.reshape)(self, _one_or_several(shape), **options)

    def transpose(self: Any, *axes: Any) -> Any:
        return _method(np.transpose)(self, _one_or_several(axes) if axes else None)

    def copy(self: Any, order: str = "C") -> Any:
        return self.astype(self.dtype, order)

    def flatten(self: Any, order: str = "C") -> Any:
        line = self.ravel(order)
        return line.copy() if getattr(line, "_lease", None) is self._lease else line

    def fill(self: Any, value: Any) -> None:
        if np.ndim(value):
            raise ArgumentError("setting an array element with a sequence.")
        self[...] = value

    def sort(self: Any, axis: int = -1, *args: Any, **options: Any) -> None:
        self[...] = call(
            np.sort, self, **dict(zip(("kind", "order"), args, strict=False)), axis=int(axis), **options
        )

    def partition(self: Any, kth: Any, axis: int = -1, *args: Any, **options: Any) -> None:
        self[...] = call(np.partition, self, kth, int(axis), *args, **options)

    def clip(self: Any, min: Any = None, max: Any = None, *args: Any, **options: Any) -> Any:
        return _method(np.clip)(self, min, max, *args, **options)

    def conjugate(self: Any) -> Any:
        return call(np.conjugate, self) if self.dtype.kind == "c" else self

    conj = conjugate

    def compress(self: Any, condition: Any, *args: Any, **options: Any) -> Any:
        return call(np.compress, condition, self, *args, **options)

    def item(self: Any, *index: Any) -> Any:
        """One element, as a Python number."""
        index = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
        if not index and self.size != 1:
            raise ArgumentError("can only convert an array of size 1 to a Python scalar")
        if len(index) == 1:
            index = np.unravel_index(range(self.size)[index[0]], self.shape)
        return np.asarray(self[index] if index else self).item()

    def tolist(self: Any) -> Any:
        return self.numpy().tolist()

    def tobytes(self: Any, order: Any = "C") -> bytes:
        return np.asarray(self.ravel(order)).tobytes()

    __bytes__ = tobytes

    def tofile(self: Any, *args: Any, **options: Any) -> None:
        self.numpy().tofile(*args, **options)

    def to_device(self: Any, device: Any, /, *, stream: Any = None) -> Any:
        """The array itself if it is there already, and else a copy."""
        if stream is not None:
            raise ArgumentError(f"stream must be None, not {stream!r}")
        return self if choose_device(device) is self.device else to_device(self, device)


def _add_operator(name: str, ufunc: np.ufunc) -> None:
    forms: dict[str, Function] = {name: lambda self, other, /: _operate(ufunc, self, other)}
    if name in UNARY:
        forms[name] = lambda self, /: _operate_on_one(ufunc, self)
    elif name in ("eq", "ne"):
        forms[name] = lambda self, other, /: equality.compare(name, self, other)
    elif name in ARITHMETIC:
        forms[f"r{name}"] = lambda self, other, /: _operate(ufunc, self, other, is_reflected=True)
        forms[f"i{name}"] = lambda self, other, /: _operate_in_place(ufunc, self, other)
    for spelling, form in forms.items():
        setattr(Array, f"__{spelling}__", form)


for _name, _ufunc in (ARITHMETIC | COMPARISONS | UNARY).items():
    _add_operator(_name, _ufunc)
for _name in SAME_AS_FUNCTION:
    setattr(Array, _name, _method(getattr(np, _name)))
for _name, _member in vars(_Members).items():
    if callable(_member) or isinstance(_member, property):
        setattr(Array, _name, _member)
