"""Regions against NumPy's own slices and transposes."""

import numpy as np
import pytest

from fusecl.ir.index import ZERO
from fusecl.ir.region import Region

BASE = np.arange(5 * 6 * 7).reshape(5, 6, 7)


def random_view(rng, array):
    """A region of `array`, and the same view made by NumPy."""
    slices = [slice(int(rng.integers(n)), None, int(rng.choice([1, 1, 2, -1, -3]))) for n in array.shape]
    ranges = [range(n)[part] for n, part in zip(array.shape, slices, strict=True)]
    box = Region.box([r.start for r in ranges], [len(r) for r in ranges], [r.step for r in ranges])
    axes = rng.permutation(3).tolist()
    view = array[tuple(slices)].transpose(axes)
    return box.then(Region.of_axes(3, view.shape, axes)), view


def exact(index):
    return [ZERO + i for i in index]


@pytest.mark.parametrize("seed", range(12))
def test_composed_regions_locate_and_invert(seed):
    rng = np.random.default_rng(seed)
    region, view = random_view(rng, BASE)
    if seed % 2:
        inner, view = random_view(rng, view)
        region = region.then(inner)
    assert region.fits(BASE.shape) and region.is_writable
    np.testing.assert_array_equal(region.of(BASE), view)
    for index in np.ndindex(view.shape):
        assert BASE[tuple(e.constant for e in region.locate(exact(index)))] == view[index]
    for index in np.ndindex(BASE.shape):
        inner, failed = region.invert(exact(index))
        assert (not failed) == (BASE[index] in view)
        assert failed or view[tuple(e.constant for e in inner)] == BASE[index]


def test_broadcasts_and_windows_are_readable_only():
    broadcast, windows = Region.broadcast((3, 1), (2, 3, 4)), Region((3, 2), (0,), ((1,), (1,)))
    column = np.arange(3)[:, None]
    np.testing.assert_array_equal(broadcast.of(column), np.broadcast_to(column, (2, 3, 4)))
    assert windows.of(np.arange(4)).tolist() == [[0, 1], [1, 2], [2, 3]]
    assert not broadcast.is_writable and not windows.is_writable


def test_a_diagonal_is_writable():
    diagonal = Region((3,), (0, 0), ((1, 1),))
    assert diagonal.is_writable
    assert [index for index in np.ndindex(3, 3) if not diagonal.invert(exact(index))[1]] == [
        (0, 0),
        (1, 1),
        (2, 2),
    ]


@pytest.mark.parametrize("region", [Region.box([3], [3]), Region.box([1], [3], [-1]), Region.whole((5, 1))])
def test_regions_that_do_not_fit(region):
    assert not region.fits((5,))


def test_the_step_of_a_single_element_does_not_matter():
    assert Region.box([2], [1], [5]) == Region.box([2], [1])
