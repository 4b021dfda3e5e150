"""What the formulas are made of: cases, series, and exact slopes. Every case is computed in every lane."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import UnsupportedError
from fusecl.tracer.scipy.special.coefficients import CHEBYSHEV
from fusecl.tracer.trace import current_trace, is_differentiated
from fusecl.tracer.transforms.algebra import Term, stopped

Real = Any
"""A `Term` of float32 or float64."""
Formula = Callable[..., Real]


def cases(*pairs: tuple[Any, Any], otherwise: Any) -> Real:
    """The value of the first pair whose condition holds. One of the values is a term."""
    like = next(x for x in (otherwise, *(value for _, value in pairs)) if isinstance(x, Term))
    for condition, value in reversed(pairs):
        otherwise = (value if isinstance(value, Term) else like.number(value)).where(condition, otherwise)
    return otherwise


def built_in(op: str, x: Real) -> Real:
    return Term(build.make(op, x.node))


def limits_of(x: Real) -> Any:
    return np.finfo(x.node.dtype)


def polynomial(x: Real, coefficients: Sequence[float]) -> Real:
    """The constant comes first."""
    return functools.reduce(lambda total, term: total * x + term, reversed(coefficients))


class Series(NamedTuple):
    """A Chebyshev series at a point of [-1, 1]."""

    point: Real
    coefficients: list[Real]

    @classmethod
    def fitted(cls, name: str, x: Real) -> Series:
        """With as many terms as the dtype of `x` can tell."""
        low, high, terms = CHEBYSHEV[name]
        least = limits_of(x).eps / 16 * max(map(abs, terms))
        count = 1 + max(n for n, term in enumerate(terms) if abs(term) > least)
        point = x * (2 / (high - low)) - (high + low) / (high - low)
        return cls(point, [x.number(term) for term in terms[:count]])

    def where(self, condition: Any, other: Series) -> Series:
        """Choosing among coefficients costs less than summing both series."""
        pairs = itertools.zip_longest(self.coefficients, other.coefficients, fillvalue=self.point.number(0))
        return Series(self.point.where(condition, other.point), [a.where(condition, b) for a, b in pairs])

    def total(self) -> Real:
        """By Clenshaw's recurrence."""
        first, *middle, near = self.coefficients
        far, twice = 0.0, self.point + self.point
        for coefficient in reversed(middle):
            near, far = twice * near + (coefficient - far), near
        return (self.point * near - far) + first


def fitted(name: str, x: Real) -> Real:
    return Series.fitted(name, x).total()


def slopes(*rules: Formula | str) -> Callable[[Formula], Formula]:
    """Derivatives take `rule(result, *operands)` for each operand, and do not look into the formula.

    A parameter's name in place of a rule says that there is none.
    """

    def decorate(formula: Formula) -> Formula:
        def partial(rule: Formula | str, tangent: Real, result: Real, _: Real, *operands: Real) -> Real:
            if isinstance(rule, str):
                raise UnsupportedError(
                    f"scipy.special.{formula.__name__} has no derivative with respect to `{rule}`. "
                    "Apply stop_gradient to that argument"
                )
            return tangent * rule(result, *operands)

        partials = (None, *(functools.partial(partial, rule) for rule in rules))

        @functools.wraps(formula)
        def marked(*operands: Real) -> Real:
            value = formula(*operands)
            if not is_differentiated(current_trace()):
                return value
            nodes = (stopped(value.node), *(x.node for x in operands))
            return Term(build.make("with_slopes", *nodes, partials=partials))

        return marked

    return decorate
