"""RNN, GRU and LSTM, each as one `scan` for each direction."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import fusecl
from fusecl import nn
from fusecl.importers.arrays import Tensor, choice, filled
from fusecl.importers.errors import ModelError
from fusecl.importers.extents import positions
from fusecl.importers.operators import elementwise
from fusecl.importers.operators.indexing import reversed_within
from fusecl.importers.operators.registry import operator

Activation = Callable[[Tensor], Tensor]
State = tuple[Tensor, ...]

_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[str, ...]]] = {
    "relu": (nn.relu, ()),
    "tanh": (np.tanh, ()),
    "sigmoid": (nn.sigmoid, ()),
    "softsign": (elementwise.softsign, ()),
    "softplus": (elementwise.softplus, ()),
    "elu": (elementwise.elu, ("alpha",)),
    "leakyrelu": (elementwise.leaky_relu, ("alpha",)),
    "thresholdedrelu": (elementwise.thresholded_relu, ("alpha",)),
    "hardsigmoid": (elementwise.hard_sigmoid, ("alpha", "beta")),
    "affine": (lambda x, alpha, beta: alpha * x + beta, ("alpha", "beta")),
    "scaledtanh": (lambda x, alpha, beta: alpha * np.tanh(beta * x), ("alpha", "beta")),
}
"""Each with the parameters that it takes, in turn, from the node's lists."""


class _Direction(NamedTuple):
    index: int  # type: ignore[assignment]
    weights: Tensor
    bias: Tensor
    """The weights and the bias for the hidden state."""
    activations: list[Activation]
    clip: Activation


def _activations(names: Sequence[str], **parameters: list[float]) -> list[Activation]:
    chosen: list[Activation] = []
    for name in names:
        function, wanted = choice("activation", name.lower(), _ACTIVATIONS)
        chosen.append(
            functools.partial(function, **{x: parameters[x].pop(0) for x in wanted if parameters[x]})
        )
    return chosen


def _scanned(
    cell: Callable[[_Direction, Tensor, State], State],
    direction: _Direction,
    projected: Tensor,
    initial: State,
    lengths: Tensor,
) -> tuple[State, Tensor]:
    def step(state: State, row: tuple[Tensor, Tensor]) -> tuple[State, Tensor]:
        following = cell(direction, row[1], state)
        if lengths is None:
            return following, following[0]
        is_active = (row[0] < lengths)[:, None]
        kept = tuple(np.where(is_active, new, old) for new, old in zip(following, state, strict=True))
        return kept, np.where(is_active, following[0], 0)

    final, rows = fusecl.scan(step, initial, (positions(projected.shape[0]), projected))
    if lengths is not None:
        # ONNX does not say what an empty sequence ends in. ONNX Runtime gives zeros.
        final = tuple(np.where(lengths[:, None] > 0, state, 0) for state in final)
    return final, rows


def _recurrence(
    cell: Callable[[_Direction, Tensor, State], State],
    default_activations: list[str],
    operands: Sequence[Tensor],
    initial: State,
    *,
    activations: list[str] | None = None,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> tuple[Tensor, ...]:
    x, w, r, b, lengths = operands
    backwards = choice("direction", direction, {"forward": [0], "reverse": [1], "bidirectional": [0, 1]})
    if len(w) != len(backwards) or hidden_size not in (None, r.shape[2]):
        raise ModelError(f"weights of shape {r.shape} do not fit {direction=} and {hidden_size=}")
    names, count = activations or default_activations * len(w), len(default_activations)
    functions = _activations(names, alpha=list(activation_alpha), beta=list(activation_beta))

    def laid_out(array: Tensor) -> Tensor:
        return np.swapaxes(array, 0, 1) if layout else array

    def clipped(gate: Tensor) -> Tensor:
        return gate if clip is None else np.clip(gate, -clip, clip)

    def ordered(rows: Tensor, is_backward: int) -> Tensor:
        if not is_backward:
            return rows
        return rows[::-1] if lengths is None else reversed_within(rows, lengths)

    x = laid_out(x)
    zeros = filled((len(w), x.shape[1], r.shape[2]), x.dtype.type(0))
    states = [zeros if state is None else laid_out(state) for state in initial]
    outputs, finals = [], []
    for k, is_backward in enumerate(backwards):
        input_bias, hidden_bias = np.split(np.zeros(2 * w.shape[1], x.dtype) if b is None else b[k], 2)
        one = _Direction(k, r[k], hidden_bias, functions[k * count : (k + 1) * count], clipped)
        projected = nn.linear(ordered(x, is_backward), w[k], input_bias)
        final, rows = _scanned(cell, one, projected, tuple(state[k] for state in states), lengths)
        outputs.append(ordered(rows, is_backward))
        finals.append(final)
    y = np.stack(outputs, axis=1)
    return np.moveaxis(y, 2, 0) if layout else y, *(laid_out(np.stack(z)) for z in zip(*finals, strict=True))


@operator("RNN", since=7, widen=True)
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor = None,
    lengths: Tensor = None,
    h: Tensor = None,
    **options: Any,
) -> tuple[Tensor, ...]:
    def cell(d: _Direction, projected: Tensor, state: State) -> State:
        return (d.activations[0](d.clip(projected + nn.linear(state[0], d.weights, d.bias))),)

    return _recurrence(cell, ["Tanh"], (x, w, r, b, lengths), (h,), **options)


@operator("GRU", since=7, widen=True)
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor = None,
    lengths: Tensor = None,
    h: Tensor = None,
    *,
    linear_before_reset: int = 0,
    **options: Any,
) -> tuple[Tensor, ...]:
    def cell(d: _Direction, projected: Tensor, state: State) -> State:
        (f, g), (hidden,), n = d.activations, state, 2 * r.shape[2]
        gates = f(d.clip(projected[:, :n] + nn.linear(hidden, d.weights[:n], d.bias[:n])))
        update, reset = np.split(gates, 2, axis=1)
        recalled = nn.linear(hidden if linear_before_reset else reset * hidden, d.weights[n:], d.bias[n:])
        candidate = g(d.clip(projected[:, n:] + (reset * recalled if linear_before_reset else recalled)))
        return ((1 - update) * candidate + update * hidden,)

    return _recurrence(cell, ["Sigmoid", "Tanh"], (x, w, r, b, lengths), (h,), **options)


@operator("LSTM", since=7, widen=True)
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor = None,
    lengths: Tensor = None,
    h: Tensor = None,
    c: Tensor = None,
    peepholes: Tensor = None,
    *,
    input_forget: int = 0,
    **options: Any,
) -> tuple[Tensor, ...]:
    def cell(d: _Direction, projected: Tensor, state: State) -> State:
        (f, g, squash), (hidden, memory) = d.activations, state
        sums = np.split(projected + nn.linear(hidden, d.weights, d.bias), 4, axis=1)

        def gate(k: int, seen: Tensor) -> Tensor:
            return f(
                d.clip(sums[k] if peepholes is None else sums[k] + np.split(peepholes[d.index], 3)[k] * seen)
            )

        entry = gate(0, memory)
        memory = (1 - entry if input_forget else gate(2, memory)) * memory + entry * g(d.clip(sums[3]))
        return gate(1, memory) * squash(memory), memory

    return _recurrence(cell, ["Sigmoid", "Tanh", "Tanh"], (x, w, r, b, lengths), (h, c), **options)
