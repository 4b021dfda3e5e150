"""Matrices on which factorisations are known to go wrong, and the checks of what holds for any matrix."""

import numpy as np
import scipy.linalg


def adjoint(a):
    return np.conjugate(np.matrix_transpose(a))


def normal(shape, dtype="f8", seed=0):
    real, imag = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def _with_values(rows, columns, dtype, values):
    left, right = (np.linalg.qr(normal((n, len(values)), dtype, k))[0] for k, n in enumerate((rows, columns)))
    return left * values @ adjoint(right)


def _bands(rows, columns, diagonal, beside):
    n = max(rows, columns)
    beside = np.resize(beside, n - 1)
    return (np.diag(np.resize(diagonal, n)) + np.diag(beside, 1) + np.diag(beside, -1))[:rows, :columns]


def hard_matrices(rows, columns, dtype):
    """By name."""
    limits, count, plain = np.finfo(dtype), min(rows, columns), normal((rows, columns), dtype)
    grades = np.logspace(0, 2 * np.log10(limits.eps), max(rows, columns))
    found = {
        "plain": plain,
        "huge": plain * float(limits.max) ** 0.8,
        "tiny": plain * float(limits.tiny) ** 0.8,
        "ill-conditioned": _with_values(rows, columns, dtype, np.logspace(0, np.log10(limits.eps), count)),
        "clustered": _with_values(rows, columns, dtype, 1 + limits.eps * np.arange(count)),
        "half rank": _with_values(rows, columns, dtype, np.arange(count) < count / 2),
        "graded down": plain * grades[:rows, None] * grades[:columns],
        "graded up": plain * grades[:rows, None][::-1] * grades[:columns][::-1],
        "ones": np.ones((rows, columns)),
        "zeros": np.zeros((rows, columns)),
        "identity": np.eye(rows, columns),
        "Hilbert": scipy.linalg.hilbert(max(rows, columns))[:rows, :columns],
        "second difference": _bands(rows, columns, [2.0], [-1.0]),
        "glued Wilkinson": _bands(rows, columns, abs(np.arange(-10.0, 11)), [1.0] * 20 + [limits.eps**0.5]),
        "nearly diagonal": _bands(
            rows, columns, [1.0, 1.0, -1.0], [limits.eps, 0.0, limits.tiny, limits.eps**2]
        ),
    }
    return {name: np.asarray(a).astype(dtype) for name, a in found.items()}


def assert_small(error, *factors, name=""):
    """Within a rounding for each row of the product of the factors' norms: the backward stable bound."""
    wide = np.result_type(error.dtype, np.longdouble)
    size = np.prod([_largest_norm(x.astype(wide)) for x in factors])
    allowed = (16 + max(error.shape)) * np.finfo(error.dtype).eps * size
    assert abs(error).max(initial=0) <= allowed, f"{name}: {abs(error).max() / allowed:.3g} times too large"


def _largest_norm(a):
    unit = abs(a).max(initial=0) or 1
    return np.linalg.norm((a / unit).astype(np.complex128), 2 if a.size else None) * unit


def assert_orthonormal(columns, name=""):
    # In single precision, the product's own rounding would fail even NumPy's factors.
    wide = columns.astype(np.result_type(columns, np.float64))
    assert_small((adjoint(wide) @ wide - np.eye(wide.shape[1])).astype(columns.dtype), name=name)
