"""What a file declares of its inputs and outputs, and how the inputs of a call are held to that."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fusecl.importers.arrays import Tensor
from fusecl.ir.errors import DTypeError, ShapeError
from fusecl.tracer.arrays.array import as_traced, holds_traced, is_weak, result_type
from fusecl.tracer.arrays.surface import leaves_of

_KIND_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output, as the file declares it."""

    name: str
    dtype: np.dtype[Any] | None
    """None for an output whose type the file does not tell."""
    shape: tuple[int | str | None, ...] | None
    """A free extent is its name, or None if it has none. The shape is None if even the rank is free."""
    is_sequence: bool = False
    """Whether it is a list of such tensors."""
    is_optional: bool = False
    """Whether it may be None."""

    def __str__(self) -> str:
        extents = ["..."] if self.shape is None else ["?" if n is None else str(n) for n in self.shape]
        tensor = f"{'?' if self.dtype is None else self.dtype}[{', '.join(extents)}]"
        return f"{self.name}: {'list of ' * self.is_sequence}{tensor}{' or None' * self.is_optional}"


def from_numbers(info: TensorInfo, value: Any) -> Any:
    """Python's numbers, alone or in nested lists, take the file's dtype. Any other value stays as it is."""
    numbers = list(leaves_of([value]))
    if info.is_sequence or info.dtype is None or not all(map(is_weak, numbers)):
        return value
    if numbers and _KIND_RANKS[(own := result_type(*numbers)).kind] > _KIND_RANKS[info.dtype.kind]:
        raise DTypeError(f"input {info.name!r} holds {own} numbers, but the model takes {info}")
    if holds_traced(numbers):
        return as_traced(value, info.dtype)
    try:
        return np.array(value, info.dtype)
    except OverflowError as error:
        raise DTypeError(f"input {info.name!r} does not fit {info}: {error}") from None
    except ValueError:
        raise ShapeError(f"input {info.name!r} has lists of unequal lengths") from None


def checked(info: TensorInfo, value: Any, sizes: dict[str, tuple[int, str]]) -> Tensor:
    """`sizes` has each named extent so far, and the input that set it."""
    if value is None and info.is_optional:
        return None
    if info.is_sequence:
        if not isinstance(value, list | tuple):
            raise DTypeError(f"input {info.name!r} is not a list, but the model takes {info}")
        return [checked(TensorInfo(info.name, info.dtype, info.shape), item, {}) for item in value]
    x = from_numbers(info, value)
    if not hasattr(x, "__array_function__"):
        x = as_traced(x) if holds_traced(x) else np.asarray(x)
    if x.dtype != info.dtype:
        raise DTypeError(
            f"input {info.name!r} has dtype {x.dtype}, but the model takes {info}. Convert it with astype"
        )
    if info.shape is None:
        return x
    pairs = list(zip(info.shape, x.shape, strict=False))
    if x.ndim != len(info.shape) or any(isinstance(wanted, int) and wanted != n for wanted, n in pairs):
        raise ShapeError(f"input {info.name!r} has shape {x.shape}, but the model takes {info}")
    for symbol, n in pairs:
        if isinstance(symbol, str) and (first := sizes.setdefault(symbol, (n, info.name)))[0] != n:
            raise ShapeError(f"{symbol} is {first[0]} in input {first[1]!r}, but {n} in input {info.name!r}")
    return x
