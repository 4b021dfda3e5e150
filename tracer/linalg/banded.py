"""Banded systems, by elimination in a window that slides down the diagonal."""

import numpy as np

from fusecl.tracer.control_flow.staged import scan
from fusecl.tracer.functions.common import Array
from fusecl.tracer.linalg.common import or_one, places, rough_size, zeros


def solve_banded(bands: Array, below: int, b: Array) -> tuple[Array, Array]:
    """`bands` are stored as LAPACK's are. Gives the solution for the columns `b`, and the pivots."""
    (width, n), sides = bands.shape, b.shape[1]
    # Row `i` of the matrix, from its column `i - below` on.
    shifted = np.pad(bands[::-1], ((0, 0), (below, width - 1 - below)))
    rows = np.concatenate([np.stack([shifted[k, k : k + n] for k in range(width)], 1), b], 1)
    place = places(below + 1)[:, None]

    def eliminate(waiting: Array, entering: Array) -> tuple[Array, Array]:
        window = np.concatenate([waiting, entering[None]])
        is_best = place == np.argmax(rough_size(window[:, 0]))
        top = np.sum(np.where(is_best, window, 0), 0)
        rest = np.where(is_best, window[0], window)[1:]
        rest = rest[:, 1:] - rest[:, :1] / or_one(top[0]) * top[1:]
        return np.concatenate(
            [rest[:, : width - 1], zeros((below, 1), b.dtype), rest[:, width - 1 :]], 1
        ), top

    def substitute(later: Array, row: Array) -> tuple[Array, Array]:
        x = (row[width:] - np.sum(row[1:width, None] * later, 0)) / row[0]
        return np.concatenate([x[None], later])[:-1], x

    if below:
        # The first steps only fill the window, and the last ones empty it.
        rows = scan(eliminate, zeros((below, width + sides), b.dtype), np.pad(rows, ((0, below), (0, 0))))[1][
            below:
        ]
    return scan(substitute, zeros((width - 1, sides), b.dtype), rows, reverse=True)[1], rows[:, 0]
