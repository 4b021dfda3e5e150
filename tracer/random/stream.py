"""What stands for a generator in a trace, and the simplest numbers that its bits give."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import DType, Node
from fusecl.ir.region import Shape
from fusecl.tracer.arrays.array import as_node, wrap
from fusecl.tracer.functions.common import Array, positions
from fusecl.tracer.trace import Trace, active_trace

DOUBLE, FLOAT = np.dtype(np.float64), np.dtype(np.float32)
_BITS_OF_ONE = 0x3FF << 52
_ANGLE_BITS = 24
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(7)]
"""Taylor's series, which is as exact as a float32 within a quarter turn."""


def _bits(key: Node, offset: int, counter: Node) -> Node:
    return build.make("random_bits", key, build.constant(offset, np.uint64), build.cast(counter, np.uint64))


def derived_key(key: Any, number: Any) -> Array:
    return wrap(_bits(as_node(key, np.uint64), 0, as_node(number)))


class Stream:
    """It has no state on the device. A number is a function of the key, of the place in the trace that draws
    it, of the step of each loop around, and of its position in its array. So draws order nothing.
    """

    def __init__(self, key: Any, home: Trace, demotes: bool) -> None:
        """The loops around `home` make the generator again in each step, and so do not count."""
        self._key, self._outside, self._demotes = key, set(home.nest()), demotes
        self._draws = 0

    def computed(self, dtype: DType = DOUBLE) -> DType:
        """What the device takes for `dtype`."""
        return FLOAT if self._demotes else dtype

    def words(self, shape: Shape) -> Array:
        """New uint64s."""
        self._draws += 1
        key = as_node(self._key)
        here = active_trace(key)
        around = [x for x in here.nest() if x.is_repeated and x not in self._outside]
        counters = [here.reach(x.repetition(), x) for x in reversed(around)]
        if shape or not counters:
            counters.append(as_node(_flat_positions(shape)))
        for counter in counters[:-1]:
            key = _bits(key, 0, counter)
        return wrap(_bits(key, self._draws, counters[-1]))

    def uniform(self, shape: Shape, dtype: DType = DOUBLE) -> Array:
        """In [0, 1)."""
        return _fraction(self.words(shape), self.computed(dtype), is_open=False).astype(dtype)

    def open_uniform(self, shape: Shape, dtype: DType = DOUBLE) -> Array:
        """In (0, 1)."""
        return _fraction(self.words(shape), self.computed(dtype), is_open=True).astype(dtype)

    def exponential(self, shape: Shape, dtype: DType = DOUBLE) -> Array:
        return _exponential(self.words(shape), self.computed(dtype)).astype(dtype)

    def normal(self, shape: Shape, dtype: DType = DOUBLE) -> Array:
        """Box and Muller's transform. The radius takes a word's high bits, and the angle its low ones."""
        words = self.words(shape)
        odd = (words & (2**_ANGLE_BITS - 1)).astype(np.int32) * 2 + (1 - 2**_ANGLE_BITS)
        angle = odd.astype(FLOAT) * (math.pi / 2 / 2**_ANGLE_BITS)
        square, series = angle * angle, _SINE[-1]
        for coefficient in reversed(_SINE[:-1]):
            series = series * square + coefficient
        return (np.sqrt(2 * _exponential(words, self.computed(dtype))) * (angle * series)).astype(dtype)


def _flat_positions(shape: Shape) -> Array:
    flat: Any = 0
    for axis, n in enumerate(shape):
        flat = flat * n + positions(shape, axis) if axis else positions(shape, axis)
    return flat


def _fraction(words: Array, dtype: DType, is_open: bool) -> Array:
    """From the leading bits. Few processors convert vectors of int64, so a double is put together."""
    if dtype == FLOAT:
        return ((words >> 40).astype(np.int32) | int(is_open)).astype(FLOAT) * 2.0**-24
    return (words >> 12 | (_BITS_OF_ONE | is_open)).view(DOUBLE) - 1


def _exponential(words: Array, dtype: DType) -> Array:
    """A float32 takes more bits than its significand has, which lengthen the tail."""
    if dtype == FLOAT:
        return np.abs(np.log(((words >> 33).astype(np.int32) | 1).astype(FLOAT) * 2.0**-31))
    return -np.log(_fraction(words, dtype, is_open=True))


METHODS: dict[str, Callable[..., Any]] = {}
"""By the name of a method of `Generator` or `RandomState`. Each takes a stream in place of `self`."""


class NotForDevice(Exception):
    """A method has operands that only Python can hold, such as strings to choose from."""


def method(function: Callable[..., Any]) -> Callable[..., Any]:
    METHODS[function.__name__] = function
    return function
