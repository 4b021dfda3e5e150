"""The `compact` primitive: flagged elements first, in order."""

import numpy as np
import pytest
from compaction import compact
from stages import TARGETS, check_stages, kernels, lower
from targets import device_like
from thresholds import around, set_threshold, threshold

import fusecl

DEVICES = ["native", "gpu"]


def above(x, limit):
    return compact(x, x > limit)


def check(compiled, x, flags):
    packed, count = compiled(x, flags)
    assert count == flags.sum() and packed.shape == x.shape
    assert packed[:count].tobytes() == x[flags].tobytes()


def check_densities(device, x):
    compiled, chance = fusecl.compile(compact, device=device_like(device)), np.random.default_rng(0)
    for density in (0, 0.002, 0.5, 0.99, 1):
        check(compiled, x, chance.random(len(x)) < density)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("length", [1, 15, 16, 40_003])
def test_lengths(device, length):
    check_densities(device, np.arange(length, dtype=np.int32))


@pytest.mark.heavy
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["CPU", "GPU"])
def test_lengths_around_one_row(device, kind):
    for length in (*around(threshold(f"_SHORTEST_{kind}_ROW")), 100_000, 5_000_001):
        check_densities(device, np.arange(length, dtype=np.float32))


@pytest.mark.parametrize("device", DEVICES)
def test_rows_grow_when_there_would_be_too_many(device, monkeypatch):
    set_threshold(monkeypatch, "_MOST_COMPACTED_ROWS", 2)
    check_densities(device, np.arange(70_001))


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("dtype", "device"), [("?", "native"), ("f2", "gpu"), ("c8", "native"), ("i8", "small"), ("i1", "gpu")]
)
def test_dtypes(dtype, device):
    check_densities(device, np.random.default_rng(0).normal(0, 9, 2501).round(1).astype(dtype))


@pytest.mark.parametrize("device", DEVICES)
def test_positions_of_a_transposed_matrix(device):
    def positions(x):
        return compact(np.arange(x.size), (x.T > 1).ravel())

    x = np.random.default_rng(0).normal(size=(131, 203))
    packed, count = fusecl.compile(positions, device=device_like(device))(x)
    np.testing.assert_array_equal(packed[:count], np.flatnonzero(x.T > 1))


def test_emulated_float64():
    x = np.arange(9, dtype=np.int64) + 2**40
    packed, count = fusecl.compile(lambda x: compact(x / 3, x % 2 == 0), device=device_like("small"))(x)
    np.testing.assert_array_equal(packed[:count], x[::2] / 3)


def test_no_elements():
    check(fusecl.compile(compact), np.zeros(0), np.zeros(0, bool))


def test_in_a_loop():
    def firsts(x, steps):
        total = x[0] * 0
        for step in range(steps):
            total = total + above(x, step)[0][0]
        return total

    assert fusecl.compile(firsts)(np.arange(100) * 2, np.int64(5)) == 2 + 2 + 4 + 4 + 6


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_no_mask_is_stored_and_the_count_reuses_the_rows(target):
    x = np.random.default_rng(0).normal(size=50_001).astype(np.float32)
    found = kernels(check_stages(above, x, x[0], target=target))
    assert len(found) == 3 and sum("less" in names for names in found) == 2
    assert not any(node.dtype == bool for node in lower(above, x, x[0], target=target).nodes)
