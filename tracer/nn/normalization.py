"""Batch and layer normalisation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError, ShapeError
from fusecl.tracer.nn.operands import (
    Tensor,
    as_float,
    cast,
    float_dtype,
    one_operation,
    per_channel,
    require_channels,
    tensor,
)


def _moments(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the deviations from it, and the biased variance."""
    mean = x.mean(axis=axes, keepdims=True)
    centred = x - mean
    return mean, centred, (centred * centred).mean(axis=axes, keepdims=True)


def _standardize(centred: Tensor, variance: Tensor, eps: float, weight: Tensor, bias: Tensor) -> Tensor:
    result = centred * (1 / np.sqrt(variance + eps))
    result = result if weight is None else result * weight
    return result if bias is None else result + bias


@one_operation
def batch_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel of `(batch, channel, ...)`, then scale and shift it.

    `training` uses the statistics of the batch, and updates the running ones, if given, in place.
    """
    x = tensor(x, "x")
    require_channels(x, 2)
    given = {"running_mean": running_mean, "running_var": running_var, "weight": weight, "bias": bias}
    mean, variance, weight, bias = (
        None if values is None else as_float(per_channel(values, name, x, 1))
        for name, values in given.items()
    )
    if training:
        axes = (0, *range(2, x.ndim))
        count = math.prod(x.shape[axis] for axis in axes)
        if count < 2:
            raise ShapeError(f"training needs more than one value a channel, but x has shape {x.shape}")
        mean, centred, variance = _moments(as_float(x), axes)
        for running, latest in ((running_mean, mean), (running_var, variance * (count / (count - 1)))):
            if running is not None:
                running[...] = (1 - momentum) * running + momentum * latest.reshape(x.shape[1:2])
    elif mean is None or variance is None:
        raise ArgumentError("running_mean and running_var are needed, unless training=True")
    else:
        centred = as_float(x) - mean
    return cast(_standardize(centred, variance, eps, weight, bias), float_dtype(x))


@one_operation
def layer_norm(
    x: Any,
    normalized_shape: int | Sequence[int] | None = None,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise over the last axes, whose shape is `normalized_shape` (by default the last axis alone)."""
    x = tensor(x, "x")
    wanted = x.shape[-1:] if normalized_shape is None else normalized_shape
    shape = tuple(wanted) if isinstance(wanted, Sequence) else (wanted,)
    if (
        not shape
        or not all(isinstance(n, int | np.integer) for n in shape)
        or x.shape[-len(shape) :] != shape
    ):
        raise ShapeError(
            f"normalized_shape={normalized_shape} must be the last extents of x, which is {x.shape}"
        )

    def affine(values: Any, name: str) -> Tensor:
        if values is not None and (values := tensor(values, name)).shape != shape:
            raise ShapeError(f"{name} has shape {values.shape}, but must have the normalized shape, {shape}")
        return values

    _, centred, variance = _moments(as_float(x), tuple(range(-len(shape), 0)))
    result = _standardize(centred, variance, eps, affine(weight, "weight"), affine(bias, "bias"))
    return cast(result, float_dtype(x))
