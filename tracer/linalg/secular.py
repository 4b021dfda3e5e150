"""The eigenvalues of `diag(poles) + outer(z, z)`, which are the roots of the secular equation.

Nothing is deflated, so all shapes are fixed. Instead the problem is changed by less than its rounding error:
no element of `z` is zero, and each pole is moved by `spacing` for each pole below it. That shift is kept
apart from the pole, so that it is never rounded away.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fusecl.tracer.control_flow.staged import fori_loop, while_loop
from fusecl.tracer.functions.common import Array
from fusecl.tracer.linalg.common import places, within, zeros

_TRUSTED_STEPS, _MOST_STEPS = 12, 160


def ranks_and_order(x: Array, parts: Any = 0) -> tuple[Array, Array]:
    """In the `parts` of the last axis. Counting can run inside a loop's kernel, which a sort cannot."""
    place, own, other = places(x.shape[-1]), x[..., :, None], x[..., None, :]
    is_earlier, is_apart = place < place[:, None], parts != np.expand_dims(parts, -1)
    ranks = np.sum(np.where(is_apart | (other == own), is_earlier, other < own), -1)
    return ranks, np.argmax(ranks[..., None, :] == place[:, None], -1)


def eigenpairs(
    poles: Array, z: Array, factors: Array, part_of: Callable[[Any], Any] = lambda _: 0
) -> tuple[Array, Array]:
    """Of `diag(poles) + factors * outer(z, z)`, for each row. `part_of` may cut it into several problems."""
    (rows, size), eps = poles.shape, np.finfo(poles.dtype).eps
    spacing, parts = eps / (4 * size), part_of(places(size))
    weights = np.maximum(factors * z * z, eps * spacing / 4)
    ranks, order = ranks_and_order(poles, parts)
    shifts = ranks.astype(poles.dtype)

    def gaps(row: Any, origin: Any) -> Array:
        """From the poles numbered `origin` to all."""
        moved = (shifts[row] - shifts[row, origin, None]) * spacing
        return (poles[row] - poles[row, origin, None]) + moved

    def root(number: Any, found: tuple[Array, Array]) -> tuple[Array, Array]:
        row, rank = number // size, number % size
        below, above = (within(order[row, x], size) for x in (rank, np.minimum(rank + 1, size - 1)))
        is_own, is_last = parts == part_of(rank), (rank == size - 1) | (part_of(rank + 1) != part_of(rank))
        own_weights, from_below = np.where(is_own, weights[row], 0), np.where(is_own, gaps(row, below), -1)
        width = np.where(is_last, 4 * np.sum(own_weights), from_below[above])
        middle = 1 + np.sum(own_weights / (from_below - width / 2))
        # The distance to the nearer pole is what has to be accurate.
        side = np.where(middle >= 0, 1, -1).astype(poles.dtype)
        near, far = np.where(middle >= 0, below, above), np.where(middle >= 0, above, below)
        own, other = weights[row, near] / width, np.where(is_last, 0, weights[row, far] / width)
        guess = _model_root(side * middle + 2 * (own - other), own, other) * width
        from_near = np.where(is_own, side * gaps(row, near), -1)
        offset = side * _secular_root(side, own_weights, from_near, width, guess)
        found[0][number], found[1][number] = near, offset
        return found

    blank = zeros(rows * size, np.int64), zeros(rows * size, poles.dtype)
    origins, offsets = (x.reshape(rows, size) for x in fori_loop(0, rows * size, root, blank))
    row, origins, is_apart = places(rows)[:, None], within(origins, size), parts != np.expand_dims(parts, -1)
    distances = gaps(row, origins) - offsets[..., None]
    # Gu and Eisenstat: the vectors are orthogonal if they use the `z` for which the roots found are exact.
    # Roots and poles alternate, so no partial product leaves the range: `np.prod` would guard in vain.
    between_poles = np.where(order[..., None] == places(size), 1, gaps(row, order))
    ratios = np.where(is_apart, 1, distances / between_poles)
    product = fori_loop(0, size, lambda k, product: product * ratios[:, k], np.ones_like(z))
    exact_z = np.copysign(np.sqrt(abs(product)), z)
    mixing = np.where(is_apart, 0, exact_z[:, None] * (offsets[..., None] / distances))
    mixing /= np.sqrt(np.sum(mixing * mixing, 2, keepdims=True))
    return poles[row, origins] + (shifts[row, origins] * spacing + offsets), mixing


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
