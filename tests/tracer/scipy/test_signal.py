import numpy as np
import pytest
from harness import assert_same, check, check_traced
from interpreted import run
from scipy import signal
from sweeps import heavy
from targets import device_like

import fusecl
from fusecl import grad, vmap

MODES = ["full", "same", "valid"]
B, A = signal.butter(4, 0.3)
SOS = signal.butter(6, 0.2, output="sos")


def noise(shape, dtype="f8", seed=0):
    real, imag = np.random.default_rng(seed).normal(0, 4, (2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


@pytest.mark.parametrize("mode", ["same", *heavy("full", "valid")])
@pytest.mark.parametrize(
    "shapes",
    [
        ((30,), (4,)),
        ((6,), (21,)),
        ((700,), (600,)),
        ((9, 8), (4, 5)),
        ((2, 3), (7, 6)),
        ((4, 5, 6), (3, 1, 2)),
        ((), ()),
    ],
)
def test_convolutions(mode, shapes):
    def every_way(a, b):
        methods = ("auto", "direct", "fft")
        results = [f(a, b, mode, method) for f in (signal.convolve, signal.correlate) for method in methods]
        return [*results, signal.fftconvolve(a, b, mode), signal.oaconvolve(a, b, mode)]

    for first, second in (("f8", "f8"), ("c16", "f8"), ("i8", "i4"), ("f8", "c16")):
        check_traced(every_way, noise(shapes[0], first), noise(shapes[1], second, 1))


@pytest.mark.parametrize("scale", [1, 10**7 + 1])
def test_long_convolutions_of_integers_are_exact(scale):
    a, b = noise((900,), "i8") * scale, noise((400,), "i8", 1) * scale
    assert_same(run(signal.convolve, a, b), np.convolve(a, b))


@pytest.mark.parametrize("mode", MODES)
def test_fftconvolve_along_some_axes(mode):
    check_traced(
        lambda a, b: signal.fftconvolve(a, b, mode, axes=1), noise((3, 20), "f4"), noise((1, 6), "f4")
    )
    check_traced(lambda a, b: signal.fftconvolve(a, b, mode, axes=[0]), noise((8, 1)), noise((3, 5)))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("boundary", ["symm", *heavy("fill", "wrap")])
@pytest.mark.parametrize("shapes", [((9, 8), (4, 5)), ((4, 3), (7, 6)), ((5, 5), (3, 2))])
def test_convolutions_of_matrices(mode, boundary, shapes):
    def both(a, b):
        return [f(a, b, mode, boundary, 2) for f in (signal.convolve2d, signal.correlate2d)]

    for first, second in (("f4", "f4"), ("c16", "c8"), ("i1", "i1"), ("i4", "f4")):
        check_traced(both, noise(shapes[0], first), noise(shapes[1], second, 1))


@pytest.mark.parametrize("dtype", ["f4", *heavy("f8", "c16", "i2")])
@pytest.mark.parametrize(
    ("b", "a"), [(B, A), ([2.0], [2, -1, 0.3]), (np.hanning(31), [1, 0.5]), (np.hanning(21), 2), (3.0, 1)]
)
def test_lfilter(b, a, dtype):
    def filtered(x, b_given, zi):
        return [
            signal.lfilter(b, a, x[0, 0]),
            signal.lfilter(b_given, a, x, axis=1),
            signal.lfilter(b, a, x, zi=zi),
            signal.lfilter(b, a, x[:, 0].T, 0, zi[0].T),
        ]

    order = max(np.size(b), np.size(a)) - 1
    check_traced(filtered, noise((2, 3, 25), dtype), np.atleast_1d(b), noise((1, 1, order)))


@pytest.mark.parametrize("sos", [SOS, SOS.astype("f4"), np.tile(SOS, (5, 1))])
def test_sosfilt(sos):
    def filtered(x, given, zi):
        return signal.sosfilt(sos, x[0]), signal.sosfilt(given, x, 0), signal.sosfilt(sos, x, zi=zi)

    check_traced(filtered, noise((3, 40), "f4"), sos, noise((len(sos), 3, 2), sos.dtype))


@pytest.mark.parametrize("padtype", ["odd", "even", "constant", None])
def test_filters_without_phase(padtype):
    def filtered(x, b, sos):
        return [
            *(signal.filtfilt(b, A, x, padtype=padtype), signal.filtfilt(B, 2.0, x.T, 0, padtype, 3)),
            signal.sosfiltfilt(signal.butter(3, 0.3, output="sos"), x[0], padtype=padtype),
            signal.sosfiltfilt(sos, x, padtype=padtype, padlen=5),
        ]

    check_traced(filtered, noise((2, 30)), B, SOS)


ON_THE_DEVICE = {
    "convolve2d": lambda x: signal.convolve2d(x, x[:5, :4], "same", "symm"),
    "fftconvolve": lambda x: signal.fftconvolve(x[0], x[1, :9], "same"),
    "lfilter": lambda x: signal.lfilter(B, A, x),
    "sosfilt": lambda x: signal.sosfilt(SOS, x[0]),
}


@pytest.mark.parametrize("name", ["convolve2d", "lfilter", *heavy("fftconvolve", "sosfilt")])
def test_some_on_the_device(name):
    check(ON_THE_DEVICE[name], noise((19, 70)))


@pytest.mark.heavy
@pytest.mark.parametrize("name", ON_THE_DEVICE)
def test_changing_sizes(name):
    compiled = fusecl.compile(ON_THE_DEVICE[name])
    for shape in ((19, 70), (23, 61), (17, 80), (5, 9)):
        assert_same(compiled(noise(shape)), ON_THE_DEVICE[name](noise(shape)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, p: signal.lfilter(p, [1, p[0]], x),
        lambda x, p: signal.sosfilt(SOS, x * p[1]),
        lambda x, p: signal.correlate(x, p, "same") + signal.fftconvolve(x, x, "same"),
    ],
)
def test_derivatives_and_batches(function):
    def loss(x, p):
        return (function(x, p) ** 2).sum()

    x, p, step = noise((2, 12)), np.array([0.3, 0.6]), 1e-6
    of_x, of_p = run(grad(loss, (0, 1)), x[0], p)
    difference = (loss(x[0] + step * x[1], p + step) - loss(x[0] - step * x[1], p - step)) / (2 * step)
    assert of_x @ x[1] + of_p.sum() == pytest.approx(difference, 1e-6)
    assert_same(run(vmap(function, (0, None)), x, p), np.stack([function(member, p) for member in x]))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: signal.convolve(x, x[0]), "same number of axes"),
        (lambda x: signal.convolve(x, x.T, "valid"), "at least as large"),
        (lambda x: signal.correlate(x, x, method="fast"), "method must be"),
        (lambda x: signal.convolve2d(x, x, boundary="edge"), "boundary must be"),
        (lambda x: signal.lfilter(B, A, x, zi=x), "zi must have the shape"),
        (lambda x: signal.lfilter(B, x[0] * 0, x), "must not be zero"),
        (lambda x: signal.sosfilt(2 * SOS, x), "all ones"),
        (lambda x: signal.filtfilt(B, A, x), "padlen is 15"),
        (lambda x: signal.filtfilt(B, A, x, method="gust"), "`method`"),
    ],
)
def test_bad_input(function, message):
    with pytest.raises(fusecl.Error, match=message):
        run(function, noise((3, 5)))


