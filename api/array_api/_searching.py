"""Sorting, searching and sets."""

from typing import Any, NamedTuple

import numpy as np

from fusecl.array_api._calls import call


class UniqueAllResult(NamedTuple):
    values: Any
    indices: Any
    inverse_indices: Any
    counts: Any


class UniqueCountsResult(NamedTuple):
    values: Any
    counts: Any


class UniqueInverseResult(NamedTuple):
    values: Any
    inverse_indices: Any


def sort(x: Any, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    """It is always stable."""
    if not descending:
        return call(np.sort, x, axis=axis, stable=True)
    return call(np.flip, sort(call(np.flip, x, axis), axis=axis), axis).copy()


def argsort(x: Any, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    """It is always stable."""
    if not descending:
        return call(np.argsort, x, axis=axis, stable=True)
    return x.shape[axis] - 1 - call(np.flip, argsort(call(np.flip, x, axis), axis=axis), axis)


def nonzero(x: Any, /) -> tuple[Any, ...]:
    return call(np.nonzero, call(np.astype, x, np.bool_, copy=False))


def searchsorted(x1: Any, x2: Any, /, *, side: str = "left", sorter: Any = None) -> Any:
    if np.ndim(x2) < 2:
        return call(np.searchsorted, x1, x2, side=side, sorter=sorter)
    return searchsorted(x1, x2.ravel(), side=side, sorter=sorter).reshape(x2.shape)


def where(condition: Any, x1: Any, x2: Any, /) -> Any:
    return call(np.where, condition, x1, x2)


def isin(x1: Any, x2: Any, /, *, invert: bool = False) -> Any:
    elements, tested = (x.ravel() if np.ndim(x) else x for x in (x1, x2))
    found = call(np.isin, elements, tested, invert=invert)
    return found.reshape(np.shape(x1))


def unique_all(x: Any, /) -> UniqueAllResult:
    values, indices, inverse, counts = call(np.unique_all, x.ravel())
    return UniqueAllResult(values, indices, inverse.reshape(x.shape), counts)


def unique_counts(x: Any, /) -> UniqueCountsResult:
    return UniqueCountsResult(*call(np.unique_counts, x.ravel()))


def unique_inverse(x: Any, /) -> UniqueInverseResult:
    values, inverse = call(np.unique_inverse, x.ravel())
    return UniqueInverseResult(values, inverse.reshape(x.shape))


def unique_values(x: Any, /) -> Any:
    return call(np.unique, x.ravel(), equal_nan=False)
