"""Programs whose time is matrix products."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.case import Case, Input, Options, array_peers
from benchmarks.fusion import softmax
from benchmarks.table import compare


def matmul(a, b, xp=np):
    return a @ b


def dense_layer(x, w, b, xp=np):
    return (x @ w + b).clip(0, None)


def attention(q, k, v, xp=np):
    return softmax(q @ k.mT * q.shape[-1] ** -0.5, xp) @ v


def cases(options: Options) -> Iterator[Case]:
    case, floats = partial(Case, peers=array_peers(options)), partial(Input, dtype=options.dtype)
    n = 64 if options.tiny else 4096 if options.on_gpu else 1024
    rows, depth, columns = (n - 24, n - 1, n + 1) if options.odd else (n, n, n)
    x, w, b = floats((rows, depth)), floats((depth, columns), shared=True), floats((columns,), shared=True)
    yield case("matmul", matmul, (x, w), flops=2 * rows * depth * columns)
    yield case("dense layer", dense_layer, (x, w, b), flops=2 * rows * depth * columns)
    heads = floats(options.shape((8, 1024, 64), (64, 2048, 64)))
    yield case("attention", attention, (heads,) * 3, flops=4 * heads.size * heads.shape[1])


def run(options: Options) -> list[bool]:
    return compare(cases(options), options)