@pytest.mark.wide
@pytest.mark.parametrize("n", [2**13 - 1, 2**13, 2**13 + 77])
def test_a_gpu_filters_long_signals_in_chunks(n):
    sos, x = signal.butter(4, 0.05, output="sos"), np.random.default_rng(0).normal(size=(n, 3))
    start = signal.sosfilt_zi(sos)[..., None] * [1, 2, 3]
    compiled = fusecl.compile(lambda x: signal.sosfilt(sos, x, 0, start), device=device_like("gpu"))
    for ours, theirs in zip(compiled(x), signal.sosfilt(sos, x, 0, start), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-12)
    assert (max(k.global_size[0] for k in compiled.lower(x).kernels if "for" in k.operations) > 99) == (
        n >= 2**13
    )


@pytest.mark.wide
def test_chunks_give_way_to_an_ill_conditioned_filter_and_to_nan():
    compiled = fusecl.compile(lambda b, a, x: signal.lfilter(b, a, x), device=device_like("gpu"))
    x = np.random.default_rng(0).normal(size=10_000)
    spoilt = np.where(np.arange(len(x)) == 7000, np.nan, x)
    for args in (*signal.butter(6, 0.01), x), (*signal.butter(6, 0.4), spoilt):
        np.testing.assert_allclose(compiled(*args), signal.lfilter(*args), rtol=0, atol=1e-12)


@pytest.mark.wide
def test_the_gradient_of_a_filter_in_chunks():
    (b, a), x = signal.butter(2, 0.3), np.random.default_rng(0).random(9000)
    slope = fusecl.grad(lambda b, x: (signal.lfilter(b, a, x) ** 2).sum())
    expected = [2 * signal.lfilter(b, a, x) @ signal.lfilter(unit, a, x) for unit in np.eye(3)]
    np.testing.assert_allclose(fusecl.compile(slope, device=device_like("gpu"))(b, x), expected, rtol=1e-12)
