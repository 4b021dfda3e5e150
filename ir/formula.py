"""Integers that are known only at a call, as polynomials of named sizes."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

Range = tuple[int, int]
"""The least and the greatest value."""
Values = Mapping[int, int]
Ranges = Mapping[int, Range]
"""By each symbol's number."""

LONGEST_AXIS = 2**48
_key_of = operator.attrgetter("key")
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "//": operator.floordiv,
    "%": operator.mod,
    "min": min,
    "max": max,
}


class Symbol:
    """The length of an axis, an integer argument, or a count that the data decide."""

    __slots__ = ("high", "key", "low", "most", "name", "number")

    def __init__(self, number: int, name: str, low: int, high: int, most: Formula | None = None) -> None:
        self.number, self.name, self.low, self.high = number, name, low, high
        self.most = most
        """For a count: what it cannot exceed."""
        self.key: tuple[Any, ...] = (0, number)

    @property
    def formula(self) -> Formula:
        return Formula([((self,), 1)])

    @property
    def is_counter(self) -> bool:
        return self.number < 0

    def __str__(self) -> str:
        return self.name

    def range(self, given: Ranges | None = None) -> Range:
        if given and self.number in given:
            return given[self.number]
        return self.low, min(self.high, self.most.range()[1]) if self.most else self.high

    def bound(self, is_upper: bool) -> Formula | None:
        return self.formula if not self.most else self.most.at_most() if is_upper else Formula.of(0)

    def value(self, values: Values) -> int:
        return values[self.number]


def counter_symbol(loops: int, low: int, high: int) -> Symbol:
    """The counter of a loop that lies inside so many others."""
    return Symbol(~loops, f"step{loops}", low, high)


class Call:
    __slots__ = ("first", "function", "key", "second")

    def __init__(self, function: str, first: Formula, second: Formula) -> None:
        self.function, self.first, self.second = function, first, second
        self.key: tuple[Any, ...] = (1, function, first.key, second.key)

    @property
    def formula(self) -> Formula:
        return Formula([((self,), 1)])

    def __str__(self) -> str:
        if self.function.isalpha():
            return f"{self.function}({self.first}, {self.second})"
        first, second = (f"({x})" if " " in str(x) else str(x) for x in (self.first, self.second))
        return f"({first} {self.function} {second})"

    def range(self, given: Ranges | None = None) -> Range:
        (a, b), (c, d) = self.first.range(given), self.second.range(given)
        if self.function == "%":
            return min(c + 1, 0), max(d - 1, 0)
        if self.function == "//" and c <= 0 <= d:
            return (0, b) if min(a, c) >= 0 else (-max(-a, b), max(-a, b))
        corners = [_FUNCTIONS[self.function](x, y) for x in (a, b) for y in (c, d)]
        return min(corners), max(corners)

    def bound(self, is_upper: bool) -> Formula | None:
        if not self.formula.is_counted:
            return self.formula
        if self.function in ("min", "max"):
            first, second = self.first.bound(is_upper), self.second.bound(is_upper)
            return _ON_FORMULAS[self.function](first, second) if first and second else None
        if not (divisor := self.second.constant):
            return None
        if self.function == "%":
            return Formula.of(self.range()[is_upper])
        first = self.first.bound(is_upper == (divisor > 0))
        return _ON_FORMULAS[self.function](first, self.second) if first else None

    def value(self, values: Values) -> int:
        return _FUNCTIONS[self.function](self.first.value(values), self.second.value(values))


Atom: TypeAlias = Symbol | Call
Monomial: TypeAlias = tuple[Atom, ...]


