"""A call of every supported function, as source over the operands that `variants.py` names.

The last statement is the result. One is added to a view, since NumPy takes no time to make the view itself.
"""

import re

import numpy as np

from fusecl.tracer.dispatch import IMPLEMENTATIONS, name_of
from fusecl.tracer.functions.ufunc_calls import ELEMENTWISE

_NOT_ABOUT_ELEMENTS = """can_cast common_type iscomplexobj isrealobj ndim result_type shape size empty
empty_like diag_indices_from tril_indices_from triu_indices_from"""


def _each(names: str, pattern: str) -> list[str]:
    return [pattern.replace("F", f"np.{name}") for name in names.split()]


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.strip().splitlines()]


UFUNCS = [
    *(f"np.{f.__name__}({'v' if f.nin == 1 else 'v, w'})" for f in ELEMENTWISE if f is not np.ldexp),
    *_each("add maximum fmax bitwise_xor logical_or logaddexp", "F.reduce(x, axis)"),
    *_each("maximum fmin bitwise_xor logical_and", "F.accumulate(x, axis)"),
    *_each("add maximum minimum bitwise_or", "r = table.copy(); F.at(r, labels, v); r"),
    *_each("add subtract multiply maximum", "r = v.copy(); F.at(r, places, w); r"),
    *_lines("""
        np.ldexp(v, labels % 8)
        np.add.reduceat(v, np.arange(0, len(v), len(v) // 16))
        np.subtract.outer(table, table)
        x + 1
        x.T.sum(axis)
        x + x[:1]
        x * x[..., :1]
        x - x.mean(axis, keepdims=True)
    """),
]
MAKING = [
    *_each("array asanyarray asarray ascontiguousarray asfortranarray copy", "F(x.T) + 1"),
    *_each("ones_like zeros_like", "F(v) + v"),
    *_each("ones zeros", "F(len(v)) + v"),
    *_each("linspace geomspace logspace", "F(v[0], 2, len(v))"),
    *_each("eye identity tri", "F(len(a)) * a"),
    *_lines("""
        np.arange(len(v)) * v
        np.astype(v, np.int16)
        np.full_like(v, v[0]), np.full(len(v), v[0])
        np.indices(x.shape)[axis] * x
    """),
]
VIEWS = [
    *_each("transpose matrix_transpose linalg.matrix_transpose fliplr flipud rot90", "F(x) + 1"),
    *_each("atleast_1d atleast_2d atleast_3d squeeze", "F(v) + 1"),
    *_each("moveaxis swapaxes", "F(x, 0, -1) + 1"),
    *_each("hsplit vsplit split", "F(a, 2)[1] + 1"),
    *_each("diagonal linalg.diagonal", "F(a) * a"),
    *_lines("""
        np.array_split(x, 2, axis)[1] + 1
        np.dsplit(a[None], 2)[1] + 1
        sum(np.unstack(points, axis=1))
        np.flip(x, axis) + 1
        np.expand_dims(x, axis) + 1
        np.rollaxis(x, -1) + 1
        np.broadcast_to(x[:1], x.shape) + np.broadcast_arrays(x, x[..., :1])[1]
        np.lib.stride_tricks.sliding_window_view(x, 3, axis).max(-1)
        np.meshgrid(table, table)
        np.ravel(x, "F") + 1
        np.reshape(x.T, -1) + 1
        x[..., ::2] + 1
    """),
]
JOINING = [
    *_each("hstack vstack dstack column_stack block", "F([x, y])"),
    *_each("concatenate stack", "F([x, y], axis)"),
    *(f"np.pad(x, 2, {mode!r})" for mode in ("constant", "edge", "reflect", "wrap")),
    *_lines("""
        np.append(x, y, axis)
        np.delete(x, 1, axis)
        np.delete(v, places[:1000])
        np.insert(x, 1, 0, axis)
        np.repeat(x, 3, axis)
        np.repeat(v, labels % 3)
        np.roll(x, 1, axis)
        np.tile(x, 2)
        np.resize(v, len(v) * 3 // 2)
        np.apply_along_axis(np.sum, 0, points)
    """),
]
CHOOSING = _lines("""
    np.choose(labels % 2, [v, w])
    np.clip(v, 0.5, 1)
    np.compress(v > w, v)
    np.extract(x > y, x)
    x[x > y]
    v[places]
    r = v.copy(); r[places] = w; r
    r = table.copy(); r[labels] = v; r
    r = x.copy(); r[places[: len(x)] % len(x)] = y; r
    r = x.copy(); np.add.at(r, places[: len(x)] % len(x), y); r
    r = x.copy(); r[x > y] = 0; r
    r = x.copy(); np.copyto(r, y, where=x > y); r
    r = v.copy(); np.place(r, v > w, table); r
    r = v.copy(); np.putmask(r, v > w, w); r
    r = v.copy(); np.put(r, places, w); r
    r = x.copy(); np.put_along_axis(r, places.reshape(x.shape) % x.shape[axis], y, axis); r
    np.take_along_axis(x, places.reshape(x.shape) % x.shape[axis], axis)
    np.take(x, places[: x.shape[axis]] % x.shape[axis], axis)
    a[np.ix_(labels[:1000] % len(a), labels[1000:2000] % len(a))]
    np.piecewise(v, [v > w], [np.square, 0])
    np.select([v > w, v < 1], [v, w])
    np.where(v > w, v, w)
    np.ravel_multi_index((labels, places), (256, len(places)))
    np.unravel_index(places, (1000, len(places)))
""")
POINTWISE = [
    *_each("allclose isclose array_equal", "F(v, w)"),
    *_each("angle around round fix isneginf isposinf iscomplex isreal sinc nan_to_num", "F(v)"),
    *_each("real imag", "F(v) + 1"),
    "np.round(v, 2)",
    "np.polyval(table[:6], v)",
    "np.interp(v, table, table[::-1])",
]
STATISTICS = [
    *_each("sum prod max min amax amin argmax argmin ptp mean var std average median", "F(x, axis)"),
    *_each("nansum nanprod nanmax nanmin nanargmax nanargmin nanmean nanvar nanstd nanmedian", "F(x, axis)"),
    *_each("cumsum cumprod nancumsum nancumprod cumulative_sum cumulative_prod", "F(x, axis=axis)"),
    *_each("all count_nonzero", "F(x, axis)"),
    *_each("quantile percentile", "F(x, [0.25, 0.75], axis)"),
    *_each("nanquantile nanpercentile", "F(a, [0.25, 0.75], 1)"),  # NumPy loops over rows in Python.
    *_each("cov corrcoef", "F(points, rowvar=False)"),
    *_lines("""
        np.any(x > 1000, axis)
        np.average(x, axis, y)
        np.bincount(labels)
        np.bincount(labels, v)
        np.bincount(places)
        np.histogram(v, 100)
        np.histogram(v, table)
        np.histogram_bin_edges(v)
        np.histogram2d(v, w, 64)
        np.histogramdd(points)[0]
    """),
]
CALCULUS = [
    *_each("diff gradient trapezoid unwrap", "F(x, axis=axis)"),
    *_each("convolve correlate", "F(v, table[:31], 'same')"),
    "np.convolve(v[: len(v) // 16], table)",
    "np.ediff1d(v)",
]
UNORDERED = _each("partition argpartition", "F(x, x.shape[axis] // 2, axis)")
"""NumPy leaves their results open, so these are not checked."""
ORDER = [
    *UNORDERED,
    *_each("argwhere flatnonzero nonzero", "F(x > y)"),
    *_each("unique unique_all unique_counts unique_inverse trim_zeros", "F(v)"),
    *_each("union1d intersect1d setdiff1d setxor1d", "F(v, w)"),
    *_lines("""
        np.sort(x, axis)
        np.argsort(x, axis, stable=True)
        np.lexsort([x, y], axis)
        np.sort(np.unique_values(labels))
        np.digitize(v, table)
        np.searchsorted(table, v)
        np.isin(v, table)
    """),
]
ALGEBRA = [
    *_each("dot inner matmul linalg.matmul tensordot linalg.tensordot", "F(a, a.T)"),
    *_each("outer linalg.outer", "F(table, table)"),
    *_each("cross linalg.cross", "F(points, points[::-1])"),
    *_each("vecdot linalg.vecdot", "F(x, y, axis=axis)"),
    *_each("linalg.norm linalg.vector_norm", "F(x, axis=axis)"),
    *_each("diag diagflat", "F(table)"),
    *_each("tril triu linalg.matrix_norm", "F(a)"),
    *_each("trace linalg.trace linalg.det linalg.inv linalg.slogdet linalg.cholesky", "F(blocks)"),
    *_each("linalg.cond linalg.eigvalsh linalg.svdvals linalg.matrix_rank linalg.pinv", "F(blocks)"),
    *_lines("""
        np.linalg.eigh(blocks)[0]
        np.linalg.svd(blocks)[1]
        abs(np.linalg.qr(points)[1])
        np.linalg.lstsq(points, points[:, 0] + points[:, 1] + points[:, 2])[0]
        np.linalg.tensorinv(np.eye(500) + a[:500, :500] / 1e6, 1)
        np.linalg.tensorsolve(np.eye(500) + a[:500, :500] / 1e6, table[:500])
        np.polyfit(v - 1, v * 3 + 1, 1)
        np.linalg.solve(blocks, blocks[::-1])
        np.linalg.matrix_power(blocks, 3)
        np.linalg.multi_dot([a, a, a[0]])
        np.vdot(v, w)
        np.matvec(x, x[0])
        np.vecmat(x[:, 0], x)
        np.einsum("ij,ij->i", x, y)
        np.kron(a[:40, :40], a[:30, :30])
        np.vander(v, 4)
        r = a.copy(); np.fill_diagonal(r, 0); r
    """),
]
FOURIER = [
    *_each("fft.fft fft.ifft fft.rfft fft.irfft", "F(x, axis=axis)"),
    *_each("fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn", "F(x)"),
    *_each("fft.fftshift fft.ifftshift", "F(x)"),
]
SOURCES = [*UFUNCS, *MAKING, *VIEWS, *JOINING, *CHOOSING, *POINTWISE, *STATISTICS, *CALCULUS, *ORDER]
SOURCES += [*ALGEBRA, *FOURIER]


def without_a_case() -> list[str]:
    called = set(re.findall(r"np\.[\w.]+", " ".join(SOURCES))) | {*_each(_NOT_ABOUT_ELEMENTS, "F")}
    supported = {name_of(x) for x in IMPLEMENTATIONS if not isinstance(x, tuple)}
    return sorted(name for name in supported - called if name.startswith("np."))
