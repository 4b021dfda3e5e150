"""Calls with random shapes, axes and dtypes, empty and 0-d arrays among them, against the reference."""

import os
import zlib

import array_api_strict as strict
import numpy as np
import pytest
from harness import assert_same

from fusecl import array_api as xp
from fusecl.tracer import trees

pytestmark = pytest.mark.heavy

CALLS_OF_EACH = int(os.getenv("FUSECL_FUZZ_PROGRAMS", "10"))
DTYPES = list(xp.__array_namespace_info__().dtypes())
# `x` and `y` have one shape and dtype, `b` broadcasts to them, `m` is a mask, and `i` indexes `axis`.
EXPRESSIONS = [
    *(f"xp.{f}(x, axis=axes, keepdims=flag)" for f in ("sum", "prod", "max", "mean", "any", "count_nonzero")),
    *("xp.var(x, axis=axes, correction=0.5)", "xp.argmin(x, axis=axis, keepdims=flag)", "xp.argmax(x)"),
    *(f"xp.cumulative_{f}(x, axis=axis, include_initial=flag)" for f in ("sum", "prod")),
    *(f"xp.{f}(x, axis=axis, descending=flag)" for f in ("sort", "argsort")),
    *("x * b", "x > b", "xp.where(m, x, b)", "xp.clip(x, b)", "xp.astype(x, xp.complex64)", "xp.round(x)"),
    *(
        "xp.diff(x, axis=axis, n=abs(k), append=y)",
        "xp.concat([x, y], axis=axis)",
        "xp.stack([x, y], axis=-1)",
    ),
    *("xp.roll(x, k, axis=axes)", "xp.flip(x, axis=axes)", "xp.tile(x, (abs(k), 2))", "xp.tril(x, k=k)"),
    *("xp.repeat(x, abs(k), axis=axis)", "xp.repeat(xp.take(x, i, axis=axis), i, axis=axis)", "x[m]"),
    *(
        "xp.take_along_axis(x, xp.argsort(y, axis=axis), axis=axis)",
        "xp.unstack(x, axis=axis)",
        "xp.nonzero(x)",
    ),
    *("x.__setitem__(m, y[m]) or x", "x.__setitem__(m, True) or x", "x[(i * 0,) * x.ndim]", "xp.isin(x, b)"),
    *("xp.unique_all(x)", "xp.unique_counts(x)", "xp.searchsorted(xp.sort(xp.reshape(b, (-1,))), x)"),
    *("x @ y.mT", "xp.vecdot(x, y, axis=-1)", "xp.tensordot(x, y, axes=([axis], [axis]))"),
    *("xp.linalg.trace(x, offset=k)", "xp.linalg.vector_norm(x, axis=axes, ord=k, keepdims=flag)"),
    *(
        "xp.linalg.matrix_norm(x, ord=xp.inf)",
        "xp.linalg.matrix_power(square, k)",
        "xp.linalg.slogdet(square)",
    ),
    *("xp.linalg.det(square)", "xp.linalg.solve(square, x)", "xp.linalg.cholesky(square, upper=flag)"),
    *(
        "xp.linalg.eigvalsh(square)",
        "xp.linalg.svdvals(x)",
        "xp.linalg.matrix_rank(x)",
        "xp.linalg.pinv(square)",
    ),
    *("xp.matmul(*xp.linalg.qr(x))", "xp.linalg.svd(x, full_matrices=flag).S", "xp.linalg.eigh(square)[0]"),
    *("xp.sort(xp.real(xp.linalg.eigvals(square)))",),
    *(
        "xp.fft.fft(x, axis=axis, n=abs(k) or None)",
        "xp.fft.rfftn(x, axes=axes)",
        "xp.fft.hfft(x, axis=axis)",
    ),
]


def random_case(random, expression):
    rank = random.integers(0, 5)
    shape = tuple(random.choice(6, rank, p=[0.05, 0.25, 0.25, 0.2, 0.15, 0.1]).tolist())
    dtype = random.choice(DTYPES)

    def values(shape):
        real, imaginary = random.integers(0 if dtype[0] in "ub" else -2, 3, (2, *shape))
        return np.asarray(real + 1j * imaginary if dtype[0] == "c" else real).astype(dtype)

    axis = int(random.integers(-rank, rank)) if rank else None
    n = shape[axis] if rank else 0
    arrays = {"x": values(shape), "y": values(shape), "m": np.asarray(random.random(shape) < 0.5)}
    arrays["b"] = values([n if random.random() < 0.6 else 1 for n in shape[random.integers(rank + 1) :]])
    arrays["i"] = random.integers(0, max(n, 1), random.integers(0, 4) if n else 0)
    if "square" in expression and rank > 1:
        x = arrays["x"]
        arrays["square"] = x @ x.mT.conj() + 9 * np.eye(shape[-2], dtype=dtype) if dtype != "bool" else x
    axes = (
        None
        if random.random() < 0.2
        else tuple(random.permutation(rank)[: random.integers(rank + 1)].tolist())
    )
    return arrays, {
        "axis": axis,
        "axes": axes,
        "k": int(random.integers(-2, 4)),
        "flag": random.random() < 0.5,
    }


def result_in(namespace, expression, arrays, numbers):
    names = {name: namespace.asarray(x, copy=True) for name, x in arrays.items()}
    result = eval(expression, {"xp": namespace, **names, **numbers})
    # The offset keeps a result that should be zero from being compared with rounding errors.
    return [x + 10 if x.dtype.kind in "fc" else x for x in map(np.from_dlpack, trees.flatten(result)[0])]


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_random_calls(expression):
    random = np.random.default_rng([zlib.crc32(expression.encode()), int(os.getenv("FUSECL_FUZZ_SEED", "0"))])
    checked = 0
    for _ in range(100 * CALLS_OF_EACH):
        arrays, numbers = random_case(random, expression)
        try:
            want = result_in(strict, expression, arrays, numbers)
        except (TypeError, ValueError, IndexError, NameError):
            continue
        try:
            assert_same(result_in(xp, expression, arrays, numbers), want)
        except Exception as error:
            error.add_note(f"{numbers} { {name: (x.dtype.name, x.shape) for name, x in arrays.items()} }")
            raise
        if (checked := checked + 1) == CALLS_OF_EACH:
            return
    pytest.fail("too few of the calls are valid")