class Formula:
    """A sum of products of symbols, quotients, remainders, minima and maxima. Equal text is equal."""

    __slots__ = ("key", "terms")

    def __init__(self, terms: Iterable[tuple[Monomial, int]]) -> None:
        sums: dict[Any, tuple[Monomial, int]] = {}
        for atoms, factor in terms:
            atoms = tuple(sorted(atoms, key=_key_of)) if atoms[1:] else atoms
            key = len(atoms), tuple(map(_key_of, atoms))
            sums[key] = atoms, factor + sums.get(key, ((), 0))[1]
        keys = [key for key in sorted(sums, reverse=True) if sums[key][1]]
        self.terms = tuple(sums[key] for key in keys)
        """The highest degree first."""
        self.key: tuple[Any, ...] = tuple((key, sums[key][1]) for key in keys)

    @staticmethod
    def of(value: Formula | int) -> Formula:
        return value if isinstance(value, Formula) else _number(value)

    @property
    def constant(self) -> int | None:
        """The value, if it depends on nothing."""
        return 0 if not self.terms else None if self.terms[0][0] else self.terms[0][1]

    @property
    def symbols(self) -> list[Symbol]:
        found: list[Symbol] = []
        for atom in (atom for atoms, _ in self.terms for atom in atoms):
            found += [atom] if isinstance(atom, Symbol) else atom.first.symbols + atom.second.symbols
        return found

    @property
    def is_counted(self) -> bool:
        """Whether the data decide it, so that the host does not know it when it launches."""
        return any(symbol.most for symbol in self.symbols)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __add__(self, other: Formula | int) -> Formula:
        return Formula([*self.terms, *Formula.of(other).terms])

    def __sub__(self, other: Formula | int) -> Formula:
        return self + other * -1

    def __mul__(self, other: Formula | int) -> Formula:
        return Formula((a + b, m * n) for a, m in self.terms for b, n in Formula.of(other).terms)

    def __floordiv__(self, divisor: Formula | int) -> Formula:
        return self._divided(Formula.of(divisor))[0]

    def __mod__(self, divisor: Formula | int) -> Formula:
        return self._divided(Formula.of(divisor))[1]

    def _divided(self, divisor: Formula) -> tuple[Formula, Formula]:
        """Whole multiples of the divisor come out, so that `b * s * 4 // s` is `b * 4`."""
        if self.constant is not None and divisor.constant is not None:
            quotient, remainder = divmod(self.constant, divisor.constant)
            return Formula.of(quotient), Formula.of(remainder)
        whole, rest = Formula.of(0), self
        while part := next(filter(None, (_quotient(term, divisor.terms[0]) for term in rest.terms)), None):
            whole, rest = whole + part, rest - part * divisor
        if not rest.terms:
            return whole, rest
        if divisor.terms[1:]:
            whole, rest = Formula.of(0), self
        elif rest.constant is not None and divisor.constant is not None:
            return whole + rest // divisor, rest % divisor
        return whole + _floored(rest, divisor), Call("%", rest, divisor).formula

    def ceiling(self, divisor: int) -> Formula:
        """The quotient, rounded up."""
        return (self + (divisor - 1)) // divisor

    def minimum(self, other: Formula | int) -> Formula:
        return self._extreme("min", Formula.of(other))

    def maximum(self, other: Formula | int) -> Formula:
        return self._extreme("max", Formula.of(other))

    def _extreme(self, function: str, other: Formula) -> Formula:
        low, high = (self - other).range()
        if low >= 0 or high <= 0:
            return self if (low >= 0) == (function == "max") else other
        first, second = sorted((self, other), key=lambda x: (x.constant is None, x.key))
        (atoms, factor), *others = second.terms
        inner, shift = atoms[0] if len(atoms) == factor == 1 else None, Formula(others)
        # `min(0, min(0, n) + 1)` is `min(0, n + 1)`, so a slice of a slice has a short length.
        if (
            isinstance(inner, Call)
            and inner.function == function
            and None not in (first.constant, inner.first.constant, shift.constant)
        ):
            limit = first._extreme(function, inner.first + shift)
            return limit._extreme(function, inner.second + shift)
        return Call(function, first, second).formula

    def range(self, given: Ranges | None = None) -> Range:
        """With the `given` ranges in the place of some symbols' own."""
        least = greatest = 0
        for atoms, factor in self.terms:
            low = high = factor
            for atom in atoms:
                corners = [x * y for y in atom.range(given) for x in (low, high)]
                low, high = min(corners), max(corners)
            least, greatest = least + low, greatest + high
        return least, greatest

    def value(self, values: Values) -> int:
        total = 0
        for atoms, factor in self.terms:
            for atom in atoms:
                factor *= atom.value(values)
            total += factor
        return total

    def folded(self, leaf: Callable[[Symbol | int], Any], apply: Callable[[str, Any, Any], Any]) -> Any:
        """The formula in another algebra. `apply` takes `+`, `*`, `//`, `%`, `min` and `max`."""
        total = None
        for atoms, factor in self.terms:
            product = leaf(factor) if factor != 1 or not atoms else None
            for x in atoms:
                if isinstance(x, Symbol):
                    part = leaf(x)
                else:
                    part = apply(x.function, x.first.folded(leaf, apply), x.second.folded(leaf, apply))
                product = part if product is None else apply("*", product, part)
            total = product if total is None else apply("+", total, product)
        return leaf(0) if total is None else total

    def at_most(self) -> Formula | None:
        """One that is no less, and that the host knows. None if there is no simple one."""
        return self.bound(is_upper=True)

    def bound(self, is_upper: bool) -> Formula | None:
        total = Formula.of(0)
        for atoms, factor in self.terms:
            term = Formula([(atoms, factor)])
            if term.is_counted:
                ranges = [x.range() for x in atoms]
                if atoms[1:] and any(low < 0 < high for low, high in ranges):
                    return None
                # An atom moves the term as the sign of its other factors says.
                signs = [1 if low >= 0 else -1 for low, _ in ranges]
                is_positive = factor * math.prod(signs) > 0
                is_far = is_positive == is_upper
                bounds = [x.bound(is_far == (sign > 0)) for x, sign in zip(atoms, signs, strict=True)]
                if None in bounds:
                    return None
                term = product(filter(None, bounds)) * factor * (is_far or not atoms[1:])
            total += term
        return total

    def replaced(self, replacements: Mapping[int, Formula]) -> Formula:
        """With formulas in the place of some symbols, which are given by number."""
        if not any(symbol.number in replacements for symbol in self.symbols):
            return self
        return self.folded(
            lambda x: Formula.of(x) if isinstance(x, int) else replacements.get(x.number, x.formula),
            lambda function, a, b: _ON_FORMULAS[function](a, b),
        )

    def __repr__(self) -> str:
        text = ""
        for atoms, factor in self.terms:
            parts = [*map(str, atoms), *[str(abs(factor))] * (abs(factor) != 1 or not atoms)]
            text += f" {'-' if factor < 0 else '+'} {' * '.join(parts)}"
        return "0" if not text else text[3:] if text[1] == "+" else "-" + text[3:]


