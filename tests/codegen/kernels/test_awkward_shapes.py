"""Short last axes, few long rows and long columns."""

import numpy as np
import pytest
from harness import assert_same
from stages import AVX2, GPU, check_stages, kernels, lower
from targets import device_like
from thresholds import set_threshold

import fusecl

heavy = pytest.mark.heavy


def whole(shape, dtype):
    values = np.random.default_rng(shape).integers(-3, 9, shape)
    return (values + 1j * values[::-1] if np.dtype(dtype).kind == "c" else values).astype(dtype)


def shuffled(x):
    columns = np.stack([x[:, -1], x[:, 0] * x[:, 1], x[::-1, 0]], axis=1)
    x[:] = x * x.max(axis=1, keepdims=True)
    return columns, x.ravel()[1 :: x.shape[1]] > 0, x.T.copy().T * x[0]


@pytest.mark.parametrize(
    ("dtype", "columns", "dynamic"),
    [
        ("f4", 3, False),
        *(pytest.param(x, n, False, marks=heavy) for x in ("?", "u1", "f2", "f8", "c8") for n in (2, 3, 4)),
        *(pytest.param(x, 3, True, marks=heavy) for x in ("f4", "c16")),
    ],
)
def test_short_last_axes(dtype, columns, dynamic):
    compiled = fusecl.compile(shuffled, dynamic=dynamic)
    for rows in (30_003, 17, 4096)[: 3 if dynamic else 1]:
        ours, theirs = (whole((rows, columns), dtype) for _ in range(2))
        assert_same((compiled(ours), ours), (shuffled(theirs), theirs))


@pytest.mark.parametrize("device", ["native", "gpu"])
def test_both_parts_of_a_complex_result_come_from_one_kernel(device):
    compiled, z = fusecl.compile(lambda z: np.exp(z) * z, device=device_like(device)), whole((1003,), "c8")
    assert_same(compiled(z), np.exp(z) * z)
    assert len(compiled.lower(z).kernels) == 1


@pytest.mark.parametrize(
    ("shape", "axis"), [((3, 999), 1), ((999, 3), 0), ((2, 1024, 3), 1), ((37, 29), None)]
)
def test_long_searches_find_the_first_extreme(monkeypatch, shape, axis):
    set_threshold(monkeypatch, "_LONGEST_ROW", 64)
    set_threshold(monkeypatch, "_LONGEST_COLUMN", 64)
    set_threshold(monkeypatch, "_SEARCHED_CHUNK", 128)
    x = whole(shape, "f4")
    x.flat[[-1, -2, 700]] = 99, -np.inf, np.nan
    graph = check_stages(lambda x: (x.argmax(axis), x.argmin(axis)), x, target=GPU)
    assert sum("gather" in kernel for kernel in kernels(graph)) >= 2


def test_a_cpu_sums_the_columns_of_long_rows_a_few_rows_at_a_time():
    x = whole((1027, 1031), "f4")
    stored = [node.shape for node in lower(lambda x: x.sum(0), x, target=AVX2).nodes if node.op == "fused"]
    assert stored == [(129, 1031), (1031,)]
    assert_same(fusecl.compile(lambda x: (x.sum(0), x.max(0)))(x), (x.sum(0), x.max(0)))


@pytest.mark.parametrize("target", [GPU, AVX2], ids=["gpu", "cpu"])
@pytest.mark.parametrize("shape", [(1, 2**24), (4, 2**20)])
def test_the_two_sums_of_a_variance_do_not_share_one_team(shape, target):
    graph = lower(lambda x: x.var(1), np.broadcast_to(np.float32(0), shape), target=target)
    bodies = [node.attrs["body"] for node in graph.nodes if node.op == "fused"]
    long_sums = [sum(x.op == "reduce" and x.inputs[0].size >= 2**20 for x in body.nodes) for body in bodies]
    assert sorted(long_sums)[-2:] == [1, 1]


def test_row_sums_over_their_total_keep_the_device_busy():
    def shares(x):
        sums = x.sum(1)
        return sums / sums.sum()

    first = fusecl.compile(shares, device=device_like("gpu")).lower(fusecl.Spec((1000, 4000))).kernels[0]
    assert first.global_size[0] > 1000


def test_a_roll_along_two_axes_copies_each_element_once():
    graph = check_stages(lambda x: np.roll(x, (5, 7, -1), (0, 1, 0)), whole((12, 16), "f4"), target=AVX2)
    assert len(kernels(graph)) == 4
