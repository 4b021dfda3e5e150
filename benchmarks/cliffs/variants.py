"""The dtypes, shapes and axes over which each call is tried, and its operands."""

import functools
import linecache
import math
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.case import Shape

DTYPES = ("float32", "float64", "complex64", "int32")
OPERANDS = {
    "x": "of the variant's shape",
    "y": "like x",
    "v": "a vector with as many elements",
    "w": "like v",
    "places": "indices into v, as many",
    "labels": "as many integers below 256",
    "points": "rows of 3",
    "a": "a square matrix",
    "blocks": "a stack of positive definite matrices of order 4",
    "table": "1,000 rising values",
}
_TABLE, _LABELS, _SMALL = 1000, 256, 2**12


def shapes(size: int) -> list[Shape]:
    """Long, wide, tall, with a last axis of 3, and odd."""
    side = math.isqrt(size)
    return [(size,), (16, size // 16), (size // 64, 64), (size // 3, 3), (side - 3 | 1, side + 3 | 1)]


def _names_in(source: str) -> set[str]:
    return set(re.findall(r"(?<![\w.])\w+", source))


@dataclass(frozen=True)
class Variant:
    source: str
    dtype: str
    shape: Shape
    axis: int

    def __str__(self) -> str:
        axis = f" axis {self.axis}" * ("axis" in _names_in(self.source) and len(self.shape) > 1)
        return f"{self.source}   {self.dtype} {'×'.join(map(str, self.shape))}{axis}"

    @property
    def names(self) -> list[str]:
        return [name for name in OPERANDS if name in _names_in(self.source)]

    def function(self) -> Callable[..., Any]:
        *statements, result = self.source.split("; ")
        text = "\n    ".join([f"def call({', '.join(self.names)}):", *statements, f"return {result}\n"])
        file, scope = f"<{self}>", {"np": np, "axis": self.axis}
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        exec(compile(text, file, "exec"), scope)
        return scope["call"]

    def operands(self) -> list[np.ndarray]:
        return [operand(name, self.dtype, self.shape) for name in self.names]


def type_of(name: str, dtype: str, shape: Shape) -> tuple[Shape, str]:
    size = math.prod(shape)
    side = math.isqrt(size) // 2 * 2
    others = {"points": (size // 3, 3), "a": (side, side), "blocks": (size // 64, 4, 4), "table": (_TABLE,)}
    return shape if name in "xy" else others.get(name, (size,)), (
        "int64" if name in ("places", "labels") else dtype
    )


@functools.lru_cache(maxsize=24)
def operand(name: str, dtype: str, shape: Shape) -> np.ndarray:
    """Floats are near 1 and integers are positive, which most functions take."""
    (shape, dtype), generator = type_of(name, dtype, shape), np.random.default_rng(list(name.encode()))
    if name in ("places", "labels"):
        return generator.integers(0, shape[0] if name == "places" else _LABELS, shape)
    kind = np.dtype(dtype).kind
    values = generator.integers(1, 1000, shape) if kind == "i" else np.exp(generator.normal(0, 0.01, shape))
    values = values * np.exp(1j * generator.normal(0, 1, shape)) if kind == "c" else values
    if name == "blocks":
        values = values + values.mT.conj() + 10 * np.abs(values).max() * np.eye(4)
    return (np.sort(values) if name == "table" else values).astype(dtype)


def variants(source: str, size: int, wanted: re.Pattern[str], quick: bool, seed: int) -> list[Variant]:
    """Those that NumPy takes. `quick` picks one, or two if the call has an axis."""
    names = _names_in(source)
    pairs = list(zip(shapes(size), shapes(_SMALL), strict=True))
    found = [
        variant
        for dtype in DTYPES
        for shape, small in (pairs if "x" in names else pairs[:1])
        for axis in (range(len(shape)) if "axis" in names else [0])
        if wanted.search(str(variant := Variant(source, dtype, shape, axis)))
        and _suits_numpy(Variant(source, dtype, small, axis))
    ]
    count = min(len(found), 1 + ("axis" in names))
    return random.Random(f"{seed} {source}").sample(found, count) if quick else found


def _suits_numpy(variant: Variant) -> bool:
    try:
        variant.function()(*variant.operands())
    except (TypeError, ValueError, IndexError, AttributeError):
        return False
    return True
