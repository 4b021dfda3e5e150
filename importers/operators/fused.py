"""The activations, normalisations and products that ONNX Runtime's optimisers fuse from several nodes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusecl import nn
from fusecl.importers.arrays import Tensor, cast, choice, filled, standardized, widened
from fusecl.importers.declaration import Limits
from fusecl.importers.extents import positions
from fusecl.importers.operators import convolution, elementwise, products
from fusecl.importers.operators.indexing import gather
from fusecl.importers.operators.normalization import stashed
from fusecl.importers.operators.quantization import dynamic_quantize_linear, matmul_integer
from fusecl.importers.operators.registry import operator

_WITHOUT_STATISTICS = Limits(outputs={1: "mean", 2: "inv_std_var"})
_ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "": lambda x: x,
    "Clip": elementwise.clip,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: elementwise.hard_sigmoid(x, alpha=alpha, beta=beta),
    "LeakyRelu": lambda x, alpha=0.01: nn.leaky_relu(x, alpha),
    "Relu": nn.relu,
    "Sigmoid": nn.sigmoid,
    "Tanh": np.tanh,
}
_WITH_ACTIVATION = Limits({"activation": tuple(_ACTIVATIONS)})


def _plus(x: Tensor, bias: Tensor) -> Tensor:
    return x if bias is None else x + bias


@operator("com.microsoft.Gelu", "com.microsoft.BiasGelu", widen=True)
def bias_gelu(x: Tensor, bias: Tensor = None) -> Tensor:
    return nn.gelu(_plus(x, bias))


@operator("com.microsoft.FastGelu", widen=True)
def fast_gelu(x: Tensor, bias: Tensor = None) -> Tensor:
    return nn.gelu(_plus(x, bias), "tanh")


@operator("com.microsoft.QuickGelu", widen=True)
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return x * nn.sigmoid(alpha * x)


def _inverse_root_mean_square(x: Tensor, axes: tuple[int, ...], epsilon: float) -> Tensor:
    return 1 / np.sqrt((x * x).mean(axis=axes, keepdims=True) + epsilon)


@operator("SimplifiedLayerNormalization", widen=True, limits=Limits(outputs={1: "inv_std_var"}))
def simplified_layer_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    axes, wide = tuple(range(normalize_axis_index(axis, x.ndim), x.ndim)), stashed(x, stash_type)
    return cast(wide * _inverse_root_mean_square(wide, axes, epsilon) * scale, scale.dtype)


@operator("com.microsoft.SkipLayerNormalization", widen=True, limits=_WITHOUT_STATISTICS)
def skip_layer_normalization(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor = None,
    bias: Tensor = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor, Tensor]:
    total = _plus(x + skip, bias)
    return _plus(standardized(total, (-1,), epsilon)[0] * scale, shift), total


@operator("com.microsoft.SkipSimplifiedLayerNormalization", widen=True, limits=_WITHOUT_STATISTICS)
def skip_simplified_layer_normalization(
    x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor = None, *, epsilon: float = 1e-12
) -> tuple[Tensor, Tensor]:
    total = _plus(x + skip, bias)
    return total * _inverse_root_mean_square(total, (-1,), epsilon) * scale, total


@operator("com.microsoft.EmbedLayerNormalization", limits=Limits({"mask_index_type": [0, 1]}))
def embed_layer_normalization(
    tokens: Tensor,
    segments: Tensor,
    token_table: Tensor,
    place_table: Tensor,
    segment_table: Tensor,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor = None,
    places: Tensor = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    places = positions(tokens.shape[1]) if places is None else places
    total = widened(gather(token_table, tokens)) + gather(place_table, places)
    total = total if segments is None else total + gather(segment_table, segments)
    result = standardized(total, (-1,), epsilon)[0] * scale + shift
    lengths = filled(tokens.shape[:1], np.int32(0)) if mask is None else (mask == 1).sum(1, dtype=np.int32)
    return cast(result, scale.dtype), lengths, cast(total, scale.dtype)


@operator("com.microsoft.FusedMatMul", widen=True)
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(x: Tensor, has_rows_first: int, is_transposed: int) -> Tensor:
        x = np.moveaxis(x, 0, -2) if has_rows_first else x
        return x.mT if is_transposed and x.ndim > 1 else x

    product = np.matmul(arranged(a, transBatchA, transA), arranged(b, transBatchB, transB))
    return products.scaled_sum(product, None, alpha, 0)


@operator("com.microsoft.FusedGemm", widen=True, limits=_WITH_ACTIVATION)
def fused_gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    given = {"alpha": activation_alpha, "beta": activation_beta}
    result = products.gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    function = choice("activation", activation, _ACTIVATIONS)
    return function(result, **{name: x for name, x in given.items() if x is not None})


@operator("com.microsoft.FusedConv", limits=_WITH_ACTIVATION)
def fused_conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor = None,
    addend: Tensor = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **options: Any,
) -> Tensor:
    function = choice("activation", activation, _ACTIVATIONS)
    return function(_plus(convolution.conv(x, w, bias, **options), addend), *activation_params)


@operator("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor = None,
    b_zero: Tensor = None,
    bias: Tensor = None,
) -> Tensor:
    sums = cast(matmul_integer(a, b, a_zero, b_zero), np.float32)
    return cast(_plus(sums * (widened(a_scale) * widened(b_scale)), bias), a_scale.dtype)


@operator("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor = None, bias: Tensor = None
) -> Tensor:
    steps, a_scale, a_zero = dynamic_quantize_linear(a)
    return matmul_integer_to_float(steps, b, a_scale, b_scale, a_zero, b_zero, bias)
