"""ResNet-18 quantised to 8 bits after training, beside the float32 model.

Weights are int8 with a scale for each output channel. Activations have one scale a tensor, and are uint8
after a relu and int8 elsewhere. Each layer is one kernel: int32 sums and bias, rescaling, shortcut, relu
and rounding back to 8 bits.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from resnet import EPSILON, Weights, conv_layer, head, pretrained_weights, residual_blocks, resnet

import fusecl
from fusecl import nn

CALIBRATION_PHOTOS = ("astronaut", "rocket", "camera", "immunohistochemistry", "grass", "coins")
TEST_PHOTOS = ("cat", "coffee")


class Quantized(NamedTuple):
    values: np.ndarray
    scale: float


def calibrate(weights: Weights, images: np.ndarray) -> dict[str, float]:
    """The largest magnitude of the input and of each layer's result, from the float model on NumPy."""
    peaks = {"input": float(np.abs(images).max())}

    def observed(x, conv, *args, **kwargs):
        y = conv_layer(weights, x, conv, *args, **kwargs)
        peaks[conv] = float(np.abs(y).max())
        return y

    residual_blocks(weights, observed, nn.max_pool2d(observed(images, "conv1", "bn1", 2), 3, 2, 1))
    return peaks


def to_bytes(x: np.ndarray, peak: float, dtype: type[np.integer]) -> Quantized:
    scale = peak / np.iinfo(dtype).max
    return Quantized(nn.quantize(x, scale, dtype=dtype), scale)


def quantize_layer(weights: Weights, conv: str, norm: str, input_scale: float):
    """int8 filters and an int32 bias with the batch norm folded in, and the scale of each channel's sums."""
    gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + EPSILON)
    filters = weights[f"{conv}.weight"] * gain[:, None, None, None]
    bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
    # A dead channel's filter is nearly zero, and its scale must still let the bias fit in 32 bits.
    scales = np.maximum(np.abs(filters).max(axis=(1, 2, 3)) / 127, np.abs(bias) / input_scale / 2**24 + 1e-20)
    sum_scales = scales * input_scale
    return nn.quantize(filters, scales, axis=0), np.rint(bias / sum_scales).astype(np.int32), sum_scales


def quantize_resnet(weights: Weights, calibration_images: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function from float images to float logits, whose convolutions are all in 8 bits."""
    peaks = calibrate(weights, calibration_images)

    def layer(x: Quantized, conv: str, norm: str, stride=1, shortcut=None, relu=True) -> Quantized:
        filters, bias, scales = quantize_layer(weights, conv, norm, x.scale)
        y = nn.dequantize(nn.conv2d(x.values, filters, bias, stride, filters.shape[-1] // 2), scales)
        if shortcut is not None:
            y = y + nn.dequantize(*shortcut)
        # Saturating to uint8 is the relu.
        return to_bytes(y, peaks[conv], np.uint8 if relu else np.int8)

    def resnet_int8(images: np.ndarray) -> np.ndarray:
        values, scale = layer(to_bytes(images, peaks["input"], np.int8), "conv1", "bn1", stride=2)
        x = Quantized(nn.max_pool2d(values, 3, stride=2, padding=1), scale)
        return head(weights, nn.dequantize(*residual_blocks(weights, layer, x)))

    return resnet_int8


def main() -> None:
    import imagenet
    from classify import milliseconds

    def load(name: str) -> np.ndarray:
        return imagenet.preprocess(imagenet.sample_photo(name))

    weights, names = pretrained_weights(), imagenet.class_names()
    quantized = quantize_resnet(weights, np.concatenate([load(name) for name in CALIBRATION_PHOTOS]))
    print(f"ResNet-18 on {fusecl.default_device()}")
    for label, function in (("float32", partial(resnet, weights)), ("int8", quantized)):
        model = fusecl.compile(function)
        best = {photo: model(load(photo)).argmax() for photo in TEST_PHOTOS}
        seen = ", ".join(f"{photo}: {names[index]} ({index})" for photo, index in best.items())
        print(f"{label:>8} {milliseconds(model, load('coffee')):7.1f} ms   {seen}")


if __name__ == "__main__":
    main()
