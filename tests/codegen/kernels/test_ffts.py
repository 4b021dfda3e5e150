"""Fourier transforms are as accurate as pocketfft, on both sides of each threshold."""

import numpy as np
import pytest
import scipy.fft
from harness import assert_same
from interpreted import run
from stages import TARGETS, check_stages, kernels, lower
from targets import device_like
from thresholds import set_threshold, threshold

import fusecl

heavy = pytest.mark.heavy
NAMES = ("fft", "ifft", "rfft", "irfft")


def signal(shape, dtype):
    re, im = np.random.default_rng(0).normal(size=(2, *shape))
    return (re + 1j * im if np.dtype(dtype).kind == "c" else re).astype(dtype)


def operand(name, shape, real="f4"):
    return signal(shape, real if name.startswith("r") else np.result_type(real, np.complex64))


def check_error(name, shape, device, real="f4", **options):
    """SciPy has NumPy's algorithm, and always works in the operand's precision."""
    x, theirs = operand(name, shape, real), getattr(scipy.fft, name)
    ours = fusecl.compile(lambda x: getattr(np.fft, name)(x, **options), device=device_like(device))(x)
    exact, rounded = theirs(x.astype(np.result_type(x, np.longdouble)), **options), theirs(x, **options)
    assert (ours.dtype, ours.shape) == (rounded.dtype, rounded.shape)
    assert np.linalg.norm((ours - exact).ravel()) <= 2 * np.linalg.norm((rounded - exact).ravel())


def check(function, *args, device="native", **options):
    assert_same(fusecl.compile(function, device=device_like(device), **options)(*args), function(*args))


def trips(function, *args, target="avx512"):
    return len(kernels(lower(function, *args, target=TARGETS[target])))


@pytest.mark.parametrize("device", ["native", "gpu"])
@pytest.mark.parametrize(
    ("name", "shape", "real", "options"),
    [
        ("fft", (19, 60), "f4", {}),
        ("ifft", (28, 19), "f8", {"axis": 0, "norm": "ortho"}),
        ("rfft", (17, 21), "f4", {"n": 48}),
        ("irfft", (3, 13, 3), "f4", {"axis": 1}),
    ],
)
def test_one_kernel(name, shape, real, options, device):
    check_error(name, shape, device, real, **options)


@heavy
@pytest.mark.parametrize("device", ["native", "sse", "gpu", "small"])
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n", [3, 16, 31, 37, 74, 243, 1000, 1009, 4096, 8192, 30_030, 65_537, 2**18])
def test_error(n, name, device):
    for real in ("f4",) if device == "small" else ("f4", "f8"):
        check_error(name, (max(1, 20_000 // n), n // 2 + 1 if name == "irfft" else n), device, real, n=n)


@heavy
@pytest.mark.parametrize("device", ["native", "gpu"])
@pytest.mark.parametrize("name", ["fftn", "rfftn", "irfftn"])
@pytest.mark.parametrize("shape", [(2304, 70), (64, 48, 3), (3, 37, 10, 18)])
def test_several_axes(shape, name, device):
    check_error(name, shape, device)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("given", "n"), [(1, 1), (2, 2), (9, 15), (300, 300), (101, 600), (37, 74), (50, 41)]
)
@pytest.mark.wide
def test_every_stage_keeps_the_values(name, given, n, monkeypatch):
    set_threshold(monkeypatch, "_LONGEST_ON_CPU", 12)
    set_threshold(monkeypatch, "_LARGEST_TWIDDLE_TABLE", 100)
    check_stages(lambda x: getattr(np.fft, name)(x, n, 1), operand(name, (3, given, 2), "f8"))


def test_several_trips_and_64_bit_indices(monkeypatch):
    set_threshold(monkeypatch, "_LARGEST_TWIDDLE_TABLE", 100)
    set_threshold(monkeypatch, "LARGEST_INDEX", 99)
    check_error("rfft", (800,), "native")


@pytest.mark.parametrize(
    ("target", "shape", "axis", "count"),
    [
        *[("avx512", (16, n), 1, count) for n, count in ((4096, 1), (4320, 2), (31, 1), (37, 2))],
        *[("avx512", shape, 1, count) for shape, count in (((4, 128), 1), ((4, 135), 2), ((5, 135), 1))],
        *[("gpu", (8, n), 1, count) for n, count in ((6144, 1), (6250, 2))],
        *[("gpu", (n, 8), 0, count) for n, count in ((1536, 1), (1600, 2))],
        *[("gpu", (n,), 0, count) for n, count in ((2**20, 2), (2**22, 3))],
    ],
)
def test_trips_through_memory(target, shape, axis, count):
    assert trips(lambda x: np.fft.fft(x, axis=axis), np.empty(shape, "c8"), target=target) == count


FUSED = {
    "power": lambda x, w: abs(np.fft.rfft(x * w)) ** 2,
    "a mask": lambda x, w: np.fft.fft(x - w).real > w,
    "a product": lambda x, w: np.fft.fft(x[::-1], 48) * (1j + x[:, :1]),
    "a real result": lambda x, w: (np.fft.irfft(x, 24) * w).astype(np.float16),
}


@pytest.mark.parametrize("case", FUSED)
@pytest.mark.parametrize("device", ["native", pytest.param("gpu", marks=heavy)])
def test_neighbours_are_fused(case, device):
    x, w = signal((18, 24), "f4"), signal((24,), "f4")
    x = x[:, :13].copy() if case == "a real result" else x
    check(FUSED[case], x, w, device=device)
    assert len(kernels(check_stages(FUSED[case], x, w))) == 1


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (lambda x: np.fft.irfft(np.fft.rfft(x) * np.fft.rfft(x[::-1])), 3),
        (lambda x: np.sin(np.sin(np.sin(np.fft.fft(x).real))), 1),
        (lambda x: np.sin(np.sin(np.sin(np.sin(np.fft.fft(x).real)))), 2),
        (lambda x: ((y := np.fft.fft(x)), abs(y)), 2),
    ],
)
def test_how_far_an_epilogue_reaches(function, count):
    assert len(kernels(check_stages(function, signal((18, 24), "f8")))) == count


