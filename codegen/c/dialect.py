"""How each dtype is held in registers and in memory, and the helper functions that a program needs.

A bool is an int: 0 or 1 in a scalar, and 0 or -1 in a vector's lanes. float16 is a float that is
rounded after each operation, and so needs no half arithmetic. A demoted float64 is a float too.
"""

from typing import Any

import numpy as np

from fusecl.codegen.c.literals import c_name
from fusecl.codegen.c.rendering import indented, render
from fusecl.codegen.c.sizes import SizeTable
from fusecl.codegen.kernel_ir.expressions import Number
from fusecl.ir.graph import DType
from fusecl.ir.target import Target

BOOL, INT, LONG, HALF, FLOAT, DOUBLE = map(np.dtype, ("?", "i4", "i8", "f2", "f4", "f8"))


def vector_name(dtype: DType, width: int = 1) -> str:
    return c_name(dtype) + (str(width) if width > 1 else "")


def converted(text: str, dtype: DType, width: int) -> str:
    return f"convert_{vector_name(dtype, width)}({text})" if width > 1 else f"({c_name(dtype)})({text})"


class Dialect:
    def __init__(self, target: Target, demotes: bool, allows_tf32: bool) -> None:
        self.target, self.allows_tf32 = target, allows_tf32
        self._has_doubles = "fp64" in target.features
        self._demotes = demotes or not self._has_doubles
        self._helpers: dict[str, str] = {}
        self.sizes = SizeTable()

    def computed(self, dtype: DType) -> DType:
        return (
            FLOAT if dtype == HALF or (dtype == DOUBLE and self._demotes) else INT if dtype == BOOL else dtype
        )

    def stored(self, dtype: DType) -> DType:
        is_bits = dtype in (BOOL, HALF) or (dtype == DOUBLE and not self._has_doubles)
        return np.dtype(f"u{dtype.itemsize}") if is_bits else dtype

    def type(self, dtype: DType, width: int = 1) -> str:
        return vector_name(self.computed(dtype), width)

    def literal(self, value: Any, dtype: DType) -> Number:
        with np.errstate(all="ignore"):
            return Number(
                self.computed(dtype), np.asarray(value, dtype).astype(self.computed(dtype)).tobytes()
            )

    def decoded(self, text: str, dtype: DType, width: int) -> str:
        """What was read from memory, as registers hold it."""
        if dtype == BOOL:
            return f"{converted(text, INT, width)} != 0"
        if self.computed(dtype) == dtype:
            return text
        return (
            self.from_bits(text, dtype, width)
            if self.stored(dtype) != dtype
            else converted(text, FLOAT, width)
        )

    def encoded(self, text: str, dtype: DType, width: int) -> str:
        if dtype == BOOL:
            return converted(f"({text} & 1)" if width > 1 else text, self.stored(dtype), width)
        if self.computed(dtype) == dtype:
            return text
        return (
            self.to_bits(text, dtype, width)
            if self.stored(dtype) != dtype
            else converted(text, DOUBLE, width)
        )

    def from_bits(self, text: str, dtype: DType, width: int) -> str:
        """The value of `dtype` whose bits are the unsigned `text`."""
        if dtype == HALF:
            return f"{self.helper('from_half', FLOAT, width)}({text})"
        if self.computed(dtype) != dtype:
            return f"{self.lanewise('from_double', FLOAT, width, np.dtype('u8'))}({text})"
        return f"as_{vector_name(dtype, width)}({text})"

    def to_bits(self, text: str, dtype: DType, width: int) -> str:
        bits = np.dtype(f"u{dtype.itemsize}")
        if dtype == HALF:
            return f"{self.helper('to_half', FLOAT, width)}({text})"
        if self.computed(dtype) != dtype:
            return f"{self.lanewise('to_double', bits, width, FLOAT)}({text})"
        return f"as_{vector_name(bits, width)}({text})"

    def rounded_to_half(self, text: str, dtype: DType, width: int) -> str:
        return self.from_bits(f"{self.helper('to_half', dtype, width)}({text})", HALF, width)

    def helper(self, definition: str, dtype: DType, width: int = 1, variant: str = "") -> str:
        """The name of a function from helpers.mako, which the prelude will then hold."""
        name = "_".join(filter(None, [definition, variant, vector_name(dtype, width)]))
        if name not in self._helpers:
            types = {"T": vector_name(dtype, width), "S": c_name(dtype), "N": width if width > 1 else ""}
            facts = {"dtype": dtype, "width": width, "variant": variant, "dialect": self}
            self._helpers[name] = render("helpers", definition, name=name, **types, **facts)
        return name

    def lanewise(self, definition: str, result: DType, width: int, *operands: DType) -> str:
        """The name of a function that applies a scalar helper to each lane."""
        scalar = self.helper(definition, result)
        if width > 1 and f"{scalar}{width}" not in self._helpers:
            types = [vector_name(dtype, width) for dtype in (result, *operands)]
            self._helpers[f"{scalar}{width}"] = render(
                "helpers", "lanewise", scalar=scalar, types=types, width=width
            )
        return f"{scalar}{width}" if width > 1 else scalar

    def prelude(self) -> str:
        pragmas = render("helpers", "pragmas", has_doubles=self._has_doubles)
        return "\n".join(map(indented, [pragmas, *self._helpers.values()]))
