"""The eigenvalues of a tridiagonal matrix of any size, by Cuppen's division into halves.

Two halves merge as `diag(poles) + outer(z, z)`. Nothing is deflated, so all shapes are fixed. Instead the
problem is changed by less than its rounding error: no element of `z` is zero, and each pole is moved by
`spacing` for each pole below it. That shift is kept apart from the pole, so that it is never rounded away.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fusecl.tracer.control_flow.staged import fori_loop, while_loop
from fusecl.tracer.devices import by_device
from fusecl.tracer.functions.common import Array
from fusecl.tracer.linalg import rotations
from fusecl.tracer.linalg.common import each, enlarged, places, unit_of, within, zeros
from fusecl.tracer.linalg.condensed import Bands

_MOST_UNDIVIDED, _MOST_UNDIVIDED_ON_GPU, _LARGEST_LEAF = 128, 64, 256
_ABOVE_ALL = 6.5
"""No eigenvalue reaches this if all elements are below 2."""
_TRUSTED_STEPS, _MOST_STEPS = 12, 160


def eigenpairs(bands: Bands) -> tuple[Array, Array]:
    """In ascending order, and with the vectors as rows."""
    n = len(bands.diagonal)
    # Each halving has kernels of its own to build, so large matrices get large leaves.
    if n > 2 * _MOST_UNDIVIDED:
        return _by_leaves(bands, max(4, 1 << ((n - 1) // _LARGEST_LEAF).bit_length()))
    on_cpu = partial(_by_leaves, bands, 1 if n <= _MOST_UNDIVIDED else 2)
    # A leaf's rotations come one after the other, which a GPU does slowly.
    return on_cpu() if n <= _MOST_UNDIVIDED_ON_GPU else by_device(on_cpu, partial(_by_leaves, bands, 4))


def _by_leaves(bands: Bands, leaves: int) -> tuple[Array, Array]:
    n, unit = len(bands.diagonal), unit_of(np.stack(bands))
    diagonal, beside = (x / unit for x in bands)
    if leaves == 1:
        values, vectors = rotations.eigenpairs(diagonal, beside)
        _, order = _ranks_and_order(values)
        return values[order] * unit, vectors[order]
    size = -(-n // leaves)
    diagonal = np.pad(diagonal, (0, leaves * size - n), constant_values=_ABOVE_ALL).reshape(leaves, size)
    beside = enlarged(beside[:-1], leaves * size).reshape(leaves, size)
    cuts = beside[:, -1]
    diagonal[:, -1] -= abs(cuts)
    diagonal[1:, 0] -= abs(cuts[:-1])
    values, vectors = each(rotations.eigenpairs, (leaves,), diagonal, beside)
    while len(values) > 1:
        values, vectors = _merged(values, vectors, cuts[::2])
        cuts = cuts[1::2]
    return np.maximum.accumulate(values[0, :n]) * (unit * np.any(np.stack(bands))), vectors[0, :n, :n]


def _ranks_and_order(x: Array) -> tuple[Array, Array]:
    """Along the last axis. Counting can run inside a loop's kernel, which a sort cannot."""
    place, own, other = places(x.shape[-1]), x[..., :, None], x[..., None, :]
    ranks = np.sum((other < own) | ((other == own) & (place < place[:, None])), -1)
    return ranks, np.argmax(ranks[..., None, :] == place[:, None], -1)


