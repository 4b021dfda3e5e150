"""The operators that ONNX Runtime's quantiser writes between `QLinearConv` and `QLinearMatMul`.

The onnx package has no schemas for them, so each one sets the dtype of its result itself.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl import nn
from fusecl.importers.arrays import Tensor, cast
from fusecl.importers.operators import elementwise, pooling
from fusecl.importers.operators.quantization import dequantize_linear, matmul_integer, quantize_linear
from fusecl.importers.operators.registry import operator
from fusecl.importers.operators.shapes import flatten


def _register_unary(name: str, function: Callable[..., Tensor]) -> None:
    @operator(f"com.microsoft.QLinear{name}")
    def quantized(
        x: Tensor, x_scale: Tensor, x_zero: Tensor, scale: Tensor, zero_point: Tensor = None, **options: Any
    ) -> Tensor:
        result = function(dequantize_linear(x, x_scale, x_zero), **options)
        return quantize_linear(result, scale, zero_point, output_dtype=x.dtype)


def _register_binary(name: str, function: np.ufunc) -> None:
    @operator(f"com.microsoft.QLinear{name}")
    def quantized(*operands: Tensor) -> Tensor:
        result = function(dequantize_linear(*operands[:3]), dequantize_linear(*operands[3:6]))
        return quantize_linear(result, *operands[6:], output_dtype=operands[0].dtype)


def _in_either_layout(pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def pooled(x: Tensor, *, channels_last: int = 0, **options: Any) -> Tensor:
        axis = -1 if channels_last else 1
        return np.moveaxis(pool(np.moveaxis(x, axis, 1), **options), 1, axis)

    return pooled


def _softmax(x: Tensor, *, opset: int, axis: int = -1) -> Tensor:
    return nn.softmax(x, axis) if opset >= 13 else nn.softmax(flatten(x, axis=axis)).reshape(x.shape)


_register_unary("AveragePool", _in_either_layout(pooling.average_pool))
_register_unary("GlobalAveragePool", _in_either_layout(pooling.global_average_pool))
_register_unary("LeakyRelu", elementwise.leaky_relu)
_register_unary("Sigmoid", nn.sigmoid)
_register_unary("Softmax", _softmax)
_register_binary("Add", np.add)
_register_binary("Mul", np.multiply)


@operator("com.microsoft.QLinearConcat")
def qlinear_concat(scale: Tensor, zero_point: Tensor, *triples: Tensor, axis: int) -> Tensor:
    parts = [dequantize_linear(*triples[k : k + 3]) for k in range(0, len(triples), 3)]
    return quantize_linear(np.concatenate(parts, axis), scale, zero_point)


@operator("com.microsoft.QGemm")
def qgemm(*operands: Tensor, alpha: float = 1.0, transA: int = 0, transB: int = 0) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, *optional = operands
    bias, scale, zero_point = optional + [None] * (3 - len(optional))
    sums = matmul_integer(a.mT if transA else a, b.mT if transB else b, a_zero, b_zero)
    result = cast(sums if bias is None else sums + bias, np.float32) * (alpha * a_scale * b_scale)
    return result if scale is None else quantize_linear(result, scale, zero_point)
