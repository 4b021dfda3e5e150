"""The C expression of each elementwise primitive, with NumPy's meaning where OpenCL's differs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusecl.codegen.c import workarounds
from fusecl.codegen.c.dialect import BOOL, DOUBLE, HALF, INT, LONG, Dialect, converted, vector_name
from fusecl.codegen.c.literals import spelled
from fusecl.ir.graph import DType

_ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*"}
_BITWISE = {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
_COMPARISONS = {"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<="}
_COMPARISONS |= {"greater": ">", "greater_equal": ">="}
_LOGIC = {
    **dict.fromkeys(("add", "maximum", "bitwise_or"), "{} | {}"),
    **dict.fromkeys(("multiply", "minimum", "bitwise_and"), "{} & {}"),
    **dict.fromkeys(("not_equal", "bitwise_xor"), "{} ^ {}"),
    **{"equal": "{} == {}", "invert": "{no}{}", "less": "({no}{}) & {}", "less_equal": "({no}{}) | {}"},
    **{"greater": "{} & {no}{}", "greater_equal": "{} | {no}{}"},
}
_WHOLE = ("floor", "ceil", "trunc", "rint")
_EXACT = {*_WHOLE, "negative", "absolute", "copysign", "maximum", "minimum", "nextafter", "fmod"}
"""These give a float16 from float16 operands, so need no rounding."""
_FUNCTION_NAMES = {"absolute": "fabs", "power": "pow"}
_LONGEST_PRODUCT = 12


@dataclass(frozen=True)
class Operand:
    text: str
    """A name, or an expression that needs no brackets. All operands have the result's width."""
    dtype: DType
    known: Any = None
    """The value, if it is a literal."""


def expression(dialect: Dialect, op: str, operands: Sequence[Operand], result: DType, width: int) -> str:
    plain = Speller(dialect, operands, result, width)
    return workarounds.replacement(op, plain) or plain.spell(op)


