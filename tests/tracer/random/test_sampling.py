"""Integers, choices and shuffles."""

import itertools

import numpy as np
import pytest
from interpreted import run
from scipy import stats

import fusecl

LEAST_P = 1e-5
RNG = np.random.default_rng(0)
P = np.array([0.5, 0.0, 0.1, 0.15, 0.25])


@pytest.fixture(autouse=True)
def seeded():
    RNG.bit_generator.state = np.random.default_rng(0).bit_generator.state


def repeated(draw, *args, count=20_000):
    return run(lambda *args: fusecl.vmap(lambda: draw(*args), axis_size=count)(), *args)


def assert_frequencies(rows, chances):
    """`chances` has one for each row that may occur."""
    found, counts = np.unique(rows.reshape(len(rows), -1), axis=0, return_counts=True)
    assert {*map(tuple, found)} == chances.keys()
    assert stats.chisquare(counts, [chances[tuple(row)] * len(rows) for row in found]).pvalue > LEAST_P


def evenly(outcomes):
    outcomes = list(outcomes)
    return dict.fromkeys(outcomes, 1 / len(outcomes))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integers_cover_their_dtype(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max

    def draws(top):
        ends = RNG.integers(high - 2, top, 1000, dtype, endpoint=True)
        return RNG.integers(low, high + 1, 50_000, dtype), ends

    whole, ends = run(draws, np.array(high, dtype))
    assert whole.dtype == ends.dtype == dtype
    assert set(ends.tolist()) == {high - 2, high - 1, high}
    for byte in whole.view(np.uint8).reshape(len(whole), -1).T:
        assert stats.chisquare(np.bincount(byte, minlength=256)).pvalue > LEAST_P
    for bounds in ((low - 1, 0), (0, high + 2)):
        with pytest.raises(ValueError, match="out of bounds"):
            run(lambda bounds=bounds: RNG.integers(*bounds, dtype=dtype))


def test_a_huge_range_is_not_biased():
    sample = run(lambda: RNG.integers(3 * 2**62, size=30_000, dtype=np.uint64))
    assert_frequencies(np.stack([sample % 3, sample >> 62], 1), evenly(itertools.product(range(3), repeat=2)))


def test_bools_and_bounds_that_differ():
    flags, values = run(
        lambda high: (RNG.integers(2, size=1000, dtype=bool), RNG.integers([[0], [-2]], high, (500, 2, 3))),
        np.array([1, 2, 3]),
    )
    assert flags.dtype == bool
    assert 400 < flags.sum() < 600
    np.testing.assert_array_equal(values.min(axis=0), [[0] * 3, [-2] * 3])
    np.testing.assert_array_equal(values.max(axis=0), [[0, 1, 2]] * 2)


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: RNG.permutation(4),
        lambda x: RNG.permutation(x),
        lambda x: np.random.permutation([0, 1, 2, 3]),
        lambda x: RNG.permuted(x),
        lambda x: RNG.permuted(np.stack([x, x]), axis=1)[1],
        lambda x: RNG.permutation(np.stack([x, x]), axis=1)[0],
        lambda x: RNG.choice(x, 4, replace=False),
    ],
)
def test_every_order_is_as_likely(draw):
    np.random.seed(0)
    assert_frequencies(repeated(draw, np.arange(4)), evenly(itertools.permutations(range(4))))


def test_shuffle_moves_whole_rows_in_place():
    def mix(x):
        order = np.arange(50)
        np.random.shuffle(order)
        RNG.shuffle(x[10:])
        return order

    order = fusecl.compile(mix)(x := np.arange(100).reshape(50, 2))
    assert sorted(order) == list(range(50)) != order.tolist()
    assert sorted(x[:, 0]) == list(range(0, 100, 2)) != x[:, 0].tolist()
    np.testing.assert_array_equal(x[:, 1], x[:, 0] + 1)
    np.testing.assert_array_equal(x[:10].ravel(), np.arange(20))


@pytest.mark.parametrize(("population", "count"), [(12, 9), (12, 11), (10**15, 20)])
def test_choice_without_replacement_is_distinct_and_even(population, count):
    rows = repeated(lambda: RNG.choice(population, count, replace=False), count=5000)
    assert (np.diff(np.sort(rows), axis=1) > 0).all()
    for column in rows.T:
        assert_frequencies(column * 4 // population, evenly(zip(range(4))))


def test_choice_from_a_traced_number():
    pairs = repeated(lambda n: RNG.choice(n, 2, replace=False), np.int64(4))
    assert_frequencies(pairs, evenly(itertools.permutations(range(4), 2)))


@pytest.mark.parametrize("p", [P, P.astype(np.float32)])
def test_choice_with_probabilities(p):
    possible = np.flatnonzero(P)
    assert_frequencies(run(lambda p: RNG.choice(5, 20_000, p=p), p), {(k,): P[k] for k in possible})
    assert_frequencies(repeated(lambda: RNG.choice(np.arange(5), p=p)), {(k,): P[k] for k in possible})
    pairs = {(j, k): P[j] * P[k] / (1 - P[j]) for j, k in itertools.permutations(possible, 2)}
    assert_frequencies(repeated(lambda p: RNG.choice(5, 2, False, p), p), pairs)


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: RNG.choice(5),
        lambda x: RNG.choice(5, p=P),
        lambda x: RNG.choice(5, replace=False),
        lambda x: RNG.choice(x),
        lambda x: RNG.choice(x[0]),
        lambda x: RNG.choice(x, (4, 5), axis=1),
        lambda x: RNG.choice(x[:0], 0),
        lambda x: RNG.choice([-1, 1], (2, 2)),
        lambda x: RNG.permutation(0),
        lambda x: RNG.integers(0, size=0),
        lambda x: np.random.choice(x[0], 2, False),
        lambda x: np.random.randint(2, dtype=np.uint8),
        lambda x: np.random.rand(),
        lambda x: np.random.randn(2, 3),
        lambda x: np.random.ranf(2),
    ],
)
def test_types_are_numpys(draw):
    ours, theirs = run(draw, x := np.ones((2, 3), np.float32)), draw(x)
    assert (type(ours), np.shape(ours), np.result_type(ours)) == (
        type(theirs),
        np.shape(theirs),
        np.result_type(theirs),
    )


@pytest.mark.parametrize(
    "draw",
    [
        lambda p: RNG.choice(0),
        lambda p: RNG.choice(p[:0]),
        lambda p: RNG.choice(2.5),
        lambda p: RNG.choice(3, 4, replace=False),
        lambda p: RNG.choice(4, p=p),
        lambda p: RNG.choice(5, p=p / 2),
        lambda p: RNG.choice(5, p=p * np.nan),
        lambda p: RNG.choice(5, p=2 * p - 0.2),
        lambda p: RNG.choice(5, 5, False, p),
        lambda p: RNG.permutation(p, axis=1),
    ],
)
def test_bad_choices_raise_as_in_numpy(draw):
    for attempt in (lambda: draw(P), lambda: run(draw, P), lambda: run(lambda: draw(P))):
        with pytest.raises(ValueError):
            attempt()
