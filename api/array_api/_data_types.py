"""Dtypes, which are NumPy's, and what a device has of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fusecl.array_api._calls import call, is_eager
from fusecl.ir.errors import ArgumentError
from fusecl.runtime.device import Device, choose_device, default_device, devices

DType = np.dtype[Any]
DTYPES: dict[str, DType] = {
    np.dtype(letter).name: np.dtype(np.dtype(letter).name) for letter in "?bhiqBHIQfdFD"
}
_MOST_AXES = 64


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(x: Any) -> DType:
    return np.dtype(x if isinstance(x, type) else getattr(x, "dtype", x))


def astype(x: Any, dtype: DType, /, *, copy: bool = True, device: Device | None = None) -> Any:
    if device is not None and is_eager():
        x = call(np.astype, x, x.dtype, copy=False).to_device(device)
    return call(np.astype, x, dtype, copy=copy)


def can_cast(from_: Any, to: DType, /) -> bool:
    """As in the standard's promotion table, which does not mix bools, integers and floats."""
    dtypes = _dtype_of(from_), np.dtype(to)
    is_one_kind = any({x.kind for x in dtypes} <= set(kinds) for kinds in ("b", "iu", "fc"))
    return is_one_kind and np.can_cast(*dtypes)


def finfo(type: Any, /) -> FloatInfo:
    info = np.finfo(_dtype_of(type))
    return FloatInfo(
        info.bits, float(info.eps), float(info.max), float(info.min), float(info.tiny), info.dtype
    )


def iinfo(type: Any, /) -> IntegerInfo:
    info = np.iinfo(_dtype_of(type))
    return IntegerInfo(info.bits, info.max, info.min, info.dtype)


def isdtype(dtype: DType, kind: Any) -> bool:
    return np.isdtype(dtype, kind)


def result_type(*arrays_and_dtypes: Any) -> DType:
    return np.result_type(*arrays_and_dtypes)


def has_doubles(device: Any) -> bool:
    return "fp64" in choose_device(device)._target.features


class __array_namespace_info__:
    """What the namespace and its devices can do."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": _MOST_AXES}

    def default_device(self) -> Device:
        return default_device()

    def devices(self) -> tuple[Device, ...]:
        return tuple(devices())

    def default_dtypes(self, *, device: Device | None = None) -> dict[str, DType]:
        real, complex = ("float64", "complex128") if has_doubles(device) else ("float32", "complex64")
        names = {"real floating": real, "complex floating": complex, "integral": "int64", "indexing": "int64"}
        return {kind: DTYPES[name] for kind, name in names.items()}

    def dtypes(
        self, *, device: Device | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        lacking = () if has_doubles(device) else ("float64", "complex128")
        try:
            return {
                k: x for k, x in DTYPES.items() if k not in lacking and (kind is None or np.isdtype(x, kind))
            }
        except ValueError as error:
            raise ArgumentError(str(error)) from None