class Speller:
    def __init__(self, dialect: Dialect, operands: Sequence[Operand], result: DType, width: int) -> None:
        self.dialect, self.operands, self.result, self.width = dialect, operands, result, width
        self.a, self.b, self.dtype = operands[0].text, operands[-1].text, operands[0].dtype
        self.register = dialect.computed(self.dtype)

    @property
    def is_multiplied_out(self) -> bool:
        """Whether the last operand, as an exponent, is a small whole literal."""
        return self.operands[-1].known in range(1, _LONGEST_PRODUCT + 1)

    def spell(self, op: str) -> str:
        if op == "select":
            return self._select()
        if op == "cast":
            return self._cast()
        if op == "bitcast":
            bits = self.dialect.to_bits(self.a, self.dtype, self.width)
            return self.dialect.from_bits(bits, self.result, self.width)
        if op == "random_bits":
            function = self.dialect.helper(op, self.dtype, self.width)
            return f"{function}({', '.join(operand.text for operand in self.operands)})"
        is_float = self.dtype.kind == "f"
        if op in ("isnan", "isinf") and not is_float:
            return self.number(0, INT)
        if (
            op == "conjugate"
            or (op in _WHOLE and not is_float)
            or (op == "absolute" and self.dtype.kind in "bu")
        ):
            return self.a
        if self.dtype == BOOL:
            # A true lane has all its bits set.
            return _LOGIC[op].format(self.a, self.b, no="~" if self.width > 1 else "!")
        if op in _COMPARISONS:
            return self._mask(f"{self.a} {_COMPARISONS[op]} {self.b}")
        if op in ("isnan", "isinf", "signbit"):
            return self._mask(f"{self.a} != {self.a}" if op == "isnan" else f"{op}({self.a}) != 0")
        if not is_float:
            return self._integer(op)
        if self.dtype == HALF and op not in _EXACT:
            return self.dialect.rounded_to_half(self._float(op), self.register, self.width)
        return self._float(op)

    def number(self, value: Any, dtype: DType | None = None) -> str:
        dtype = dtype or self.register
        text = spelled(dtype.type(value))
        return f"({vector_name(dtype, self.width)})({text})" if self.width > 1 else text

    def _mask(self, comparison: str) -> str:
        return (
            comparison
            if self.width == 1 or self.register.itemsize == 4
            else converted(comparison, INT, self.width)
        )

    def _choice(self, condition: str, size: int, chosen: str, other: str, dtype: DType) -> str:
        """A vector's condition must have lanes as wide as those it chooses between."""
        if self.width > 1 and size != dtype.itemsize:
            condition = converted(condition, np.dtype(f"i{dtype.itemsize}"), self.width)
        return f"{condition} ? {chosen} : {other}"

    def _select(self) -> str:
        return self._choice(self.a, 4, self.operands[1].text, self.b, self.dialect.computed(self.result))

    def _cast(self) -> str:
        a, width, wanted = self.a, self.width, self.dialect.computed(self.result)
        if self.result == BOOL:
            return self._mask(f"{a} != {self.number(0)}")
        if self.dtype == BOOL:
            return converted(f"({a} & 1)" if width > 1 else a, wanted, width)
        if self.result == HALF:
            source = DOUBLE if self.register == DOUBLE else wanted
            return self.dialect.rounded_to_half(converted(a, source, width), source, width)
        if self.dtype.kind != "f" or wanted.kind == "f":
            return a if wanted == self.register else converted(a, wanted, width)
        if wanted.itemsize < 4:
            return converted(converted(a, INT, width), wanted, width)
        # As on x86, a value out of range gives the least integer, and so is no valid index.
        signed, size = INT if wanted == INT else LONG, self.register.itemsize
        least = np.iinfo(signed).min
        fits = f"fabs({a}) < {self.number(-float(least))}"
        text = self._choice(fits, size, converted(a, signed, width), self.number(least, signed), signed)
        if wanted == np.uint64:
            is_large = f"{a} >= {self.number(2.0**63)}"
            return self._choice(
                is_large, size, converted(a, wanted, width), converted(text, wanted, width), wanted
            )
        return text if wanted == signed else converted(text, wanted, width)

    def _helper(self, name: str) -> str:
        function = self.dialect.lanewise(name, self.register, self.width, self.register, self.register)
        return f"{function}({self.a}, {self.b})"

    def _float(self, op: str) -> str:
        a, b, known = self.a, self.b, self.operands[-1].known
        if op in _ARITHMETIC or op == "divide":
            return f"{a} {_ARITHMETIC.get(op, '/')} {b}"
        if op == "negative":
            return f"-{a}"
        if op in ("maximum", "minimum"):
            beats, loses = "><" if op == "maximum" else "<>"
            if known is not None and not np.isnan(known):
                return f"{a} {loses}= {b} ? {b} : {a}"
            return f"{a} {beats} {b} || {a} != {a} ? {a} : {b}"
        if op == "power" and self.is_multiplied_out:
            return _product(a, int(known))
        if op in ("floor_divide", "remainder"):
            return self._helper(op)
        if op == "nextafter" and self.dtype == HALF:
            return self._helper("next_half")
        if op == "gamma":
            return f"{self.dialect.lanewise(op, self.register, self.width, self.register)}({a})"
        if op == "tanh" and self.dialect.target.is_cpu:
            return f"{self.dialect.helper(op, self.register, self.width)}({a})"
        if op == "ldexp":
            return f"ldexp({a}, {self.exponent()})"
        name = _FUNCTION_NAMES.get(op, op.replace("arc", "a"))
        return f"{name}({', '.join(operand.text for operand in self.operands)})"

    def exponent(self) -> str:
        """The last operand as the int that `ldexp` takes."""
        limits = ", ".join(self.number(n, self.operands[-1].dtype) for n in (-4096, 4096))
        return converted(f"clamp({self.b}, {limits})", INT, self.width)

    def wrapping(self, a: str, symbol: str, b: str) -> str:
        """Signed overflow is undefined in C, and small scalars promote to int, so this goes by unsigned."""
        own = vector_name(self.dtype, self.width)
        if self.width > 1:
            bits = "u" + own.removeprefix("u")
            return f"{a} {symbol} {b}" if bits == own else f"as_{own}(as_{bits}({a}) {symbol} as_{bits}({b}))"
        bits = "ulong" if self.dtype.itemsize == 8 else "uint"
        return f"{a} {symbol} {b}" if bits == own else f"({own})(({bits}){a} {symbol} ({bits}){b})"

    def _integer(self, op: str) -> str:
        a, b, zero = self.a, self.b, self.number(0)
        if op in _ARITHMETIC:
            return self.wrapping(a, _ARITHMETIC[op], b)
        if op in _BITWISE:
            return f"{a} {_BITWISE[op]} {b}"
        if op in ("maximum", "minimum"):
            return f"{a} {'>' if op == 'maximum' else '<'} {b} ? {a} : {b}"
        if op == "invert":
            return f"~{a}"
        divisor = int(self.operands[-1].known or 0) if op in ("floor_divide", "remainder") else 0
        if divisor > 0 and divisor.bit_count() == 1:
            shift, mask = self.number(divisor.bit_length() - 1), self.number(divisor - 1)
            return f"{a} >> {shift}" if op == "floor_divide" else f"{a} & {mask}"
        negated = self.wrapping(zero, "-", a)
        size = f"{a} < {zero} ? {negated} : {a}"
        if op in ("negative", "absolute"):
            return negated if op == "negative" else size
        if op == "bitwise_count":
            return converted(f"popcount({converted(size, self.dtype, self.width)})", self.result, self.width)
        if op in ("left_shift", "right_shift"):
            # OpenCL takes the count modulo the width, where NumPy shifts everything out.
            last = self.number(8 * self.dtype.itemsize - 1)
            shifted = self.wrapping(a, "<<", b) if op == "left_shift" else f"{a} >> {b}"
            beyond = f"{a} >> {last}" if (op, self.dtype.kind) == ("right_shift", "i") else zero
            return f"{b} >= {zero} && {b} <= {last} ? {shifted} : {beyond}"
        return self._helper(op)


def _product(factor: str, count: int) -> str:
    if count == 1:
        return factor
    half = _product(factor, count // 2)
    return f"({half} * {half}{f' * {factor}' * (count % 2)})"
