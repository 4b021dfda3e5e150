"""Views share memory as NumPy's do, also through compiled functions."""

import pickle

import numpy as np
import pytest
from harness import assert_same
from targets import device_like

import fusecl
from fusecl import compile, to_device


def random_step(random, shape):
    def entry(n):
        ends = [None if random.random() < 0.6 else int(random.integers(-n - 1, n + 2)) for _ in range(2)]
        step = random.choice([1, 1, 1, 2, -1, -2])
        return int(random.integers(-n, n)) if n and random.random() < 0.15 else slice(*ends, int(step))

    key, axes = (*map(entry, shape), ...), random.permutation(len(shape)).tolist()
    lengths, order = [shape[k] for k in axes], str(random.choice(list("CFA")))
    steps = [
        *(lambda x: x[key], lambda x: x.transpose(axes), lambda x: x[None], lambda x: x.ravel(order)),
        *(lambda x: x.reshape(lengths, order=order), lambda x: x.ravel("K"), lambda x: x.copy("K")),
    ]
    return steps[random.choice(len(steps), p=[0.35, 0.25, 0.08, 0.08, 0.12, 0.06, 0.06])]


@pytest.mark.parametrize("target", ["native", "gpu"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.int64, np.complex64, np.complex128])
def test_chains_of_views_read_and_write_the_same_elements(dtype, target):
    random = np.random.default_rng(np.dtype(dtype).num)
    for _ in range(60):
        base = random.integers(0, 100, random.integers(1, 7, random.integers(1, 5))).astype(dtype)
        placed = to_device(base, device_like(target))
        theirs, ours = base, placed
        for _ in range(3):
            step = random_step(random, theirs.shape)
            theirs, ours = step(theirs), step(ours)
        assert_same(ours, theirs)
        theirs[...] = ours[...] = random.integers(100, 200, theirs.shape[1:])
        assert_same((placed, ours), (base, theirs))


@pytest.mark.parametrize("shape", [(2,) * 11, (3, 5000), (5000, 3)])
def test_many_axes_and_long_runs(shape):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    assert_same(to_device(x).T.copy(), x.T)


@pytest.mark.parametrize("layout", ["NHWC", "b_fs_yx_fsv4"])
def test_views_of_other_layouts(layout):
    x = np.arange(60, dtype=np.float32).reshape(2, 5, 3, 2)
    placed = to_device(x, layout=layout)
    ours, theirs = placed[1, ::2], x[1, ::2]
    placed[:, 2], x[:, 2] = -1, -1
    ours[0], theirs[0] = -2, -2
    assert_same((placed, ours, placed + placed), (x, theirs, x + x))
    assert placed.desc.layout == layout


@compile(dynamic=True)
def accumulate(total, x):
    total += x
    return total


@pytest.mark.parametrize("key", [np.s_[:2], np.s_[2:], np.s_[::-2], np.s_[1:3, ::-1]], ids=str)
def test_a_compiled_function_writes_through_a_view(key):
    x = np.arange(12.0).reshape(4, 3)
    placed, ones = to_device(x), to_device(np.ones((3, 2)))
    part = placed[key]
    assert accumulate(part, ones.T) is part
    x[key] += 1
    assert_same(placed, x)


def test_arguments_may_share_a_block_but_no_element():
    placed = to_device(np.arange(12.0).reshape(4, 3))
    accumulate(placed[::2], placed[1::2])
    assert placed[:, 0].tolist() == [3, 3, 15, 9]
    for other in (placed[1:3], placed.reshape(2, 6)[:, :3]):
        with pytest.raises(fusecl.UnsupportedError, match="shares memory"):
            accumulate(placed[:2], other)
    with pytest.raises(fusecl.ArgumentError, match="read-only"):
        accumulate(placed.imag[:1, :1], placed[:1, :1])


def test_views_and_copies_carry_a_failed_check():
    failed = compile(lambda x, i: x[i])(to_device(np.ones(3)), np.array([0, 5]))
    target = to_device(np.zeros(2))
    target[:] = failed
    for array in (failed[::-1], failed[0], target):
        with pytest.raises(IndexError):
            array.numpy()


def test_a_compiled_function_gives_scalars_that_are_not_changed_in_place():
    best = total = compile(np.sum)(to_device(np.ones(3)))
    total += 1
    assert (float(best), float(total)) == (3, 4)


def test_a_view_keeps_its_block_and_is_pickled_alone():
    part = to_device(np.arange(1000.0))[5:1:-2]
    others = [to_device(np.zeros(1000)) for _ in range(3)]
    assert part.tolist() == pickle.loads(pickle.dumps(part)).tolist() == [5, 3] and len(others) == 3
