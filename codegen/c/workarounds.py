"""The expressions that some driver gets wrong, or makes slow, in their plain spelling.

Their functions are in workarounds.mako. tests/codegen/c/test_workarounds.py reproduces each fault.
"""

from __future__ import annotations

import dataclasses
import math
import sys
from typing import TYPE_CHECKING

import numpy as np

from fusecl.codegen.c.dialect import DOUBLE, FLOAT, HALF, INT, LONG, converted, vector_name
from fusecl.ir.primitives.control import Loop, fixed_steps

if TYPE_CHECKING:
    from fusecl.codegen.c.operations import Speller
    from fusecl.ir.graph import DType, Node
    from fusecl.ir.target import Target

_USHORT = np.dtype(np.uint16)
_UNROLLED_WHOLE = 16


def reorders_steps(target: Target) -> bool:
    """Intel's CPU driver vectorises loops whose steps meet, as those of `a[i * i % 4] *= 2` do."""
    return target.is_cpu and "clang" in target.features


def crashes_if_unrolled(loop: Node, target: Target) -> bool:
    """Intel's CPU compiler can, if it knows the count and a carry moves to another, as in `a, b = b, c`."""
    if not (target.is_cpu and "clang" in target.features) or not (fixed_steps(loop) or ())[_UNROLLED_WHOLE:]:
        return False
    parts = Loop.of(loop)
    pairs = zip(parts.carries, map(_copied, parts.following), strict=True)
    return any(source is not carry and source in parts.carries for carry, source in pairs)


def _copied(node: Node) -> Node:
    while node.op == "fused" and not node.attrs["body"].nodes:
        node = node.inputs[0]
    return node


def replacement(op: str, plain: Speller) -> str | None:
    """What to write in place of the plain spelling, if anything."""
    target = plain.dialect.target
    # Mesa's rusticl takes the wrong side if a mask has only been widened.
    if (
        op == "select"
        and plain.width > 1
        and plain.dialect.computed(plain.result).itemsize == 8
        and not (target.is_cpu or target.compute_capability)
    ):
        return f"{converted(plain.a, LONG, plain.width)} != 0 ? {plain.operands[1].text} : {plain.b}"
    if "clang" in target.features and ((text := _for_cpu_drivers(op, plain)) or target.is_cpu):
        return text
    if target.compute_capability and (text := _for_nvidia(op, plain)):
        return text
    # OpenCL allows these an error of some ulp even where the result is a float: NVIDIA's `log2` has it.
    is_rounded_well = op == "sqrt" and (plain.register == DOUBLE or target.compute_capability)
    if op in ("log2", "log10", "exp2", "power", "sqrt", "cbrt", "hypot") and not is_rounded_well:
        return _exact(op, plain)
    return None


def _for_cpu_drivers(op: str, plain: Speller) -> str | None:
    """They are for Intel's, unless they name PoCL."""
    a, b, dtype, width, result = plain.a, plain.b, plain.dtype, plain.width, plain.result

    def opaque(text: str, dtype: DType) -> str:
        return f"{_function('opaque', plain, dtype, 1)}({text})"

    if width == 1 and result.kind in "iu":
        # With AVX-512 it moves a scalar maximum to vector registers, where a `~` beside it gives garbage.
        if op in ("maximum", "minimum"):
            return f"{_function('choice', plain, result, 1)}({a} {'<>'[op == 'maximum']} {b}, {a}, {b})"
        if op == "select" and None in (x.known for x in plain.operands[1:]):
            return f"{_function('choice', plain, result, 1)}({a}, {plain.operands[1].text}, {b})"
        # It takes `(float)(int)x` for `trunc(x)`, which keeps the sign of a zero.
        if op == "cast" and dtype.kind == "f":
            return opaque(plain.spell(op), result)
    # It takes `-x` to be negative just if x is positive, which the least integer belies.
    if dtype.kind in "iu" and (negated := _negated(op, plain)):
        return plain.wrapping(f"({vector_name(dtype, width)})({opaque('0', dtype)})", "-", negated)
    # It takes `0 / (float)n` for zero, even if n is.
    if op == "divide" and plain.operands[1].known is None:
        return f"{a} == {b} && {b} == {plain.number(0)} ? {plain.number(math.nan)} : {plain.spell(op)}"
    # Its `pow(25.0, 0.5)` is not always whole.
    if op == "power" and plain.register == DOUBLE:
        return _exact(op, plain)
    # It converts 64-bit integers to float32 slowly, and most fit in 32 bits.
    if op == "cast" and width > 1 and (dtype, plain.dialect.computed(result)) == (LONG, FLOAT):
        return f"{_function('from_long', plain, FLOAT, width)}({a})" if result != HALF else None
    # PoCL reduces all lanes as it must a huge angle if one is, which spoils the small ones.
    if op in ("sin", "cos", "tan") and width > 1 and plain.register == FLOAT:
        wave = f"{_function(f'apart_{op}', plain, FLOAT, width)}({a})"
        return plain.dialect.rounded_to_half(wave, FLOAT, width) if dtype == HALF else wave
    # PoCL's `exp` overflows one double too early.
    if op == "exp" and plain.register == DOUBLE:
        last = math.log(sys.float_info.max)
        return f"{a} == {plain.number(last)} ? {plain.number(math.exp(last))} : {plain.spell(op)}"
    # PoCL's `ldexp` rounds a denormal result twice.
    if op == "ldexp" and dtype != HALF:
        return f"{_function('exact_ldexp', plain, plain.register, width)}({a}, {plain.exponent()})"
    return None


