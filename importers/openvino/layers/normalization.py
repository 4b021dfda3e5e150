"""Normalisations and the softmax family."""

from typing import Annotated, Any, Literal

import numpy as np

from fusecl.importers.arrays import Tensor, listed, standardized
from fusecl.importers.openvino.layers.reductions import distinct_axes
from fusecl.importers.openvino.layers.registry import layer, shared
from fusecl.importers.operators import normalization
from fusecl.ir.errors import UnsupportedError

layer("SoftMax", widen=True)(lambda x, *, axis=1: shared("Softmax")(x, axis=axis))
layer("LogSoftmax", widen=True)(lambda x, *, axis=1: shared("LogSoftmax")(x, axis=axis))


@layer("BatchNormInference", widen=True)
def batch_norm(
    x: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, variance: Tensor, *, epsilon: float
) -> tuple[Tensor, ...]:
    if x.ndim == 1:
        # Before opset 5 the data comes third.
        x, gamma, beta = beta, x, gamma
    return normalization.batch_normalization(x, gamma, beta, mean, variance, epsilon=epsilon, outputs=1)


@layer("GroupNormalization", widen=True)
def group_norm(x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float) -> Tensor:
    return normalization.group_normalization(x, scale, bias, num_groups=num_groups, epsilon=epsilon)


@layer("LRN", static=["axes"], widen=True)
def lrn(
    x: Tensor,
    axes: Any,
    *,
    alpha: float,
    beta: float,
    bias: float,
    size: Annotated[int, lambda n: type(n) is int and n % 2],
) -> Tensor:
    if listed(axes) != [1]:
        raise UnsupportedError(f"it works across channels, and not over axes {axes}")
    return normalization.lrn(x, size=size, alpha=alpha, beta=beta, bias=bias)


@layer("MVN", static=["axes"], widen=True)
def mvn(
    x: Tensor,
    axes: Any = None,
    *,
    eps: float,
    normalize_variance: bool,
    eps_mode: Literal["inside_sqrt", "outside_sqrt"] = "inside_sqrt",
    across_channels: bool = False,
    reduction_axes: Any = (),
) -> Tensor:
    if axes is None:  # Before opset 6.
        axes = listed(reduction_axes) or list(range(1 if across_channels else 2, x.ndim))
    axes = distinct_axes(axes, x.ndim)
    if normalize_variance and eps_mode == "inside_sqrt":
        return standardized(x, axes, eps)[0]
    centred = x - x.mean(axis=axes, keepdims=True)
    return centred / (x.std(axis=axes, keepdims=True) + eps) if normalize_variance else centred


@layer("NormalizeL2", static=["axes"], widen=True)
def normalize_l2(x: Tensor, axes: Any, *, eps: float, eps_mode: Literal["add", "max"]) -> Tensor:
    if not listed(axes):
        return x != 0
    squares = (x * x).sum(axis=distinct_axes(axes, x.ndim), keepdims=True)
    return x / np.sqrt(squares + eps if eps_mode == "add" else np.maximum(squares, eps))
