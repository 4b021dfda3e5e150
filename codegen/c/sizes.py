"""The run-time sizes of one program: the arguments that hold them, and the buffers that have no padding."""

import math
from typing import NamedTuple

from fusecl.ir.formula import Formula
from fusecl.ir.plan import Unpadded


class Digit(NamedTuple):
    """An axis of run-time length, together with the fixed ones after it."""

    bound: int
    length: Formula


class SizeTable:
    def __init__(self) -> None:
        self.slots: dict[Formula, int] = {}
        """They are negative, so that they are no buffer's."""
        self.counters: list[int] = []
        """The slots of the counters of the host's loops around the kernel at hand, from the outermost."""
        self.unpadded: dict[int, Unpadded] = {}

    def slot(self, formula: Formula) -> int:
        return self.slots.setdefault(formula, -1 - len(self.slots))

    def digits(self, slot: int, size: int) -> list[Digit]:
        """Of an offset into an unpadded buffer, which has `size` elements with its padding."""
        bounds, lengths = self.unpadded[slot]
        found = [Digit(1, Formula.of(1))]
        # A complex element is two.
        for bound, length in (*zip(bounds, lengths, strict=True), (size // math.prod(bounds), None)):
            last = Digit(1, Formula.of(1)) if length else found.pop()
            found.append(Digit(last.bound * bound, last.length * (length or bound)))
        return [x for x in found if x.length.constant != 1]