def _for_nvidia(op: str, plain: Speller) -> str | None:
    dialect, dtype, result, width = plain.dialect, plain.dtype, plain.result, plain.width

    def narrowed(text: str, to: DType) -> str:
        return f"{dialect.lanewise('narrowed', to, width, INT)}({text})"

    # Its 16-bit negation does not wrap, and sums become negations. Its packed maximum with 0 is wrong too.
    is_sum = op in ("negative", "absolute", "add", "subtract", "multiply") and result.itemsize == 2
    is_extreme = op in ("maximum", "minimum", "select") and result.kind == "i" and result.itemsize <= 2
    if result.kind in "iu" and (is_sum or is_extreme):
        wide = [
            x
            if x.dtype.kind == "b"
            else dataclasses.replace(x, text=f"({converted(x.text, INT, width)})", dtype=INT)
            for x in plain.operands
        ]
        return narrowed(type(plain)(dialect, wide, INT, width).spell(op), result)
    # It takes the absolute value of the least integer to be positive, however that is spelled.
    if result.kind == "i" and result.itemsize >= 4:
        if op == "absolute":
            return f"{dialect.lanewise('hidden_absolute', dtype, width, dtype)}({plain.a})"
        if negated := _negated(op, plain):
            return f"{dialect.lanewise('hidden_negative', dtype, width, dtype)}({negated})"
    # It mistakes integer operations on the bits of a float16 for operations on its value.
    if op == "bitcast" and dtype == HALF != result:
        return narrowed(converted(dialect.to_bits(plain.a, HALF, width), INT, width), result)
    if op == "bitcast" and result == HALF != dtype:
        return dialect.from_bits(narrowed(converted(plain.a, INT, width), _USHORT), HALF, width)
    # It extends the sign of an unsigned lane that is widened and then shifted.
    if op == "cast" and width > 1 and dtype == "uint32" and result.kind in "iu" and result.itemsize == 8:
        return f"{dialect.lanewise('widened', result, width, dtype)}({plain.a})"
    return None


def _negated(op: str, plain: Speller) -> str | None:
    """The operand that this operation negates, if it does."""
    first, last = plain.operands[0], plain.operands[-1]
    if op == "negative" or (op == "subtract" and first.known == 0):
        return last.text
    if op == "multiply":
        for factor, other in ((first, last), (last, first)):
            if factor.known is not None and ~plain.dtype.type(factor.known) == 0:
                return other.text
    return None


def _exact(op: str, plain: Speller) -> str | None:
    """Rounding to float16 hides a float's error, and a power that is multiplied out has none."""
    if plain.dtype not in (FLOAT, DOUBLE) or (op == "power" and plain.is_multiplied_out):
        return None
    function = _function(f"exact_{op}", plain, plain.register, plain.width)
    return f"{function}({', '.join(operand.text for operand in plain.operands)})"


def _function(name: str, plain: Speller, dtype: DType, width: int) -> str:
    return plain.dialect.helper("mended", dtype, width, name)
