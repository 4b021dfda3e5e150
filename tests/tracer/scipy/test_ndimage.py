"""Against SciPy, on the interpreter but for a few of each kind. Integers must be equal."""

import numpy as np
import pytest
from harness import assert_same, check, check_traced
from interpreted import run, traced
from scipy import ndimage as nd
from sweeps import heavy
from targets import device_like

import fusecl
from fusecl import grad, vmap
from fusecl.ir.graph import all_nodes

MODES = ["reflect", "constant", "nearest", "mirror", "wrap", "grid-wrap", "grid-constant", "grid-mirror"]
DISC = np.hypot(*np.ogrid[-3:4, -3:4]) <= 3
LOPSIDED = np.array([[1, 0, 1, 1], [0, 1, 1, 0]], bool)


def image(dtype="f4", shape=(11, 14), seed=0):
    """It has a flat region, where the rounding of integers shows."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    values = rng.uniform(0 if dtype.kind in "ub" else -100, 120, shape)
    values[tuple(slice(n // 2) for n in shape)] = 100
    values = values + 1j * values[::-1] if dtype.kind == "c" else values
    return values > 40 if dtype.kind == "b" else values.astype(dtype)


def weights(*shape):
    return np.random.default_rng(1).normal(size=shape)


def linear(x, mode, cval=2.5):
    border = {"mode": mode, "cval": cval}
    return [
        nd.correlate1d(x, weights(4), 0, origin=1, **border),
        nd.convolve1d(x, weights(4), origin=-2, **border),
        nd.convolve1d(x, np.ones(41) / 41, **border),
        nd.correlate(x, weights(2, 4) * LOPSIDED, origin=(-1, 1), **border),
        nd.convolve(x, weights(6, 5), origin=(1, -2), **border),
        nd.convolve(x, DISC / DISC.sum(), **border),
        nd.convolve(x, weights(3), axes=[0], origin=1, **border),
        nd.gaussian_filter(x, (0.8, 2.6), **border),
        nd.gaussian_filter1d(x, 1.5, 0, order=3, radius=3, **border),
        nd.gaussian_laplace(x, 1.0, truncate=2, **border),
        nd.uniform_filter(x, (4, 37), origin=(-1, 3), **border),
        # In an array of bools, SciPy's would leave other bytes than 0 and 1.
        *(f(x, **border) for f in (nd.sobel, nd.prewitt, nd.laplace) if x.dtype != bool),
    ]


def ordered(x, mode):
    border = {"mode": mode, "cval": 1 if x.dtype == bool else 7}
    return [
        nd.minimum_filter(x, (4, 37), origin=(1, -5), **border),
        nd.maximum_filter1d(x, 20, 0, **border),
        nd.maximum_filter(x, footprint=LOPSIDED, origin=(0, -1), **border),
        nd.grey_erosion(x, footprint=DISC, **border),
        nd.grey_dilation(x, footprint=LOPSIDED, origin=(-1, 1), **border),
        nd.grey_dilation(x, (2, 4), origin=(0, 1), **border),
        *(
            f(x, (3, 2), **border)
            for f in (nd.grey_opening, nd.grey_closing, nd.white_tophat, nd.black_tophat)
        ),
        *(nd.median_filter(x, size, **border) for size in (3, (2, 5), 4, 9)),
        nd.median_filter(x, footprint=DISC, origin=1, **border),
        nd.rank_filter(x, -2, 5, axes=0, **border),
        nd.percentile_filter(x, -30, (3, 6), **border),
    ]


@pytest.mark.parametrize("filters", [linear, ordered])
@pytest.mark.parametrize("mode", [*MODES[:2], *heavy(*MODES[2:])])
def test_modes(filters, mode):
    check_traced(lambda x: filters(x, mode), image("f8"))


@pytest.mark.parametrize("filters", [linear, ordered])
@pytest.mark.parametrize("dtype", ["u1", "f4", *heavy("i2", "?", "u4", "i8")])
def test_dtypes(filters, dtype):
    check_traced(lambda x: filters(x, "constant" if dtype == "i2" else "reflect"), image(dtype))


@pytest.mark.parametrize("count", [5, 9, 13, 14, *heavy(1, 2, 3, 4, 6, 7, 8, 10, 11, 12)])
def test_every_rank_of_a_small_window(count):
    check_traced(lambda x: [nd.rank_filter(x, k, (1, count)) for k in range(count)], image("i2", (8, 40)))


@pytest.mark.parametrize(("dtype", "size"), [("f8", 39), ("f8", 40), ("i4", 200), ("u2", 701)])
def test_long_windows_along_one_axis(dtype, size):
    def filters(x):
        return nd.median_filter(x[0], size), nd.rank_filter(x.T, 3, (size, 1), origin=(2, 0), mode="wrap")

    check_traced(filters, image(dtype, (3, 473)))


def test_a_flat_region_of_integers_rounds_as_in_scipy():
    """The long sums are loops, whose steps must stay in order."""
    check(lambda x, w: nd.correlate(x, w), image("u1", (40, 50)), np.ones((9, 9)) / 81)


def test_other_shapes():
    def filters(x):
        sigmas, modes = (1, 0, 2)[: x.ndim], ("wrap", "nearest", "mirror")[: x.ndim]
        return [
            *(nd.gaussian_filter(x, sigmas, mode=modes), nd.sobel(x, mode=modes), nd.laplace(x, axes=[-1])),
            *(nd.median_filter(x, 3), nd.uniform_filter(x, 3, axes=(0,)), nd.binary_dilation(x > 50)),
            *(nd.gaussian_gradient_magnitude(x, 1.0), nd.gaussian_laplace(x, 0.7, axes=[0])),
        ]

    for shape in ((9,), (1, 2), (4, 5, 6), (0, 3)):
        check_traced(filters, image("f4", shape))


def test_complex_numbers():
    def filters(z):
        w = weights(3, 2) + 1j
        return [
            *(nd.correlate(z, w), nd.convolve(z.real, w), nd.correlate1d(z, w[0]), nd.convolve1d(z, w[0])),
            *(nd.gaussian_filter(z, 1, mode="constant", cval=1j), nd.uniform_filter(z), nd.shift(z, 0.3)),
        ]

    check_traced(filters, image("c8"))


def test_nan_under_a_weight_of_zero():
    x = image()
    x[5, 6], x[8, 2] = np.nan, np.inf
    check_traced(lambda x, w: (nd.correlate(x, w), nd.correlate(x, DISC), nd.sobel(x)), x, DISC * 1.0)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_traced_weights_and_footprints(dtype):
    def filters(x, w, marks, number):
        return [
            *(nd.correlate1d(x, row) for row in (w[0], w[0] * 0 + 0.2, w[0] - w[0, ::-1], w[0, 1:])),
            nd.convolve(x, w, mode="constant", cval=number),
            *(f(x, footprint=marks) for f in (nd.median_filter, nd.minimum_filter, nd.grey_dilation)),
            nd.binary_erosion(x > 20, marks[1:5, 2:4]),
            nd.percentile_filter(x, number, 3),
        ]

    check_traced(filters, image(dtype), weights(7, 5), DISC, 33.5)


def test_a_traced_sigma():
    def blurred(x, sigma):
        return nd.gaussian_filter(x, sigma), nd.gaussian_filter(x, (sigma, 1), order=(1, 0), radius=4)

    compiled = fusecl.compile(blurred)
    for sigma in (0.0, 0.2, 1.3, 15.0):
        assert_same(compiled(image(), sigma), blurred(image(), sigma))
    assert compiled.cache_info().builds == 1
    with pytest.raises(ValueError, match=r"radius of 0 to 64.*static"):
        np.asarray(compiled(image(), 17.0)[0])
    with pytest.raises(fusecl.TracedValueError, match="static"):
        run(blurred, image("u1"), 1.0)


def test_structures_with_heights():
    def filters(x, heights):
        return [
            nd.grey_erosion(x, structure=heights, origin=(0, 1)),
            nd.grey_dilation(x, structure=heights, footprint=LOPSIDED),
            nd.grey_closing(x, structure=np.ones((5, 5))),
        ]

    check_traced(filters, image("f4"), weights(2, 4))
    for dtype in ("i2", "u1"):
        check_traced(filters, image(dtype), np.arange(8).reshape(2, 4) * 20.7)


def test_outputs():
    def written(x, given):
        made = np.empty(x.shape, np.float32)
        nd.sobel(x, 0, made)
        same = nd.gaussian_filter(given, 1, output=given)
        nd.binary_erosion(x > 50, output=x[::-1])
        return (
            made,
            same,
            nd.uniform_filter(x, output=float),
            nd.median_filter(x, 3, output="f4"),
            nd.zoom(x, 2, "f4"),
        )

    check_traced(written, image("u1"), image("f8"))


@pytest.mark.parametrize("iterations", [2, 0, *heavy(1, 5)])
@pytest.mark.parametrize("border_value", [0, 1])
def test_binary_morphology(iterations, border_value):
    def morphed(x, mask, count):
        options = {"iterations": iterations, "border_value": border_value}
        return [
            *(f(x, **options) for f in (nd.binary_erosion, nd.binary_opening, nd.binary_closing)),
            nd.binary_dilation(
                ~x,
                LOPSIDED,
                mask=mask,
                origin=(0, -1) * np.ones(2, int) * (iterations > 0),
                brute_force=True,
                **options,
            ),
            nd.binary_erosion(x, DISC[1:-1, 1:], **options),
            nd.binary_dilation(~x, iterations=count, axes=[1]),
            nd.binary_fill_holes(x),
        ]

    check_traced(morphed, image("?", (15, 16)), image("?", (15, 16), 3), np.int64(iterations))


def points(dtype):
    """Inside and far outside, also on the grid and halfway between its points."""
    rng = np.random.default_rng(2)
    return np.concatenate(
        [rng.uniform(-40, 50, (2, 150)), rng.uniform(-3, 15, (2, 150)), rng.integers(-50, 60, (2, 300)) / 2],
        1,
    ).astype(dtype)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", [3, *heavy(0, 1, 2, 4, 5)])
def test_interpolation(mode, order):
    def resampled(x, where, distance):
        options = {"order": order, "mode": mode, "cval": -3.0}
        return [
            nd.map_coordinates(x, where, **options),
            nd.map_coordinates(x, [where[1], where[0]], prefilter=False, **options),
            nd.shift(x, (distance, -2), **options),
            nd.zoom(x, (1.7, 0.6), **options),
            nd.zoom(x, 1.5, grid_mode=mode not in ("constant", "wrap"), **options),
        ]

    check_traced(resampled, image("f8", (23, 24)), points("f8"), 3.3)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f4"])
@pytest.mark.parametrize("order", [0, 1, 3])
def test_interpolation_of_other_dtypes(dtype, order):
    def resampled(x, where):
        return [
            nd.map_coordinates(x, where, order=order, mode="mirror"),
            nd.shift(x, (0.5, 1.25) if order < 2 else (0.31, 1.27), order=order, cval=300),
            nd.zoom(x, 2, order=order),
        ]

    x = image(dtype)
    if order < 2 or dtype != "?":  # A cubic's 1 may be a little less, which is truncated.
        check_traced(resampled, x, points("f4")[:, :300])


def test_geometry():
    def moved(x, volume, matrix, angle):
        return [
            *(nd.rotate(x, degrees, order=1) for degrees in (90, -180, 33.0)),
            nd.rotate(volume, angle, (0, 2), reshape=False, mode="mirror"),
            nd.affine_transform(x, matrix[:2, :2], (1.5, -2), (7, 20)),
            nd.affine_transform(x, matrix, order=2),
            nd.affine_transform(x, [0.7, 1.3], 0.4, order=1),
            nd.zoom(volume, (1, 2, 0.5), order=1),
            *(nd.shift(volume[:2, :1], 1.25, order=5, mode=mode) for mode in ("mirror", "grid-wrap")),
            *(nd.spline_filter(x, mode="grid-wrap"), nd.spline_filter1d(x, 5, 0)),
        ]

    matrix = np.array([[0.9, 0.21, 1.13], [-0.33, 1.1, 0.57], [0, 0, 1]])
    check_traced(moved, image("f8"), image("f8", (5, 3, 6)), matrix, 20.0)


ON_THE_DEVICE = {
    "blur": lambda x: nd.sobel(nd.gaussian_filter(x, 2.5)),
    "median": lambda x: nd.median_filter(nd.median_filter(nd.median_filter(x, 3), 5), 7),
    "shapes": lambda x: nd.binary_closing(nd.grey_opening(x, footprint=DISC) > 10, iterations=3),
    "running median": lambda x: nd.median_filter(x.ravel(), 161, mode="nearest"),
    "zoom": lambda x: nd.zoom(x, 1.3),
}


@pytest.mark.parametrize("name", ["blur", "median", *heavy("shapes", "running median", "zoom")])
@pytest.mark.parametrize("dtype", ["f4", *heavy("u1")])
def test_some_on_the_device(name, dtype):
    check(ON_THE_DEVICE[name], image(dtype, (37, 45)))


@pytest.mark.heavy
@pytest.mark.parametrize("filters", [linear, ordered])
@pytest.mark.parametrize(("dtype", "mode"), [("f4", "reflect"), ("u1", "nearest"), ("i2", "constant")])
def test_all_on_the_device(filters, dtype, mode):
    check(lambda x: filters(x, mode), image(dtype, (37, 45)))


@pytest.mark.heavy
@pytest.mark.parametrize("name", ON_THE_DEVICE)
def test_changing_sizes(name):
    compiled = fusecl.compile(ON_THE_DEVICE[name])
    for shape in ((37, 45), (40, 33), (29, 41), (2, 3)):
        assert_same(compiled(image("f4", shape)), ON_THE_DEVICE[name](image("f4", shape)))


@pytest.mark.heavy
def test_float32_needs_no_float64():
    def warped(x):
        return nd.shift(nd.gaussian_filter(x, 1), 0.3)

    assert_same(fusecl.compile(warped, device=device_like("small"))(image()), warped(image()))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, p: nd.gaussian_filter(x, 1 + p[0], mode="mirror"),
        lambda x, p: nd.convolve(x, np.outer(p, p) - p[1] * p[1] * np.eye(2)),
        lambda x, p: nd.median_filter(x, 3) + nd.median_filter(x, 5) + nd.median_filter(x, 9),
        lambda x, p: nd.grey_dilation(x, footprint=DISC) + nd.uniform_filter(x, 35),
        lambda x, p: nd.shift(x, p, mode="nearest"),
    ],
)
def test_derivatives_and_batches(function):
    def loss(x, p):
        return (function(x, p) * weights(6, 7)).sum()

    x, p, step = weights(2, 6, 7) ** 3, np.array([0.3, 0.6]), 1e-7
    of_x, of_p = run(grad(loss, (0, 1)), x[0], p)
    difference = (loss(x[0] + step * x[1], p + step) - loss(x[0] - step * x[1], p - step)) / (2 * step)
    assert (of_x * x[1]).sum() + of_p.sum() == pytest.approx(difference, 1e-6)
    assert_same(run(vmap(function, (0, None)), x, p), np.stack([function(member, p) for member in x]))


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize(
    "filter", [nd.gaussian_filter, nd.median_filter, nd.uniform_filter, nd.maximum_filter]
)
def test_the_graph_does_not_grow_with_the_filter(filter, dtype):
    def count(size):
        return len(list(all_nodes(traced(lambda x: filter(x, size), np.zeros((2000, 2000), dtype)).graph)))

    assert count(421) < 1.5 * count(41)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: nd.sobel(x, mode="edge"), "mode must be one of"),
        (lambda x: nd.correlate(x, np.ones(3)), "must have 2 axes"),
        (lambda x: nd.uniform_filter(x, 3, origin=2), "invalid origin 2"),
        (lambda x: nd.gaussian_filter(x, (1, 2, 3)), "sigma must be one value"),
        (lambda x: nd.minimum_filter(x, footprint=np.zeros((2, 2))), "at least one"),
        (lambda x: nd.rank_filter(x, 9, 3), "rank"),
        (lambda x: nd.median_filter(x + 1j, 3), "complex"),
        (lambda x: nd.laplace(x, x[1:]), "shape"),
        (lambda x: nd.binary_erosion(x, mask=x[1:]), "mask"),
        (lambda x: nd.map_coordinates(x, x), "coordinates must be 2 arrays"),
        (lambda x: nd.zoom(x, x[0, 0]), "static"),
        (lambda x: nd.shift(x, 1, order=6), "order"),
    ],
)
def test_bad_input(function, message):
    with pytest.raises(fusecl.Error, match=message):
        run(function, image())
