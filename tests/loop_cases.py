"""Loops that between them take every place and every way through a loop's kernel."""

import numpy as np

from fusecl import cond, fori_loop, scan, vmap, while_loop

RANDOM = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    return RANDOM.uniform(-1, 1, shape).astype(dtype)


def smooth(x):
    return scan(lambda level, sample: (level + 0.25 * (sample - level),) * 2, x[0], x)


def linear_filter(a, x):
    return scan(lambda state, u: (np.tanh(a @ state + u), state.sum()), np.zeros(len(a), x.dtype), x)


def escape_time(c):
    def step(state):
        return state[0] * state[0] + c, state[1] + 1

    return while_loop(lambda state: (abs(state[0]) <= 2) & (state[1] < 40), step, (0 * c, 0))[1]


def collatz(n):
    def step(state):
        return cond(state[0] % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, state[0]), state[1] + 1

    return while_loop(lambda state: state[0] != 1, step, (n, 0))[1]


def collatz_statistics(starts):
    def count(i, state):
        steps = collatz(starts[i])
        state[2][steps % 7] += 1
        return state[0] + steps, np.maximum(state[1], steps), state[2]

    return fori_loop(0, len(starts), count, (0, 0, np.zeros(7, np.int64)))


def tridiagonal(diagonal, rhs):
    def column(c, rhs):
        def row(i, state):
            pivot, rhs = state
            rhs[i, c] -= rhs[i - 1, c] / pivot
            return diagonal[i] - 1 / pivot, rhs

        return fori_loop(1, len(rhs), row, (diagonal[0], rhs))[1]

    return fori_loop(0, rhs.shape[1], column, rhs)


def lu(a):
    def eliminate(k, a):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
        return a

    return fori_loop(0, len(a) - 1, eliminate, a)


def substitution(a, b):
    def row(i, x):
        x[i] = (b[i] - a[i, :i] @ x[:i]) / a[i, i]
        return x

    return fori_loop(0, len(b), row, np.zeros_like(b))


def sparse_product(starts, columns, values, x):
    def row(i, y):
        y[i] = fori_loop(
            starts[i], starts[i + 1], lambda k, total: total + values[k] * x[columns[k]], 0 * x[0]
        )
        return y

    return fori_loop(0, len(starts) - 1, row, np.zeros(len(starts) - 1, x.dtype))


def triple_loop(a, b):
    def row(i, c):
        def element(j, c):
            c[i, j] = fori_loop(0, len(b), lambda k, total: total + a[i, k] * b[k, j], 0 * a[0, 0])
            return c

        return fori_loop(0, b.shape[1], element, c)

    return fori_loop(0, len(a), row, np.zeros((len(a), b.shape[1]), a.dtype))


def image_of_escapes(plane):
    def row(i, out):
        def pixel(j, out):
            out[i, j] = escape_time(plane[i, j])
            return out

        return fori_loop(0, plane.shape[1], pixel, out)

    return fori_loop(0, len(plane), row, np.zeros(plane.shape, np.int64))


def clipped_rows(a, limit):
    def halved(a, i):
        a[i] = while_loop(lambda row: abs(row).max() > limit, lambda row: row / 2, a[i])
        return a

    return fori_loop(0, len(a), lambda i, a: cond(a[i, 0] > 0, halved, lambda a, _: a, a, i), a)


def pendulums(state):
    def step(_, state):
        speed = state[:, 1] - 0.1 * np.sin(state[:, 0])
        return np.stack([state[:, 0] + 0.1 * speed, speed], axis=1)

    return fori_loop(0, 30, step, state)


def heat(u):
    def step(_, u):
        u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])
        return u

    return fori_loop(0, 30, step, u)


def softened(x):
    def step(x):
        e = np.exp(x - x.max())
        return (e / e.sum()).cumsum()

    return while_loop(lambda state: state[0] < 5, lambda state: (state[0] + 1, step(state[1])), (0, x))[1]


def counted_from_data(x, lower, upper):
    def step(i, y):
        y[i] = collatz(x[i])
        return y

    return fori_loop(lower, upper, step, np.zeros_like(x))


