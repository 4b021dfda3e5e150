"""Filters with feedback: a loop over the samples, in which each signal of a batch has a lane."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ShapeError
from fusecl.ir.sizes import is_size, shapes_agree, typical
from fusecl.tracer.arrays.array import is_traced, wrap
from fusecl.tracer.control_flow import cond, fori_loop, scan
from fusecl.tracer.devices import by_device
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    Array,
    array_of,
    choice,
    fresh,
    inexact,
    one_axis,
    replaced,
    sliced,
    working,
)
from fusecl.tracer.scipy.convolutions import direct
from fusecl.tracer.scipy.ndimage.options import require
from fusecl.tracer.scipy.windows import table_of

_MOST_NAMED_DELAYS = 24
"""So many are variables of the loop. More are an array."""
_SHORTEST_CHUNKED, _MANY_SIGNALS = 2**13, 1024
_SEAM_ROUNDINGS = 8
"""How much more a seam may err than a chunk's own steps do together."""
_LIMITS = (
    "A GPU filters a few long signals in chunks, which rounds differently. Their samples go in turn, which "
    "is slow there, if the length is a run-time size or the filter is ill-conditioned or of an order above 24"
)

Stage = tuple[Array, Array]
"""A numerator and a denominator of one length. The denominator starts with 1."""


def _advanced(stage: Stage, x: Array, delays: Any) -> tuple[Array, Any]:
    """One step of the transposed direct form II."""
    b, a = stage
    y = delays[0] + b[0] * x
    if type(delays) is not list:
        b, a = (np.expand_dims(c[1:], tuple(range(1, delays.ndim))) for c in stage)
        return y, np.concatenate([delays[1:], np.zeros_like(delays[:1])]) + x * b - y * a
    fed = [later + x * b[k] for k, later in enumerate(delays[1:], 1)] + [x * b[-1]]
    return y, [value - y * a[k] for k, value in enumerate(fed, 1)]


def _cascade(
    stages: Sequence[Stage], x: Array, axis: int, states: Sequence[Array]
) -> tuple[Array, list[Array]]:
    """Each stage's state has its delays along `axis`."""

    def step(time: Any, carry: tuple[Array, list[Any]]) -> tuple[Array, list[Any]]:
        (y, states), now, following = carry, (*[slice(None)] * axis, time), []
        sample = x[now]
        for stage, delays in zip(stages, states, strict=True):
            sample, delays = _advanced(stage, sample, delays)
            following.append(delays)
        y[now] = sample
        return y, following

    initial = [np.moveaxis(z, axis, 0) for z in states]
    initial = [z if len(z) > _MOST_NAMED_DELAYS else list(z) for z in initial]
    blank = wrap(build.make("empty", dtype=x.dtype, shape=x.shape))
    y, final = fori_loop(0, x.shape[axis], step, (blank, initial)) if x.size else (blank, initial)
    return y, [np.moveaxis(array_of(z), 0, axis) for z in final]


