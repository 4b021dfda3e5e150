"""Random operators. Under `compile` they draw on the device, with a key that each call takes anew."""

from typing import Any

import numpy as np

from fusecl.importers.arrays import Tensor, cast, checked_shape, filled, indexable, single
from fusecl.importers.errors import ModelError
from fusecl.importers.extents import holds
from fusecl.importers.narrow import DType, converted
from fusecl.importers.operators.registry import operator
from fusecl.tracer.frontend.draws import stream_of
from fusecl.tracer.frontend.frozen_draws import SHARED
from fusecl.tracer.session import current_session

Seed = np.random.Generator | None
"""The reader makes a generator of a node's seed. A node without one draws from `np.random`."""

_FLOAT = np.dtype(np.float32)


def _drawn(is_normal: bool, shape: Any, dtype: DType, seed: Seed) -> Tensor:
    """Standard numbers, with at least the precision of `dtype`."""
    dtype = dtype if dtype == np.float64 else _FLOAT
    shape, generator, session = checked_shape(shape, dtype), seed or SHARED, current_session()
    if session and (stream := stream_of(session, generator)):
        return (stream.normal if is_normal else stream.uniform)(shape, dtype)
    if is_normal:
        return generator.standard_normal(shape).astype(dtype)
    return np.minimum(generator.random(shape).astype(dtype), np.nextafter(dtype.type(1), 0))


@operator("RandomNormal")
def random_normal(
    *, shape: Any, dtype: DType | None = None, mean: float = 0.0, scale: float = 1.0, seed: Seed = None
) -> Tensor:
    return converted(_drawn(True, shape, dtype or _FLOAT, seed) * scale + mean, dtype or _FLOAT)


@operator("RandomUniform")
def random_uniform(
    *, shape: Any, dtype: DType | None = None, low: float = 0.0, high: float = 1.0, seed: Seed = None
) -> Tensor:
    return converted(_drawn(False, shape, dtype or _FLOAT, seed) * (high - low) + low, dtype or _FLOAT)


@operator("RandomNormalLike", unread=["x"], narrow=["x"])
def random_normal_like(x: Tensor, *, dtype: DType | None = None, **options: Any) -> Tensor:
    return random_normal(shape=x.shape, dtype=dtype or x.dtype, **options)


@operator("RandomUniformLike", unread=["x"], narrow=["x"])
def random_uniform_like(x: Tensor, *, dtype: DType | None = None, **options: Any) -> Tensor:
    return random_uniform(shape=x.shape, dtype=dtype or x.dtype, **options)


@operator("Bernoulli", narrow=["p"])
def bernoulli(p: Tensor, *, dtype: DType | None = None, seed: Seed = None) -> Tensor:
    numbers = _drawn(False, p.shape, p.dtype, seed)
    return converted(numbers < converted(p, numbers.dtype), dtype or p.dtype)


@operator("Multinomial", widen=True)
def multinomial(
    logits: Tensor, *, dtype: DType | None = None, sample_size: int = 1, seed: Seed = None
) -> Tensor:
    if logits.ndim != 2:
        raise ModelError(f"its input must be (batch, classes), but has shape {logits.shape}")
    checked_shape([logits.shape[0], sample_size, logits.shape[1]], np.bool_)
    totals = np.cumsum(np.exp(logits - logits.max(axis=1, keepdims=True)), axis=1)
    # A number below 1 times the sum stays below the sum, so a last class of probability 0 is never drawn.
    marks = _drawn(False, (logits.shape[0], sample_size), logits.dtype, seed) * totals[:, -1:]
    return cast((indexable(totals, marks)[:, None, :-1] <= marks[..., None]).sum(axis=2), dtype or np.int32)


@operator("Dropout", since=7, static=["training_mode"])
def dropout(
    x: Tensor, ratio: Tensor = None, training_mode: Any = False, *, seed: Seed = None
) -> tuple[Tensor, Tensor]:
    if not single(training_mode):
        return x, filled(x.shape, np.True_)
    ratio = np.float32(0.5) if ratio is None else cast(ratio.reshape(()), np.promote_types(x.dtype, _FLOAT))
    holds((ratio >= 0) & (ratio < 1), "its ratio must be at least 0, and less than 1")
    is_kept = _drawn(False, x.shape, _FLOAT, seed) >= ratio
    return x * (is_kept / (1 - ratio)), is_kept
