"""`scipy.spatial.distance`: every pair of rows, in float64."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from fusecl.ir.sizes import agree, on_device
from fusecl.tracer.arrays.array import as_node, is_traced, wrap
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import Array, array_of, deliver, positions, require_all

Metric = Callable[..., Array]
"""`metric(u, v, w, **options)` reduces the last axis. `w` is 1 or a weight for each column."""


def _total(terms: Array, w: Any) -> Array:
    return np.sum(terms * w, -1)


def _ratio(part: Array, whole: Array) -> Array:
    """0 where both are."""
    return part / np.where(whole == 0, 1, whole)


def _chebyshev(u: Array, v: Array, w: Any) -> Array:
    return np.max(np.where(w > 0, abs(u - v), 0), -1, initial=0)


def _minkowski(u: Array, v: Array, w: Any, p: Any = 2.0) -> Array:
    if is_traced(p):
        require_all(p > 0, "p must be positive")
    elif p <= 0:
        raise ArgumentError("p must be positive")
    return np.where(p == np.inf, _chebyshev(u, v, w), _total(abs(u - v) ** p, w) ** (1 / p))


def _cosine(u: Array, v: Array, w: Any) -> Array:
    products = np.einsum("...k,...k->...", u * w, v)
    return 1 - np.clip(products / (np.sqrt(_total(u * u, w)) * np.sqrt(_total(v * v, w))), -1, 1)


def _mean(terms: Array, w: Any) -> Array:
    return _total(terms, w) / (np.sum(w) if np.ndim(w) else terms.shape[-1])


def _correlation(u: Array, v: Array, w: Any) -> Array:
    return _cosine(u - _mean(u, w)[..., None], v - _mean(v, w)[..., None], w)


_METRICS: dict[tuple[str, ...], Metric] = {
    ("euclidean", "euclid", "eu", "e"): lambda u, v, w: np.sqrt(_total((u - v) ** 2, w)),
    ("sqeuclidean", "sqeuclid", "sqe"): lambda u, v, w: _total((u - v) ** 2, w),
    ("cityblock", "cblock", "cb", "c"): lambda u, v, w: _total(abs(u - v), w),
    ("chebyshev", "chebychev", "cheby", "cheb", "ch"): _chebyshev,
    ("minkowski", "mi", "m", "pnorm"): _minkowski,
    ("cosine", "cos"): _cosine,
    ("correlation", "co"): _correlation,
    ("canberra",): lambda u, v, w: _total(_ratio(abs(u - v), abs(u) + abs(v)), w),
    ("braycurtis",): lambda u, v, w: _total(abs(u - v), w) / _total(abs(u + v), w),
    ("hamming", "matching", "hamm", "ha", "h"): lambda u, v, w: _mean(u != v, w),
    ("jaccard", "jacc", "ja", "j"): lambda u, v, w: _ratio(
        _total((u != 0) != (v != 0), w), _total((u != 0) | (v != 0), w)
    ),
}
_LIMITS = (
    f"The metrics {', '.join(f'`{names[0]}`' for names in _METRICS)}. The result is float64, as in SciPy"
)


def _rows(x: Array, name: str) -> Array:
    x = array_of(x)
    if x.ndim != 2:
        raise ShapeError(f"{name} must be a matrix, but has the shape {x.shape}")
    if x.dtype.kind == "c":
        raise DTypeError(f"{name} must hold real numbers")
    return array_of(x, np.float64)


def _all_pairs(a: Array, b: Array, name: Any, w: Array, p: Any) -> Array:
    metric = next(
        (x for names, x in _METRICS.items() if isinstance(name, str) and name.lower() in names), None
    )
    if metric is None:
        raise UnsupportedError(f"the metric {name!r} cannot be compiled. Write it with XA[:, None] and XB")
    if p is not None and metric is not _minkowski:
        raise ArgumentError(f"the metric {name!r} takes no `p`")
    if w is not None:
        w = array_of(w, np.float64)
        if w.ndim != 1 or not agree(len(w), a.shape[1]):
            raise ShapeError(
                f"w must have one weight for each of {a.shape[1]} columns, not the shape {w.shape}"
            )
        require_all(w >= 0, "weights must not be negative")
    return metric(a[:, None], b[None], 1.0 if w is None else w, *([] if p is None else [p]))


@implements("scipy.spatial.distance.cdist", limits=_LIMITS)
def cdist(
    XA: Array, XB: Array, metric: str = "euclidean", *, out: Any = None, w: Array = None, p: Any = None
) -> Array:
    a, b = _rows(XA, "XA"), _rows(XB, "XB")
    if not agree(a.shape[1], b.shape[1]):
        raise ShapeError(
            f"XA and XB must have the same number of columns, but have shapes {a.shape} and {b.shape}"
        )
    return deliver(_all_pairs(a, b, metric, w, p), out, "no")


@implements("scipy.spatial.distance.pdist", limits=_LIMITS)
def pdist(X: Array, metric: str = "euclidean", *, out: Any = None, w: Array = None, p: Any = None) -> Array:
    x = _rows(X, "X")
    return deliver(_condensed(_all_pairs(x, x, metric, w, p)), out, "no")


def _places(n: int) -> Array:
    """Where each element above the diagonal stands among them all. The others have -1."""
    row, column = positions((n, n), 0), positions((n, n), 1)
    return np.where(column > row, row * (2 * on_device(n) - 3 - row) // 2 - 1 + column, -1)


def _condensed(square: Array) -> Array:
    n = square.shape[0]
    blank = build.make("empty", dtype=square.dtype, shape=(n * (n - 1) // 2,))
    if n < 2:
        return wrap(blank)
    # A scatter drops what is out of range.
    return wrap(build.make("scatter", blank, as_node(square), as_node(_places(n)), combine=None, unique=True))


@implements("scipy.spatial.distance.squareform")
def squareform(X: Array, force: str = "no", checks: bool = True) -> Array:
    x = array_of(X)
    if x.ndim not in {"tomatrix": (1,), "tovector": (2,)}.get(force.lower(), (1, 2)):
        raise ShapeError(f"squareform with force={force!r} does not take the shape {x.shape}")
    if x.ndim == 2:
        if not agree(*x.shape):
            raise ShapeError(f"a distance matrix must be square, but has the shape {x.shape}")
        if checks:
            require_all(x == x.T, "a distance matrix must be symmetric")
            require_all(np.diagonal(x) == 0, "a distance matrix must have a diagonal of zeros")
        return _condensed(x)
    n = (1 + math.isqrt(1 + 8 * int(x.size))) // 2
    if n * (n - 1) // 2 != x.size:
        raise ShapeError(f"{x.size} distances are not those of all pairs of some points")
    if n < 2:
        return np.zeros_like(x, shape=(1, 1))
    places = np.maximum(_places(n), _places(n).T)
    return np.where(places < 0, x.dtype.type(0), wrap(build.make("gather", as_node(x), as_node(places))))
