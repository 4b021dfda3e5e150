"""Refuses arguments that cannot be written in place. A trace takes each for memory of its own."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecl.ir.errors import ArgumentError, UnsupportedError
from fusecl.runtime.array import Array
from fusecl.runtime.views import overlap


def are_safe_to_write(arguments: Sequence[Any], written: Collection[int], taken: Iterable[int] = ()) -> bool:
    """A quick test that suffices: each array's memory has another owner, whose id is not `taken`.

    Those that are written must also be dense and writeable.
    """
    owners = set(taken)
    for position, owner in enumerate(arguments):
        if isinstance(owner, np.ndarray):
            if position in written and not ((flags := owner.flags).forc and flags.writeable):
                return False
            if (base := owner.base) is not None:
                if type(base) is not np.ndarray or base.base is not None:
                    return False
                owner = base
        elif type(owner) is not Array:
            continue
        elif owner._lease.is_shared or (owner._view and position in written):
            return False
        else:
            owner = owner._lease
        if (identity := id(owner)) in owners:
            return False
        owners.add(identity)
    return True


def refuse_unsafe_writes(arguments: Sequence[Any], names: Sequence[str], written: Collection[int]) -> None:
    for position in written:
        target, name = arguments[position], names[position]
        strides, is_writeable = _strides_and_access(target)
        if _may_overlap_itself(target.shape, strides, target.dtype.itemsize):
            raise ArgumentError(f"the function writes to `{name}`, whose elements overlap. Pass a copy")
        if not is_writeable:
            raise ArgumentError(f"the function writes to `{name}`, which is read-only. Pass a copy")
        for other, argument in enumerate(arguments):
            if other != position and overlap(target, argument):
                raise UnsupportedError(
                    f"the function writes to `{name}`, which shares memory with `{names[other]}`. Pass a "
                    "copy, or pass the array once and take the views inside the function"
                )


def _strides_and_access(array: NDArray[Any] | Array) -> tuple[tuple[int, ...], bool]:
    if isinstance(array, Array):
        return (view := array._place()).strides, view.is_writeable
    return array.strides, array.flags.writeable


def _may_overlap_itself(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> bool:
    span = itemsize
    for stride, extent in sorted(zip(map(abs, strides), shape, strict=True)) if 0 not in shape else ():
        if extent > 1 and stride < span:
            return True
        span += stride * (extent - 1)
    return False