def _in_chunks(
    stages: Sequence[Stage], given: Array, axis: int, states: Sequence[Array]
) -> tuple[Array, list[Array]]:
    """As `_cascade`. A chunk's last delays are linear in its first, so no chunk has to wait for another."""
    x, cuts = np.moveaxis(given, axis, -1), np.cumsum([z.shape[axis] for z in states])
    (*batch, n), order = x.shape, int(cuts[-1])
    length = 1 << n.bit_length() // 2
    whole = n - n % length
    chunks = x[..., :whole].reshape(*batch, n // length, length)

    def run(signal: Array, delays: Array) -> tuple[Array, Array]:
        y, final = _cascade(stages, signal, signal.ndim - 1, np.split(delays, cuts[:-1], -1))
        return y, np.concatenate(final, -1)

    def step(delays: Array, own: Array) -> tuple[Array, Array]:
        return own + (delays[..., None] * decay).sum(-2), delays

    def joined() -> tuple[Array, list[Array]]:
        tail, last = run(x[..., whole:], ends[..., -1, :])
        y = np.concatenate([head.reshape(*batch, whole), tail], -1)
        return np.moveaxis(y, -1, axis), [np.moveaxis(z, -1, axis) for z in np.split(last, cuts[:-1], -1)]

    _, forced = run(chunks, np.zeros_like(x, shape=(*chunks.shape[:-1], order)))
    _, decay = run(np.zeros_like(x, shape=(order, length)), fresh(np.eye(order), x.dtype))
    first = np.concatenate([np.moveaxis(z, axis, -1) for z in states], -1)
    starts = np.moveaxis(scan(step, first, np.moveaxis(forced, -2, 0))[1], 0, -2)
    head, ends = run(chunks, starts)
    # An ill-conditioned filter loses its digits in `decay`. That shows where the chunks meet.
    rounding = _SEAM_ROUNDINGS * length**0.5 * np.finfo(x.dtype).eps * abs(ends).max(-2, keepdims=True)
    is_seamless = np.all(abs(ends[..., :-1, :] - starts[..., 1:, :]) <= rounding)
    return cond(
        is_seamless & np.isfinite(rounding).all(), joined, partial(_cascade, stages, given, axis, states)
    )


def _filtered(
    stages: Sequence[Stage], x: Array, axis: int, states: Sequence[Array]
) -> tuple[Array, list[Array]]:
    in_turn, n = partial(_cascade, stages, x, axis, states), x.shape[axis]
    is_long = not is_size(n) and n >= _SHORTEST_CHUNKED and 0 < typical(x.size) < _MANY_SIGNALS * n
    if not is_long or sum(z.shape[axis] for z in states) > _MOST_NAMED_DELAYS:
        return in_turn()
    return by_device(in_turn, partial(_in_chunks, stages, x, axis, states))


def _dtype_of(*arrays: Array) -> Any:
    return working(inexact(np.result_type(*(x.dtype for x in arrays if x is not None))))


def _without_feedback(b: Array, x: Array, axis: int, zi: Array) -> Any:
    n, taps = x.shape[axis], len(b)
    parts = replaced([(0, m) for m in x.shape], axis, (0, n if zi is None else n + taps - 1))
    y = direct(x, b.reshape(replaced((1,) * x.ndim, axis, taps)), parts)
    if zi is None:
        return y
    y = y + np.pad(zi, replaced([(0, 0)] * x.ndim, axis, (0, n)))
    return fresh(sliced(y, axis, 0, n)), fresh(sliced(y, axis, n))


@implements("scipy.signal.lfilter", limits=_LIMITS)
def lfilter(b: Array, a: Array, x: Array, axis: int = -1, zi: Array = None) -> Any:
    b, a, x = np.atleast_1d(table_of(b)), np.atleast_1d(table_of(a)), array_of(x)
    zi = None if zi is None else array_of(zi)
    if b.ndim != 1 or a.ndim != 1 or not b.size or not a.size:
        raise ShapeError(f"b and a must be vectors with elements, but have shapes {b.shape} and {a.shape}")
    require(a[0] != 0, "a[0] must not be zero")
    axis, dtype, order = one_axis(axis, x.ndim), _dtype_of(b, a, x, zi), max(len(a), len(b)) - 1
    b, a, x = b.astype(dtype), a.astype(dtype), array_of(x, dtype)
    shape = replaced(x.shape, axis, order)
    if zi is not None:
        if zi.ndim != x.ndim or zi.shape[axis] != order:
            raise ShapeError(f"zi must have the shape {shape}, not {zi.shape}")
        zi = np.broadcast_to(array_of(zi, dtype), shape)
    if len(a) == 1:
        return _without_feedback(b / a[0], x, axis, zi)
    b, a = (np.pad(c / a[0], (0, order + 1 - len(c))) for c in (b, a))
    y, (final,) = _filtered([(b, a)], x, axis, [np.zeros_like(x, shape=shape) if zi is None else zi])
    return y if zi is None else (y, fresh(final))


def _sections(sos: Array) -> Array:
    sos = np.atleast_2d(table_of(sos))
    if sos.ndim != 2 or sos.shape[1] != 6 or not len(sos):
        raise ShapeError(f"sos must have the shape (sections, 6), not {sos.shape}")
    require(np.all(sos[:, 3] == 1), "sos[:, 3] must be all ones")
    return sos


@implements("scipy.signal.sosfilt", limits=_LIMITS)
def sosfilt(sos: Array, x: Array, axis: int = -1, zi: Array = None) -> Any:
    sos, x = _sections(sos), array_of(x)
    zi = None if zi is None else array_of(zi)
    axis, dtype = one_axis(axis, x.ndim), _dtype_of(sos, x, zi)
    shape = (len(sos), *replaced(x.shape, axis, 2))
    if zi is not None and not shapes_agree(zi.shape, shape):
        raise ShapeError(f"zi must have the shape {shape}, not {zi.shape}")
    stages, y = [(row[:3], row[3:]) for row in sos.astype(dtype)], array_of(x, dtype)
    states, finals = list(np.zeros_like(y, shape=shape) if zi is None else array_of(zi, dtype)), []
    for first in range(0, len(stages), _MOST_NAMED_DELAYS // 2):
        group = slice(first, first + _MOST_NAMED_DELAYS // 2)
        y, final = _filtered(stages[group], y, axis, states[group])
        finals += final
    return y if zi is None else (y, np.stack(finals))


def _steady_state(b: Array, a: Array) -> Array:
    """The delays after a long run of ones."""
    b, a = (np.pad(c / a[0], (0, max(len(a), len(b)) - len(c))) for c in (b, a))
    return np.flip(np.cumsum(np.flip(b - a * (b.sum() / a.sum()))))[1:]


def _there_and_back(
    run: Callable[[Array, Array], Array], x: Array, axis: int, padtype: Any, padlen: int
) -> Array:
    """`run(x, level)` filters as if `x` had always been at `level` before."""
    choice("padtype", padtype, ("odd", "even", "constant", None))
    padlen = int(padlen) if padtype else 0
    if not 0 <= padlen < x.shape[axis]:
        raise ShapeError(f"padlen is {padlen}, but must be less than the signal's length, {x.shape[axis]}")
    border = (
        {"mode": "edge"} if padtype in ("constant", None) else {"mode": "reflect", "reflect_type": padtype}
    )
    y = np.pad(x, replaced([(0, 0)] * x.ndim, axis, (padlen, padlen)), **border)
    for _ in range(2):
        y = np.flip(run(y, sliced(y, axis, 0, 1)), axis)
    return fresh(sliced(y, axis, padlen, padlen + x.shape[axis]))


@implements("scipy.signal.filtfilt", limits=_LIMITS)
def filtfilt(b: Array, a: Array, x: Array, axis: int = -1, padtype: Any = "odd", padlen: Any = None) -> Array:
    b, a, x = np.atleast_1d(table_of(b)), np.atleast_1d(table_of(a)), array_of(x)
    axis = one_axis(axis, x.ndim)
    state = _steady_state(b, a).reshape(replaced((1,) * x.ndim, axis, -1))
    padlen = 3 * max(len(a), len(b)) if padlen is None else padlen
    return _there_and_back(
        lambda y, level: lfilter(b, a, y, axis, state * level)[0], x, axis, padtype, padlen
    )


@implements("scipy.signal.sosfiltfilt", limits=f"{_LIMITS}. A traced `sos` needs `padlen`")
def sosfiltfilt(sos: Array, x: Array, axis: int = -1, padtype: Any = "odd", padlen: Any = None) -> Array:
    sos, x = _sections(sos), array_of(x)
    axis, gain, states = one_axis(axis, x.ndim), 1.0, []
    for row in sos:
        states.append(gain * _steady_state(row[:3], row[3:]).reshape(replaced((1,) * x.ndim, axis, 2)))
        gain = gain * row[:3].sum() / row[3:].sum()
    if padlen is None and padtype:
        if is_traced(sos):
            sos._refuse("Its zeros decide the padding: pass padlen, or close over the sections")
        padlen = 3 * (2 * len(sos) + 1 - (sos[:, 2::3] == 0).sum(0).min())
    state = np.stack(states)
    return _there_and_back(lambda y, level: sosfilt(sos, y, axis, state * level)[0], x, axis, padtype, padlen)
