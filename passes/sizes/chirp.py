"""A Fourier transform whose length the data decide, as Bluestein's convolution of a fixed length."""

import math

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import DType, Node
from fusecl.ir.primitives.fourier import Domain, with_length
from fusecl.passes.algorithms.fft_factors import next_smooth


def _chirp(k: Node, n: Node, sign: int, dtype: DType) -> Node:
    """`exp(sign * 1j * pi * k**2 / n)`. Whole turns are taken out in integers, which lose no digits."""
    real, n = np.finfo(dtype).dtype, build.make("maximum", n, build.size(1))
    shifted = build.make("add", build.make("multiply", k, k), n)
    steps = build.make("subtract", build.make("remainder", shifted, build.make("add", n, n)), n)
    half_turns = build.make("divide", build.cast(steps, real), build.cast(n, real))
    angle = build.make("multiply", half_turns, build.constant(sign * math.pi, real))
    return build.make("complex", build.make("cos", angle), build.make("sin", angle))


def chirp_transform(x: Node, axis: int, n: Node, bound: int, sign: int) -> Node:
    """Of length `n`, which is at most `bound`. `x` is complex, and has zeros from `n` on."""
    period = next_smooth(2 * bound - 1)

    def places(count: int) -> Node:
        return build.iota(with_length(x.shape, axis, count), axis)

    def chirped(z: Node) -> Node:
        return build.make("multiply", z, _chirp(places(z.shape[axis]), n, sign, x.dtype))

    def transformed(z: Node, sign: int, scale: float = 1) -> Node:
        return build.make("fft", z, axis=axis, length=period, sign=sign, domain=Domain.COMPLEX, scale=scale)

    lags = build.make("minimum", places(period), build.make("subtract", build.size(period), places(period)))
    # Longer lags reach only the padding, but would add to the rounding error of the rest.
    taps = build.make(
        "select", build.make("less", lags, n), _chirp(lags, n, -sign, x.dtype), build.constant(0, x.dtype)
    )
    spectrum = build.make("multiply", transformed(chirped(x), -1), transformed(taps, -1, 1 / period))
    return chirped(build.slice_axis(transformed(spectrum, 1), axis, 0, bound))
