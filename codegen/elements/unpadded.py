"""Turns an offset into a padded array into one into the caller's, whose rows are as long as they are."""

from collections.abc import Callable, Sequence

from fusecl.codegen.c.sizes import Digit
from fusecl.codegen.elements.scopes import lane_in
from fusecl.codegen.kernel_ir.expressions import Expression, apply
from fusecl.codegen.kernel_ir.statements import Call, Load, Statement, Store, Tested
from fusecl.ir.formula import Formula, product
from fusecl.ir.index import Expr, Var, unflatten


class Unpadding:
    def __init__(
        self, digits: Sequence[Digit], size: Callable[[Formula], str], index: Callable[[Expr], Expression]
    ) -> None:
        """`size` and `index` give those in C."""
        self._digits, self._size, self._index = digits, size, index

    def _places(self, offset: Expr) -> Sequence[Expr]:
        return unflatten(offset, [x.bound for x in self._digits]) if self._digits[1:] else [offset]

    def stays_in_row(self, offset: Expr) -> bool:
        """Whether the lanes of a vector are as far apart without the padding as with it."""
        return not lane_in(self._places(offset)[:-1])

    def has_whole_vectors(self, width: int) -> bool:
        return self._digits[-1].bound % width == 0

    def offset(self, padded: Expr) -> Expression:
        strides = [product(x.length for x in self._digits[k + 1 :]) for k in range(len(self._digits))]
        terms = [f"({{{k}}})" + f" * {self._size(by)}" * (by.constant != 1) for k, by in enumerate(strides)]
        return apply(" + ".join(terms), *map(self._index, self._places(padded)))

    @property
    def last(self) -> str:
        return self._size(product(x.length for x in self._digits) - 1)

    def tested(self, safe: Load | Call, bare: Load | Store, is_inside: Expression, padded: Expr) -> Statement:
        names = linear_variables([padded, *self._places(padded)])
        return safe if names is None else Tested(safe, bare, is_inside, names)

    def room(self, padded: Expr) -> Expression:
        """How many elements from there on are no padding."""
        *outer, last = (self._size(x.length) for x in self._digits)
        tests = [f"{{{k}}} < {n}" for k, n in enumerate(outer)] + [f"{padded} >= 0"] * (padded.low < 0)
        form = f"{last} - ({{{len(outer)}}})"
        return apply(
            f"{' && '.join(tests)} ? {form} : 0" if tests else form, *map(self._index, self._places(padded))
        )


def linear_variables(exprs: Sequence[Expr]) -> frozenset[str] | None:
    """The names of what `exprs` add up, unless they also divide."""
    atoms = [atom for expr in exprs for atom, _ in expr.terms]
    names = [atom.name for atom in atoms if isinstance(atom, Var) and atom.name.isidentifier()]
    return frozenset(names) if len(names) == len(atoms) else None