def column_sums_into_one(a):
    def step(i, state):
        totals, rows = state
        totals[1] += (a[:, i] * a[:, 0]).sum()
        rows = a.T[:3].sum(axis=1) * rows[0] / 99 + (a.T[:3] * a[:, i]).max(axis=1)
        return totals, rows

    return fori_loop(0, 20, step, (a[0].copy(), a[1, :3]))


def long_columns(a):
    def step(_, state):
        sums, places = state
        terms = a * np.tanh(sums)
        return terms.sum(axis=0), places + terms.argmax(axis=0)

    return fori_loop(0, 20, step, (a[0], np.zeros(a.shape[1], np.int64)))


def few_long_rows(a):
    def step(i, state):
        a, left, peaks = state
        a = a / abs(a).mean(axis=1, keepdims=True) + 0.1
        left -= a.sum(axis=1)
        left[i % 2 :] += (a[i % 2 :] ** 2).mean(axis=1)
        return a, left, peaks + a.argmax(axis=1)

    return fori_loop(0, 20, step, (a, np.zeros(len(a)), np.zeros(len(a), np.int64)))


def columns_to_the_right(a):
    def step(k, a):
        a[:, k + 1 :] -= (a[:, k] * a[:, k + 1 :].T / 64).T
        a[k + 1 :, k + 1 :] += a[k + 1 :, k + 1 :].max() / 64
        return a

    return fori_loop(0, 20, step, a.copy())


def searched_and_summed(x):
    def step(i, state):
        x, trace = state
        x[x.argmax()] = x.sum() / len(x)
        return x, trace + (x > 0.5).sum() * x.argmin() + (x > 9).any()

    return fori_loop(0, 20, step, (x.copy(), np.int64(0)))


def mapped(function):
    """`vmap`, which on NumPy arrays is a Python loop."""

    def run(x):
        return vmap(function)(x) if type(x) is not np.ndarray else np.array([function(row) for row in x])

    return run


PLANE = (np.linspace(-2, 0.5, 21) + 1j * np.linspace(-1, 1, 5)[:, None]).astype(np.complex128)
DOMINANT = floats(37, 37, dtype=np.float64) + 37 * np.eye(37)
STARTS = np.cumsum([0, *RANDOM.integers(0, 9, 50)])
CASES = {
    "scalar scan": (smooth, floats(300)),
    "scan of rows": (smooth, floats(40, 70)),
    "batch of scans": (mapped(lambda x: smooth(x)[1]), floats(35, 40)),
    "small state": (linear_filter, floats(8, 8) / 3, floats(50)),
    "wide state": (linear_filter, floats(70, 70) / 9, floats(20)),
    "escape times": (mapped(mapped(escape_time)), PLANE),
    "nested escape times": (image_of_escapes, PLANE),
    "collatz": (mapped(collatz), np.arange(1, 54)),
    "reductions": (collatz_statistics, np.arange(1, 100)),
    "tridiagonal": (tridiagonal, floats(20) + 4, floats(20, 37)),
    "lu": (lu, DOMINANT),
    "substitution": (substitution, DOMINANT, DOMINANT[0].copy()),
    "sparse rows": (sparse_product, STARTS, RANDOM.integers(0, 9, STARTS[-1]), floats(STARTS[-1]), floats(9)),
    "triple loop": (triple_loop, floats(9, 20), floats(20, 17)),
    "rows under a branch": (clipped_rows, floats(35, 5), np.float32(0.1)),
    "wide rows under a branch": (clipped_rows, floats(6, 300), np.float32(0.1)),
    "ensemble": (pendulums, floats(50, 2)),
    "stencil": (heat, floats(300)),
    "reductions in a step": (softened, floats(100)),
    "run-time bounds": (counted_from_data, np.arange(1, 60), np.int64(3), np.int64(42)),
    "no steps": (counted_from_data, np.arange(1, 60), np.int64(42), np.int64(3)),
    "few long rows": (few_long_rows, floats(3, 700, dtype=np.float64)),
    "sums of the counter's column": (column_sums_into_one, floats(70, 20, dtype=np.float64)),
    "long columns": (long_columns, floats(300, 33, dtype=np.float64)),
    "rows of run-time length": (columns_to_the_right, floats(37, 45, dtype=np.float64)),
    "reductions of a wide group": (searched_and_summed, floats(4500, dtype=np.float64)),
}
