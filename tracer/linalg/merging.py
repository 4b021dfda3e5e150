"""The eigenvalues of a tridiagonal matrix of any size, by Cuppen's division into halves."""

from functools import partial
from typing import Any

import numpy as np

from fusecl.tracer.control_flow.staged import fori_loop
from fusecl.tracer.devices import by_device
from fusecl.tracer.functions.common import Array
from fusecl.tracer.linalg import rotations, secular
from fusecl.tracer.linalg.common import each, enlarged, identity, places, unit_of, within
from fusecl.tracer.linalg.condensed import Bands

_MOST_UNDIVIDED, _LARGEST_LEAF = 128, 256
_MOST_UNDIVIDED_ON_GPU, _LARGEST_LEAF_ON_GPU = 64, 32
_MOST_IN_ONE_LOOP = 2048
_ABOVE_ALL = 6.5
"""No eigenvalue reaches this if all elements are below 2."""


def eigenpairs(bands: Bands) -> tuple[Array, Array]:
    """In ascending order, and with the vectors as rows."""
    n = len(bands.diagonal)
    # Each halving has kernels of its own to build, so large matrices get large leaves.
    halvings = _halvings(n, _MOST_UNDIVIDED if n <= 2 * _LARGEST_LEAF else _LARGEST_LEAF)
    on_cpu = partial(_by_leaves, bands, [1] * halvings)
    if n <= _MOST_UNDIVIDED_ON_GPU:
        return on_cpu()
    # A leaf's rotations come one after the other, which a GPU does slowly. Products cost it little.
    levels = _halvings(n, _LARGEST_LEAF_ON_GPU)
    return by_device(
        on_cpu, partial(_by_leaves, bands, [levels] if n <= _MOST_IN_ONE_LOOP else [levels - 1, 1])
    )


def _halvings(n: int, largest: int) -> int:
    return ((n - 1) // largest).bit_length()


def _by_leaves(bands: Bands, stages: list[int]) -> tuple[Array, Array]:
    """Each of the `stages` undoes so many halvings."""
    n, unit, leaves = len(bands.diagonal), unit_of(np.stack(bands)), 1 << sum(stages)
    diagonal, beside = (x / unit for x in bands)
    if leaves == 1:
        values, vectors = rotations.eigenpairs(diagonal, beside)
        _, order = secular.ranks_and_order(values)
        return values[order] * unit, vectors[order]
    size = -(-n // leaves)
    diagonal = np.pad(diagonal, (0, leaves * size - n), constant_values=_ABOVE_ALL).reshape(leaves, size)
    beside = enlarged(beside[:-1], leaves * size).reshape(leaves, size)
    cuts = beside[:, -1]
    diagonal[:, -1] -= abs(cuts)
    diagonal[1:, 0] -= abs(cuts[:-1])
    values, vectors = each(rotations.eigenpairs, (leaves,), diagonal, beside)
    for levels in stages:
        cuts = cuts.reshape(-1, 1 << levels)
        values, vectors = (_merged_pairs if levels == 1 else _merged_rows)(values, vectors, cuts)
        cuts = cuts[:, -1]
    return np.maximum.accumulate(values[0, :n]) * (unit * np.any(np.stack(bands))), vectors[0, :n, :n]


def _merged_pairs(values: Array, vectors: Array, cuts: Array) -> tuple[Array, Array]:
    """Joins each pair of neighbours. `cuts` has a row for it, with what the matrix had after each part."""
    pairs, half, cuts = len(cuts), values.shape[1], cuts[:, :1]
    size, halves = 2 * half, vectors.reshape(pairs, 2, half, half)
    z = np.concatenate([halves[:, 0, :, -1], np.copysign(1, cuts) * halves[:, 1, :, 0]], 1)
    values, mixing = secular.eigenpairs(values.reshape(pairs, size), z, abs(cuts))
    vectors = mixing.reshape(pairs, size, 2, half).swapaxes(1, 2) @ halves
    return values, vectors.swapaxes(1, 2).reshape(pairs, size, size)


def _merged_rows(values: Array, vectors: Array, cuts: Array) -> tuple[Array, Array]:
    """The same for longer rows of neighbours. All levels have the final size, and so one set of kernels."""
    (rows, count), leaf = cuts.shape, values.shape[1]
    size, is_diagonal = count * leaf, identity(count, count, bool)[:, None, :, None]
    vectors = np.where(is_diagonal, vectors.reshape(rows, count, leaf, 1, leaf), 0).reshape(rows, size, size)

    def level(number: Any, found: tuple[Array, Array]) -> tuple[Array, Array]:
        (poles, vectors), place, half = found, places(size), 1 << number
        last_before_cut = within((place // leaf & -2 * half) + half - 1, count)
        cut, is_after = cuts[:, last_before_cut], place // leaf > last_before_cut
        z = vectors[:, place, within((last_before_cut + 1) * leaf - 1 + is_after, size)]
        z = np.where(is_after, np.copysign(1, cut) * z, z)
        values, mixing = secular.eigenpairs(poles, z, abs(cut), lambda x: x // leaf >> number + 1)
        return values, mixing @ vectors

    return fori_loop(0, _halvings(count, 1), level, (values.reshape(rows, size), vectors))
