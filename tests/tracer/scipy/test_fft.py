import numpy as np
import pytest
from harness import check, check_traced
from interpreted import run
from scipy import fft

import fusecl
from fusecl import grad


def noise(*shape, dtype="f8"):
    real, imag = np.random.default_rng(0).normal(0, 9, (2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
@pytest.mark.parametrize("dtype", ["i2", "f2", "f4", "f8"])
def test_fourier_transforms(name, dtype):
    one, two, every = (getattr(fft, name + suffix) for suffix in ("", "2", "n"))

    def transforms(x):
        return [
            *(one(x), one(x, 9, 0, "ortho", workers=-1), two(x, norm="forward"), two(x, (3, 8), (0, 2))),
            *(every(x), every(x, (4, 7)), every(x, axes=1), fft.fftshift(one(x, overwrite_x=False))),
        ]

    check_traced(transforms, noise(3, 5, 6, dtype=dtype))


@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
@pytest.mark.parametrize("type", [1, 2, 3, 4])
def test_cosine_and_sine_transforms(name, type):
    one, every = getattr(fft, name), getattr(fft, f"{name}n")

    def transforms(x):
        options = [(None, None), ("ortho", None), ("ortho", False), ("forward", True)]
        return [
            *(one(x, type, n, norm=a, orthogonalize=b) for n in (5, None) for a, b in options),
            *(one(x.T, type, n, 0) for n in (2, 32, 33, 40)),
            *(every(x, type, norm="ortho"), every(x + 1j, type, (4, -1))),
        ]

    check_traced(transforms, noise(3, 36))


@pytest.mark.parametrize("dtype", ["i4", "f2", "c8"])
def test_dtypes(dtype):
    check_traced(lambda x: (fft.dctn(x), fft.dst(x, n=1)), noise(3, 35, dtype=dtype))


@pytest.mark.heavy
def test_on_the_device():
    check(lambda x: fft.idctn(fft.dctn(x, norm="ortho") / 2), noise(8, 40, dtype="f4"))


def test_the_gradient_of_an_orthogonal_transform_is_its_inverse():
    x, weights = noise(2, 38)
    gradient = run(grad(lambda x: fft.dst(x, norm="ortho") @ weights), x)
    np.testing.assert_allclose(gradient, fft.idst(weights, norm="ortho"))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: fft.dct(x, 5), "type must be"),
        (lambda x: fft.dct(x[:1], 1), "number of data points"),
        (lambda x: fft.dstn(x, s=(2, 2), axes=0), "2 lengths for 1 axes"),
        (lambda x: fft.fft(x, plan=object()), r"scipy\.fft\.fft .* `plan`"),
    ],
)
def test_bad_input(function, message):
    with pytest.raises(fusecl.Error, match=message):
        run(function, noise(4))


def test_frequencies_of_a_length_that_the_data_decide():
    check(lambda x: (fft.rfftfreq(len(x[x > 0]), 0.5), fft.fftfreq(len(x[x > 0]))), noise(20))
