"""What a GPU does in fewer launches, or in other shapes, than the graph suggests."""

import numpy as np
import pytest
from bounds_cases import check_schedule, whole_numbers
from harness import assert_same
from targets import device_like

import fusecl
from fusecl import nn


def launches(function, *args, kind="large", **options):
    """Checks the result too."""
    compiled = fusecl.compile(function, device=device_like(kind), **options)
    with np.errstate(invalid="ignore"):
        assert_same(compiled(*args), function(*args))
    return compiled.lower(*args).kernels


def ranked(x):
    shares = x / x.sum()
    return shares[::-1] - shares[x.argmax()], (shares > shares.mean()).sum()


def test_small_kernels_share_a_launch():
    assert len(launches(ranked, np.arange(1, 301, dtype="f4"))) == 1


def test_large_kernels_and_unfused_ones_keep_their_launches():
    assert len(launches(ranked, np.arange(1, 17_001, dtype="f4"))) > 1
    assert len(launches(lambda x: np.exp(x) + x, np.ones(5, "f4"), disable="fuse")) == 2


@pytest.mark.parametrize("name", ["small steps", "few columns"])
def test_teams_inside_a_work_group(name):
    check_schedule(name, "large")


def test_a_small_kernel_does_not_pass_a_large_one_that_reads_what_it_writes():
    def function(small, large):
        first = small.max()
        result = large + small[0]
        small[:2] = first
        return result, small.copy()

    small, large = np.arange(40, dtype="f4"), np.ones(20_000, "f4")
    assert_same(
        fusecl.compile(function, device=device_like("large"))(small.copy(), large), function(small, large)
    )


def test_a_small_roll_is_one_launch():
    assert len(launches(lambda x: np.roll(x, (3, -2), (0, 1)), whole_numbers("f4", (300, 200)))) == 1


def test_rows_are_written_in_parallel_beside_a_stored_range():
    def function(a, rows, values):
        a = a.copy()
        a[rows] = values
        return a, np.arange(a.shape[1])

    args = whole_numbers("f4", (9, 3000)), np.array([1, 4, 1]), whole_numbers("f4", (3, 3000))
    (scatter,) = (x for x in launches(function, *args, kind="gpu") if "scatter" in x.operations)
    assert scatter.global_size[0] >= 750


@pytest.mark.parametrize("kind", ["native", "gpu"])
@pytest.mark.parametrize("mode", ["same", "full"])
def test_an_infinite_tap_of_a_long_filter_meets_no_padding(kind, mode):
    x, taps = np.arange(1.0, 301), np.ones(64)
    taps[3], x[150] = np.inf, np.nan
    launches(lambda x, taps: np.convolve(x, taps, mode), x, taps, kind=kind)


WEIGHTS = [whole_numbers("f4", (16, 16 + 8 * k)) / 4 for k in range(3)]


def test_layers_on_one_input_are_one_product():
    def function(x):
        queries, keys, values = ((x @ w + w[0])[:, :16].reshape(40, 2, 8).swapaxes(0, 1) for w in WEIGHTS)
        scores = (queries * 0.5) @ (keys.mT / 3)
        return nn.softmax(scores, -1) @ values

    assert len(launches(function, whole_numbers("f4", (40, 16)) / 4)) == 2


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_layer_on_an_images_channels_takes_the_sum_that_follows(dynamic):
    filters, weights = whole_numbers("f4", (16, 1, 3, 3)), WEIGHTS[0]

    def depthwise(x):
        return nn.conv2d(x, filters, padding=1, groups=16)

    def function(x):
        x = depthwise(x)
        mixed = depthwise(x).transpose(0, 2, 3, 1) @ weights + weights[0]
        return depthwise(mixed.transpose(0, 3, 1, 2) * weights[1, :, None, None] + x)

    kernels = launches(function, whole_numbers("f4", (3, 16, 9, 11)), kind="gpu", dynamic=dynamic)
    assert any({"matmul", "multiply"} <= {*x.operations} for x in kernels)


def test_maps_that_need_the_same_sums_of_rows_share_a_launch():
    def shares(x, y):
        larger = np.max(x + y, 1, keepdims=True)
        return x - larger, y * larger

    x = whole_numbers("f4", (200, 300))
    assert len(launches(shares, x, x[::-1].copy())) == 1


@pytest.mark.parametrize(("rows", "size"), [(132, 1024), (133, 256)])
def test_a_row_that_has_a_compute_unit_to_itself_fills_it(rows, size):
    (kernel,) = launches(lambda x: x - x.max(1, keepdims=True), whole_numbers("f4", (rows, 16384)))
    assert kernel.local_size == (size,)


@pytest.mark.parametrize(
    ("side", "is_own_launch"), [(20, False), pytest.param(151, True, marks=pytest.mark.wide)]
)
def test_squeeze_and_excitation(side, is_own_launch):
    squeeze, excite, project = (whole_numbers("f4", (*shape, 1, 1)) for shape in ((4, 24), (24, 4), (8, 24)))

    def block(x):
        gate = np.clip(nn.conv2d(nn.conv2d(x.max((2, 3), keepdims=True), squeeze), excite), 0, 2)
        return nn.conv2d(fusecl.reorder(x, "NHWC") * gate, project)

    operations = [x.operations for x in launches(block, whole_numbers("f4", (1, 24, side, side)))]
    (last,) = (x for x in operations if "conv" in x)
    assert ("multiply" not in last) == is_own_launch
