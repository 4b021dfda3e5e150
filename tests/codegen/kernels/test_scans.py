"""Running totals that the teams of a GPU share."""

import numpy as np
import pytest
from harness import assert_same
from targets import device_like

import fusecl
from fusecl.ir.target import Target

heavy = pytest.mark.heavy


def whole(shape, dtype):
    return np.random.default_rng(shape).integers(-3, 9, shape).astype(dtype)


def on_many_units(function, **options):
    """Which cuts a long row into more parts than a squad of members takes."""
    device = fusecl.Device(fusecl.default_device()._device, Target("gpu", compute_units=40))
    return fusecl.compile(function, device=device, **options)


@pytest.mark.parametrize(
    "shape",
    [
        (700_001,),
        (70, 129),
        *(pytest.param(x, marks=heavy) for x in [(2048,), (2049,), (3, 6147), (2, 3, 4096, 1)]),
    ],
)
def test_sums(shape):
    x, axis = whole(shape, "i4"), len(shape) - 1 - (shape[-1] == 1)
    compiled = on_many_units(lambda x: (x * 2).cumsum(axis))
    assert_same(compiled(x), (x * 2).cumsum(axis))
    assert len(compiled.lower(x).kernels) <= 2


@heavy
@pytest.mark.parametrize("device", ["gpu", "small"])
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "u8", "f4"])
def test_every_combiner(dtype, device):
    names = ["add", "maximum", "minimum", *["multiply", "bitwise_and", "bitwise_xor"] * (dtype != "f4")]

    def totals(x):
        return [getattr(np, name).accumulate(x, 1, x.dtype) for name in names]

    x = whole((2, 5003), dtype)
    x[0] = x[0] * 2 + 1
    x[1, 4000] = np.nan if dtype == "f4" else 0
    assert_same(fusecl.compile(totals, device=device_like(device))(x), totals(x))


def test_a_sum_of_non_negative_terms_never_falls_and_a_zero_does_not_move_it():
    generator = np.random.default_rng(0)
    x = (np.exp(generator.normal(0, 4, 1_500_001)) * (generator.random(1_500_001) < 0.3)).astype("f4")
    x[:3] = -0.0
    totals = on_many_units(np.cumsum)(x)
    steps = np.diff(totals)
    assert steps.min() == 0 and not steps[x[1:] == 0].any() and np.signbit(totals[:3]).all()
    np.testing.assert_allclose(totals, np.cumsum(x, dtype="f8"), 2e-6)


def test_run_time_sizes():
    compiled = on_many_units(lambda x: x.cumsum(1), dynamic=True)
    for shape in (3, 9001), (2, 4097), (4, 3), (1, 2048):
        assert_same(compiled(x := whole(shape, "f4")), x.cumsum(1))
