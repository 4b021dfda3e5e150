"""Results whose length the data decide."""

import numpy as np
import pytest

EVERY_DTYPE = [
    "np.nonzero(a), np.flatnonzero(m), np.argwhere(m), np.where(mask), m.nonzero(), np.argwhere(s)",
    "np.nonzero(e), np.argwhere(e), np.unique(e), np.flatnonzero(m * 0)",
    "np.unique(a), np.unique(holes), np.unique(holes, equal_nan=False), np.unique(s)",
    "np.unique(holes, True, True, True)",
    "np.unique(m[idx], True, True, True, axis=0), np.unique(mask, return_counts=True, axis=1)",
    "np.unique_all(m), np.unique_counts(m), np.unique_inverse(m), np.sort(np.unique_values(m))",
    "np.union1d(m, v), np.intersect1d(long, m), np.setdiff1d(long, m), np.setxor1d(long, m)",
    "np.intersect1d(long, m, return_indices=True), np.intersect1d(v, e), np.setdiff1d(v, e)",
    "np.compress(mask[0], v), np.compress(mask[0, :3], m, axis=1), np.extract(mask, m)",
    "np.repeat(v, idx), np.repeat(m, idx, axis=1), np.repeat(m, idx[0]), np.repeat(v, idx * 0)",
    "np.delete(v, idx), np.delete(m, idx[0], 1), np.delete(v, mask[0]), np.delete(long, -idx)",
    "np.trim_zeros(v * mask[0]), np.trim_zeros(v * mask[1], 'b'), np.trim_zeros(v * 0)",
    "np.trim_zeros(m * mask), m.compress(mask[:, 0], 0)",
    "m[mask], m[:, mask[0]], m[mask[:, 0]], m[np.ix_(mask[:, 0], mask[0])], m[mask[:, 0], idx[:1]]",
    "m[mask][::-1], m[mask][1:-1], m[mask][:99], m[mask][-1], np.concatenate([m[mask], v, m[~mask]])",
]


@pytest.mark.parametrize("expression", EVERY_DTYPE)
def test_every_dtype(cases, expression):
    cases.sweep(expression, ("?", "i1", "u8", "f2", "f8", "c8"))


@pytest.mark.parametrize(
    "expression",
    [
        "np.argwhere(m > 0), np.unique(holes, True, True, True), np.bincount(idx * 999), np.repeat(v, idx)",
        "np.bincount(idx, v), m[:, mask[0]], np.zeros(mask.sum()), np.arange(m[mask].size), m[mask].shape",
        "e.ravel()[np.flatnonzero(m > 99)], np.add.at(e.ravel(), np.flatnonzero(m > 99), 1)",
    ],
)
def test_on_the_device(cases, expression):
    cases.on_device(expression)


@pytest.mark.parametrize(
    "expression",
    [
        *("np.nonzero(s)", "np.bincount(-idx)", "np.repeat(v, -idx)", "np.repeat(u, idx)", "np.repeat(v, v)"),
        *("np.delete(u, idx + 1)", "np.compress(mask[0], u)", "np.trim_zeros(v, 'x')", "m[mask][99]"),
        *("np.sort(m[m > 99]).max()", "np.flatnonzero(m > 99).argmax()", "m[mask].reshape(5)"),
        "e.ravel()[np.flatnonzero(mask)]",
    ],
)
def test_what_numpy_refuses(cases, expression):
    cases.refused(expression)


def test_unique_keeps_the_first_zero(cases):
    (zero,) = cases.run("np.unique(-abs(v * 0))")
    assert np.signbit(zero)
