"""Where tensor compilers go wrong. Short inputs are also repeated, so that vector code meets them too."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fusecl import compile

INT_MIN, NAN, INF = -(2**31), np.nan, np.inf

ELEMENTWISE = {
    "floor division": (
        np.floor_divide,
        np.int32,
        [[-9, 9, 4, INT_MIN], [4, -4, 0, -1]],
        [-3, -3, 0, INT_MIN],
    ),
    "remainder": (np.remainder, np.int32, [[-9, 9, 4, INT_MIN], [4, -4, 0, -1]], [3, -3, 0, 0]),
    "float floor division": (lambda x: x // np.float32(0.2), np.float32, [[2, 4]], [9, 19]),
    "wrapping sum": (np.add, np.uint8, [[200], [100]], [44]),
    "shift by the width": (np.left_shift, np.int32, [[1], [32]], [0]),
    "maximum with NaN": (lambda x: np.maximum(x, 0), np.float32, [[3, NAN, 8, NAN]], [3, NAN, 8, NAN]),
    "times zero": (lambda x: x * 0, np.float32, [[INF, NAN, -3]], [NAN, NAN, -0.0]),
}


@pytest.mark.parametrize("repeats", [1, 37])
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise(name, repeats):
    function, dtype, operands, expected = ELEMENTWISE[name]
    expected = np.array(expected * repeats, dtype)
    result = compile(function)(*(np.array(values * repeats, dtype) for values in operands))
    assert_array_equal(result, expected, strict=True)
    assert_array_equal(np.signbit(result[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("repeats", [1, 37])
def test_nan_is_the_maximum(repeats):
    index, value = compile(lambda x: (x.argmax(), x.max()))(np.float32([3, NAN, 8, NAN] * repeats))
    assert index == 1 and np.isnan(value)


@pytest.mark.parametrize("repeats", [1, 37])
def test_a_product_is_rounded_before_its_maximum_is_subtracted(repeats):
    def shifted_exp(x):
        s = x * np.float32(0.7)
        return np.exp(s - s.max())

    assert compile(shifted_exp)(np.float32([3e10, 1e10] * repeats)).tolist() == [1, 0] * repeats


@pytest.mark.parametrize(("shape", "axis"), [((10**6,), None), ((10**6, 3), 0), ((3, 10**6), 1)])
def test_a_long_sum_does_not_drift(shape, axis):
    total = compile(lambda x: x.sum(axis))(np.full(shape, 0.1, np.float32))
    np.testing.assert_allclose(total, 100_000, rtol=1e-5)


def test_a_sum_is_complete_before_it_is_used():
    assert compile(lambda x: x - x.sum())(np.float32([1, 5, 2])).tolist() == [-7, -3, -6]


def test_an_assignment_reads_before_it_writes():
    def reverse(x):
        x[:] = x[::-1] + 1

    x = np.arange(5000, dtype=np.float32)
    compile(reverse)(x)
    assert x.tolist() == list(range(5000, 0, -1))


def test_equal_scalars_of_different_types_do_not_share_a_trace():
    add = compile(lambda x, k: x + k)
    results = [add(np.array([True]), k) for k in (1, 1.0, True)]
    assert [result.dtype for result in results] == [np.int64, np.float64, bool]
    assert [result.item() for result in results] == [2, 2.0, True]


@pytest.mark.parametrize("side", [1031, pytest.param(46_400, marks=pytest.mark.heavy)])
def test_a_reduction_over_a_broadcast(side):
    """The larger has more than 2**31 terms, and its maximum lies past the 2**31st."""

    def summary(x):
        return (x[:, None] < x).sum(), np.argmax((x[:, None] + x).ravel())

    assert compile(summary)(np.arange(side, dtype=np.int32)) == (side * (side - 1) // 2, side * side - 1)


def test_a_few_elements_from_beyond_2_to_the_31():
    side = 70_001
    rows, columns = np.divmod(np.arange(5, side * side, 99_999_989), side)
    sparse = compile(lambda x: (x[:, None] * 3 - x).ravel()[5::99_999_989])
    assert_array_equal(sparse(np.arange(side)), rows * 3 - columns, strict=True)
