"""Why a mismatch is a fault: no value that was rounded ever feeds another line.

Sums and products are kept only if they are exact in any order, and with or without fused multiply-add. A
line that rounds is a result, or is put on a grid if no value is near the middle between two grid points.
"""

import numpy as np
from fuzz.program import require
from harness import TOLERANCES

_FINEST_GRID = 12
_EXACT_IN_FLOAT32 = 2.0**24


def parts(value):
    """The finite real numbers in `value`."""
    flat = np.ravel(value)
    numbers = np.concatenate([flat.real, flat.imag]).astype(np.float64)
    return numbers[np.isfinite(numbers)]


def _span(values):
    """The largest magnitude, counted in steps of the finest grid that all values lie on."""
    numbers = np.concatenate([[1.0], *map(parts, values)])
    grids = [2.0**bits for bits in range(_FINEST_GRID) if not (numbers * 2.0**bits % 1).any()]
    require(grids)
    return abs(numbers).max() * grids[0]


def _widened(value):
    is_inexact = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fc"
    return value.astype(np.result_type(value, np.float64)) if is_inexact else value


def require_exact(program, expression, factors=1, terms=2):
    """`expression` adds up to `terms` products of `factors` operands each."""
    result, operands = np.asarray(program.evaluate(expression)), program.operands(expression)
    if result.dtype.kind in "fc":
        # Literals are at most 4 in size, and multiples of 1/2.
        span = _span([*operands.values(), 4, 0.5])
        require(span**factors * terms * (2 if result.dtype.kind == "c" else 1) < _EXACT_IN_FLOAT32)
        wide = program.evaluate(expression, {name: _widened(x) for name, x in operands.items()})
        require(np.array_equal(result, wide, equal_nan=True))
        require(result.dtype.kind == "f" or all(np.isfinite(x).all() for x in operands.values()))


def require_castable(value, dtype):
    """A float that an integer dtype cannot hold has no defined cast."""
    if value.dtype.kind in "fc" and np.dtype(dtype).kind in "iu":
        limits, numbers = np.iinfo(dtype), parts(value)
        require(np.isfinite(value).all() and ((numbers >= limits.min) & (numbers < limits.max)).all())
    require(np.dtype(dtype).kind != "c" or np.isfinite(value).all())


def require_moderate(program, expression):
    """Operands from which nothing overflows, underflows or cancels badly."""
    operands = program.operands(expression).values()
    require(_span(operands) <= 256 and all((abs(parts(x)) <= 16).all() for x in operands))


def rounds_safely(value):
    """Whether `np.rint` gives the same for all values within the tolerance of `value`."""
    if value.dtype.kind != "f":
        return False
    numbers, tolerance = parts(value), TOLERANCES[value.itemsize]
    return bool((abs(numbers % 1 - 0.5) > tolerance * np.maximum(abs(numbers), 1)).all())
