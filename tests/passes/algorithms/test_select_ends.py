"""The few least or greatest of a row are those of the stable sort, though most of the row is not sorted."""

import numpy as np
import pytest
from ordered_values import awkward, bits_of
from stages import TARGETS, check_stages, lower
from targets import device_like
from thresholds import set_threshold, threshold

import fusecl
from fusecl.ir.graph import all_nodes


def ends(x):
    """Each sorts another array, or they would share one sort."""
    return (
        np.sort(x, kind="stable")[:, 1:4],
        np.sort(x[:, 1:], kind="stable")[:, -1],
        np.argsort(x[:, 2:], kind="stable")[:, :5].T,
        np.argsort(x[:, 3:], kind="stable")[:, ::-1][:, :3],
    )


def hard_rows(dtype, length):
    """Rows of one value, in which only the position decides, and rows whose winners end them."""
    x = awkward(dtype, (9, length))
    least, *_, most = np.sort(x, None, kind="stable")
    x[0], x[1], x[2], x[3], x[4], x[5] = least, most, least, most, *np.sort(x[4:6], kind="stable")
    x[2, 7], x[3, -2], x[5] = *x[6, :2], x[5, ::-1]
    if x.dtype.kind == "f":
        x[3, 99], x[6] = np.inf, np.copysign(0, x[6])
    return x


def check(x, device):
    for ours, theirs in zip(fusecl.compile(ends, device=device_like(device))(x), ends(x), strict=True):
        assert ours.shape == theirs.shape and bits_of(ours) == bits_of(theirs)


def longest_sort(function, shape):
    graph = lower(function, np.zeros(shape, np.float32), target=TARGETS["gpu"])
    return max(node.shape[-1] for node in all_nodes(graph) if node.op in ("sort", "argsort"))


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", "f4"])
def test_each_stage(dtype, monkeypatch):
    set_threshold(monkeypatch, "_FEWEST_SELECTED_FROM", 1)
    check_stages(ends, hard_rows(dtype, 515), target=TARGETS["avx2"])


@pytest.mark.heavy
@pytest.mark.parametrize("device", ["native", "gpu"])
@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f2", "f4", "f8"])
def test_on_the_device(dtype, device):
    check(hard_rows(dtype, 4098), device)


def test_only_a_short_end_of_many_elements_is_selected():
    size = threshold("_FEWEST_SELECTED_FROM")
    assert longest_sort(lambda x: np.partition(x, 9)[:10], size) < size / 16
    assert longest_sort(lambda x: np.argpartition(x, -9, 0)[-9:], (size, 2)) < size / 16
    assert longest_sort(lambda x: np.sort(x)[:10], size - 1) == size - 1
    assert longest_sort(lambda x: np.sort(x)[: size // 64], size) == size / 4
    assert longest_sort(lambda x: np.sort(x)[: size // 64 + 1], size) == size
    assert longest_sort(lambda x: np.sort(x)[0] + np.sort(x)[-1], size) == size
