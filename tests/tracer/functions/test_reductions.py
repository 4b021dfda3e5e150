import pytest


@pytest.mark.parametrize(
    "expression",
    [
        "np.sum(a), np.sum(a, (0, -1), keepdims=True), np.sum(s), np.sum(e, 0), np.sum(a, ()), np.sum(s, 0)",
        "np.sum(m, 1, 'f8', initial=2, where=mask), np.sum(m, 0, out=v)",
        "np.prod(m, 0), np.prod(e), np.prod(m, 1, 'c16')",
        "np.max(a), np.min(a, 1), np.amax(holes, 0), np.max(e, 1), np.min(e, initial=1)",
        "np.max(m, 0, where=mask, initial=1), np.ptp(a, 1)",
        "np.all(a, 0), np.any(a), np.all(e), np.any(m, 1, where=mask), np.count_nonzero(a, (0, 1))",
        "np.argmax(a), np.argmin(a, 1), np.argmax(holes, -1, keepdims=True), np.argmax(s), np.argmax(e, 1)",
        "np.cumsum(a), np.cumsum(a, 1), np.cumprod(m, 0), np.cumsum(s), np.cumsum(e, 0), np.cumsum(v, out=w)",
        "np.cumulative_sum(m, axis=1, include_initial=True), np.cumulative_prod(v, include_initial=True)",
        "np.nansum(holes, 0), np.nanprod(holes, 1), np.nancumsum(holes), np.nancumprod(holes, 0)",
        "np.nanmax(holes, 0), np.nanmin(holes), np.nanmax(holes[:1], 0)",
        "np.nanargmax(holes, 1), np.nanargmin(holes)",
        "np.mean(a), np.mean(a, (0, 2), keepdims=True), np.mean(e, 0), np.mean(s), np.mean(m, 1, where=mask)",
        "np.mean(a, 1, 'f8'), np.mean(a.real, dtype='i8')",
        "np.var(a), np.std(a, 1, ddof=1), np.var(m, 1, where=mask)",
        "np.std(s), np.var(u, ddof=3), np.var(e, 0)",
        "np.std(m, 0, correction=1), np.var(m, 1, mean=np.mean(m, 1, keepdims=True))",
        "np.var(m.real, dtype='f8')",
        "np.nanmean(holes, 0), np.nanvar(holes, 1), np.nanstd(holes, 0, ddof=2), np.nanmean(holes[:1], 0)",
        "np.average(a), np.average(a, 2, [1, 2, 3, 4], True)",
        "np.average(m, weights=mask), np.average(m, 0, returned=True)",
        "np.cov(m), np.cov(v), np.cov(v, w, bias=True), np.cov(m, rowvar=False, ddof=0)",
        "np.cov(m, fweights=idx + 1), np.cov(m, fweights=[1, 2, 1, 3], aweights=idx / 2)",
        "np.corrcoef(m), np.corrcoef(v, w), np.corrcoef(v)",
        "np.median(a), np.median(a, 1), np.median(a, (0, 2), keepdims=True)",
        "np.median(s), np.median(holes, 1)",
        "np.diff(a), np.diff(long, 2), np.diff(m, axis=0, prepend=0, append=m), np.diff(e), np.diff(u, 5)",
        "np.ediff1d(m), np.ediff1d(v, to_end=w, to_begin=s)",
        "np.trapezoid(a), np.trapezoid(m, v), np.trapezoid(m, dx=scale, axis=0), np.trapezoid(a, b, axis=1)",
        "np.convolve(long, v), np.convolve(v, long, 'same')",
        "np.convolve(long, u, 'valid'), np.convolve(s, u)",
        "np.correlate(long, v), np.correlate(v, long, 'same')",
        "np.correlate(long, v, 'same'), np.correlate(u, v, 'full')",
    ],
)
def test_every_dtype(cases, expression):
    cases.sweep(expression)


@pytest.mark.parametrize(
    "expression",
    [
        "np.percentile(a, 30), np.quantile(a, [0, 0.5, 1], 1)",
        "np.quantile(a, [[0.1], [0.7]], (0, 2), keepdims=True)",
        "np.quantile(long, scale), np.percentile(holes, [20, 50], 1), np.quantile(s, 0.5)",
        "np.nanmedian(holes, 0), np.nanquantile(holes, 0.3, 1), np.nanmedian(holes[:1], 0), np.median(e, 0)",
        "np.nanpercentile(holes, [10, 90])",
        "np.gradient(a), np.gradient(m, scale), np.gradient(m, 2, 0.5, edge_order=2), np.gradient(a, axis=0)",
        "np.gradient(v, np.cumsum(idx + 1)), np.gradient(m, [0, 1, 3], [1, 2, 4, 8], edge_order=2)",
        "np.convolve(long, [1, inf, 2])",
    ],
)
def test_real_dtypes(cases, expression):
    cases.sweep(expression, ("i4", "u1", "f4", "f8"))


@pytest.mark.parametrize(
    "expression",
    [
        "inverted_cdf",
        "averaged_inverted_cdf",
        "closest_observation",
        "interpolated_inverted_cdf",
        "hazen",
        "weibull",
        "median_unbiased",
        "normal_unbiased",
        "lower",
        "higher",
        "midpoint",
        "nearest",
    ],
)
def test_quantile_methods(cases, expression):
    cases.sweep(f"np.quantile(long[1:], np.arange(17) / 16, method={expression!r})", ("i4", "f4"))


@pytest.mark.parametrize(
    "expression",
    [
        "np.sum(a, 3)",
        "np.sum(a, (0, 0))",
        "np.sum(m, 0, out=u)",
        "np.max(e)",
        "np.max(m, where=mask)",
        "np.argmax(e, 0)",
        "np.average(m, weights=v)",
        "np.average(m, 0, v)",
        "np.quantile(v, 2)",
        "np.quantile(v, 0.5, method='best')",
        "np.gradient(one)",
        "np.convolve(m, v)",
    ],
)
def test_mistakes(cases, expression):
    cases.refused(expression)


@pytest.mark.parametrize(
    "expression",
    [
        "np.std(a, (0, 2)), np.nanmean(holes, 0), np.nanmax(holes, 1), np.nanargmin(holes)",
        "np.cumsum(a, 1), np.any(mask, 0), np.max(m, 0, where=mask, initial=1)",
        "np.median(a, 1), np.percentile(long, [10, 75])",
        "np.gradient(m, scale), np.convolve(long, v, 'same')",
    ],
)
def test_on_the_device(cases, expression):
    cases.on_device(expression)
