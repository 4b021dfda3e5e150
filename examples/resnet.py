"""ResNet as a NumPy function over a dict of weights, under the names that timm and torchvision use."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fusecl import nn

Weights = dict[str, np.ndarray]

EPSILON = 1e-5


def resnet(weights: Weights, images: np.ndarray) -> np.ndarray:
    """Logits of `(batch, 1000)` for images of `(batch, 3, height, width)`. The weights decide the depth."""
    layer = partial(conv_layer, weights)
    x = nn.max_pool2d(layer(images, "conv1", "bn1", stride=2), 3, stride=2, padding=1)
    return head(weights, residual_blocks(weights, layer, x))


def conv_layer(weights: Weights, x, conv: str, norm: str, stride=1, shortcut=None, relu=True):
    w = weights[f"{conv}.weight"]
    mean, variance, scale, shift = (
        weights[f"{norm}.{part}"][:, None, None] for part in ("running_mean", "running_var", "weight", "bias")
    )
    y = nn.conv2d(x, w, stride=stride, padding=w.shape[-1] // 2)
    y = (y - mean) / np.sqrt(variance + EPSILON) * scale + shift
    if shortcut is not None:
        y = y + shortcut
    return np.maximum(y, 0) if relu else y


def residual_blocks(weights: Weights, layer: Callable, x):
    for block in sorted(name.removesuffix(".bn1.bias") for name in weights if name.endswith(".bn1.bias")):
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        shortcut = x
        if f"{block}.downsample.0.weight" in weights:
            shortcut = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", stride, relu=False)
        strides = (1, stride, 1) if f"{block}.conv3.weight" in weights else (stride, 1)
        for k, step in enumerate(strides, 1):
            x = layer(x, f"{block}.conv{k}", f"{block}.bn{k}", step, shortcut if k == len(strides) else None)
    return x


def head(weights: Weights, features: np.ndarray) -> np.ndarray:
    return features.mean(axis=(2, 3)) @ weights["fc.weight"].T + weights["fc.bias"]


def pretrained_weights(depth: int = 18) -> Weights:
    """ImageNet weights from Hugging Face, downloaded once."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    return load_file(hf_hub_download(f"timm/resnet{depth}.a1_in1k", "model.safetensors"))


def random_weights(depth: int = 18, width: int = 64) -> Weights:
    """Seeded weights of ResNet-18 or -50 that keep activations near 1. They need no download."""
    rng, weights = np.random.default_rng(0), {}

    def add_layer(conv: str, norm: str, inward: int, outward: int, size: int, gain: float = 1) -> None:
        filters = rng.standard_normal((outward, inward, size, size), np.float32)
        weights[f"{conv}.weight"] = filters * (2 / filters[0].size) ** 0.5
        for part, usual in (("running_mean", 0), ("running_var", 1), ("weight", gain), ("bias", 0)):
            weights[f"{norm}.{part}"] = rng.uniform(usual - 0.1, usual + 0.1, outward).astype(np.float32)

    counts, sizes, expansion = {18: ((2, 2, 2, 2), (3, 3), 1), 50: ((3, 4, 6, 3), (1, 3, 1), 4)}[depth]
    add_layer("conv1", "bn1", 3, width, 7)
    channels = width
    for stage, count in enumerate(counts):
        inner, outer = width << stage, width * expansion << stage
        if channels != outer:
            name = f"layer{stage + 1}.0.downsample"
            add_layer(f"{name}.0", f"{name}.1", channels, outer, 1, gain=0.7)
        for block in (f"layer{stage + 1}.{number}" for number in range(count)):
            for k, size in enumerate(sizes, 1):
                outward, gain = (outer, 0.25) if k == len(sizes) else (inner, 1)
                add_layer(f"{block}.conv{k}", f"{block}.bn{k}", channels, outward, size, gain)
                channels = outward
    weights["fc.weight"] = rng.standard_normal((1000, channels), np.float32) / channels**0.5
    weights["fc.bias"] = rng.standard_normal(1000, np.float32) / 10
    return weights
