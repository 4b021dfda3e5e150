"""Programs whose time is memory traffic unless their operations are fused."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.case import Case, Input, Options, array_peers
from benchmarks.table import compare


def gelu(x, xp=np):
    return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def softmax(x, xp=np):
    e = xp.exp(x - xp.amax(x, axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def add_layer_norm(x, residual, gain, bias, xp=np):
    h = x + residual
    centred = h - h.mean(axis=-1, keepdims=True)
    return centred / xp.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5) * gain + bias


def adam(p, g, m, v, xp=np):
    m = 0.9 * m + 0.1 * g
    v = 0.999 * v + 0.001 * g * g
    return p - 1e-3 * m / (xp.sqrt(v) + 1e-8), m, v


def haversine(lat1, lon1, lat2, lon2, xp=np):
    a = xp.sin((lat2 - lat1) / 2) ** 2 + xp.cos(lat1) * xp.cos(lat2) * xp.sin((lon2 - lon1) / 2) ** 2
    return 2 * 6371 * xp.arcsin(xp.sqrt(a))


def stencil(u, xp=np):
    for _ in range(4):
        u = 0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def nearest_centre(points, centres, xp=np):
    return xp.sqrt(xp.amin(((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2), axis=1))


def standardise(x, xp=np):
    centred = x - x.mean(axis=0)
    return centred / xp.sqrt((centred * centred).mean(axis=0))


def cases(options: Options) -> Iterator[Case]:
    case, floats = partial(Case, peers=array_peers(options)), partial(Input, dtype=options.dtype)
    matrix = floats(options.shape((4096, 4096), (65536, 4096)))
    yield case("GELU", gelu, (matrix,))
    yield case("softmax", softmax, (matrix,))
    rows = floats(options.shape((16384, 1024), (262144, 1024)))
    row = floats(rows.shape[1:], shared=True)
    yield case("add + layer norm", add_layer_norm, (rows, rows, row, row))
    vector = floats(options.shape((2**22,), (2**26,)), low=-1, high=1)
    yield case("Adam", adam, (vector, vector, vector, floats(vector.shape, low=0.01, high=1)))
    yield case("haversine", haversine, (vector,) * 4)
    yield case("stencil", stencil, (floats(options.shape((2048, 2048), (16384, 16384))),))
    points = floats(options.shape((100_000, 16), (1_600_000, 16)))
    yield case("nearest centre", nearest_centre, (points, floats((32, 16), shared=True)))
    yield case("standardise", standardise, (floats(options.shape((65536, 256), (2**20, 256))),), slice_axis=1)


def run(options: Options) -> list[bool]:
    return compare(cases(options), options)
