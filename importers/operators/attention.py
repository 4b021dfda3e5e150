"""ONNX Runtime's fused attention operators. Their heads are `(batch, head, position, channel)` here."""

import math
from typing import Any

import numpy as np

from fusecl import nn
from fusecl.importers import arrays, slicing
from fusecl.importers.arrays import Tensor, along, cast, indexable, single
from fusecl.importers.declaration import Limits
from fusecl.importers.errors import ModelError
from fusecl.importers.extents import as_length, holds, positions
from fusecl.importers.operators.fused import matmul_integer_to_float
from fusecl.importers.operators.registry import operator
from fusecl.ir.errors import UnsupportedError
from fusecl.ir.sizes import greatest, on_device

_MASKED = -10_000.0
_WITHOUT_ROTATION = {"do_rotary": [0], "rotary_embedding_dim": [0], "past_present_share_buffer": [0]}


def _split_heads(x: Tensor, count: int) -> Tensor:
    batch, length, width = x.shape
    return x.reshape((batch, length, count, width // count)).transpose(0, 2, 1, 3)


def _joined_heads(x: Tensor) -> Tensor:
    batch, count, length, width = x.shape
    return x.transpose(0, 2, 1, 3).reshape((batch, length, count * width))


def _scores(query: Tensor, key: Tensor, scale: float) -> Tensor:
    return query @ key.mT * (scale or 1 / math.sqrt(query.shape[-1]))


def _visible_keys(mask: Tensor, batch: int, keys: int) -> Tensor:
    """A mask has the number of keys, the ends and then the starts of their ranges, or a flag for each."""
    if mask.ndim in (2, 3):
        return mask[:, None, None] > 0 if mask.ndim == 2 else mask[:, None] > 0
    if mask.ndim == 1 and mask.shape[0] == batch:
        return positions(keys) < along(mask, 0, 4)
    if mask.ndim == 1 and mask.shape[0] == 2 * batch:
        return (positions(keys) < along(mask[:batch], 0, 4)) & (positions(keys) >= along(mask[batch:], 0, 4))
    raise UnsupportedError(f"a mask of shape {mask.shape} for a batch of {batch} is not supported")


def _attended(
    heads: list[Tensor],
    past: list[Tensor] | None,
    mask: Tensor,
    bias: Tensor,
    *,
    mask_filter_value: float,
    scale: float,
    unidirectional: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, and all keys and values so far."""
    query, key, value = heads
    if past:
        key, value = (np.concatenate(pair, axis=2) for pair in zip(past, (key, value), strict=True))
    scores, keys = _scores(query, key, scale), key.shape[2]
    if bias is not None:
        scores = scores + bias
    if mask is not None:
        is_visible = _visible_keys(mask, query.shape[0], keys)
        scores = scores + np.where(is_visible, np.float32(0), np.float32(mask_filter_value))
    if unidirectional:
        places = positions(query.shape[2])[:, None] + on_device(past[0].shape[2] if past else 0)
        scores = np.where(positions(keys) <= places, scores, -np.inf)
    return _joined_heads(nn.softmax(scores, -1) @ value), key, value


def _self_attention(
    projected: Tensor, widths: Any, count: int, mask: Tensor, past: Tensor, bias: Tensor, **options: Any
) -> tuple[Tensor, Tensor]:
    parts = slicing.split(projected, widths or [projected.shape[2] // 3] * 3, 2)
    heads = [_split_heads(x, count) for x in parts]
    result, key, value = _attended(heads, None if past is None else [past[0], past[1]], mask, bias, **options)
    return result, np.stack([key, value]) if key.shape[3] == value.shape[3] else None


@operator(
    "com.microsoft.Attention", widen=True, limits=Limits(_WITHOUT_ROTATION, {6: "past_sequence_length"})
)
def attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor = None,
    mask: Tensor = None,
    past: Tensor = None,
    attention_bias: Tensor = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: list[int] | None = None,
    mask_filter_value: float = _MASKED,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> tuple[Tensor, Tensor]:
    projected = x @ weights if bias is None else x @ weights + bias
    options = {"mask_filter_value": mask_filter_value, "scale": scale, "unidirectional": unidirectional}
    return _self_attention(projected, qkv_hidden_sizes, num_heads, mask, past, attention_bias, **options)


@operator("com.microsoft.QAttention", limits=Limits(_WITHOUT_ROTATION))
def quantized_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor = None,
    x_zero: Tensor = None,
    weight_zero: Tensor = None,
    past: Tensor = None,
    *,
    num_heads: int,
    mask_filter_value: float = _MASKED,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> tuple[Tensor, ...]:
    projected = matmul_integer_to_float(x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    options = {"mask_filter_value": mask_filter_value, "scale": scale, "unidirectional": unidirectional}
    results = _self_attention(arrays.widened(projected), None, num_heads, mask, past, None, **options)
    return tuple(cast(result, bias.dtype) for result in results)


def _given_heads(query: Tensor, key: Tensor, value: Tensor, count: int) -> list[Tensor]:
    """Five axes are `(batch, position, head, part, channel)`, with several parts in one operand."""
    heads: list[Tensor] = []
    for x in (x for x in (query, key, value) if x is not None):
        if x.ndim == 5:
            heads += np.unstack(x.transpose(3, 0, 2, 1, 4))
        else:
            heads.append(x if x.ndim == 4 else _split_heads(x, count))
    if len(heads) != 3:
        raise ModelError("its inputs do not make up a query, a key and a value")
    return heads


@operator(
    "com.microsoft.MultiHeadAttention",
    widen=True,
    limits=Limits(inputs={8: "past_sequence_length", 9: "cache_indirection"}, outputs={3: "qk"}),
)
def multi_head_attention(
    query: Tensor,
    key: Tensor = None,
    value: Tensor = None,
    bias: Tensor = None,
    mask: Tensor = None,
    attention_bias: Tensor = None,
    past_key: Tensor = None,
    past_value: Tensor = None,
    *,
    num_heads: int,
    mask_filter_value: float = _MASKED,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> tuple[Tensor, ...]:
    heads = _given_heads(query, key, value, num_heads)
    if bias is not None:
        parts = slicing.split(bias, [num_heads * x.shape[3] for x in heads], 0)
        # Keys and values that come as heads are from a cache, and have had their bias.
        for k in range(1 if key is not None and key.ndim == 4 else 3):
            heads[k] = heads[k] + parts[k].reshape((num_heads, 1, -1))
    past = None if past_key is None else [past_key, past_value]
    options: Any = {"mask_filter_value": mask_filter_value, "scale": scale, "unidirectional": unidirectional}
    return _attended(heads, past, mask, attention_bias, **options)


def _rotated(x: Tensor, places: Tensor, cosines: Tensor, sines: Tensor, is_interleaved: int) -> Tensor:
    """Turns as many pairs of channels as the tables have columns. `places` is `(batch, position)`."""
    holds((places >= 0).all(), "a position is negative")
    cos, sin = (np.take(indexable(table, places), places, 0)[:, None] for table in (cosines, sines))
    half = cosines.shape[1]
    if is_interleaved:
        a, b = x[..., : 2 * half : 2], x[..., 1 : 2 * half : 2]
        turned = [np.stack([a * cos - b * sin, b * cos + a * sin], -1).reshape((*x.shape[:3], 2 * half))]
    else:
        a, b = x[..., :half], x[..., half : 2 * half]
        turned = [a * cos - b * sin, b * cos + a * sin]
    return np.concatenate([*turned, x[..., 2 * half :]], -1)


@operator(
    "com.microsoft.RotaryEmbedding", widen=True, limits=Limits({"scale": [1.0], "is_packed_batching": [0]})
)
def rotary_embedding(
    x: Tensor,
    places: Tensor,
    cosines: Tensor,
    sines: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = x if x.ndim == 4 else _split_heads(x, num_heads or x.shape[2] // (2 * cosines.shape[1]))
    if places.ndim < 2:  # Only the first position.
        places = places.reshape((1, 1)) + positions(heads.shape[2])
    half = (rotary_embedding_dim or heads.shape[3]) // 2
    if half > cosines.shape[1]:
        raise ModelError(f"tables of shape {cosines.shape} cannot turn {2 * half} channels")
    result = _rotated(heads, places, cosines[:, :half], sines[:, :half], interleaved)
    return result if x.ndim == 4 else _joined_heads(result)


def _appended(past: Tensor, new: Tensor, starts: Tensor, room: int) -> Tensor:
    """A cache of `room` positions, in which each sequence has its past, then `new`, and then zeros."""
    offsets = positions(room) - starts[:, None]
    rows = indexable(new, offsets).transpose(0, 2, 1, 3)
    rows = rows[positions(new.shape[0])[:, None], np.clip(offsets, 0, on_device(new.shape[2] - 1))]
    offsets = offsets[:, None, :, None]
    cache = np.where(offsets < on_device(new.shape[2]), rows.transpose(0, 2, 1, 3), 0)
    if past is None:
        return cache
    return np.where(
        offsets < 0, slicing.pad(past, [(0, 0), (0, 0), (0, room - past.shape[2]), (0, 0)]), cache
    )


_GROUP_QUERY_LIMITS = Limits(
    {
        **{"causal": [1], "smooth_softmax": [-1, 0], "qk_output": [0], "sliding_window_cache": [0]},
        **{"k_quant_type": ["NONE"], "v_quant_type": ["NONE"], "kv_cache_bit_width": [0]},
        "qk_norm_epsilon": [float(np.float32(1e-6))],
    },
    {
        **{9: "position_ids", 11: "head_sink", 12: "k_scale", 13: "v_scale"},
        **{14: "q_norm_weight", 15: "k_norm_weight", 16: "query_seqlens"},
    },
    {3: "output_qk"},
)


@operator("com.microsoft.GroupQueryAttention", widen=True, sizes=["total"], limits=_GROUP_QUERY_LIMITS)
def group_query_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past_key: Tensor,
    past_value: Tensor,
    last_places: Tensor,
    total: Any,
    cosines: Tensor = None,
    sines: Tensor = None,
    attention_bias: Tensor = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    do_rotary: int = 0,
    local_window_size: int = -1,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    softcap: float = 0.0,
) -> tuple[Tensor, ...]:
    """`last_places` has the position of each sequence's last token, and `total` the longest one's length."""
    counts = [num_heads, kv_num_heads, kv_num_heads]
    if key is None:
        query, key, value = slicing.split(_split_heads(query, sum(counts)), counts, 1)
    else:
        query, key, value = map(_split_heads, (query, key, value), counts)
    (batch, _, length, width), total = query.shape, as_length(single(total))
    ends = cast(last_places.reshape((batch,)), np.int64) + 1
    holds(((ends >= 0) & (ends <= on_device(total))).all(), "seqlens_k lies outside total_sequence_length")
    # Only a first prompt may be padded, and it starts at 0.
    starts = np.maximum(ends - on_device(length), 0)
    cached = 0 if past_key is None else past_key.shape[2]
    holds((starts <= on_device(cached)).all(), "seqlens_k counts more past tokens than the cache has")
    places = starts[:, None] + positions(length)
    if do_rotary:
        query, key = (_rotated(x, places, cosines, sines, rotary_interleaved) for x in (query, key))
    room = arrays.checked_shape([batch, kv_num_heads, greatest(total, cached), width], key.dtype)[2]
    key, value = _appended(past_key, key, starts, room), _appended(past_value, value, starts, room)
    groups = (batch, kv_num_heads, num_heads // kv_num_heads)
    scores = _scores(query.reshape((*groups, length, width)), key[:, :, None], scale)
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    if attention_bias is not None:
        bias = slicing.pad(attention_bias, [(0, 0), (0, 0), (0, 0), (0, room - attention_bias.shape[3])])
        scores = scores + arrays.filled((batch, num_heads, length, room), bias).reshape(scores.shape)
    ages = places[:, None, None, :, None] - positions(room)
    is_visible = (ages >= 0) & (ages < local_window_size) if local_window_size > 0 else ages >= 0
    mixed = nn.softmax(np.where(is_visible, scores, -np.inf), -1) @ value[:, :, None]
    return _joined_heads(mixed.reshape((batch, num_heads, length, value.shape[3]))), key, value
