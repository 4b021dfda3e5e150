"""Seeded random programs. Their values stay small whole numbers, so every dtype gives exact results."""

import numpy as np

from fusecl import nn
from fusecl.tracer.annotations import reorder
from fusecl.tracer.control_flow import cond, fori_loop, while_loop

LAYOUTS = ("bfyx", "byxf", "yxfb", "b_fs_yx_fsv4", "b_fs_yx_fsv8", "b_fs_yx_fsv16", "b_fs_yx_fsv32")
DTYPES = ("float32", "int8", "float16", "uint8", "float64", "int32")
CHANNELS = (1, 3, 4, 5, 9, 16, 17, 33)


def _pick(rng, options):
    return options[rng.integers(len(options))]


def _numbers(rng, shape, dtype):
    return rng.integers(0 if dtype == np.uint8 else -3, 4, shape).astype(dtype)


def _small(x, dtype):
    """Wrapping, unlike clipping, lets a wrong sum show."""
    return (x % 7 - (0 if dtype == np.uint8 else 3)).astype(dtype)


def _window(rng, x):
    size = tuple(int(rng.integers(1, min(n, 3) + 1)) for n in x.shape[2:])
    return size, _pick(rng, (1, 1, 2, (2, 1))), tuple(_pick(rng, (0, k // 2)) for k in size)


def _conv(rng, x, _):
    size, stride, padding = _window(rng, x)
    groups = _pick(rng, (1, 1, 1, x.shape[1], 2 - x.shape[1] % 2))
    outward = _pick(rng, CHANNELS) if groups == 1 else groups * _pick(rng, (1, 1, 3))
    w = rng.integers(-1, 2, (outward, x.shape[1] // groups, *size))
    w = w.astype(np.int8 if x.dtype.itemsize == 1 else x.dtype)
    bias = _numbers(rng, outward, np.int32 if x.dtype.itemsize == 1 else x.dtype)
    y = nn.conv2d(x, w, bias, stride, padding, groups=groups)
    return _small(_pick(rng, (nn.relu, np.positive))(y), x.dtype)


def _pool(rng, x, _):
    return nn.max_pool2d(x, *_window(rng, x), ceil_mode=_pick(rng, (False, True)))


def _elementwise(rng, x, values):
    partners = [y for y in values[:-1] if y.shape == x.shape]
    other = _pick(rng, [*partners, *partners, _numbers(rng, (x.shape[1], 1, 1), x.dtype)])
    return _small(_pick(rng, (np.add, np.subtract, np.multiply, np.maximum))(x, other), x.dtype)


def _slice(rng, x, _):
    axis = int(rng.integers(1, 4))
    part = slice(int(rng.integers((x.shape[axis] + 1) // 2)), None, _pick(rng, (1, 1, 2)))
    return x[(*[slice(None)] * axis, _pick(rng, (part, part, slice(None, None, -1))))]


def _concatenate(rng, x, values):
    axis = _pick(rng, (0, 1, 1, 3))
    fitting = [y for y in values if np.array_equal(np.delete(y.shape, axis), np.delete(x.shape, axis))]
    return np.concatenate([x, _pick(rng, fitting)], axis)


def _reduce(rng, x, _):
    axis = _pick(rng, (0, 1, 1, 3, (2, 3)))
    return _small(x - _pick(rng, (np.sum, np.max, np.min))(x, axis, keepdims=True), x.dtype)


def _rearrange(rng, x, _):
    n, c, h, w = x.shape
    padded = np.pad(x, ((0, 0), (0, 1), (1, 0), (1, 1)))
    return _pick(rng, (x.transpose(0, 1, 3, 2), x.transpose(0, 2, 1, 3), x.reshape(n, c, w, h), padded))


def _reorder(rng, x, _):
    return reorder(x, _pick(rng, LAYOUTS))


_LAYERS = (
    _conv,
    _conv,
    _pool,
    _elementwise,
    _elementwise,
    _slice,
    _concatenate,
    _reduce,
    _rearrange,
    _reorder,
)


def network(seed, depth=6):
    """A function, its argument, the argument's layout, and a layout to force on the graph or None."""
    rng = np.random.default_rng([seed, 0])
    shape = (_pick(rng, (1, 1, 2, 3)), _pick(rng, CHANNELS), *map(int, rng.integers(1, 12, 2)))

    def function(x):
        rng, values = np.random.default_rng([seed, 1]), [x]
        for _ in range(depth):
            values.append(_pick(rng, _LAYERS)(rng, _pick(rng, [*values[-2:], values[-1]]), values))
        return values[-1] * 2, _pick(rng, values[1:-1]).copy()

    x = _numbers(rng, shape, np.dtype(DTYPES[seed % len(DTYPES)]))
    return function, x, LAYOUTS[seed % len(LAYOUTS)], _pick(rng, (None, _pick(rng, LAYOUTS)))


def _part(rng, shape, side):
    """An index that takes `shape` out of a square."""
    steps = [_pick(rng, (1, 1, 2)) if 2 * n <= side else 1 for n in shape]
    starts = [int(rng.integers(side - (n - 1) * step)) for n, step in zip(shape, steps, strict=True)]
    return tuple(
        slice(a, a + (n - 1) * step + 1, step) for a, n, step in zip(starts, shape, steps, strict=True)
    )


def _mutate(rng, arrays, nesting):
    """One statement, on a list of three square arrays."""
    k, j = rng.integers(3), rng.integers(3)
    x, y, z, side = arrays[k], arrays[j], _pick(rng, arrays), len(arrays[0])
    shape = [_pick(rng, (1, 2, side // 2, side - 1, side)) for _ in range(2)]
    target, source, seed = _part(rng, shape, side), _part(rng, shape, side), int(rng.integers(2**31))

    def block(carried, salt=0):
        inner, carried = np.random.default_rng([seed, salt]), [array.copy() for array in carried]
        for _ in range(inner.integers(3)):
            _mutate(inner, carried, nesting + 1)
        return tuple(carried[position] for position in inner.permutation(3))

    match rng.integers(14 if nesting < 2 else 11):
        case 0 | 1:
            x[target] = (y[source] + z[target]) % 7
        case 2:
            x[target] = y[source][::-1]
        case 3:
            x[...] = (y.T - z) % 7
        case 4:
            arrays[k] = (y * z + x) % 7
        case 5:
            arrays[k], arrays[j] = y, x.copy()
        case 6:
            x[...] = (x - y.sum(_pick(rng, (0, 1, None)), x.dtype, keepdims=True)) % 7
        case 7:
            arrays[k] = (y @ z + x) % 7
        case 8:
            np.add.at(x, y[0].astype(int) % side, z[1].copy())
            x %= 7
        case 9:
            arrays[k] = np.cumsum(y, rng.integers(2), y.dtype)[z[:, 0].astype(int) % side] % 7
        case 10:
            x.reshape(-1)[: side + 1] = y.reshape(-1)[-side - 1 :]
        case 11:
            arrays[:] = fori_loop(0, 3, lambda _, carried: block(carried), tuple(arrays))
        case 12:
            start = (np.int32(0), tuple(arrays))
            arrays[:] = while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, block(s[1])), start)[1]
        case 13:
            arrays[:] = cond(x[0, 0] > 2, block, lambda carried: block(carried, 1), tuple(arrays))


def mutations(seed, length=6):
    """A function of assignments, loops and branches that changes its arguments, and the arguments."""
    rng = np.random.default_rng([seed, 0])
    side, dtype = _pick(rng, (5, 9, 12)), _pick(rng, (np.int32, np.float32))

    def function(*arrays):
        rng, arrays = np.random.default_rng([seed, 1]), list(arrays)
        for _ in range(length):
            _mutate(rng, arrays, 0)
        return arrays[0].copy(), arrays[1][1:] + 1

    return function, [rng.integers(7, size=(side, side)).astype(dtype) for _ in range(3)]
