"""The run-time sizes of one trace, and the answers that Python was given about them."""

from __future__ import annotations

import operator
from collections.abc import Container, Iterator
from typing import Any, NamedTuple, NoReturn, Protocol

from fusecl.ir.formula import LONGEST_AXIS, Formula, Symbol, Values

_RELATIONS = {">=": operator.ge, "==": operator.eq, "!=": operator.ne}


class Guard(NamedTuple):
    """`formula relation 0` holds in every call that the trace serves."""

    formula: Formula
    relation: str
    asked_at: object

    def holds(self, values: Values) -> bool:
        return _RELATIONS[self.relation](self.formula.value(values), 0)

    def __str__(self) -> str:
        sides = (Formula((x, n * sign) for x, n in self.formula.terms if n * sign > 0) for sign in (1, -1))
        return f" {self.relation} ".join(map(str, sides))


class Tracer(Protocol):
    def line(self) -> object:
        """The user's present line."""

    def as_scalar(self, size: Any) -> Any:
        """A traced Python integer."""

    def require(self, condition: Any, message: str = ...) -> None:
        """Make the call raise unless a traced bool is true."""

    def local_counts(self) -> Container[int]:
        """Those that exist only if the present code runs, so that its checks on them always hold."""

    def exclude(self, count: Any, value: int) -> None:
        """Make the call raise if a count has this value."""

    def is_single(self, count: Any) -> bool:
        """Whether a count is 1, where a rank depends on that."""

    def can_stretch_counts(self) -> bool:
        """Whether a count of 1 may be broadcast. A derivative would have to know that it is."""

    def refuse(self, count: Any) -> NoReturn:
        """Python needs what only the data can tell."""


class Guards:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.symbols: list[Symbol] = []
        self.examples: dict[int, int] = {}
        """The values in the call that is being traced. Counts have none."""
        self._known: dict[int, Formula] = {}
        """The symbols that have turned out to equal a number, or a formula of others."""
        self._zeros: list[Formula] = []
        """The other formulas that have turned out to be 0."""
        self.equalities = 0
        """How many of both there are."""
        self._recorded: dict[tuple[Formula, str], Guard] = {}
        self.is_closed = False

    def add(self, name: str, example: int, is_length: bool) -> Formula:
        """An axis of length 0 has a trace of its own, so lengths are positive."""
        low, high = (1, LONGEST_AXIS) if is_length else (-(2**63), 2**63 - 1)
        self.examples[len(self.symbols)] = example
        self.symbols.append(Symbol(len(self.symbols), name, low, high))
        return self.symbols[-1].formula

    def add_count(self, most: Formula) -> Formula:
        number = len(self.symbols)
        self.symbols.append(Symbol(number, f"count{number - len(self.examples)}", 0, LONGEST_AXIS, most))
        return self.symbols[-1].formula

    def __iter__(self) -> Iterator[Guard]:
        """In the order in which they were asked, so that a divisor is checked before it is used."""
        return iter(self._recorded.values())

    def resolved(self, formula: Formula) -> Formula:
        formula = formula.replaced(self._known) if self._known else formula
        zeros = (zero.replaced(self._known) * sign for zero in self._zeros for sign in (1, -1))
        return next((rest for zero in zeros if (rest := formula - zero).constant is not None), formula)

    def answer(self, formula: Formula, relation: str) -> bool | None:
        """Whether `formula relation 0`, for `>=` or `==`. None if only the data can tell."""
        low, high = formula.range()
        if high < 0 or low > 0 or low == high or (low == 0 and relation == ">="):
            return _RELATIONS[relation](low, 0)
        if formula.is_counted:
            return None
        holds = _RELATIONS[relation](formula.value(self.examples), 0)
        if not holds:
            formula, relation = (formula * -1 - 1, relation) if relation == ">=" else (formula, "!=")
        if (formula, relation) not in self._recorded and not self.is_closed:
            self._recorded[formula, relation] = Guard(formula, relation, self.tracer.line())
            self._learn(formula, relation)
        return holds

    def identify(self, formula: Formula, among: Container[int] | None = None) -> None:
        """Take `formula` for 0 from now on. If it can, that fixes its latest symbol `among` some."""
        self.equalities += 1
        for symbol in sorted(formula.symbols, key=lambda x: -x.number):
            factor = dict(formula.terms).get((symbol,), 0)
            rest = formula - symbol.formula * factor
            is_solvable = factor and symbol not in rest.symbols and not (rest % factor).terms
            if is_solvable and (among is None or symbol.number in among):
                value = rest // -factor
                # `n == n // 2 * 2` would only make formulas longer, and a sum's parts may be negative.
                if all(n > 0 for atoms, n in value.terms if atoms):
                    solved = {symbol.number: value}
                    self._known = {k: x.replaced(solved) for k, x in self._known.items()} | solved
                    return
        self._zeros += [formula] * (not formula.is_counted)

    def _learn(self, formula: Formula, relation: str) -> None:
        if relation == "==":
            return self.identify(formula)
        (symbol, *others), (atoms, factor) = formula.symbols, formula.terms[0]
        if others or atoms != (symbol,):
            return
        rest = formula.value({symbol.number: 0})
        if relation == "!=":
            symbol.low += symbol.low * factor + rest == 0
        elif factor > 0:
            symbol.low = max(symbol.low, -(rest // factor))
        else:
            symbol.high = min(symbol.high, rest // -factor)
