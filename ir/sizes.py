"""What stands in a traced shape for a length that may change. It behaves as an `int` does.

Arithmetic on it stays symbolic. A question is answered for the call that is being traced and recorded as a
guard, and so is the value itself, if Python takes that. So code that knows nothing of sizes is still right.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from fusecl.ir.formula import Formula, Symbol, Values
from fusecl.ir.guards import Guards

_HIGHEST_POWER = 4
_USUAL_BITS = (12, 24, 36, 64)
_DIVISIONS = (operator.floordiv, operator.mod, operator.truediv)
_ONLY_TAKE_SHORT_CUTS = (
    "fusecl.ir.",
    "fusecl.tracer.arrays.",
    "fusecl.tracer.transforms.",
    "fusecl.tracer.statements.",
    "fusecl.tracer.control_flow.",
)
"""These ask whether a length is 0 or 1 only to save work, so a count can always be said not to be."""
_ACT_FOR_THE_USER = ("fusecl.tracer.frontend.", "fusecl.tracer.statements.conditions")


def _asker() -> str:
    frame: Any = sys._getframe(1)
    while (module := frame.f_globals.get("__name__", "")) == __name__:
        frame = frame.f_back
    return str(module)


def _is_asked_by_library() -> bool:
    return (module := _asker()).startswith("fusecl.") and not module.startswith(_ACT_FOR_THE_USER)


def _operators(
    function: Callable[..., Any], on_formulas: Callable[[Formula, Formula], Formula | None] | None = None
) -> tuple[Any, Any]:
    """The method and its reflection. What `on_formulas` cannot do is done on the device."""

    def apply(size: Size, other: Any, first: Any, second: Any) -> Any:
        if type(other) not in (Size, int, bool, float, complex):
            is_numpys = hasattr(other, "__array_namespace__")
            return function(*map(on_device, (first, second))) if is_numpys else NotImplemented
        first, second = settled(first), settled(second)
        if not is_size(first) and not is_size(second):
            return function(first, second)
        if function in _DIVISIONS and not is_counted(second) and second == 0:
            raise ZeroDivisionError("division by zero")
        is_integral = type(other) not in (float, complex)
        if on_formulas and is_integral and (result := on_formulas(formula_of(first), formula_of(second))):
            return size_of(result, size.guards)
        # A power may outgrow 64 bits, or be complex.
        is_power = function in (operator.pow, operator.lshift) and not any(map(is_counted, (first, second)))
        if is_power and (type(second) is not float or first <= 0):
            return function(*(int(x) if is_size(x) else x for x in (first, second)))
        return function(on_device(first), on_device(second))

    return (lambda self, other: apply(self, other, self, other)), (
        lambda self, other: apply(self, other, other, self)
    )


def _comparison(function: Callable[[Any, Any], Any], sign: int, gap: int | None) -> Any:
    """`a op b` holds if `sign * (a - b) - gap` is not negative. With no gap it is about equality."""

    def compare(self: Size, other: Any) -> Any:
        if type(other) is float:
            other = int(other) if other.is_integer() else other
        if not isinstance(other, int):
            is_number = isinstance(other, float | complex) or hasattr(other, "__array_namespace__")
            return function(on_device(self), other) if is_number else NotImplemented
        difference = self.formula - formula_of(other)
        if gap is not None:
            answer = self.guards.answer(difference * sign - gap, ">=")
        elif (answer := self.guards.answer(difference, "==")) is not None:
            answer = answer == (sign > 0)
        elif type(other) is int and other in (0, 1) and _is_asked_by_library():
            if not _asker().startswith(_ONLY_TAKE_SHORT_CUTS):
                self.guards.tracer.exclude(self, other)
            answer = sign < 0
        if answer is None and _is_asked_by_library():
            self.guards.tracer.refuse(self if is_counted(self) else other)
        return function(on_device(self), on_device(other)) if answer is None else answer

    return compare


def _power(base: Formula, exponent: Formula) -> Formula | None:
    if exponent.constant not in range(1, _HIGHEST_POWER + 1):
        return None
    return base if exponent.constant == 1 else base * (_power(base, exponent - 1) or 0)


def _shift(apply: Callable[[Formula, int], Formula]) -> Callable[[Formula, Formula], Formula | None]:
    return lambda a, b: apply(a, 1 << (b.constant or 0)) if b.constant in range(64) else None


def _low_bits(value: Formula, mask: Formula) -> Formula | None:
    bits = mask.constant
    return value % (bits + 1) if bits and bits > 0 and not bits & (bits + 1) else None


class Size:
    __slots__ = ("_equalities", "_formula", "common_to", "guards")
    __class__ = property(lambda _: int)

    def __init__(self, formula: Formula, guards: Guards, common_to: frozenset[Formula] | None = None) -> None:
        self._formula, self.guards = formula, guards
        self.common_to = common_to
        """The counts that have been checked to broadcast to it."""
        self._equalities = 0

    @property
    def formula(self) -> Formula:
        if self._equalities != self.guards.equalities:
            self._formula, self._equalities = self.guards.resolved(self._formula), self.guards.equalities
        return self._formula

    __add__, __radd__ = _operators(operator.add, operator.add)
    __sub__, __rsub__ = _operators(operator.sub, operator.sub)
    __mul__, __rmul__ = _operators(operator.mul, operator.mul)
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv, operator.floordiv)
    __mod__, __rmod__ = _operators(operator.mod, operator.mod)
    __pow__, __rpow__ = _operators(operator.pow, _power)
    __lshift__, __rlshift__ = _operators(operator.lshift, _shift(operator.mul))
    __rshift__, __rrshift__ = _operators(operator.rshift, _shift(operator.floordiv))
    __and__, __rand__ = _operators(operator.and_, _low_bits)
    __or__, __ror__ = _operators(operator.or_)
    __xor__, __rxor__ = _operators(operator.xor)
    __truediv__, __rtruediv__ = _operators(operator.truediv)
    __eq__, __ne__ = _comparison(operator.eq, 1, None), _comparison(operator.ne, -1, None)
    __ge__, __gt__ = _comparison(operator.ge, 1, 0), _comparison(operator.gt, 1, 1)
    __le__, __lt__ = _comparison(operator.le, -1, 0), _comparison(operator.lt, -1, 1)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return self * -1

    def __invert__(self) -> Any:
        return -1 - self

    def __abs__(self) -> Any:
        return size_of(self.formula.maximum(self.formula * -1), self.guards)

    def __pos__(self) -> Size:
        return self

    __floor__ = __ceil__ = __trunc__ = __copy__ = __pos__

    def __deepcopy__(self, _: object) -> Size:
        return self

    def __round__(self, digits: int | None = None) -> Any:
        return self if not digits or digits > 0 else round(int(self), digits)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        if self.formula.is_counted:
            self.guards.tracer.refuse(self)
        value = self.formula.value(self.guards.examples)
        self.guards.answer(self.formula - value, "==")
        return value

    def __hash__(self) -> int:
        return hash(int(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)

    def __repr__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        """Our own messages and dumps outlive the call that is traced."""
        is_symbolic = _is_asked_by_library() or self.formula.is_counted
        return str(self.formula) if is_symbolic else format(int(self), spec)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(int, name):
            raise AttributeError(f"'int' object has no attribute {name!r}")
        return getattr(int(self), name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(int(self), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*map(on_device, inputs), **options)


def is_size(value: object) -> bool:
    return type(value) is Size


def size_of(formula: Formula, guards: Guards) -> Any:
    return Size(formula, guards) if formula.constant is None else formula.constant


def formula_of(n: Any) -> Formula:
    return n.formula if type(n) is Size else Formula.of(operator.index(n))


def settled(n: Any) -> Any:
    """A plain `int` for a size whose value is fixed by now."""
    if type(n) is not Size:
        return n
    return n if n.formula.constant is None else n.formula.constant


def on_device(n: Any) -> Any:
    """A size as a traced Python integer. Any other value stays as it is."""
    if not is_size(n := settled(n)):
        return n
    is_held = n.formula.is_counted or (not n.guards.is_closed and -(2**63) <= n < 2**63)
    return n.guards.tracer.as_scalar(n) if is_held else int(n)


def value_of(n: Any, values: Values) -> Any:
    """In one call."""
    return n.formula.value(values) if type(n) is Size else n


def has_sizes(shape: Iterable[Any]) -> bool:
    return Size in map(type, shape)


def is_counted(n: Any) -> bool:
    return type(n) is Size and n.formula.is_counted


def spelled(shape: Iterable[Any]) -> tuple[Any, ...]:
    """To hash or compare without asking anything."""
    return tuple(n.formula if is_size(settled(n)) else settled(n) for n in shape)


def are_same(a: Sequence[Any], b: Sequence[Any]) -> bool:
    """Whether two shapes are sure to be equal. It records no guard."""
    return spelled(a) == spelled(b) if Size in map(type, (*a, *b)) else a == b


def is_one(n: Any) -> bool:
    """For a short cut, whose long way is right for a run-time 1 as well. It records no guard."""
    return n == 1 if type(n) is not Size else n.formula.constant == 1


def is_many(n: Any) -> bool:
    """As `is_one`, for `n > 1`."""
    return n > 1 if type(n) is not Size else n.formula.range()[1] > 1


def is_zero(n: Any) -> bool:
    """As `is_one`."""
    return n == 0 if type(n) is not Size else n.formula.constant == 0


def agree(a: Any, b: Any) -> bool:
    """For lengths that must be equal. If the data decide one, the call raises unless they are."""
    if not (is_counted(a) or is_counted(b)):
        return bool(a == b)
    guards, difference = (a if is_size(a) else b).guards, formula_of(a) - formula_of(b)
    if (answer := guards.answer(difference, "==")) is None:
        guards.tracer.require(on_device(a) == on_device(b))
        guards.identify(difference, guards.tracer.local_counts())
    return answer is not False


def may_reach(n: Any, limit: Any) -> bool:
    """`n >= limit`, which is taken to hold if the data decide it."""
    if not is_counted(gap := n - limit):
        return bool(gap >= 0)
    return gap.formula.range()[1] >= 0


def reaches(n: Any, limit: Any) -> bool:
    """For a length that must be at least `limit`. If the data decide it, the call raises unless it is."""
    if is_counted(gap := n - limit) and gap.guards.answer(gap.formula, ">=") is None:
        gap.guards.tracer.require(on_device(gap) >= 0, "a length that the data decide is too short")
    return may_reach(n, limit)


def shapes_agree(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and all(map(agree, a, b))


def broadcast(a: Any, b: Any) -> Any:
    """The common length of two axes, or None."""
    if a is None or is_one(b):
        return a
    if is_one(a):
        return b
    if not is_counted(a) and not is_counted(b):
        return (
            settled(b if is_size(a) and not is_size(b) else a)
            if a == b
            else b
            if a == 1
            else a
            if b == 1
            else None
        )
    if not (is_counted(a) and is_counted(b)):
        count, known = (a, b) if is_counted(a) else (b, a)
        return count if known == 1 else known if stretches(count, known) else None
    if are_same([a], [b]) or not a.guards.tracer.can_stretch_counts():
        return a if agree(a, b) else None
    return _broadcast_counts(a, b)


def _broadcast_counts(a: Size, b: Size) -> Any:
    """Written in the counts that it comes from, so that a chain of broadcasts does not nest formulas."""
    left, right = (x.common_to or frozenset([x.formula]) for x in (a, b))
    if left >= right or right >= left:
        return a if left >= right else b
    first, second = on_device(a), on_device(b)
    a.guards.tracer.require((first == second) | (first == 1) | (second == 1))
    parts = sorted(left | right, key=lambda x: x.key)
    common = functools.reduce(Formula.maximum, parts) * functools.reduce(Formula.minimum, parts).minimum(1)
    return Size(common, a.guards, left | right)


def stretches(n: Any, wanted: Any) -> bool:
    """Whether an axis can be broadcast to a length. For a count, the call raises unless it can."""
    if is_one(n) or are_same([n], [wanted]):
        return True
    if not is_counted(n) or not n.guards.tracer.can_stretch_counts():
        return (not is_counted(n) and is_counted(wanted) and n == 1) or agree(n, wanted) or n == 1
    n.guards.tracer.require((on_device(n) == on_device(wanted)) | (on_device(n) == 1))
    return True


def least(a: Any, b: Any) -> Any:
    """`min`, which stays a formula if the data decide it."""
    if is_counted(a) or is_counted(b):
        return size_of(formula_of(a).minimum(formula_of(b)), (a if is_size(a) else b).guards)
    return b if b < a else a


def greatest(a: Any, b: Any) -> Any:
    return -least(-a, -b)


def bits_of(n: Any) -> int:
    """At least `n.bit_length()`. One answer holds for a wide range of sizes."""
    if not is_size(n := settled(n)):
        return int(n).bit_length()
    if is_counted(n):
        return min(n.formula.range()[1].bit_length(), _USUAL_BITS[-2])
    return next(bits for bits in _USUAL_BITS if n < 1 << bits)


def typical(n: Any) -> int:
    """For an estimate of cost: the value in the call that is traced, or for a count its limit. No guard."""
    if not is_size(n):
        return n

    def example(symbol: Symbol) -> int:
        return value(symbol.most) if symbol.most else n.guards.examples[symbol.number]

    def value(formula: Formula) -> int:
        return formula.value({x.number: example(x) for x in formula.symbols})

    return value(n.formula)


def as_plain(value: Any) -> Any:
    """With an `int` for each size, also in slices and tuples. It is for libraries that we do not trace."""
    if type(value) is slice:
        return slice(*as_plain((value.start, value.stop, value.step)))
    if type(value) is tuple and any(type(x) in (Size, slice, tuple) for x in value):
        return tuple(map(as_plain, value))
    return int(value) if is_size(value) else value