@functools.lru_cache(256)
def _number(value: int) -> Formula:
    return Formula([((), value)])


_ON_FORMULAS: dict[str, Callable[[Formula, Formula], Formula]] = {
    "+": operator.add,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": Formula.minimum,
    "max": Formula.maximum,
}


def product(formulas: Iterable[Formula]) -> Formula:
    return math.prod(formulas, start=Formula.of(1))


def _floored(dividend: Formula, divisor: Formula) -> Formula:
    """`(a // 2 + 1) // 3` is `(a + 2) // 6`, which keeps the sizes of a network's layers short."""
    (atoms, factor), *others = dividend.terms
    rest, inner = Formula(others).constant, atoms[0] if len(atoms) == factor == 1 else None
    is_quotient = isinstance(inner, Call) and inner.function == "//" and (inner.second.constant or 0) > 0
    if isinstance(inner, Call) and is_quotient and rest is not None and (divisor.constant or 0) > 0:
        return (inner.first + inner.second * rest) // (inner.second * divisor)
    return Call("//", dividend, divisor).formula


def _quotient(term: tuple[Monomial, int], divisor: tuple[Monomial, int]) -> Formula | None:
    """None if the one does not divide the other."""
    left = list(term[0])
    for atom in divisor[0]:
        if (found := next((x for x in left if x.key == atom.key), None)) is None:
            return None
        left.remove(found)
    return None if term[1] % divisor[1] else Formula([(tuple(left), term[1] // divisor[1])])
