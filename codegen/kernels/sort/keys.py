"""Signed integers that compare as a dtype's values sort, so that a comparison is a minimum and a maximum."""

import numpy as np

from fusecl.codegen.c.dialect import BOOL, HALF, INT, LONG, Dialect, converted, vector_name
from fusecl.codegen.c.literals import spelled
from fusecl.ir.graph import DType


class Keys:
    """Each method takes and gives C, for `width` lanes. Operands are names, as they may be used twice."""

    def __init__(self, dialect: Dialect, dtype: DType) -> None:
        self._dialect, self._source, self.computed = dialect, dtype, dialect.computed(dtype)
        self.dtype = LONG if self.computed.itemsize == 8 else INT
        self._bits, self._most = 8 * self.dtype.itemsize, int(np.iinfo(self.dtype).max)
        self._fraction = (1 << np.finfo(self.computed).nmant) - 1 if dtype.kind == "f" else 0
        self._infinity = self._most - self._fraction

    @property
    def ties(self) -> list[tuple[str, str]]:
        """The ranges of exact keys whose values differ and yet sort as equal: the zeros, and the NaNs."""
        zero, infinity = -self._fraction, self._infinity - self._fraction
        ranges = [(zero - 1, zero), (infinity + 1, self._most)] if self._fraction else []
        return [(self._number(first), self._number(last)) for first, last in ranges]

    @property
    def shifts(self) -> range:
        """Where the bytes lie that tell shared keys apart."""
        return range(
            8 if self._source == HALF else 0, self._bits if self._fraction else 8 * self._source.itemsize, 8
        )

    def byte(self, value: str, shift: str) -> str:
        """One of those, as a number that sorts as it does."""
        is_narrow = not self._fraction and self._source.itemsize < self.dtype.itemsize
        offset = (
            int(self._source.kind == "i") << 8 * self._source.itemsize - 1 if is_narrow else self._most + 1
        )
        return f"(int)((as_u{vector_name(self.dtype)}({self.shared(value, 1)}) + {offset}u) >> {shift} & 255)"

    def exact(self, value: str, width: int) -> str:
        """A key from which the value can be had again."""
        if self._source == BOOL:
            return f"({value} & 1)"
        if self.computed.itemsize < self.dtype.itemsize:
            return converted(value, self.dtype, width)
        bits = f"as_{vector_name(self.dtype, width)}({value})"
        if self._fraction:
            # The subtraction takes negative NaNs round to the top.
            return self._wrapping(self._folded(bits), "-", width)
        return f"({bits} ^ ~{self._number(self._most)})" if self._source.kind == "u" else bits

    def shared(self, value: str, width: int) -> str:
        """A key that all values have which sort as equal."""
        if not self._fraction:
            return self.exact(value, width)
        name, most = vector_name(self.dtype, width), self._number(self._most)
        size = f"(as_{name}({value}) & {most})"
        signed = f"as_{name}({value}) < 0 ? -{size} : {size}"
        return f"({size} > {self._number(self._infinity)} ? ({name})({most}) : {signed})"

    def stored(self, key: str, width: int) -> str:
        """The value of an exact key, as memory holds it."""
        if self.computed.itemsize < self.dtype.itemsize:
            return converted(key, self.computed, width)
        if self._fraction:
            key = self._folded(self._wrapping(key, "+", width))
        elif self._source.kind == "u":
            key = f"{key} ^ ~{self._number(self._most)}"
        return self._dialect.encoded(f"as_{vector_name(self.computed, width)}({key})", self._source, width)

    def _number(self, value: int) -> str:
        return f"({spelled(self.dtype.type(value))})"

    def _folded(self, bits: str) -> str:
        return f"({bits} ^ ({bits} >> {self._bits - 1} & {self._number(self._most)}))"

    def _wrapping(self, bits: str, sign: str, width: int) -> str:
        name = vector_name(self.dtype, width)
        return f"as_{name}(as_u{name}({bits}) {sign} {self._fraction}u)"