@pytest.mark.parametrize("name", ["fft", pytest.param("irfft", marks=heavy)])
def test_a_long_producer_on_a_gpu(name, monkeypatch):
    set_threshold(monkeypatch, "columns._LONGEST_REPEATED", 0)
    check(lambda x: getattr(np.fft, name)(x * x, 24), signal((70, 13), "c8"), device="gpu")


def test_inspection():
    assert "FFT" in fusecl.compile(lambda x: abs(np.fft.fft(x))).lower(signal((9, 8), "f4")).explain()


def test_a_half_spectrum_has_real_ends():
    x = signal((3, 5), "c8")
    x.imag[:, [0, -1]] = np.nan
    check(np.fft.irfft, x)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n", [3, 6, 9])
def test_gradients(name, n):
    x = operand(name, (2, 5), "f8")
    weights = signal(getattr(np.fft, name)(x, n).shape, "c16")

    def loss(x):
        return (getattr(np.fft, name)(x, n, norm="ortho") * weights).real.sum()

    def directional(step):
        return [loss(step * unit.reshape(x.shape)) for unit in np.eye(x.size)]

    expected = directional(1) - 1j * np.array(directional(1j)) if x.dtype.kind == "c" else directional(1)
    found = run(fusecl.grad(loss), x)
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-12)


def test_batches():
    def rows(x):
        y = np.zeros_like(x)
        for i in range(len(x)):
            y[i] = np.fft.irfft(np.fft.rfft(x[i], axis=0) * 2, axis=0)
        return y

    x = signal((3, 300, 2), "f8")
    assert "= for" not in fusecl.compile(rows, dynamic=False).lower(x).ir()
    check(rows, x)
    check_stages(fusecl.vmap(lambda x: np.fft.fft(x, axis=0)), x)


def stepped(x):
    for _ in range(100):
        x = np.fft.irfft(np.fft.rfft(x) * np.float32(0.99)) + 1
    return x


@pytest.mark.parametrize("excess", [0, 8])
def test_short_transforms_leave_a_loop_on_the_device(excess):
    x = signal((threshold("_LARGEST_INLINE_FFT") + excess,), "f4")
    assert ("schedule=work" in fusecl.compile(stepped).lower(x).ir()) == (not excess)


@pytest.mark.parametrize("n", [32, 33, 61, 67])
def test_every_stage_keeps_the_values_in_a_loop(n):
    def twice(x):
        return fusecl.fori_loop(0, 2, lambda _, y: np.fft.irfft(np.fft.rfft(y)[::-1], n), x)

    check_stages(twice, signal((n,), "f8"))


@pytest.mark.parametrize("n", [6, *(pytest.param(n, marks=heavy) for n in (74, 96, 1000))])
def test_in_a_loop(n):
    check(stepped, signal((n,), "f4"))


@pytest.mark.parametrize("device", ["native", pytest.param("gpu", marks=heavy)])
def test_one_plan_serves_any_batch(device):
    compiled = fusecl.compile(lambda x: abs(np.fft.rfft(x * 2)), dynamic=True, device=device_like(device))
    for rows in 70, 3, 1, 100:
        x = signal((rows, 12), "f4")
        assert_same(compiled(x), abs(np.fft.rfft(x * 2)))
