"""What a `for` iterates over, as counters and the item that they give. A counter may be traced."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fusecl.ir.errors import ArgumentError, DTypeError
from fusecl.ir.sizes import is_size
from fusecl.tracer.arrays import extents
from fusecl.tracer.arrays.array import Form, as_node, as_size, is_traced, is_weak, wrap
from fusecl.tracer.arrays.extents import Integer, Selected
from fusecl.tracer.arrays.padded import is_padded
from fusecl.tracer.arrays.scratch import any_symbolic, is_numeric_array
from fusecl.tracer.session import current_session
from fusecl.tracer.trace import operation


class Counter(NamedTuple):
    start: Integer
    stop: Integer | None
    """None if it never ends."""
    step: int = 1

    def count(self) -> Integer | None:  # type: ignore[override]
        """It is negative for some empty ranges with traced bounds."""
        if self.stop is None:
            return None
        distance = self.stop - self.start if self.step > 0 else self.start - self.stop
        count = distance if abs(self.step) == 1 else (distance + (abs(self.step) - 1)) // abs(self.step)
        return count if is_traced(count) or is_size(count) else max(count, 0)

    def at(self, position: Integer) -> Integer:
        offset = position if self.step == 1 else position * self.step
        return offset if type(self.start) is int and not self.start else self.start + offset


@dataclass(frozen=True)
class Walk:
    counters: tuple[Counter, ...]
    """One for each loop of a nest."""
    item: Callable[..., Any] = lambda counter: counter

    def __iter__(self) -> Iterator[Any]:
        if self.counters and self.counters[0].stop is None:
            return map(self.item, itertools.count(self.counters[0].start, self.counters[0].step))
        ranges = [range(*x) for x in self.counters]  # type: ignore[arg-type]
        return itertools.starmap(self.item, zip(*ranges) if len(ranges) == 1 else itertools.product(*ranges))  # noqa: B905

    def at(self, position: Integer) -> Any:
        return self.item(self.counters[0].at(position))


@dataclass(frozen=True)
class Comprehension:
    """One `for` of a comprehension that is given to a function such as `sum`."""

    iterable: Any
    clauses: Callable[[Any], list[tuple[Callable[[], Any], ...]]]
    """For an item, in a list: each condition, and last the element or else the next `for`."""
    is_last: bool
    is_list: bool

    def __iter__(self) -> Iterator[Any]:
        for item in self.iterable:
            *conditions, value = self.clauses(item)[0]
            if all(condition() for condition in conditions):
                yield from [as_usual(value())] if self.is_last else value()


def as_usual(value: Any) -> Any:
    """A comprehension as the list or the generator that Python makes of it."""
    if type(value) is not Comprehension:
        return value
    session, plain = current_session(), list(value) if value.is_list else iter(value)
    return session.made(plain) if session else plain


def _integer(value: Any) -> Integer:
    if not is_traced(value):
        return as_size(value)
    with operation():
        if value.shape or value.dtype.kind not in ("biu" if is_weak(value) else "iu"):
            raise DTypeError(f"range takes integers, not {value!r}. Convert with int()")
        return wrap(as_node(value, np.int64), Form.WEAK)


def traced_range(*bounds: Any) -> Walk:
    start, stop, step = map(_integer, ((0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1))[:3])
    if not is_traced(step):
        return Walk((Counter(start, stop, range(0, 1, step).step),))  # It raises for 0.
    with operation():
        if extents.may_equal(step, 0):
            extents.fail_if(step == 0, ArgumentError, "range() arg 3 must not be zero")
        count = wrap(as_node(np.negative(np.floor_divide(start - stop, step))), Form.WEAK)
    return Walk(
        (Counter(0, count),),
        lambda position: wrap(as_node(np.add(start, np.multiply(position, step))), Form.WEAK),
    )


def walk_of(iterable: Any, get_item: Callable[[Any, Any], Any]) -> Walk | None:
    if type(iterable) is Walk:
        return iterable
    if type(iterable) is range:
        return Walk((Counter(iterable.start, iterable.stop, iterable.step),))
    if is_padded(iterable) and isinstance(iterable._axes[0], Selected):
        iterable = iterable.whole()
    is_array = (
        is_traced(iterable)
        or is_padded(iterable)
        or (type(iterable) is np.ndarray and is_numeric_array(iterable))
    )
    if not is_array or not iterable.ndim:
        return None
    return Walk((Counter(0, iterable.shape[0]),), lambda position: get_item(iterable, position))


def combined(
    function: Any, walks: list[Walk | None], args: tuple[Any, ...], options: dict[str, Any]
) -> Walk | None:
    """`function(*args, **options)`, for one of `COMBINERS`. `walks` has an item for each of `args`."""
    if function is np.ndindex:
        shape = args[0] if len(args) == 1 and type(args[0]) is tuple else args
        return Walk(tuple(Counter(0, _integer(n)) for n in shape), lambda *index: index)
    if function is itertools.count:
        start, step = args + (0, 1)[len(args) :]
        is_integral = type(step) is int and step and (type(start) is int or is_traced(start))
        return Walk((Counter(_integer(start), None, step),)) if is_integral and not options else None
    lines = [x for x in walks[: 1 if function is enumerate else None] if x and len(x.counters) == 1]
    if not lines or len(lines) < (1 if function is enumerate else len(args)):
        return None
    if function is itertools.product:
        lines *= options.get("repeat", 1)
        return Walk(
            tuple(x.counters[0] for x in lines),
            lambda *at: tuple(x.item(k) for x, k in zip(lines, at, strict=True)),
        )
    first, counts = lines[0], [x.counters[0].count() for x in lines]
    if function is enumerate:
        numbers = Counter(_integer(args[1] if args[1:] else options.get("start", 0)), None)
        return Walk((Counter(0, counts[0]),), lambda k: (numbers.at(k), first.at(k)))
    if function is reversed:
        counter = first.counters[0]
        if counts[0] is None or counter.stop is None:
            return None
        last = counter.stop - counter.step if abs(counter.step) == 1 else counter.at(counts[0] - 1)
        return Walk((Counter(last, counter.start - counter.step, -counter.step),), first.item)
    finite = [x for x in counts if x is not None]
    if not finite or (options.get("strict") and (any_symbolic(counts) or len(set(counts)) > 1)):
        return None
    shortest = finite[0]
    for count in finite[1:]:
        shortest = extents.as_python_integer(extents.at_most(shortest, count))
    return Walk((Counter(0, shortest),), lambda k: tuple(x.at(k) for x in lines))


COMBINERS = (enumerate, zip, reversed, np.ndindex, itertools.product, itertools.count)
