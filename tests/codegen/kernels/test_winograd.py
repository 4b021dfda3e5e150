"""3×3 convolutions with constant filters take fewer products on a CPU, and mean the same."""

import numpy as np
import pytest
from harness import assert_same
from targets import TARGETS, device_like

import fusecl
from fusecl import nn


def cpu_like(name):
    """A GPU would reserve these kernels' large private arrays for all its threads, and run out of memory."""
    if fusecl.default_device().kind == "cpu":
        return device_like(name)
    cpu = next((x for x in fusecl.devices() if x.kind == "cpu"), None) or pytest.skip("it needs a CPU driver")
    return fusecl.Device(cpu._device, TARGETS[name])


def convolutions(filters, padding, device):
    def layer(x):
        return nn.conv2d(x, filters, padding=padding)

    fast, direct = (fusecl.compile(layer, device=cpu_like(device), disable=x) for x in ([], ["winograd"]))
    return fast, direct


@pytest.mark.parametrize(
    ("device", "shape", "outputs", "padding"),
    [
        ("avx2", (2, 40, 13, 10), 48, 1),
        ("avx512", (1, 256, 7, 7), 128, 1),
        ("sse", (1, 36, 11, 12), 40, ((0, 2), (0, 0))),
    ],
)
def test_the_error_is_at_most_twice_that_of_the_direct_sum(device, shape, outputs, padding):
    random = np.random.default_rng(0)
    x, filters = (random.normal(size=s).astype(np.float32) for s in (shape, (outputs, shape[1], 3, 3)))
    fast, direct = convolutions(filters, padding, device)
    assert "point" in "".join(kernel.source for kernel in fast.lower(x).kernels)
    exact = nn.conv2d(x.astype(np.float64), filters, padding=padding)
    assert np.abs(fast(x) - exact).max() <= 2 * np.abs(direct(x) - exact).max() <= 1e-5 * np.abs(exact).max()


def test_huge_values_infinities_and_nan_reach_only_their_own_windows():
    random = np.random.default_rng(0)
    x, filters = (random.uniform(0.5, 1, s).astype(np.float32) for s in ((1, 32, 15, 15), (32, 32, 3, 3)))
    x[0, 0, 0, 0], x[0, 5, 4, 9], x[0, 9, 14, 14], x[0, 3, 9, 3] = np.inf, np.nan, -np.inf, 1e30
    fast, _ = convolutions(filters, 1, "avx2")
    with np.errstate(all="ignore"):
        assert_same(fast(x), nn.conv2d(x, filters, padding=1))


def test_a_huge_pixel_costs_its_neighbours_their_precision_unless_the_pass_is_off():
    x, filters = np.ones((1, 32, 8, 8), np.float32), np.zeros((32, 32, 3, 3), np.float32)
    x[0, 0, 4, 4], filters[:, :, 1, 1] = 1e9, np.eye(32)
    fast, direct = convolutions(filters, 1, "avx2")
    np.testing.assert_array_equal(direct(x), x)
    errors = abs(fast(x) - x)
    assert errors.max() <= 1e9 * np.finfo(np.float32).eps
    errors[0, 0, 3:6, 3:6] = 0
    assert not errors.any()
