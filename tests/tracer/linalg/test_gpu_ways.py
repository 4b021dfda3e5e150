"""The forms of the factorisations that GPUs get: their accuracy, and how many launches they take."""

import numpy as np
import pytest
from hard_matrices import adjoint, assert_orthonormal, assert_small, hard_matrices, normal
from targets import device_like
from thresholds import set_threshold

import fusecl
from fusecl.ir.plan import For, all_steps

la = np.linalg
DTYPES = pytest.mark.parametrize("dtype", ["f8", pytest.param("c8", marks=pytest.mark.wide)])


@pytest.fixture
def gpu_ways(monkeypatch):
    """With this device's own kernels, since CPU drivers miscompile some of a GPU's loops."""
    set_threshold(monkeypatch, "by_device", lambda _, on_gpu, *operands: on_gpu(*operands))
    set_threshold(monkeypatch, "_MOST_IN_A_GROUP", 0)


@DTYPES
@pytest.mark.usefixtures("gpu_ways")
def test_long_panels_of_lu_have_lapacks_pivots(dtype):
    import scipy.linalg

    factorise, a = fusecl.compile(lambda a: scipy.linalg.lu_factor(a)), normal((131, 131), dtype)
    assert np.array_equal(factorise(a)[1], scipy.linalg.lu_factor(a)[1])
    subnormal = np.eye(131, dtype=dtype)
    subnormal[:2, 0] = np.finfo(dtype).tiny * np.array([1 / 64, 1 / 128])
    assert factorise(subnormal)[0][1, 0] == 0.5
    for name, a in hard_matrices(131, 131, dtype).items():
        (packed, swaps), ordered = factorise(a), a.copy()
        for row, other in enumerate(swaps):
            ordered[[row, other]] = ordered[[other, row]]
        lower, upper = np.tril(packed, -1) + np.eye(131, dtype=dtype), np.triu(packed)
        assert_small(lower @ upper - ordered, lower, upper, name=name)


@DTYPES
@pytest.mark.usefixtures("gpu_ways")
def test_long_panels_of_qr(dtype):
    qr = fusecl.compile(la.qr)
    for name, a in hard_matrices(70, 50, dtype).items():
        q, r = qr(a)
        assert_orthonormal(q, name)
        assert_small(q @ r - a, a, name=name)


@DTYPES
@pytest.mark.usefixtures("gpu_ways")
def test_cholesky_by_strips(dtype):
    cholesky, a = fusecl.compile(la.cholesky), normal((131, 140), dtype)
    lower = cholesky(a := a @ adjoint(a))
    assert_small(lower @ adjoint(lower) - a, a)
    a[70, 70] = 0
    with pytest.raises(la.LinAlgError):
        cholesky(a)


@pytest.mark.wide
@pytest.mark.parametrize(("n", "dtype", "in_one_loop"), [(65, "c16", 65), (131, "f4", 130)])
@pytest.mark.usefixtures("gpu_ways")
def test_eigh_merges_its_levels_in_a_loop(n, dtype, in_one_loop, monkeypatch):
    set_threshold(monkeypatch, "_MOST_IN_ONE_LOOP", in_one_loop)
    eigh = fusecl.compile(la.eigh)
    for name, a in hard_matrices(n, n, dtype).items():
        values, vectors = eigh(a := a + adjoint(a))
        assert_orthonormal(vectors, name)
        assert_small(a @ vectors - vectors * values, a, name=name)


def plan_of(function, shape, dtype):
    return fusecl.compile(function, device=device_like("large")).lower(fusecl.Spec(shape, dtype))._plan


@pytest.mark.parametrize(
    ("function", "dtype", "launches"),
    [(la.det, "f4", 1), (la.det, "c16", 1), (la.qr, "c8", 1), (la.eigh, "f8", 3)],
)
def test_the_launches_for_each_column(function, dtype, launches):
    loops = (x for x in all_steps(plan_of(function, (2000, 2000), dtype).steps) if isinstance(x, For))
    columns = next(loop for loop in loops if not any(isinstance(x, For) for x in loop.steps))
    assert len(columns.steps) == launches * columns.stride


@pytest.mark.parametrize(("count", "is_on_host"), [(2, True), (200, False)])
def test_a_stack_of_blocked_matrices_gets_a_work_group_for_each(count, is_on_host):
    steps = all_steps(plan_of(la.cholesky, (count, 200, 200), "f8").steps)
    assert any(isinstance(x, For) for x in steps) == is_on_host
