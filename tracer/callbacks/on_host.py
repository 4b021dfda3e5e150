"""What runs in each call: the user's function, and the check of its result against `like`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fusecl.ir.errors import DTypeError, ShapeError
from fusecl.ir.graph import DType
from fusecl.ir.primitives.registry import Value
from fusecl.tracer.arrays.array import is_weak
from fusecl.tracer.control_flow.carry import subscripts

Fetch = Callable[[list[Value]], Any]
"""From the operands of one call."""


class Expected:
    def __init__(self, dtype: DType, shape: Fetch) -> None:
        self.dtype, self.shape = dtype, shape


class OnHost:
    def __init__(self, fn: Callable[..., Any], arguments: Sequence[Fetch], like: Any, source: str) -> None:
        self._fn, self._arguments, self._like, self._source = fn, arguments, like, source

    def __repr__(self) -> str:
        return str(getattr(self._fn, "__name__", type(self._fn).__name__))

    def __call__(self, arrays: list[Value]) -> list[Value]:
        result = self._fn(*[fetch(arrays) for fetch in self._arguments])
        checked = self._checked(result, self._like, arrays, ())
        return [part for x in checked for part in ((x.real, x.imag) if x.dtype.kind == "c" else (x,))]

    def _checked(self, result: Any, like: Any, arrays: list[Value], path: tuple[Any, ...]) -> Iterator[Value]:
        """Any sequence may stand for a tuple, as SciPy's results with named fields do."""
        what = f"{self._source}: the result{subscripts(path)} of the callback `{self!r}`"
        if type(like) is Expected:
            yield _conforming(result, like.dtype, like.shape(arrays), what)
        elif like is not None:
            expected, found = _parts(like), _parts(result)
            if found is None or expected is None or found.keys() != expected.keys():
                raise DTypeError(f"{what}, a {type(result).__name__}, is not nested as `like` is")
            for key, part in expected.items():
                yield from self._checked(found[key], part, arrays, (*path, key))


def _parts(nest: Any) -> Mapping[Any, Any] | None:
    if isinstance(nest, tuple | list):
        return dict(enumerate(nest))
    return nest if isinstance(nest, Mapping) else getattr(nest, "__dict__", None)


def _conforming(result: Any, dtype: DType, shape: tuple[int, ...], what: str) -> Value:
    """A Python number yields to the dtype, as it does in arithmetic."""
    if result is None:
        raise DTypeError(f"{what} is None, but `like` has {dtype}{list(shape)}")
    array = np.asarray(result, dtype if is_weak(result) and np.result_type(result, dtype) == dtype else None)
    if array.shape != shape:
        raise ShapeError(f"{what} has the shape {array.shape}, but `like` has {shape}")
    if array.dtype != dtype:
        raise DTypeError(f"{what} has the dtype {array.dtype}, but `like` has {dtype}. Use astype in it")
    return array
