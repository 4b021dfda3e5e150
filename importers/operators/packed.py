"""ONNX Runtime's operators on weights of 2, 4 or 8 bits, with a scale and a zero point for each block."""

import functools

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusecl.importers.arrays import Tensor, cast, checked_shape, indexable, widened
from fusecl.importers.declaration import Limits
from fusecl.importers.errors import ModelError
from fusecl.importers.narrow import Packed, carried, converted, unpacked
from fusecl.importers.operators.registry import operator

_BITS = (2, 4, 8)


@operator(
    "com.microsoft.MatMulNBits",
    widen=True,
    # `accuracy_level` allows fewer bits than float32 has, and does not ask for them.
    limits=Limits({"bits": _BITS, "accuracy_level": range(5), "weight_prepacked": [0]}, {4: "g_idx"}),
)
def matmul_n_bits(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zero_points: Tensor = None,
    bias: Tensor = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
) -> Tensor:
    blocks = -(-K // block_size)
    if a.shape[-1] != K or b.size * 8 != N * blocks * block_size * bits:
        raise ModelError(f"operands of shapes {a.shape} and {b.shape} do not fit {K=}, {N=} and {bits=}")
    checked_shape([blocks, block_size, N], np.float32)

    def by_columns(x: Tensor) -> Tensor:
        """Kernels walk along the result's columns, so those are made contiguous."""
        return x.reshape((N, -1)).T.copy()

    if zero_points is None:
        zero: Tensor = 2 ** (bits - 1)
    elif zero_points.dtype == np.uint8:
        zero = unpacked(by_columns(zero_points), bits, 0)[:blocks, None]
    else:
        zero = by_columns(zero_points)[:, None]
    steps = cast(unpacked(by_columns(b), bits, 0), np.float32).reshape((blocks, block_size, N)) - zero
    weights = (steps * by_columns(scales)[:, None]).reshape((-1, N))[:K]
    return a @ weights if bias is None else a @ weights + bias


def _taken(x: Tensor, axis: int, at: Tensor) -> Tensor:
    """An axis of extent 1 serves every index."""
    return np.take(indexable(x, at), np.minimum(at, x.shape[axis] - 1), axis)


def _taken_values(x: Tensor, bits: int, axis: int, at: Tensor) -> Tensor:
    """Bytes hold fields of so many `bits`. Where whole bytes can be taken, only those are unpacked."""
    if isinstance(x, Packed) and (rows := x.rows()) is not None:
        x, decoded = rows, x.decoded
    elif x.dtype == np.uint8:
        decoded = functools.partial(unpacked, bits=bits)
    else:
        return _taken(carried(x), axis, at)
    return decoded(_taken(x, axis, at)) if axis < x.ndim - 1 else _taken(decoded(x), axis, at)


@operator(
    "com.microsoft.GatherBlockQuantized",
    narrow=["table", "scales", "zero_points"],
    limits=Limits({"bits": _BITS}),
)
def gather_block_quantized(
    table: Tensor,
    indices: Tensor,
    scales: Tensor,
    zero_points: Tensor = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """An index that is out of range gives zeros."""
    is_bytes, rank = table.dtype == np.uint8, len(table.shape)
    shape = (*table.shape[:-1], table.shape[-1] * 8 // bits) if is_bytes else table.shape
    axis, blocked = (normalize_axis_index(k, rank) for k in (gather_axis, quantize_axis))
    n, block_size = shape[axis], block_size or shape[blocked]
    rows = np.clip(np.where(indices < 0, indices + n, indices), 0, n - 1)

    def spread(x: Tensor) -> Tensor:
        if axis == blocked:
            return _taken_values(x, bits, axis, rows // block_size)
        blocks = np.arange(shape[blocked]) // block_size
        return _taken(_taken_values(x, bits, axis, rows), blocked - rank * (blocked > axis), blocks)

    zero = (2 ** (bits - 1) if is_bytes else 0) if zero_points is None else spread(zero_points)
    values = (cast(_taken_values(table, bits, axis, rows), np.float32) - zero) * widened(spread(scales))
    is_inside = ((indices >= -n) & (indices < n)).reshape((*indices.shape, *[1] * (rank - 1 - axis)))
    return converted(np.where(is_inside, values, 0), scales.dtype)
