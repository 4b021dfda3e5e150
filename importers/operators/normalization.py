"""Normalisations and the softmax family."""

from collections.abc import Callable

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusecl import nn
from fusecl.importers import arrays, slicing
from fusecl.importers.arrays import Tensor, along, cast, choice, standardized
from fusecl.importers.declaration import Limits
from fusecl.importers.extents import positions
from fusecl.importers.operators.registry import operator
from fusecl.importers.operators.shapes import flatten
from fusecl.ir.errors import UnsupportedError

_STASH_TYPES = {1: np.float32, 11: np.float64}
STASHING = Limits({"stash_type": tuple(_STASH_TYPES)})


def stashed(x: Tensor, stash_type: int) -> Tensor:
    """`x` with at least the precision that statistics are asked to have."""
    return cast(x, np.result_type(x.dtype, choice("stash_type", stash_type, _STASH_TYPES)))


@operator("BatchNormalization", since=7, widen=True, limits=Limits({"spatial": [1]}))
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    outputs: int,
) -> tuple[Tensor, ...]:
    if outputs > 1 and not training_mode:
        raise UnsupportedError("this form from before opset 14 is not supported. Export with a newer opset")
    if not training_mode:
        return (nn.batch_norm(x, mean, variance, scale, bias, eps=epsilon),)
    axes = (0, *range(2, x.ndim))
    batch_mean, batch_variance = x.mean(axis=axes), x.var(axis=axes)
    return (
        nn.batch_norm(x, batch_mean, batch_variance, scale, bias, eps=epsilon),
        mean * momentum + batch_mean * (1 - momentum),
        variance * momentum + batch_variance * (1 - momentum),
    )


@operator("InstanceNormalization", widen=True)
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    result = standardized(x, tuple(range(2, x.ndim)), epsilon)[0]
    return result * along(scale, 1, x.ndim) + along(bias, 1, x.ndim)


@operator("GroupNormalization", since=21, widen=True, limits=STASHING)
def group_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    groups = stashed(x, stash_type).reshape((x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:]))
    result = standardized(groups, tuple(range(2, groups.ndim)), epsilon)[0].reshape(x.shape)
    return result * along(scale, 1, x.ndim) + along(bias, 1, x.ndim)


@operator("LayerNormalization", widen=True, limits=STASHING)
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, ...]:
    axes = tuple(range(normalize_axis_index(axis, x.ndim), x.ndim))
    result, *statistics = standardized(stashed(x, stash_type), axes, epsilon)
    result = result * scale if bias is None else result * scale + bias
    return result, *(cast(value, _STASH_TYPES[stash_type]) for value in statistics)


@operator("LpNormalization", widen=True)
def lp_normalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    norm = np.linalg.norm(x, choice("p", p, {1: 1, 2: 2}), axis, keepdims=True)
    return np.where(norm == 0, 0, x / norm)


@operator("LRN", widen=True)
def lrn(x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    squares = slicing.pad(x * x, [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    sums = np.lib.stride_tricks.sliding_window_view(squares, size, axis=1).sum(axis=-1)
    return x / (bias + alpha / size * sums) ** beta


def _hardmax(x: Tensor, axis: int) -> Tensor:
    return np.argmax(x, axis, keepdims=True) == along(positions(x.shape[axis]), axis, x.ndim)


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    """The peak's own 1 is kept out of the sum, so that a probability near 1 does not get the logarithm 0."""
    x = arrays.widened(x)
    shifted = x - x.max(axis=axis, keepdims=True, initial=-np.inf)
    is_peak = shifted == 0
    others = np.where(is_peak, 0, np.exp(shifted)).sum(axis=axis, keepdims=True)
    return shifted - np.log1p(others + (is_peak.sum(axis=axis, dtype=x.dtype, keepdims=True) - 1))


def _register_softmax(name: str, function: Callable[[Tensor, int], Tensor]) -> None:
    @operator(name)
    def over_trailing_axes(x: Tensor, *, axis: int = 1) -> Tensor:
        if normalize_axis_index(axis, x.ndim) == x.ndim - 1:
            return function(x, -1)
        return function(flatten(x, axis=axis), -1).reshape(x.shape)

    @operator(name, since=13)
    def over_one_axis(x: Tensor, *, axis: int = -1) -> Tensor:
        return function(x, axis)


_register_softmax("Softmax", nn.softmax)
_register_softmax("LogSoftmax", _log_softmax)
_register_softmax("Hardmax", _hardmax)
