"""8-bit max pools on `b_fs_yx_fsv4`, and the quantised ResNet-18 beside the float32 one."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from classify_int8 import quantize_resnet
from resnet import resnet

from benchmarks.case import Case, Input, Options
from benchmarks.models import images, resnet_weights
from benchmarks.table import compare
from fusecl import nn


def max_pool_by_doubling(x: np.ndarray, size: int, stride: int) -> np.ndarray:
    """NumPy's fastest form: one axis at a time, each pass doubling the span, the last one striding."""
    for axis in (2, 3):
        x, span = x.swapaxes(0, axis), 1
        while span < size:
            shift = min(span, size - span)
            span += shift
            step = stride if span == size else 1
            x = np.maximum(x[:-shift:step], x[shift::step])
        x = x.swapaxes(0, axis)
    return x


def pool_case(shape: tuple[int, ...], size: int, stride: int) -> Case:
    return Case(
        f"max pool {size}×{size}, stride {stride}",
        lambda x: nn.max_pool2d(x, size, stride),
        (Input(shape, np.int8, -128, 128, layout="b_fs_yx_fsv4"),),
        ("numpy",),
        ports={"numpy": lambda: partial(max_pool_by_doubling, size=size, stride=stride)},
    )


def cases(options: Options) -> Iterator[Case]:
    yield pool_case(options.shape((16, 64, 112, 112)), 7, 1)
    yield pool_case(options.shape((4, 2048, 7, 7)), 3, 2)
    weights, x = resnet_weights(18, options), images(1, options)
    yield Case("ResNet-18, float32", partial(resnet, weights), (x,), ())
    quantized = quantize_resnet(weights, x.part(1, ()))
    yield Case("ResNet-18, int8", quantized, (x,), (), check_in_float64=False)


def run(options: Options) -> list[bool]:
    return compare(cases(options), options)
