"""Sums of exponentials, which are shifted by their greatest term."""

from typing import Any

import numpy as np

from fusecl.ir.errors import UnsupportedError
from fusecl.tracer.arrays.array import result_type
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import Array, array_of, axis_tuple, deliver, inexact
from fusecl.tracer.transforms.staging import stop_gradient


def _finite_peak(x: Array, axis: Any, **options: Any) -> Array:
    peak = stop_gradient(np.max(x, axis, keepdims=True, **options))
    return np.where(np.isfinite(peak), peak, 0)


@implements("scipy.special.logsumexp", limits="real numbers")
def logsumexp(
    a: Array, axis: Any = None, b: Array = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    dtype = inexact(result_type(a) if b is None else result_type(a, b))
    if dtype.kind == "c":
        raise UnsupportedError("scipy.special.logsumexp cannot be compiled for complex numbers")
    a = np.atleast_1d(array_of(a, dtype))
    if b is not None:
        a, b = np.broadcast_arrays(a, array_of(b, dtype))
    axis = axis_tuple(axis, a.ndim)
    peak = _finite_peak(a if b is None else np.where(b == 0, -np.inf, a), axis, initial=-np.inf)
    terms = np.exp(a - peak) if b is None else b * np.where((b == 0) & ~(a - peak < 80), 0, np.exp(a - peak))
    # The terms at the peak are summed apart, so that the others are not rounded away beside 1.
    lead = np.sum(np.where(a == peak, terms, 0), axis, keepdims=True)
    rest = np.sum(np.where(a == peak, 0, terms), axis, keepdims=True)
    total = lead + rest
    is_near_one = abs(total - 1) < 0.5
    logarithm = np.where(
        is_near_one, np.log1p((lead - 1) + rest), np.log(abs(total) if return_sign else total)
    )
    results = [deliver(x if keepdims else np.squeeze(x, axis)) for x in (logarithm + peak, np.sign(total))]
    return tuple(results) if return_sign else results[0]


@implements("scipy.special.softmax")
def softmax(x: Array, axis: Any = None) -> Array:
    x = array_of(x)
    terms = np.exp(x - stop_gradient(np.max(x, axis, keepdims=True)))
    return terms / np.sum(terms, axis, keepdims=True)


@implements("scipy.special.log_softmax")
def log_softmax(x: Array, axis: Any = None) -> Array:
    x = array_of(x)
    shifted = x - _finite_peak(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
