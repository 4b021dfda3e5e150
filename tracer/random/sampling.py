"""Integers, and the choices and shuffles that are made with them."""

import math
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError, DTypeError
from fusecl.ir.region import Shape
from fusecl.ir.sizes import agree, is_size, on_device
from fusecl.tracer.arrays.array import Form, as_node, as_size, holds_traced, is_traced, wrap
from fusecl.tracer.arrays.bounds import value_range
from fusecl.tracer.control_flow.staged import fori_loop
from fusecl.tracer.functions.common import Array, array_of, fresh, gather_axis, one_axis, positions
from fusecl.tracer.random.operands import parameter, refuse, result, result_shape, written
from fusecl.tracer.random.stream import NotForDevice, Stream, method
from fusecl.tracer.transforms.staging import stop_gradient

_LOW_HALF = 2**32 - 1
_SORT_COST = 32
"""Of a random key and its share of a sort, in comparisons."""
_FEW = 8
"""So many distinct numbers are found without a loop."""


def _high_product(a: Array, b: Array) -> Array:
    """The upper 64 bits of the product of two uint64s."""
    a_low, a_high, b_low, b_high = a & _LOW_HALF, a >> 32, b & _LOW_HALF, b >> 32
    middle = a_high * b_low + (a_low * b_low >> 32)
    return a_high * b_high + (middle >> 32) + ((a_low * b_high + (middle & _LOW_HALF)) >> 32)


def _up_to(stream: Stream, shape: Shape, last: Array, bound: int) -> Array:
    """uint64s from 0 to `last`, which is at most `bound`.

    A random fraction is scaled. It has 32 bits more than the range, and so is biased by less than 2**-32.
    """
    words, span = stream.words(shape), last + np.uint64(1)
    if bound <= _LOW_HALF:
        return ((words >> 32) * span + ((words & _LOW_HALF) * span >> 32)) >> 32
    below = words * span
    carry = below + _high_product(stream.words(shape), span) < below
    return np.where(span == 0, words, _high_product(words, span) + carry)


def _bound(value: Any) -> tuple[Array, int, int]:
    """With its least and greatest values. A Python integer stays one, since 2**64 is a valid end."""
    if type(value) is int:
        return value, value, value
    array = parameter(value, None)
    array = array if array.dtype.kind in "iu" else array.astype(np.int64)
    if is_traced(array):
        return array, *value_range(as_node(array))
    return array, *((int(array.min()), int(array.max())) if array.size else (0, 0))


def _as_word(x: Array) -> Array:
    return np.uint64(x % 2**64) if type(x) is int else x.astype(np.uint64)


def _integers(stream: Stream, low: Any, high: Any, size: Any, dtype: Any, endpoint: bool) -> Array:
    if (dtype := np.dtype(dtype)).kind not in "biu":
        raise DTypeError(f"random integers cannot have the dtype {dtype}")
    (low, least, _), (high, _, greatest) = map(_bound, (0, low) if high is None else (low, high))
    shape = result_shape(size, np.shape(low), np.shape(high))
    smallest, largest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not any(type(n) is int and not n for n in shape):
        if least < smallest:
            refuse(low < smallest, f"low is out of bounds for {dtype}")
        if greatest > largest + (not endpoint):
            refuse(high > largest + (not endpoint), f"high is out of bounds for {dtype}")
        refuse(low > high if endpoint else low >= high, "low > high" if endpoint else "low >= high")
    last = _as_word(high) - _as_word(low) - np.uint64(not endpoint)
    bound = min(greatest - (not endpoint) - least, largest - smallest)
    return (_as_word(low) + _up_to(stream, shape, last, bound)).astype(dtype)


@method
def integers(
    stream: Stream, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: Any = False
) -> Array:
    form = Form.WEAK if dtype is int or dtype is bool else Form.SCALAR
    return result(_integers(stream, low, high, size, dtype, bool(endpoint)), size, form)


