"""OpenVINO's element types: those that layers compute in, and those that only store weights."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecl.importers.arrays import Tensor, cast, indexable
from fusecl.importers.narrow import unpacked

DTYPES: dict[str, np.dtype[Any]] = {
    "boolean": np.dtype(bool),
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}") for kind in "iu" for bits in (8, 16, 32, 64)},
}


@dataclass(frozen=True)
class Coding:
    """A type that NumPy lacks."""

    bits: int
    values: NDArray[Any]
    """Of each bit pattern, in a dtype that holds them all exactly."""
    starts_high: bool = False
    """Whether the first element of a byte is in its high bits."""

    def decoded(self, shape: tuple[int, ...], octets: Tensor) -> Tensor:
        """Under `compile`, fewer than 8 bits are decoded by the device, which so stores only the bytes."""
        if self.bits >= 8:
            return self.values[octets.view(f"<u{self.bits // 8}")].reshape(shape)
        is_aligned = bool(shape) and shape[-1] * self.bits % 8 == 0
        codes = unpacked(octets.reshape((*shape[:-1], -1, 1) if is_aligned else (-1, 1)), self.bits)
        codes = codes[..., ::-1] if self.starts_high else codes
        codes = (codes if is_aligned else codes.reshape(-1)[: math.prod(shape)]).reshape(shape)
        if self.values.dtype.kind == "f":
            return np.take(indexable(self.values, codes), codes)
        sign = -self.values.min()
        return (cast(codes, self.values.dtype) ^ sign) - sign if sign else codes


def _small_floats(exponent_bits: int, fraction_bits: int, last: tuple[float, ...] = ()) -> NDArray[Any]:
    """`last` are the values of the highest patterns of each sign, which are not numbers."""
    exponent, fraction = np.divmod(np.arange(2 ** (exponent_bits + fraction_bits)), 2**fraction_bits)
    bias = 2 ** (exponent_bits - 1) - 1
    sizes = ((exponent > 0) + fraction / 2**fraction_bits) * 2.0 ** (np.maximum(exponent, 1) - bias)
    sizes[len(sizes) - len(last) :] = last
    return np.concatenate([sizes, -sizes]).astype(np.float32)


_NORMAL_QUANTILES = [
    *(-1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0.0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
]

CODINGS = {
    "bf16": Coding(16, (np.arange(2**16, dtype=np.uint32) << 16).view(np.float32)),
    "f8e4m3": Coding(8, _small_floats(4, 3, (np.nan,))),
    "f8e5m2": Coding(8, _small_floats(5, 2, (np.inf, np.nan, np.nan, np.nan))),
    "f8e8m0": Coding(8, np.append(2.0 ** np.arange(-127, 128), np.nan).astype(np.float32)),
    "f4e2m1": Coding(4, _small_floats(2, 1)),
    "nf4": Coding(4, np.array(_NORMAL_QUANTILES, np.float32)),
    "i4": Coding(4, np.array([*range(8), *range(-8, 0)], np.int8)),
    "u4": Coding(4, np.arange(16, dtype=np.uint8)),
    "u2": Coding(2, np.arange(4, dtype=np.uint8)),
    "u1": Coding(1, np.arange(2, dtype=np.uint8), starts_high=True),
}
