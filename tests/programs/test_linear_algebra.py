"""Dense linear algebra, written with Python loops."""

import numpy as np
from harness import check


def matrix(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def positive_definite(n):
    return matrix(n, n) @ matrix(n, n).T + n * np.eye(n)


def test_cholesky():
    def cholesky(a):
        n = a.shape[0]
        lower = np.zeros((n, n))
        for j in range(n):
            lower[j, j] = np.sqrt(a[j, j] - np.dot(lower[j, :j], lower[j, :j]))
            lower[j + 1 :, j] = (a[j + 1 :, j] - lower[j + 1 :, :j] @ lower[j, :j]) / lower[j, j]
        return lower

    a = positive_definite(4)
    np.testing.assert_allclose(check(cholesky, a), np.linalg.cholesky(a))


def test_elimination_with_pivoting():
    def solve(a, b):
        n = len(b)
        rows = np.column_stack([a, b])
        for k in range(n - 1):
            pivot = k + np.argmax(np.abs(rows[k:, k]))
            rows[[k, pivot]] = rows[[pivot, k]]
            rows[k + 1 :] -= np.outer(rows[k + 1 :, k] / rows[k, k], rows[k])
        x = np.empty(n)
        for i in reversed(range(n)):
            x[i] = (rows[i, -1] - rows[i, i + 1 : n] @ x[i + 1 :]) / rows[i, i]
        return x

    a, b = matrix(3, 3)[::-1], matrix(3)
    np.testing.assert_allclose(check(solve, a, b), np.linalg.solve(a, b))


def test_gram_schmidt():
    def factor(a):
        q, r = a.copy(), np.zeros((a.shape[1],) * 2)
        for k in range(a.shape[1]):
            r[k, k] = np.linalg.norm(q[:, k])
            q[:, k] /= r[k, k]
            r[k, k + 1 :] = q[:, k] @ q[:, k + 1 :]
            q[:, k + 1 :] -= q[:, k, np.newaxis] * r[k, k + 1 :]
        return q, r

    q, r = check(factor, matrix(7, 3))
    np.testing.assert_allclose(q @ r, matrix(7, 3))


def test_householder_reflections():
    def triangulate(a):
        for k in range(a.shape[1]):
            v = a[k:, k].copy()
            v[0] += np.copysign(np.sqrt(v @ v), v[0])
            a[k:, k:] -= np.outer(v, 2 / v.dot(v) * (v @ a[k:, k:]))
        a[:] = np.triu(a)

    check(triangulate, matrix(4, 3))


def test_conjugate_gradients():
    def solve(a, b):
        x = np.zeros(b.shape)
        residual = b - a @ x
        direction, norm = residual.copy(), residual @ residual
        for _ in range(3):
            image = a.dot(direction)
            step = norm / np.vdot(direction, image)
            x += step * direction
            residual -= step * image
            norm, previous = residual @ residual, norm
            direction = residual + norm / previous * direction
        return x, norm**0.5

    check(solve, positive_definite(19), matrix(19))


def test_many_tridiagonal_systems():
    def thomas(below, diagonal, above, right):
        for i in range(1, len(right)):
            factor = below[i] / diagonal[i - 1]
            diagonal[i] -= factor * above[i - 1]
            right[i] -= factor * right[i - 1]
        right[-1] /= diagonal[-1]
        for i in range(len(right) - 2, -1, -1):
            right[i] = (right[i] - above[i] * right[i + 1]) / diagonal[i]
        return right

    check(thomas, matrix(4), 5 + matrix(4), -matrix(4), matrix(4, 17))


def test_page_rank_on_an_edge_list():
    def page_rank(sources, targets, damping):
        n = 11
        degree = np.bincount(sources, minlength=n)
        rank = np.full(n, 1 / n)
        for _ in range(3):
            received = np.zeros(n)
            np.add.at(received, targets, rank[sources] / degree[sources])
            rank = (1 - damping) / n + damping * (received + rank[degree == 0].sum() / n)
        return rank

    check(page_rank, *np.random.default_rng(0).integers(11, size=(2, 23)), 0.85)


def test_shortest_paths():
    def floyd_warshall(distance):
        np.fill_diagonal(distance, 0)
        for k in range(len(distance)):
            np.minimum(distance, np.add.outer(distance[:, k], distance[k]), out=distance)

    check(floyd_warshall, np.where(matrix(6, 6) > 0, matrix(6, 6), np.inf))
