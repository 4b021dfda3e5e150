"""One step of gradient descent on a classifier. It returns new parameters, so that every call is the same.

NumPy has no gradients, so the reference is the step in float64 on the device. JAX is checked against it too.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import fusecl
from benchmarks.case import Case, Input, Options, Shape
from benchmarks.table import compare
from fusecl import nn

CLASSES = 10
RATE = 0.01


def mlp(parameters, x, ops):
    for w, b in zip(parameters[:-2:2], parameters[1::2], strict=False):
        x = ops.relu(x @ w + b)
    return x @ parameters[-2] + parameters[-1]


def conv_net(parameters, x, ops):
    for w, b in zip(parameters[:-2:2], parameters[1::2], strict=False):
        x = nn.max_pool2d(ops.relu(nn.conv2d(x, w, b, padding=1)), 2)
    return x.reshape(len(x), -1) @ parameters[-2] + parameters[-1]


def jax_conv_net(parameters, x, ops):
    from jax import lax

    # Channels last is the layout that XLA convolves in on a CPU.
    x, window = x.transpose(0, 2, 3, 1), (1, 2, 2, 1)
    for w, b in zip(parameters[:-2:2], parameters[1::2], strict=False):
        x = lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "OIHW", "NHWC"))
        x = lax.reduce_window(ops.relu(x + b), -np.inf, lax.max, window, window, "VALID")
    return x.transpose(0, 3, 1, 2).reshape(len(x), -1) @ parameters[-2] + parameters[-1]


def step(library, model, x, labels, *parameters):
    """`library` is fusecl or jax."""

    def loss(parameters, x, labels):
        scores = library.nn.log_softmax(model(parameters, x, library.nn))
        return -(scores * (labels[:, None] == np.arange(CLASSES))).sum(axis=1).mean()

    gradients = library.grad(loss)(parameters, x, labels)
    return [value - RATE * gradient for value, gradient in zip(parameters, gradients, strict=True)]


def _for_jax(model: Callable[..., Any]) -> Callable[..., Any]:
    import jax

    return partial(step, jax, model)


def _case(
    name: str, models: tuple[Any, Any], x: Shape, layers: list[tuple[Shape, int]], options: Options
) -> Case:
    """Each layer is the shape of its weights, and how many times one example uses them."""
    whole = partial(Input, shared=True)
    inputs = [whole(x, options.dtype), whole(x[:1], np.int32, 0, CLASSES)]
    for shape, _ in layers:
        units = shape[1] if len(shape) == 2 else shape[0]
        bound = math.sqrt(3 * units / math.prod(shape))
        inputs += [whole(dims, options.dtype, -bound, bound) for dims in (shape, (units,))]
    products = [2 * x[0] * math.prod(shape) * uses for shape, uses in layers]
    # Each product comes with two gradients, but nothing needs that of the first layer's input.
    flops, ports = 3 * sum(products) - products[0], {"jax": partial(_for_jax, models[1])}
    return Case(name, partial(step, fusecl, models[0]), tuple(inputs), ("jax",), flops, ports)


def cases(options: Options) -> Iterator[Case]:
    batch, *widths = options.shape((256, 784, 1024, 1024), (1024, 784, 4096, 4096))
    layers: list[tuple[Shape, int]] = [(shape, 1) for shape in itertools.pairwise((*widths, CLASSES))]
    yield _case("MLP step", (mlp, mlp), (batch, widths[0]), layers, options)

    side, (batch, *channels) = 8 if options.tiny else 32, options.shape((64, 32, 64), (256, 64, 128))
    layers = [((channels[0], 3, 3, 3), side**2), ((channels[1], channels[0], 3, 3), side**2 // 4)]
    layers.append(((channels[1] * side**2 // 16, CLASSES), 1))
    yield _case("conv net step", (conv_net, jax_conv_net), (batch, 3, side, side), layers, options)


def run(options: Options) -> list[bool]:
    return compare(cases(options), options)
