"""Matrix products and attention."""

import numpy as np

from fusecl import nn
from fusecl.importers.arrays import Tensor, cast, is_known
from fusecl.importers.openvino.layers.registry import layer
from fusecl.importers.operators import products

layer("Einsum", widen=True)(products.einsum)


@layer("MatMul", widen=True)
def matmul(a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """Sums of 8-bit integers saturate."""
    a, b = a.mT if transpose_a and a.ndim > 1 else a, b.mT if transpose_b and b.ndim > 1 else b
    if a.dtype.itemsize > 1:
        return products.matmul(a, b)
    limits = np.iinfo(a.dtype)
    return np.clip(products.matmul(cast(a, np.int32), cast(b, np.int32)), limits.min, limits.max)


@layer("ScaledDotProductAttention", lacking={5: "sink"})
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor = None,
    scale: Tensor = None,
    *,
    causal: bool = False,
) -> Tensor:
    # A scalar only holds the place of a mask, for the scale that follows.
    mask = None if causal or mask is None or not mask.ndim else mask
    if scale is not None and not is_known(scale):
        query, scale = query * scale.reshape(()), np.float32(1)
    factor = None if scale is None else scale.item()
    return nn.scaled_dot_product_attention(query, key, value, mask, is_causal=causal, scale=factor)
