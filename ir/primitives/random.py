"""Random bits as a pure function of a key and a counter: Threefry-2x32 with 20 rounds (Salmon et al., 2011).

It only adds, rotates and xors 32-bit words, which every vector unit does at full width.
"""

from collections.abc import Iterator

import numpy as np

from fusecl.ir.graph import Node
from fusecl.ir.primitives.elementwise import broadcast_shape, elementwise
from fusecl.ir.primitives.registry import Type, Value, require

KEY_PARITY = 0x1BD11BDA
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))


def threefry_schedule() -> Iterator[tuple[tuple[int, ...], int, int, int]]:
    """For each four rounds: their rotations, and the two key words and the number that are added after."""
    return ((_ROTATIONS[(n - 1) % 2], n % 3, (n + 1) % 3, n) for n in range(1, 6))


def _bits_type(*operands: Node) -> Type:
    require([x.dtype for x in operands] == [np.uint64] * 3, "a key, an offset and a counter are uint64")
    return np.dtype(np.uint64), broadcast_shape(x.shape for x in operands)


def _halves(word: Value) -> tuple[Value, Value]:
    return word.astype(np.uint32), (word >> 32).astype(np.uint32)


@elementwise("random_bits", infer=_bits_type, cost=40)
def _random_bits(key: Value, offset: Value, counter: Value) -> Value:
    """The counter, enciphered by `key + offset`. As an operand, the offset costs no node outside a loop."""
    low, high = _halves(key + offset)
    keys, (x, y) = (low, high, low ^ high ^ KEY_PARITY), _halves(counter)
    x, y = x + low, y + high
    for rotations, first, second, number in threefry_schedule():
        for distance in rotations:
            x = x + y
            y = (y << distance | y >> (32 - distance)) ^ x
        x, y = x + keys[first], y + keys[second] + number
    return y.astype(np.uint64) << 32 | x