@method
def randint(stream: Stream, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Array:
    return integers(stream, low, high, size, dtype)


def _shuffled_positions(stream: Stream, shape: Shape, axis: int = -1) -> Array:
    return np.argsort(stream.words(shape), axis)


def _distinct(stream: Stream, population: Any, count: Any) -> Array:
    """Each number counts only those that are not taken yet. Going backwards undoes that."""
    is_many = type(count) is not int or count > _FEW
    if is_many and not is_traced(population) and (is_size(count) or count * count > _SORT_COST * population):
        return _shuffled_positions(stream, (population,))[:count]
    order = positions((count,), 0)
    picks = _integers(stream, 0, np.maximum(on_device(population) - order, 1), None, np.int64, False)

    def passed_over(turn: Any, picks: Array) -> Array:
        earlier = count - 1 - turn
        return picks + ((order > earlier) & (picks >= picks[earlier]))

    if is_many:
        return fori_loop(1, count, passed_over, picks)
    for turn in range(1, count):
        picks = passed_over(turn, picks)
    return picks


def _probabilities(p: Any, population: Any) -> Array:
    given = parameter(p, None)
    if given.ndim != 1:
        raise ArgumentError("p must be 1-dimensional")
    if is_traced(population):
        refuse(population != on_device(given.shape[0]), "a and p must have same size")
    elif not agree(given.shape[0], population):
        raise ArgumentError("a and p must have same size")
    return stop_gradient(given if given.dtype.kind == "f" else given.astype(np.float64))


def _weighted(stream: Stream, shape: Shape, p: Array, replace: bool) -> Array:
    tolerance = math.sqrt(max(float(np.finfo(x).eps) for x in (p.dtype, stream.computed())))
    p = p.astype(np.float64)
    sums = np.cumsum(p)
    refuse(np.isnan(sums[-1]), "probabilities contain NaN")
    refuse(p < 0, "probabilities are not non-negative")
    refuse(np.abs(sums[-1] - 1) > tolerance, "probabilities do not sum to 1")
    if replace:
        return np.searchsorted(array_of(sums / sums[-1]), stream.uniform(shape), "right")
    count = math.prod(shape)
    refuse(np.count_nonzero(p) < on_device(count), "fewer non-zero entries in p than size")
    # The order in which exponential clocks ring is that of drawing one by one.
    return np.argsort(stream.exponential(p.shape) / np.abs(p))[:count].reshape(shape)


def _population(a: Any) -> Array:
    array = array_of(a) if holds_traced(a) else np.asarray(a)
    if array.dtype.kind not in "biufc":
        raise NotForDevice
    return array


def _taken(a: Array, indices: Array, axis: int) -> Array:
    return np.take(array_of(a), indices, axis, mode="clip")


@method
def choice(
    stream: Stream,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    axis: int = 0,
    shuffle: Any = True,
) -> Array:
    """A shuffled order is also one that `shuffle=False` allows."""
    items, shape = _population(a), result_shape(size)
    if items.ndim:
        population = items.shape[axis := one_axis(axis, items.ndim)]
    elif items.dtype.kind in "iu":
        population = a if is_size(a) else items.astype(np.int64) if is_traced(items) else int(items)
    else:
        raise ArgumentError(f"a must be a sequence or an integer, not {items.dtype}")
    count = math.prod(shape)
    if type(count) is int and not count:
        indices = fresh(np.zeros(shape, np.int64))
        return np.take(array_of(items), indices, axis) if items.ndim else indices
    refuse(on_device(population) <= 0, "a cannot be empty, or less than 1, unless no samples are taken")
    if not replace:
        too_many = on_device(count) > on_device(population)
        refuse(too_many, "cannot take a larger sample than population when replace is False")
    if p is not None:
        indices = _weighted(stream, shape, _probabilities(p, population), bool(replace))
    elif replace:
        indices = _integers(stream, 0, population, shape, np.int64, False)
    else:
        indices = _distinct(stream, population, count).reshape(shape)
    return result(_taken(items, indices, axis), size, Form.SCALAR) if items.ndim else result(indices, size)


@method
def permutation(stream: Stream, x: Any, axis: int = 0) -> Array:
    if not (items := _population(x)).ndim and items.dtype.kind in "iu":
        return _shuffled_positions(stream, np.arange(as_size(x)).shape)
    axis = one_axis(axis, items.ndim)
    return _taken(items, _shuffled_positions(stream, (items.shape[axis],)), axis)


@method
def shuffle(stream: Stream, x: Any, axis: int = 0) -> None:
    if not (is_traced(x) or isinstance(x, np.ndarray)) or x.dtype.kind not in "biufc":
        raise NotForDevice
    target = written(x)
    target[...] = permutation(stream, target, one_axis(axis, target.ndim))


@method
def permuted(stream: Stream, x: Any, *, axis: int | None = None, out: Any = None) -> Array:
    items = array_of(_population(x))
    if axis is None:
        mixed = permutation(stream, items.ravel()).reshape(items.shape)
    else:
        axis = one_axis(axis, items.ndim)
        mixed = wrap(
            gather_axis(as_node(items), axis, as_node(_shuffled_positions(stream, items.shape, axis)))
        )
    if out is None:
        return mixed
    np.copyto(target := written(out), mixed, casting="safe")
    return target
