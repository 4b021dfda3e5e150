"""Means, variances and covariances."""

import math
from typing import Any

import numpy as np

from fusecl.ir.errors import ArgumentError, DTypeError, ShapeError
from fusecl.ir.graph import DType
from fusecl.ir.sizes import greatest, least, shapes_agree
from fusecl.tracer.arrays.array import as_node, result_type, wrap
from fusecl.tracer.arrays.constants import checked_dtype
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    UNSET,
    Array,
    array_of,
    axis_tuple,
    deliver,
    fresh,
    given,
    inexact,
    mask_of,
    require_at_least,
    stretched,
    working,
)


def _counted(a: Array, where: Any, skip_nan: bool) -> Any:
    """Which elements count: True for all, or a mask of the shape of `a`."""
    mask = True if where is True or where is UNSET else wrap(stretched(mask_of(where), a.shape))
    if skip_nan and a.dtype.kind in "fc":
        return ~np.isnan(a) if mask is True else mask & ~np.isnan(a)
    return mask


def _mean(a: Array, axis: Any, dtype: DType, keepdims: Any, mask: Any, ddof: Any = 0) -> Array:
    total = np.sum(a, axis, working(dtype), keepdims=keepdims, where=mask)
    if mask is True:
        count = math.prod(a.shape[k] for k in axis_tuple(axis, a.ndim))
    else:
        count = np.sum(mask, axis, keepdims=keepdims)
    count = count if type(ddof) is int and not ddof else np.maximum(count - ddof, 0)
    return fresh(total / fresh(count, np.finfo(inexact(total.dtype)).dtype), total.dtype)


def squared_size(x: Array) -> Array:
    return np.square(np.real(x)) + np.square(np.imag(x)) if x.dtype.kind == "c" else x * x


def _register_mean(function: Any, skip_nan: bool) -> None:
    @implements(function)
    def mean(
        a: Array,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        *,
        where: Any = True,
    ) -> Array:
        a = array_of(a)
        dtype = inexact(a.dtype) if dtype is None else checked_dtype(dtype)
        return deliver(as_node(_mean(a, axis, dtype, keepdims, _counted(a, where, skip_nan)), dtype), out)


def _register_spread(function: Any, skip_nan: bool, root: bool) -> None:
    @implements(function)
    def spread(
        a: Array,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = False,
        *,
        where: Any = True,
        mean: Any = UNSET,
        correction: Any = UNSET,
    ) -> Array:
        if given(correction):
            if ddof != 0:
                raise ArgumentError("ddof and correction can't be provided simultaneously")
            ddof = correction
        a = array_of(a)
        mask, dtype = _counted(a, where, skip_nan), None if dtype is None else checked_dtype(dtype)
        centre = mean if given(mean) else _mean(a, axis, dtype or inexact(a.dtype), True, mask)
        squares = squared_size(fresh(a, working(a.dtype)) - centre)
        if dtype is None:
            dtype = np.finfo(result_type(inexact(a.dtype), *[mean] * given(mean))).dtype
        result = _mean(squares, axis, dtype, keepdims, mask, ddof)
        if skip_nan and a.dtype.kind in "fc":
            result = np.where(np.sum(mask, axis, keepdims=keepdims) > ddof, result, np.nan)
        return deliver(as_node(np.sqrt(result) if root else result, dtype), out)


_register_mean(np.mean, skip_nan=False)
_register_mean(np.nanmean, skip_nan=True)
_register_spread(np.var, skip_nan=False, root=False)
_register_spread(np.std, skip_nan=False, root=True)
_register_spread(np.nanvar, skip_nan=True, root=False)
_register_spread(np.nanstd, skip_nan=True, root=True)


def weights_for(a: Array, weights: Array, axis: Any) -> Array:
    """Weights for the whole of `a` or for its reduced axes, ready to broadcast against it."""
    weights = array_of(weights)
    if shapes_agree(weights.shape, a.shape):
        return weights
    if axis is None:
        raise DTypeError("Axis must be specified when shapes of a and weights differ")
    axes = axis_tuple(axis, a.ndim)
    if not shapes_agree(weights.shape, [a.shape[k] for k in axes]):
        raise ShapeError(f"weights of shape {weights.shape} do not fit axes {axes} of shape {a.shape}")
    in_order = np.transpose(weights, [axes.index(k) for k in sorted(axes)])
    return np.expand_dims(in_order, [k for k in range(a.ndim) if k not in axes])


def _require_weights(weights: Array, axis: Any) -> None:
    """There must be some for each result, if there is a result."""
    axes = axis_tuple(axis, weights.ndim)
    terms = math.prod(n for k, n in enumerate(weights.shape) if k in axes)
    sums = math.prod(n for k, n in enumerate(weights.shape) if k not in axes)
    message = "Weights sum to zero, can't be normalized"
    require_at_least(terms, least(sums, 1), message, ZeroDivisionError)


@implements(np.average)
def average(
    a: Array, axis: Any = None, weights: Array = None, returned: bool = False, *, keepdims: Any = False
) -> Any:
    a = array_of(a)
    if weights is None:
        result = np.mean(a, axis, keepdims=keepdims)
        scale = fresh(math.prod(a.shape[k] for k in axis_tuple(axis, a.ndim)), result.dtype)
    else:
        weights = weights_for(a, weights, axis)
        dtype = np.result_type(inexact(a.dtype), weights.dtype)
        _require_weights(weights, axis)
        scale = np.sum(weights, axis, dtype, keepdims=keepdims)
        result = np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / scale
    return (result, deliver(np.broadcast_to(scale, result.shape))) if returned else result


@implements(np.cov)
def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Array = None,
    aweights: Array = None,
    *,
    dtype: Any = None,
) -> Array:
    parts = [array_of(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in parts):
        raise ShapeError("np.cov takes arrays of at most 2 dimensions")
    if ddof is not None and ddof != int(ddof):
        raise ArgumentError("ddof must be integer")
    dtype = result_type(*parts, np.float64) if dtype is None else checked_dtype(dtype)
    rows = [np.atleast_2d(x if rowvar or x.ndim < 2 else np.transpose(x)) for x in parts]
    samples = np.concatenate([fresh(x, dtype) for x in rows])
    ddof = int(not bias) if ddof is None else ddof
    factors = [fresh(w, np.float64) for w in (fweights, aweights) if w is not None]
    weights = math.prod(factors[1:], start=factors[0]) if factors else None
    centred = fresh(samples - np.average(samples, 1, weights, keepdims=True), dtype)
    if weights is None:
        freedom, weighted = greatest(samples.shape[1] - ddof, 0), centred
    else:
        total = np.sum(weights)
        lost = ddof if aweights is None else ddof * np.sum(weights * factors[-1]) / total
        freedom, weighted = np.maximum(total - lost, 0), centred * weights
    return np.squeeze(centred @ np.conjugate(np.transpose(weighted)) / freedom)


@implements(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = np.sqrt(np.real(np.diagonal(c)))
    c = c / np.expand_dims(deviations, 1) / deviations
    return np.clip(c, -1, 1) if c.dtype.kind == "f" else c
