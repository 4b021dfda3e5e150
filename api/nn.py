"""Neural-network functions, with the names and meanings of `torch.nn.functional`.

Inside a compiled function they are traced. On NumPy arrays they run in NumPy, which is the reference.
"""

from fusecl.tracer.nn.activations import erf, gelu, leaky_relu, log_softmax, relu, sigmoid, silu, softmax
from fusecl.tracer.nn.convolution import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
)
from fusecl.tracer.nn.dense import linear, scaled_dot_product_attention
from fusecl.tracer.nn.normalization import batch_norm, layer_norm
from fusecl.tracer.nn.pooling import (
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    global_avg_pool,
    global_max_pool,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)
from fusecl.tracer.nn.quantization import dequantize, quantize
from fusecl.tracer.nn.resampling import channel_shuffle, interpolate

__all__ = [
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "channel_shuffle",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "dequantize",
    "erf",
    "gelu",
    "global_avg_pool",
    "global_max_pool",
    "interpolate",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "quantize",
    "relu",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
]
