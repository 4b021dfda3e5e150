"""RNN, GRU and LSTM, over a sequence or as one step."""

import functools
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np

from fusecl.importers.arrays import Tensor, is_known, listed
from fusecl.importers.openvino.layers.registry import layer
from fusecl.importers.operators import recurrent
from fusecl.ir.sizes import is_size

Activations = Annotated[Any, lambda names: all(x in ("relu", "sigmoid", "tanh") for x in listed(names))]


def _recurrence(
    operator: Callable[..., tuple[Tensor, ...]],
    x: Tensor,
    states: list[Tensor],
    lengths: Tensor,
    w: Tensor,
    r: Tensor,
    biases: Tensor,
    *,
    hidden_size: int,
    direction: Literal["forward", "reverse", "bidirectional"] = "forward",
    activations: Activations = (),
    activations_alpha: Any = (),
    activations_beta: Any = (),
    clip: float = 0.0,
) -> tuple[Tensor, ...]:
    """None of the activations takes an alpha or a beta."""
    if is_known(lengths) and not is_size(x.shape[1]) and (lengths == x.shape[1]).all():
        lengths = None
    options = {"activations": listed(activations) * len(w), "clip": clip or None, "hidden_size": hidden_size}
    y, *finals = operator(x, w, r, biases, lengths, *states, direction=direction, layout=1, **options)
    return np.swapaxes(y, 1, 2), *finals


def _with_hidden_bias(b: Tensor) -> Tensor:
    """OpenVINO stores the sum of the two biases."""
    return np.concatenate([b, np.zeros_like(b)], axis=1)


@layer("RNNSequence", widen=True, options=_recurrence)
def rnn(
    x: Tensor, h: Tensor, lengths: Tensor, w: Tensor, r: Tensor, b: Tensor, **options: Any
) -> tuple[Tensor, ...]:
    return _recurrence(recurrent.rnn, x, [h], lengths, w, r, _with_hidden_bias(b), **options)


@layer("GRUSequence", widen=True, options=_recurrence)
def gru(
    x: Tensor,
    h: Tensor,
    lengths: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor,
    *,
    linear_before_reset: bool = False,
    **options: Any,
) -> tuple[Tensor, ...]:
    if linear_before_reset:  # The candidate's hidden bias is then stored too.
        n = r.shape[2]
        biases = np.concatenate([b[:, : 3 * n], np.zeros_like(b[:, : 2 * n]), b[:, 3 * n :]], axis=1)
    else:
        biases = _with_hidden_bias(b)
    operator = functools.partial(recurrent.gru, linear_before_reset=linear_before_reset)
    return _recurrence(operator, x, [h], lengths, w, r, biases, **options)


@layer("LSTMSequence", since=5, widen=True, options=_recurrence)
def lstm(
    x: Tensor, h: Tensor, c: Tensor, lengths: Tensor, w: Tensor, r: Tensor, b: Tensor, **options: Any
) -> tuple[Tensor, ...]:
    def reordered(gates: Tensor) -> Tensor:
        forget, entry, candidate, output = np.split(gates, 4, axis=1)
        return np.concatenate([entry, output, forget, candidate], axis=1)

    w, r, b = map(reordered, (w, r, b))
    return _recurrence(recurrent.lstm, x, [h, c], lengths, w, r, _with_hidden_bias(b), **options)


def _one_step(
    sequence: Callable[..., tuple[Tensor, ...]], values: list[Tensor], weights: list[Tensor], **options: Any
) -> tuple[Tensor, ...]:
    """`values` are the input and the states."""
    _, *finals = sequence(*(x[:, None] for x in values), None, *(w[None] for w in weights), **options)
    return tuple(state[:, 0] for state in finals)


@layer("RNNCell", widen=True, options=_recurrence)
def rnn_cell(x: Tensor, h: Tensor, w: Tensor, r: Tensor, b: Tensor, **options: Any) -> tuple[Tensor, ...]:
    return _one_step(rnn, [x, h], [w, r, b], **options)


@layer("GRUCell", widen=True, options=_recurrence)
def gru_cell(
    x: Tensor,
    h: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor,
    *,
    linear_before_reset: bool = False,
    **options: Any,
) -> tuple[Tensor, ...]:
    return _one_step(gru, [x, h], [w, r, b], linear_before_reset=linear_before_reset, **options)


@layer("LSTMCell", since=4, widen=True, options=_recurrence)
def lstm_cell(
    x: Tensor, h: Tensor, c: Tensor, w: Tensor, r: Tensor, b: Tensor, **options: Any
) -> tuple[Tensor, ...]:
    return _one_step(lstm, [x, h, c], [w, r, b], **options)
