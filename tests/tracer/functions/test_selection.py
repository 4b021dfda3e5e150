import pytest


@pytest.mark.parametrize(
    "expression",
    [
        "np.where(mask, m, v), np.where(m, 1, 2.5), np.where(mask, m, scale)",
        "np.where(mask, 0, m), np.where(s, s, s)",
        "np.select([mask, m == 0], [m, v], 1), np.choose(idx, [v, w, 1])",
        "np.choose(idx + 2, [v, w], mode='wrap')",
        "np.piecewise(v, [idx == 2, idx == 0], [lambda x: x * x, 1, 0])",
        "np.clip(a, 0, 1), np.clip(m, v, None), np.clip(holes, max=scale)",
        "np.clip(v, w, s, out=v), np.clip(a, -999, 999)",
        "np.copyto(m, v, where=mask), np.copyto(a, True), np.putmask(holes, mask, u), np.place(n, mask, u)",
        "np.copyto(v, 1.5)",
        "np.round(a), np.round(s)",
        "np.round(a, 1), np.around(a * 7, -1)",
        "np.isclose(m, v, atol=0.5), np.isclose(holes, holes, equal_nan=True)",
        "np.allclose(v, w), np.isclose(m, 1)",
        "np.array_equal(v, v), np.array_equal(v, u), np.array_equal(holes, holes, True)",
        "np.nan_to_num(holes), np.nan_to_num(m / 0, posinf=5), np.nan_to_num(holes, False, 2)",
        "np.real(a), np.imag(a), np.angle(a), np.angle(v, True), np.isreal(a), np.iscomplex(a)",
        "np.isposinf(m / 0), np.isneginf(m)",
        "np.sort(a), np.sort(holes, 0), np.sort(m, None)",
        "np.argsort(long, stable=True), np.sort(e), np.lexsort(m)",
        "np.partition(long, 5)[5], long[np.argpartition(long, -3)[-3]]",
        "np.searchsorted(np.sort(long), holes), np.searchsorted(np.sort(holes, None), holes, 'right')",
        "np.searchsorted(e[:, 0], s)",
        "np.searchsorted(long, v, sorter=np.argsort(long)), np.isin(m, v), np.isin(holes, long, invert=True)",
        "np.take(a, idx), np.take(a, idx, 1), np.take(v, idx - 9, mode='wrap')",
        "np.take(v, [[9, -9]], mode='clip'), np.take(v, -1)",
        "np.take_along_axis(m, idx[None], 0), np.take_along_axis(m, idx, None), np.compress([0, 1, 1], m, 0)",
        "np.put_along_axis(m, idx[None], v, 0), np.put(n, [1, 7, -1], v[:2])",
    ],
)
def test_every_dtype(cases, expression):
    cases.sweep(expression)


@pytest.mark.parametrize(
    "expression",
    [
        "np.sinc(a), np.unwrap(long * 3.0), np.unwrap(m.astype(int), axis=0, period=2)",
        "np.interp(holes, [-1, 0, 1, 2], v), np.interp(long, np.sort(v), w, -5, 5)",
        "np.interp(scale, [0, 1], u[:2] * 1j)",
        "np.interp(long, [0, 1, 2.5], u, period=3), np.interp(long, [0, 1, 2], [0, inf, inf])",
        "np.interp(holes, [0], [1])",
        "np.digitize(holes, [0, 1, 2]), np.digitize(long, [2, 1, 0], True), np.digitize(s, np.sort(v))",
        "np.bincount(idx, minlength=5), np.bincount(idx, v, 3), np.bincount([0, 3, 3, 1], v)",
        "np.histogram(long), np.histogram(holes, 4, (0, 2))",
        "np.histogram(long, [0, 1, 3], density=True), np.histogram(s)",
        "np.histogram(v, 3, (-1, scale), weights=w), np.histogram(e), np.histogram_bin_edges(long, 3)",
        "np.histogram2d(v, w, 3), np.histogram2d(v, w, (2, [0, 1, 9]), density=True)",
        "np.histogramdd(n, 2, [(0, 2)] * 3)",
        "np.unravel_index(idx + 3, (2, 3)), np.unravel_index(np.argmax(m), m.shape, 'F')",
        "np.ravel_multi_index((idx, idx), (3, 4))",
    ],
)
def test_real_dtypes(cases, expression):
    cases.sweep(expression, ("i4", "u1", "f4", "f8"))


@pytest.mark.parametrize(
    "expression",
    [
        "np.where(mask, n, 0)",
        "np.select([m], [m])",
        "np.copyto(v, m)",
        "np.take(v, 4)",
        "np.take(v, w)",
        "np.take_along_axis(m, idx, 0)",
        "np.sort(m, 2)",
        "np.searchsorted(m, v)",
        "np.interp(v, v, u)",
        "np.bincount(v, minlength=3)",
        "np.histogram(v, [2, 1])",
    ],
)
def test_mistakes(cases, expression):
    cases.refused(expression)


@pytest.mark.parametrize(
    "expression",
    [
        "np.clip(holes, -1, scale), np.round(a, 1), np.nan_to_num(holes), np.isclose(m, v)",
        "np.sort(holes), np.searchsorted(np.sort(long), v), np.take_along_axis(m, idx[None], 0)",
        "np.bincount(idx, minlength=5), np.histogram(long, 4, (0, 2))",
    ],
)
def test_on_the_device(cases, expression):
    cases.on_device(expression)
