"""Turns an offset into a padded array into one into the caller's, whose rows are as long as they are."""

from collections.abc import Callable, Sequence

from fusecl.codegen.c.sizes import Digit
from fusecl.codegen.elements.scopes import lane_in
from fusecl.ir.formula import Formula, product
from fusecl.ir.index import ZERO, Expr, unflatten


class Unpadding:
    def __init__(self, digits: Sequence[Digit], size: Callable[[Formula], str]) -> None:
        """`size` gives a formula's value in C."""
        self._digits, self._size = digits, size

    def _places(self, offset: Expr) -> Sequence[Expr]:
        return unflatten(offset, [x.bound for x in self._digits]) if self._digits[1:] else [offset]

    def stays_in_row(self, offset: Expr) -> bool:
        """Whether the lanes of a vector are as far apart without the padding as with it."""
        return not lane_in(self._places(offset)[:-1])

    def offset(self, padded: Expr) -> str:
        strides = (product(x.length for x in self._digits[k + 1 :]) for k in range(len(self._digits)))
        pairs = zip(self._places(padded), strides, strict=True)
        terms = [f"({at})" + f" * {self._size(by)}" * (by.constant != 1) for at, by in pairs if at != ZERO]
        return " + ".join(terms) or "0"

    @property
    def last(self) -> str:
        return self._size(product(x.length for x in self._digits) - 1)

    def room(self, padded: Expr) -> str:
        """How many elements from there on are no padding."""
        *outer, (place, length) = zip(
            self._places(padded), (self._size(x.length) for x in self._digits), strict=True
        )
        tests = [*(f"{at} < {n}" for at, n in outer), *[f"{padded} >= 0"] * (padded.low < 0)]
        return f"{' && '.join(tests)} ? {length} - ({place}) : 0" if tests else f"{length} - ({place})"
