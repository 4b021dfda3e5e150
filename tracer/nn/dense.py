"""Layers made of matrix products."""

import math
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, ShapeError, UnsupportedError
from fusecl.ir.primitives.elementwise import broadcast_shape
from fusecl.tracer.arrays.array import as_node, is_traced, wrap
from fusecl.tracer.nn import reference
from fusecl.tracer.nn.activations import softmax
from fusecl.tracer.nn.operands import (
    Tensor,
    add_bias,
    as_float,
    cast,
    counting,
    factors,
    float_dtype,
    one_operation,
    tensor,
)


@one_operation
def linear(x: Any, w: Any, bias: Any = None) -> Tensor:
    """`x @ w.T + bias`, for `x` of `(..., in)` and `w` of `(out, in)`. 8-bit operands give int32 sums."""
    x, w, dtype = factors(tensor(x, "x", "iufc"), tensor(w, "w", "iufc"))
    if w.ndim != 2 or x.shape[-1:] != w.shape[1:]:
        raise ShapeError(
            f"x of shape {x.shape} and w of shape {w.shape} do not fit: they must be (..., in) and (out, in)"
        )
    rows = x if x.ndim > 1 else x.reshape((1, *x.shape))
    if is_traced(x) or is_traced(w):
        sums: Tensor = wrap(build.make("matmul", as_node(rows), build.transpose(as_node(w), (1, 0))))
    else:
        sums = reference.matmul(rows, w.T)
    return add_bias(sums.reshape((*x.shape[:-1], w.shape[0])), bias, x.ndim - 1, dtype)


def _masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    """A row that is masked throughout gets zeros."""
    if broadcast_shape([scores.shape, mask.shape]) != scores.shape:
        raise ShapeError(
            f"attn_mask has shape {mask.shape}, but must broadcast to the scores, {scores.shape}"
        )
    scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + cast(mask, scores.dtype)
    peak = scores.max(axis=-1, keepdims=True, initial=np.finfo(scores.dtype).min)
    weights = np.exp(scores - peak)
    # The peak itself adds 1, so only a masked row sums to less.
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 0.5)


@one_operation
def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """`softmax(query @ key.mT * scale + mask) @ value`. A bool mask is true where attention is allowed."""
    query, key, value = tensor(query, "query"), tensor(key, "key"), tensor(value, "value")
    shapes = query.shape, key.shape, value.shape
    if min(map(len, shapes)) < 2 or query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise ShapeError(
            f"query, key and value have shapes {shapes}, but must be (..., L, E), (..., S, E) and (..., S, V)"
        )
    broadcast_shape(shape[:-2] for shape in shapes)  # Raises if the batch axes do not fit.
    if dropout_p:
        raise UnsupportedError("dropout needs random numbers, which cannot be compiled. Pass dropout_p=0")
    if is_causal and attn_mask is not None:
        raise ArgumentError("is_causal and attn_mask are both given. Put the causal pattern into the mask")
    dtype = float_dtype(query, key, value)
    scores = as_float(query) @ np.swapaxes(as_float(key), -1, -2)
    scores = cast(scores * (1 / math.sqrt(key.shape[-1] or 1) if scale is None else scale), scores.dtype)
    if is_causal:
        rows, columns = scores.shape[-2:]
        scores = np.where(counting(rows)[:, None] >= counting(columns), scores, -np.inf)
    if attn_mask is None:
        weights = softmax(scores)
    else:
        weights = _masked_softmax(scores, tensor(attn_mask, "attn_mask", "bf"))
    return cast(weights @ as_float(value), dtype)
