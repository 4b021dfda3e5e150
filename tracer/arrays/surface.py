"""Python's operators and ndarray's methods, in terms of NumPy's functions."""

import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from fusecl.ir.errors import UnsupportedError
from fusecl.tracer.trace import located

ARITHMETIC = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "pow": np.power},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "matmul": np.matmul, "divmod": np.divmod},
    **{"lshift": np.left_shift, "rshift": np.right_shift},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
}
COMPARISONS = {
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal},
}
UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
SAME_AS_FUNCTION = (
    *("all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "cumprod"),
    *("cumsum", "diagonal", "dot", "max", "mean", "min", "nonzero", "prod", "put", "ravel", "repeat"),
    *("round", "searchsorted", "squeeze", "std", "sum", "swapaxes", "take", "trace", "var"),
)


class UnsupportedAttributeError(UnsupportedError, AttributeError):
    """An attribute of ndarray that has no meaning before the function runs."""


def leaves_of(values: Any) -> Iterator[Any]:
    """The items of nested lists and tuples."""
    for value in values:
        if type(value) in (list, tuple):
            yield from leaves_of(value)
        else:
            yield value


def class_seen_from(caller: FrameType, value: Any, imitated: Callable[[Any], type]) -> type:
    """fusecl's own modules see the true class."""
    while caller.f_back and caller.f_globals.get("__name__") == "abc":
        caller = caller.f_back
    return type(value) if caller.f_globals.get("__name__", "").startswith("fusecl.") else imitated(value)


def disguise(imitated: Callable[[Any], type]) -> Any:
    """A `__class__` by which `isinstance(x, np.ndarray)` takes the same branch as without fusecl."""
    return property(lambda self: class_seen_from(sys._getframe(1), self, imitated))


class ArraySurface:
    """A subclass supplies `__array_ufunc__` and `__array_function__`."""

    __hash__ = None  # type: ignore[assignment]

    def _operate(self, ufunc: np.ufunc, *operands: Any) -> Any:
        return ufunc(*operands)

    def _operate_in_place(self, ufunc: np.ufunc, other: Any) -> Any:
        return ufunc(self, other, out=(self,))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute '{name}'")
        raise located(
            UnsupportedAttributeError(
                f"ndarray.{name} cannot be compiled. Use it outside the compiled function"
            )
        )

    def clip(self, min: Any = None, max: Any = None, *args: Any, **options: Any) -> Any:
        return np.clip(self, min, max, *args, **options)

    def conjugate(self: Any, out: Any = None, /) -> Any:
        if self.dtype.kind == "c" or out is not None:
            return np.conjugate(self, out=out)
        # Unlike the ufunc, the method gives a real array itself.
        return self

    conj = conjugate

    def compress(self, condition: Any, *args: Any, **options: Any) -> Any:
        return np.compress(condition, self, *args, **options)


def _add_operator(name: str, ufunc: np.ufunc) -> None:
    def forward(self: ArraySurface, *other: Any) -> Any:
        if other and getattr(type(other[0]), "__array_ufunc__", True) is None:
            return NotImplemented
        if name in ("eq", "ne") and (other[0] is None or type(other[0]) is str):
            return np.full_like(self, name == "ne", bool)[()]
        return self._operate(ufunc, self, *other)

    setattr(ArraySurface, f"__{name}__", forward)
    if name in ARITHMETIC:
        setattr(ArraySurface, f"__r{name}__", lambda self, other: self._operate(ufunc, other, self))
        setattr(ArraySurface, f"__i{name}__", lambda self, other: self._operate_in_place(ufunc, other))


def _add_method(name: str, function: Callable[..., Any]) -> None:
    setattr(ArraySurface, name, lambda self, *args, **options: function(self, *args, **options))


for _name, _ufunc in (ARITHMETIC | COMPARISONS | UNARY).items():
    _add_operator(_name, _ufunc)
for _name in SAME_AS_FUNCTION:
    _add_method(_name, getattr(np, _name))
