"""A few elements of each long row are those of the stable sort, though nothing is sorted."""

import numpy as np
import pytest
from harness import assert_same
from ordered_values import awkward, bits_of
from stages import TARGETS, check_stages, lower
from targets import device_like
from thresholds import set_threshold, threshold

import fusecl
from fusecl.ir.graph import all_nodes
from fusecl.ir.interpreter import interpret

heavy = pytest.mark.heavy
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def at_any_size(monkeypatch):
    for name in ("_SHORTEST_SELECTED_ROW", "_FEWEST_ON_CPU", "_FEWEST_ON_GPU"):
        set_threshold(monkeypatch, name, 1)


def sorts(graph):
    return any(node.op in ("sort", "argsort") for node in all_nodes(graph))


def picked(x, ranks):
    """Each sorts another array, or they would share one sort."""
    values, middle = np.sort(x, kind="stable"), x.shape[1] // 2
    order = np.argsort(x[:, 1:], kind="stable")
    return (
        values[:, middle : middle - 3 : -1],
        values[:, -1],
        np.take_along_axis(order, ranks, 1),
        order[:, 0],
    )


def hard_rows(dtype, length):
    """Rows of one value, of two, and of neighbours. The last ranks lie among the NaNs."""
    x = awkward(dtype, (6, length))
    least, *_, most = np.sort(x, None, kind="stable")
    x[0], x[1], x[2] = most, np.where(np.arange(length) % 3, least, most), np.arange(length) % 100
    if x.dtype.kind == "f":
        x[3], x[4] = np.copysign(0, x[3]), 1 + np.finfo(x.dtype).eps * (np.arange(length) * 7 % 300)
    ranks = np.random.default_rng(0).integers(0, length - 1, (6, 3))
    ranks[:, 0] = length - 9
    return x, ranks


@pytest.mark.parametrize(
    "dtype", ["i1", "f4", *(pytest.param(x, marks=heavy) for x in ("?", "u4", "i8", "u8", "f2", "f8"))]
)
def test_each_stage(at_any_size, dtype):
    target = TARGETS["gpu" if dtype in ("i1", "f4") else "avx2"]
    assert not sorts(check_stages(picked, *hard_rows(dtype, 1201), target=target))


@pytest.mark.parametrize(
    ("dtype", "device"),
    [
        ("f4", "native"),
        *(pytest.param(x, "native", marks=heavy) for x in ("?", "i2", "u8", "f2", "f8")),
        *(pytest.param(x, "gpu", marks=heavy) for x in ("u1", "f4", "f8")),
        pytest.param("i8", "small", marks=heavy),
    ],
)
def test_on_the_device(at_any_size, dtype, device):
    args = hard_rows(dtype, 150_001)
    results = fusecl.compile(picked, device=device_like(device))(*args)
    for ours, theirs in zip(results, picked(*args), strict=True):
        assert ours.shape == theirs.shape and bits_of(ours) == bits_of(theirs)


def statistics(x):
    return np.median(x), np.quantile(x[1:], [0.1, 0.5], 0), np.nanmedian(x[2:], 0)


def test_medians_and_quantiles(at_any_size):
    x = np.random.default_rng(0).normal(size=(700, 3)).astype(np.float32)
    graph = lower(statistics, x, stage="select_ranks")
    assert not sorts(graph)
    for spoiler in (0, np.nan):
        x[::3, 1] += spoiler
        assert_same(tuple(interpret(graph, [x]).values()), statistics(x))


@heavy
def test_medians_and_quantiles_of_millions():
    x = np.random.default_rng(0).normal(size=(1_000_003, 3))
    x[::3, 1] = np.nan
    assert_same(fusecl.compile(statistics)(x), statistics(x))


def test_a_rank_that_depends_on_the_sort_leaves_it(at_any_size):
    def chained(x):
        values = np.sort(x)
        return values[values[50:51] % 100]

    assert sorts(check_stages(chained, np.arange(100)[::-1] * 7, target=TARGETS["avx2"]))


def test_only_a_few_of_many_elements_are_selected():
    def is_sorted(function, *shape):
        return sorts(lower(function, np.zeros(shape, np.float32), stage="select_ranks"))

    size, row, most = map(threshold, ("_FEWEST_ON_CPU", "_SHORTEST_SELECTED_ROW", "_MOST_RANKS"))
    assert not is_sorted(np.median, size) and is_sorted(np.median, size - 1)
    assert [is_sorted(lambda x: np.median(x, 1), size // 999, n) for n in (row - 1, row)] == [True, False]
    assert not is_sorted(lambda x: np.partition(x, size // 2)[size // 2 :][:most], size)
    assert is_sorted(lambda x: np.partition(x, size // 2)[size // 2 :][: most + 1], size)
