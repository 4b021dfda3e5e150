"""NumPy's functions give NumPy arrays, and the result of `==` serves where NumPy's does."""

import collections  # noqa: F401
import json  # noqa: F401

import numpy as np
import pandas as pd  # noqa: F401
import pytest
from harness import assert_same
from PIL import Image  # noqa: F401

from fusecl import Array, to_device

X = np.array([[1.0, 2.0, 3.0], [3.0, 2.0, 0.0]])


@pytest.mark.parametrize(
    "program",
    [
        *("np.exp(a)", "np.sum(a)", "np.mean(a, 0)", "np.reshape(a, -1)", "np.transpose(a)", "np.argsort(a)"),
        *("np.clip(a, 0, 1)", "np.concatenate([a, X])", "np.stack(collections.UserList([a, a]))", "X + a"),
        *("np.float32(2) * a", "X @ a.T", "np.add.reduce(a)", "np.array([a[0, 0], a[1, 1]])", "np.real(a)"),
        *(
            "np.shape(a)",
            "np.result_type(a, 1j)",
            "np.zeros_like(a)",
            "np.ma.array(X) + a",
            "a + np.ma.array(X)",
        ),
        *("a[0] + pd.Series(X[0])", "a == None", "a != 'text'", "a == X.tolist()", "a == pytest.approx(X)"),
    ],
)
def test_numpy_gives_its_own_results(program):
    got, want = (eval(program, globals() | {"a": a}) for a in (to_device(X), X))
    assert type(got) is type(want) and np.array_equal(got, want)


@pytest.mark.parametrize(
    "program",
    [
        "np.add(a, 1, out=a)",
        "np.add.at(a, 0, 1)",
        "np.cumsum(X, 0, None, a)",
        "np.fill_diagonal(a[:, 1:], 9)",
    ],
)
def test_what_numpy_writes_reaches_the_device(program):
    ours, theirs = to_device(X), X.copy()
    for a in (ours, theirs):
        eval(program, globals() | {"a": a})
    assert_same(ours, theirs)


@pytest.mark.parametrize(
    "program",
    [
        *("same.all() is np.False_", "json.dumps(same.mean())", "f'{same.sum()} {same}'", "X[same]", "~same"),
        *(
            "same & (X > 2)",
            "(X > 2) | same",
            "np.where(same)",
            "same.nonzero()",
            "same.astype(int)",
            "same.T",
        ),
        *("[bool(x) for x in same[0]]", "same.tobytes()", "same.flags.c_contiguous", "same.view(np.uint8)"),
        *(
            "np.asarray(Image.fromarray(same))",
            "pd.DataFrame(X[0])[same[0]].values",
            "True in same",
            "len(same)",
        ),
        *(
            "np.packbits(same)",
            "list(range(same.sum(1)[0]))",
            "same.dumps()",
            "pd.Series(X[0]).iloc[~same[0]]",
            "isinstance(same.T, np.ndarray)",
            "bytes(same)",
            "pd.DataFrame({'x': X[0]}).assign(key=same[0]).groupby('key').sum()",
            "np.testing.assert_equal(same, same)",
        ),
    ],
)
def test_the_result_of_an_equality(program, interpreted_operations):
    same = to_device(X) == to_device(X[::-1])
    assert type(same) is Array
    got, want = (eval(program, globals() | {"same": x}) for x in (same, X[::-1] == X))
    np.testing.assert_array_equal(np.asarray(got), np.asarray(want), strict=True)


def test_an_array_is_hashed_by_identity():
    a = to_device(X)
    assert {a: 1}[a] == 1 and a in [a]


@pytest.mark.parametrize("other", [np.ones(3), np.float64(1)])
def test_an_operator_with_numpy_on_its_right_still_passes_for_numpy(other):
    difference = to_device(np.arange(3.0)) - other
    assert isinstance(difference, np.ndarray) and isinstance(difference, Array)
    assert type(abs(difference).max()) is np.float64 and difference.flags.c_contiguous
