"""Element types that NumPy lacks: bfloat16, and floats and integers of 8 bits and fewer.

A tensor of such a type is a `Narrow`. Operators compute on its values in a wider dtype, its carrier, and
their results are rounded to the narrow type again.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusecl.importers.arrays import Tensor, along, cast
from fusecl.tracer.arrays.array import as_traced
from fusecl.tracer.trace import current_trace

DType = np.dtype[Any]


class _Float(NamedTuple):
    fraction_bits: int
    least_exponent: int
    """Of a normal number."""
    largest: float
    overflow: float
    """What a larger number becomes."""
    has_negative_zero: bool = True


_FLOATS = {
    "bfloat16": _Float(7, -126, 255 * 2.0**120, math.inf),
    "float8_e4m3fn": _Float(3, -6, 448, math.nan),
    "float8_e4m3fnuz": _Float(3, -7, 240, math.nan, has_negative_zero=False),
    "float8_e5m2": _Float(2, -14, 57344, math.inf),
    "float8_e5m2fnuz": _Float(2, -15, 57344, math.nan, has_negative_zero=False),
    "float4_e2m1fn": _Float(1, 0, 6, 6),
}
_INTEGERS = {"int4": range(-8, 8), "uint4": range(16), "int2": range(-2, 2), "uint2": range(4)}


def is_narrow(dtype: DType) -> bool:
    return dtype.name in _FLOATS or dtype.name in _INTEGERS


def is_narrow_float(dtype: DType) -> bool:
    return dtype.name in _FLOATS


def carrier(dtype: DType) -> DType:
    """The dtype of NumPy's that holds each value of `dtype`."""
    if dtype.name in _INTEGERS:
        return np.dtype(np.int8 if _INTEGERS[dtype.name].start else np.uint8)
    return np.dtype(np.float32) if dtype.name in _FLOATS else dtype


def bits_of(dtype: DType) -> int:
    """In a file."""
    if dtype.name in _INTEGERS:
        return _INTEGERS[dtype.name].stop.bit_length() - (not _INTEGERS[dtype.name].start)
    return 4 if dtype.name.startswith("float4") else 8 * dtype.itemsize


def limits_of(dtype: DType) -> tuple[int, int]:
    """Of any integer type."""
    values = _INTEGERS.get(dtype.name) or range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
    return values.start, values.stop - 1


@dataclass(frozen=True)
class Narrow:
    dtype: DType
    stored: Tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    def values(self) -> Tensor:
        """In the carrier."""
        return self.stored


@dataclass(frozen=True)
class Packed(Narrow):
    """A weight of integers that share their bytes, as in the file."""

    extents: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.extents

    def rows(self) -> Tensor | None:
        """The bytes with the weight's axes, unless two rows share a byte."""
        if not self.extents or (bits := self.extents[-1] * bits_of(self.dtype)) % 8:
            return None
        return self.stored.reshape((*self.extents[:-1], bits // 8))

    def decoded(self, octets: Tensor) -> Tensor:
        fields = unpacked(octets, bits_of(self.dtype))
        return _wrapped(fields, self.dtype) if limits_of(self.dtype)[0] else fields

    def values(self) -> Tensor:
        if (rows := self.rows()) is not None:
            return self.decoded(rows)
        return self.decoded(self.stored)[: math.prod(self.extents)].reshape(self.extents)


def unpacked(octets: Tensor, bits: int, axis: int = -1) -> Tensor:
    """Along `axis`, the fields of each byte, the lowest first.

    It is traced even if the bytes are a weight, so that the device stores them and not their fields.
    """
    octets, axis = as_traced(octets) if current_trace() else octets, axis % octets.ndim
    shifts = along(np.arange(0, 8, bits, dtype=np.uint8), axis + 1, octets.ndim + 1)
    fields = np.expand_dims(octets, axis + 1) >> shifts & (2**bits - 1)
    return fields.reshape([n * 8 // bits if k == axis else n for k, n in enumerate(octets.shape)])


def from_bytes(octets: NDArray[np.uint8], dtype: DType, shape: tuple[int, ...]) -> Narrow:
    """A little-endian tensor."""
    if dtype.name in _INTEGERS:
        return Packed(dtype, octets, shape)
    if bits_of(dtype) == 4:
        octets = np.stack([octets & 15, octets >> 4], axis=1).ravel()[: math.prod(shape)]
    codes = octets.view(f"<u{dtype.itemsize}").astype(f"u{dtype.itemsize}", copy=False)
    return Narrow(dtype, codes.view(dtype).astype(np.float32).reshape(shape))


def carried(x: Any) -> Any:
    """Any value of a model, as operators take it."""
    return x.values() if isinstance(x, Narrow) else x


def _wrapped(x: Tensor, dtype: DType) -> Tensor:
    """The low bits of integers."""
    low, high = limits_of(dtype)
    return (cast(x, carrier(dtype)) - low & high - low) + low


def _truncated(x: Tensor, dtype: DType) -> Tensor:
    """ONNX does not define a float that is out of range. Its reference gives 0."""
    low, high = limits_of(dtype)
    return cast(np.where((x > low - 1) & (x < high + 1), x, 0), carrier(dtype))


def _rounded(x: Tensor, form: _Float, saturate: bool) -> Tensor:
    """To the nearest, and a tie to the even one."""
    dropped, bits = 23 - form.fraction_bits, x.view(np.uint32)
    bits = (bits + (2 ** (dropped - 1) - 1) + (bits >> dropped & 1)) >> dropped << dropped
    nearest = np.where(np.isnan(x), x, bits.view(np.float32))
    if form.least_exponent == np.finfo(np.float32).minexp:
        return nearest  # Its subnormals and its infinity are those of float32.
    step = 2.0 ** (form.least_exponent - form.fraction_bits)
    nearest = np.where(np.abs(x) < 2.0**form.least_exponent, np.rint(x / step) * step, nearest)
    beyond = np.copysign(np.float32(form.largest if saturate else form.overflow), x)
    nearest = np.where(np.abs(nearest) > form.largest, beyond, nearest)
    if math.isfinite(form.overflow):
        nearest = np.where(np.isnan(x), np.float32(-0.0), nearest)  # It has no NaN.
    return nearest if form.has_negative_zero else np.where(nearest == 0, 0, nearest)


def converted(x: Any, dtype: DType, saturate: bool = False) -> Any:
    """As `astype`. If asked to `saturate`, an 8-bit float does not overflow."""
    if x.dtype == dtype and not saturate:
        return x
    x = carried(x)
    if dtype.name in _FLOATS:
        return Narrow(dtype, _rounded(cast(x, np.float32), _FLOATS[dtype.name], saturate)[...])
    if dtype.name in _INTEGERS:
        return Narrow(dtype, (_truncated if x.dtype.kind == "f" else _wrapped)(x, dtype)[...])
    return cast(x, dtype)
