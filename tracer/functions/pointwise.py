"""Functions that work element by element, but are not ufuncs."""

import functools
import math
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import DTypeError, ShapeError
from fusecl.ir.region import Region
from fusecl.ir.sizes import is_counted, is_size, least, on_device, shapes_agree
from fusecl.tracer.arrays.array import as_node, assign, result_type, wrap
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    Array,
    array_of,
    deliver,
    fresh,
    inexact,
    integer,
    working,
)
from fusecl.tracer.functions.composites import make_complex


@implements(np.real)
def real(val: Array) -> Array:
    return val.real


@implements(np.imag)
def imag(val: Array) -> Array:
    return val.imag


@implements(np.angle)
def angle(z: Array, deg: bool = False) -> Array:
    radians = np.arctan2(imag(z) if z.dtype.kind == "c" else 0, real(z))
    return np.degrees(radians) if deg else radians


@implements(np.isreal)
def isreal(x: Array) -> Array:
    return imag(x) == 0


@implements(np.iscomplex)
def iscomplex(x: Array) -> Array:
    return imag(x) != 0


def _register_infinity(function: Any, infinity: float) -> None:
    @implements(function)
    def is_infinity(x: Array, out: Any = None) -> Array:
        if x.dtype.kind == "c":
            raise DTypeError("a complex infinity has no sign. Test np.real or np.imag of it")
        return deliver(np.equal(x, infinity) if x.dtype.kind == "f" else np.isinf(x), out)


_register_infinity(np.isposinf, np.inf)
_register_infinity(np.isneginf, -np.inf)


@implements(np.round, np.around)
def round_to(a: Array, decimals: int = 0, out: Any = None) -> Array:
    a, decimals = array_of(a), integer(decimals)
    if a.dtype.kind == "c":
        return deliver(make_complex(round_to(real(a), decimals), round_to(imag(a), decimals)), out)
    if a.dtype.kind in "iu" and decimals >= 0:
        return deliver(a, out)
    if not decimals:
        return np.rint(a, out=out)
    if a.dtype == bool:
        raise DTypeError("bools have no decimals to round. Cast them to a float first")
    scale = 10.0 ** abs(decimals)
    rounded = np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale
    return deliver(as_node(rounded, a.dtype), out)


@implements(np.fix)
def fix(x: Array, out: Any = None) -> Array:
    return np.trunc(x, out=out)


@implements(np.nan_to_num)
def nan_to_num(x: Array, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    def cleaned(part: Array) -> Array:
        limit = np.finfo(part.dtype).max
        high, low = limit if posinf is None else posinf, -limit if neginf is None else neginf
        finite = np.where(part > 0, fresh(high, part.dtype), fresh(low, part.dtype))
        return np.where(np.isnan(part), fresh(nan, part.dtype), np.where(np.isinf(part), finite, part))

    result = x = array_of(x)
    if x.dtype.kind in "fc":
        result = cleaned(x) if x.dtype.kind == "f" else make_complex(cleaned(real(x)), cleaned(imag(x)))
    if copy:
        return deliver(result)
    assign(x, as_node(result))
    return x


@implements(np.isclose)
def isclose(a: Array, b: Array, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Array:
    b = float(b) if type(b) is int else b
    dtype = result_type(a, b, 1.0 if result_type(b).kind in "fc" else np.float64)
    a, b = fresh(a, dtype), fresh(b, dtype)
    close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


@implements(np.allclose)
def allclose(a: Array, b: Array, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Array:
    return np.all(isclose(a, b, rtol, atol, equal_nan))


@implements(np.array_equal)
def array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> Any:
    a, b = array_of(a1), array_of(a2)
    pairs = list(zip(a.shape, b.shape, strict=False))
    if a.ndim != b.ndim or any(not is_counted(n - m) and n != m for n, m in pairs):
        return False
    # Lengths that the data decide are compared by the call, and so is the part that both arrays have.
    fits = [on_device(n - m) == 0 for n, m in pairs if is_counted(n - m)]
    if fits:
        common = Region.box([0] * a.ndim, [least(n, m) for n, m in pairs])
        a, b = (wrap(build.view(as_node(x), common)) for x in (a, b))
    is_equal = np.all((a == b) | np.isnan(a) & np.isnan(b) if equal_nan else a == b)
    return functools.reduce(np.logical_and, fits, is_equal)


@implements(np.sinc)
def sinc(x: Array) -> Array:
    dtype = inexact(x.dtype)
    radians = math.pi * fresh(x, working(dtype))
    return deliver(as_node(np.where(radians == 0, 1, np.sin(radians) / radians), dtype))


@implements(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    x = array_of(x)
    result = np.zeros_like(x)
    for coefficient in np.unstack(array_of(p)):
        result = result * x + coefficient
    return result


@implements(np.interp)
def interp(x: Array, xp: Array, fp: Array, left: Any = None, right: Any = None, period: Any = None) -> Array:
    fp = fresh(fp, np.complex128 if result_type(fp).kind == "c" else np.float64)
    x, xp = fresh(x, np.float64), fresh(xp, np.float64)
    if xp.ndim != 1 or not shapes_agree(xp.shape, fp.shape) or not xp.size:
        raise ShapeError(f"xp and fp must be vectors of one length, not shapes {xp.shape} and {fp.shape}")
    if period is not None:
        period, left, right = abs(period), None, None
        order = np.argsort(xp % period)
        x, xp, fp = x % period, np.take(xp % period, order, mode="clip"), np.take(fp, order, mode="clip")
        xp, fp = (
            np.concatenate([xp[-1:] - period, xp, xp[:1] + period]),
            np.concatenate([fp[-1:], fp, fp[:1]]),
        )
    above = np.searchsorted(xp, x, "right")
    x0, x1, y0, y1 = (
        np.take(table, index, mode="clip") for table in (xp, fp) for index in (above - 1, above)
    )
    slope = (y1 - y0) / (x1 - x0)
    # Next to an infinite value, the line from one end may be NaN where that from the other is not.
    forwards, backwards = slope * (x - x0) + y0, slope * (x - x1) + y1
    y = np.where(np.isnan(forwards), np.where(np.isnan(backwards) & (y0 == y1), y0, backwards), forwards)
    y = np.where((x == x0) & ~np.isfinite(slope), y0, y)
    y = np.where(x < xp[0], fp[0] if left is None else fresh(left, fp.dtype), y)
    y = np.where(x > xp[-1], fp[-1] if right is None else fresh(right, fp.dtype), y)
    return deliver(
        np.where(
            np.isnan(x),
            np.where(on_device(xp.size) > 1, x, fp[0]) if is_size(xp.size) else x if xp.size > 1 else fp[0],
            y,
        )
    )
