"""A result shares memory with its operand just where NumPy's does."""

import numpy as np
import pytest
from harness import assert_same
from interpreted import run

from fusecl import UnsupportedError

LINES = {
    "column": lambda t: t[:, 0],
    "row": lambda t: t[0],
    "reversed": lambda t: t[0, ::-1],
    "tall": lambda t: t[:, :1],
    "wide": lambda t: t[:1, ::2],
}
VIEWS = LINES | {"whole": lambda t: t, "box": lambda t: t[:3, :3], "turned": lambda t: t.T, "real": np.real}
FUNCTIONS = {
    "ravel": lambda a: a.ravel(),
    "ravel F": lambda a: a.ravel("F"),
    "ravel a part": lambda a: a[..., :2].ravel(),
    "ravel a reshape": lambda a: a.reshape(-1, 1).ravel(),
    "ravel a result": lambda a: (a + 1)[::-1].ravel(),
    "reshape": lambda a: a.reshape(-1),
    "ascontiguousarray": lambda a: np.ascontiguousarray(a),
    "asfortranarray": lambda a: np.asfortranarray(a),
    "astype": lambda a: a.astype(a.dtype, "C", copy=False),
    "scalar type": lambda a: np.complex64(a),
}


def _compare(function, outer_view):
    def update(a):
        result = function(a)
        result += 1
        return result.copy()

    ours, theirs = (np.arange(24, dtype="c8").reshape(4, 6) for _ in range(2))
    assert_same((run(update, outer_view(ours)), ours), (update(outer_view(theirs)), theirs))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_of_a_view_taken_in_the_function(function):
    for view in VIEWS.values():
        _compare(lambda t, view=view: FUNCTIONS[function](view(t)), lambda t: t)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_of_an_argument_with_a_stride(function):
    for view in LINES.values():
        _compare(FUNCTIONS[function], view)


@pytest.mark.parametrize("function", ["ravel", "ascontiguousarray"])
def test_of_a_transposed_argument(function):
    _compare(FUNCTIONS[function], np.transpose)


def test_a_write_is_refused_where_the_strides_would_decide():
    with pytest.raises(UnsupportedError, match="may or may not"):
        _compare(lambda a: a[::-1].ravel(), LINES["reversed"])


@pytest.mark.parametrize("start", [np.sum, lambda x: np.array(x.sum())], ids=["scalar", "array"])
@pytest.mark.parametrize(
    "same", [lambda s: s.T, lambda s: s.reshape(()), np.squeeze, np.flip, lambda s: np.moveaxis(s, (), ())]
)
def test_a_scalar_stays_one_so_that_no_view_changes_it(start, same):
    def program(x):
        total = start(x)
        kept = same(total)
        view = kept.reshape(1)
        view *= -1
        return total, kept, view

    assert_same(run(program, np.arange(3.0)), program(np.arange(3.0)))
