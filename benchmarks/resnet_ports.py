"""The ResNet of examples/ for the peers. They get batch norm already folded into the filters."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from resnet import EPSILON, Weights, residual_blocks

from benchmarks.case import Options, Shape


def _folded(weights: Weights) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each convolution's name, filters and bias."""
    for norm in (name.removesuffix(".running_var") for name in weights if name.endswith(".running_var")):
        conv = norm.replace("bn", "conv").replace("downsample.1", "downsample.0")
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + EPSILON)
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        yield conv, weights[f"{conv}.weight"] * gain[:, None, None, None], bias


def contraction_flops(weights: Weights, shape: Shape) -> int:
    total = weights["fc.weight"].size

    def layer(sides, conv, _norm, stride=1, shortcut=None, relu=True):
        nonlocal total
        sides = -(-sides // stride)
        total += weights[f"{conv}.weight"].size * int(sides.prod())
        return sides

    residual_blocks(weights, layer, -(-layer(np.array(shape[2:]), "conv1", "bn1", 2) // 2))
    return 2 * shape[0] * total


def for_torch(weights: Weights, options: Options) -> Callable[..., Any]:
    import torch
    from torch.nn import functional

    # cuDNN's tensor-core kernels are channels-last, and its float32 ones are not.
    tensor_cores = options.precision == "tf32" or options.dtype == np.float16
    order = torch.channels_last if tensor_cores else torch.contiguous_format

    def placed(array: np.ndarray) -> Any:
        return torch.from_numpy(array).to("cuda" if options.on_gpu else "cpu")

    layers = {conv: (placed(w).contiguous(memory_format=order), placed(b)) for conv, w, b in _folded(weights)}
    fc = placed(weights["fc.weight"]), placed(weights["fc.bias"])

    def layer(x, conv, _norm, stride=1, shortcut=None, relu=True):
        w, b = layers[conv]
        y = functional.conv2d(x, w, b, stride, w.shape[-1] // 2)
        y = y if shortcut is None else y.add_(shortcut)
        return y.relu_() if relu else y

    def model(images):
        x = functional.max_pool2d(layer(images.contiguous(memory_format=order), "conv1", "bn1", 2), 3, 2, 1)
        return functional.linear(residual_blocks(weights, layer, x).mean((2, 3)), *fc)

    return model


def for_jax(weights: Weights) -> Callable[..., Any]:
    import jax
    from jax import lax

    layers = {conv: (w, b[:, None, None]) for conv, w, b in _folded(weights)}

    def layer(x, conv, _norm, stride=1, shortcut=None, relu=True):
        w, b = layers[conv]
        y = lax.conv_general_dilated(x, w, (stride, stride), [(w.shape[-1] // 2,) * 2] * 2) + b
        y = y if shortcut is None else y + shortcut
        return jax.nn.relu(y) if relu else y

    def model(images):
        x, padding = layer(images, "conv1", "bn1", 2), ((0, 0), (0, 0), (1, 1), (1, 1))
        x = lax.reduce_window(x, -np.inf, lax.max, (1, 1, 3, 3), (1, 1, 2, 2), padding)
        return residual_blocks(weights, layer, x).mean((2, 3)) @ weights["fc.weight"].T + weights["fc.bias"]

    return model


def for_onnx(weights: Weights, shape: Shape) -> bytes:
    from onnx import helper, numpy_helper

    nodes: list[Any] = []
    constants = {name: weights[name] for name in ("fc.weight", "fc.bias")}
    for conv, w, b in _folded(weights):
        constants |= {f"{conv}.weight": w, f"{conv}.bias": b}

    def node(op: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op, inputs, [f"value{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def layer(x, conv, _norm, stride=1, shortcut=None, relu=True):
        pads = [weights[f"{conv}.weight"].shape[-1] // 2] * 4
        y = node("Conv", x, f"{conv}.weight", f"{conv}.bias", strides=[stride] * 2, pads=pads)
        y = y if shortcut is None else node("Add", y, shortcut)
        return node("Relu", y) if relu else y

    x = node("MaxPool", layer("images", "conv1", "bn1", 2), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    features = node("Flatten", node("GlobalAveragePool", residual_blocks(weights, layer, x)))
    logits = node("Gemm", features, "fc.weight", "fc.bias", transB=1)
    dtype = helper.np_dtype_to_tensor_dtype(weights["fc.bias"].dtype)
    graph = helper.make_graph(
        nodes,
        "resnet",
        [helper.make_tensor_value_info("images", dtype, shape)],
        [helper.make_tensor_value_info(logits, dtype, (shape[0], len(weights["fc.bias"])))],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model_gen_version(
        graph, opset_imports=[helper.make_opsetid("", 17)]
    ).SerializeToString()