def _merged(values: Array, vectors: Array, cuts: Array) -> tuple[Array, Array]:
    """Joins each pair of neighbours, between which the matrix had the element in `cuts`."""
    pairs, half = len(cuts), values.shape[1]
    size, eps = 2 * half, np.finfo(values.dtype).eps
    poles, halves, spacing = (
        values.reshape(pairs, size),
        vectors.reshape(pairs, 2, half, half),
        eps / (4 * size),
    )
    z = np.concatenate([halves[:, 0, :, -1], np.copysign(1, cuts)[:, None] * halves[:, 1, :, 0]], 1)
    weights = np.maximum(abs(cuts)[:, None] * z * z, eps * spacing / 4)
    ranks, order = _ranks_and_order(poles)
    shifts = ranks.astype(values.dtype)

    def gaps(pair: Any, origin: Any) -> Array:
        """From the poles numbered `origin` to all."""
        return (poles[pair] - poles[pair, origin, None]) + (
            shifts[pair] - shifts[pair, origin, None]
        ) * spacing

    def root(number: Any, found: tuple[Array, Array]) -> tuple[Array, Array]:
        pair, rank = number // size, number % size
        below, above = (within(order[pair, x], size) for x in (rank, np.minimum(rank + 1, size - 1)))
        from_below = gaps(pair, below)
        width = np.where(rank == size - 1, 4 * np.sum(weights[pair]), from_below[above])
        middle = 1 + np.sum(weights[pair] / (from_below - width / 2))
        # The distance to the nearer pole is what has to be accurate.
        side = np.where(middle >= 0, 1, -1).astype(values.dtype)
        near, far = np.where(middle >= 0, below, above), np.where(middle >= 0, above, below)
        own, other = weights[pair, near] / width, np.where(rank == size - 1, 0, weights[pair, far] / width)
        guess = _model_root(side * middle + 2 * (own - other), own, other) * width
        offset = side * _secular_root(side, weights[pair], side * gaps(pair, near), width, guess)
        found[0][number], found[1][number] = near, offset
        return found

    found = fori_loop(
        0, pairs * size, root, (zeros(pairs * size, np.int64), zeros(pairs * size, values.dtype))
    )
    pair, origins, offsets = (
        places(pairs)[:, None],
        within(found[0], size).reshape(pairs, size),
        found[1].reshape(pairs, size),
    )
    distances = gaps(pair, origins) - offsets[..., None]
    # Gu and Eisenstat: the vectors are orthogonal if they use the `z` for which the roots found are exact.
    # Roots and poles alternate, so no partial product leaves the range: `np.prod` would guard in vain.
    ratios = distances / np.where(order[..., None] == places(size), 1, gaps(pair, order))
    product = fori_loop(0, size, lambda k, product: product * ratios[:, k], np.ones_like(z))
    mixing = np.copysign(np.sqrt(abs(product)), z)[:, None] * (offsets[..., None] / distances)
    mixing /= np.sqrt(np.sum(mixing * mixing, 2, keepdims=True))
    vectors = mixing.reshape(pairs, size, 2, half).swapaxes(1, 2) @ halves
    values = poles[pair, origins] + (shifts[pair, origins] * spacing + offsets)
    return values, vectors.swapaxes(1, 2).reshape(pairs, size, size)


def _model_root(rest: Array, own: Array, other: Array) -> Array:
    """The `u` between 0 and 1 at which `rest - own / u + other / (1 - u)` is zero."""
    total = rest + own + other
    root = np.sqrt(abs(total * total - 4 * rest * own))
    return np.where(total > 0, 2 * own / (total + root), (total - root) / (2 * rest))


class _Search(NamedTuple):
    at: Array
    low: Array
    high: Array
    steps: Any


def _secular_root(constant: Array, weights: Array, poles: Array, width: Array, guess: Array) -> Array:
    """Of `constant + sum(weights / (poles - t))`, between a pole at 0 and half way to one at `width`."""
    limits = np.finfo(poles.dtype)

    def step(search: _Search) -> _Search:
        at, low, high, steps = search
        inverse = 1 / (poles - at)
        behind, ahead = np.minimum(weights * inverse, 0), np.maximum(weights * inverse, 0)
        falling, rising = np.sum(behind), np.sum(ahead)
        value = constant + falling + rising
        low, high = np.where(value < 0, at, low), np.where(value < 0, high, at)
        # Two poles stand for all on their sides, with the same slopes here.
        own, other = np.sum(behind * (inverse * at)), np.sum(ahead * inverse) * (width - at)
        better = width * _model_root(value + own - other, own * (at / width), other * (1 - at / width))
        is_narrow = np.subtract(high, low) <= 2 * limits.eps * at
        is_done = is_narrow | (abs(value) <= 4 * limits.eps * (1 + rising - falling))
        is_trusted = (low < better) & (better < high) & ((steps < _TRUSTED_STEPS) | (steps % 2 == 0))
        following = np.where(is_trusted, better, np.sqrt(low) * np.sqrt(high))
        return _Search(np.where(is_done, at, following), low, high, np.where(is_done, _MOST_STEPS, steps + 1))

    low = zeros((), poles.dtype) + limits.tiny / limits.eps**0.5
    first = _Search(np.fmin(np.fmax(guess, low), width / 2), low, width * 0.51, zeros((), np.int64))
    return while_loop(lambda search: search.steps < _MOST_STEPS, step, first).at
