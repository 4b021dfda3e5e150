"""Python's `if`, `and`, `or`, `raise` and `assert` on traced values."""

import traceback

import numpy as np
import pytest
from harness import assert_same, check, check_traced
from interpreted import run, traced
from padding import Interpreted
from python_checks import collected, operations

import fusecl

VECTORS = [np.array(x) for x in ([2.0, -1, 0], [-3.0, 0, 5], [0.0, 4, 4], [9.0, 9, -9])]

BRANCHES = []
branching = collected(BRANCHES)


@branching
def chain_with_early_returns(x):
    if x[0] > 5:
        return x * 2
    elif x[0] > 0:
        x[1] = 7
    else:
        if not x[1]:
            return -x
        x += 1
    return x / 2


@branching
def the_side_that_is_not_taken_does_not_run(x):
    i = int(x[0])
    return (
        0 <= i < 3 and x[i] > 1,
        not -3 <= i < 3 or x[i] == 0,
        6 // i if i else -1,
        x[0] or (x[1] and x[2]),
    )


@branching
def a_chosen_array_is_that_very_array(x):
    other = np.zeros(3)
    target = x if x[0] > 0 else other
    target[2] = 11
    return other


@branching
def an_argument_that_may_be_replaced_and_is_then_written(x):
    if x[0] > 1:
        x = x / 2
    x[1] += 1
    return x


@branching
def temporaries_of_different_types(x):
    if x[0] > 0:
        temporary = x * 2
        x[0] = temporary[1]
    else:
        temporary = "unused"


@branching
def membership(x):
    i = int(x[2])
    return i in (0, 5), i not in range(0, 9, 2), 4 in x, (i > 0) is True


@branching
def a_python_number_yields_to_the_other_side(x):
    pixel = x.astype(np.int8)[0]
    return (pixel if pixel > 0 else 300) + 0.0, x.astype(np.float32)[0] * (0.5 if x[1] > 0 else 2)


@pytest.mark.parametrize("program", BRANCHES, ids=lambda x: x.__name__)
def test_it_agrees_with_python(program):
    compiled = fusecl.compile(program)
    for x in VECTORS:
        check_traced(program, x)
        fusecl.testing.assert_matches_numpy(compiled, x)


def test_a_guarded_index_needs_no_check():
    def program(x):
        for i in range(len(x)):
            if i > 0 and i + 2 < len(x):
                x[i] = x[i - 1] + x[i + 2]

    assert not traced(program, np.ones(20)).graph.checks
    assert "select" not in operations(program, np.ones(20))
    check(program, np.arange(20.0))


class Negative(ArithmeticError):
    def __init__(self, what, code):
        super().__init__(f"{what} is negative")
        self.code = code


def validated(x):
    assert x[0] != 9, "nine"
    for i in range(12):
        if x[i % 3] < -2:
            raise Negative("an entry", 7)
    x[0] = 1
    while x[1] != 4:  # It never ends for what was refused above.
        x[1] += 1 if x[2] == 0 else 0
    return x


@pytest.mark.parametrize("runner", [run, lambda f, x: np.asarray(fusecl.compile(f)(fusecl.to_device(x)))])
def test_raise_and_assert_give_the_users_own_exception(runner):
    assert runner(validated, VECTORS[0].copy()).tolist() == [1, 4, 0]
    with pytest.raises(Negative, match="an entry is negative") as caught:
        runner(validated, VECTORS[1].copy())
    assert caught.value.code == 7 and "test_branches.py" in caught.value.__notes__[0]
    with pytest.raises(AssertionError, match="nine"):
        runner(validated, VECTORS[3].copy())


def test_a_traced_raise_cannot_be_caught():
    def program(x):
        try:
            if x[0] > 0:
                raise ValueError
        except Exception:
            return -x
        return x

    with pytest.raises(fusecl.UnsupportedError, match="`except` cannot catch it"):
        traced(program, VECTORS[0])


@pytest.mark.parametrize("fail", [lambda x: x + np.ones(77), lambda x: {}["key"], lambda x: x + int("one")])
def test_no_error_under_a_traced_condition_can_be_caught(fail):
    def program(x):
        try:
            if x[0] > 100:
                x = fail(x)
        except (KeyError, ValueError):
            return -x
        return x

    with pytest.raises(fusecl.UnsupportedError, match="`except` cannot catch it"):
        traced(program, VECTORS[0])


def test_the_truth_of_an_array_is_ambiguous():
    with pytest.raises(ValueError, match=r"test_branches.py:\d+: .*ambiguous.*np.where"):
        traced(lambda x: 1 if x > 0 else 2, VECTORS[0])


def test_print_under_a_traced_condition_is_left_out_with_a_warning(capsys):
    def program(x):
        if x[0] > 99:
            print("large")

    with pytest.warns(UserWarning, match="print is left out"):
        traced(program, VECTORS[0])
    assert not capsys.readouterr().out


def test_a_traceback_shows_the_users_lines():
    def program(x):
        for i in range(x.argmax()):
            if x[i] > 0:
                x.no_such_method()

    with pytest.raises(AttributeError) as caught:
        traced(program, VECTORS[0])
    lines = [x.line for x in traceback.extract_tb(caught.tb) if x.filename == __file__]
    assert lines[1:] == ["for i in range(x.argmax()):", "if x[i] > 0:", "x.no_such_method()"]


def _index_past_the_end(x):
    return x[3] if x[0] > 8 else x[1]


def _division_by_zero(x):
    count = 0
    return 1 // count if x[0] > 8 else 2


def _never_assigned(x):
    if len(x) > 3:
        y = 1
    return y if x[0] > 8 else 2


@pytest.mark.parametrize(
    ("program", "error"),
    [
        (_index_past_the_end, IndexError),
        (_division_by_zero, ZeroDivisionError),
        (_never_assigned, UnboundLocalError),
    ],
)
def test_a_side_that_would_fail_does_so_only_if_it_is_taken(program, error):
    check(program, VECTORS[0])
    with pytest.raises(error):
        run(program, VECTORS[3])


def writes_to_a_scalar(x):
    total = x.sum()
    for value in x[x > 8]:
        total[...] = value
    return total


def adds_unequal_shapes(x):
    return (x[:2] + x).sum() if x[0] > 8 else x.sum()


def takes_the_greatest_of_nothing(x):
    while x[0] > 8:
        x = x - x[:0].max()
    return x


def writes_to_a_broadcast(x):
    if x[0] > 8:
        np.broadcast_to(x, (2, 3))[0] = 1
    return x


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("program", "error", "message"),
    [
        (writes_to_a_scalar, TypeError, "a scalar cannot be written"),
        (adds_unequal_shapes, ValueError, "broadcast"),
        (takes_the_greatest_of_nothing, ValueError, "zero-size"),
        (writes_to_a_broadcast, ValueError, "read-only"),
    ],
)
def test_what_numpy_refuses_raises_only_if_its_line_runs(program, error, message, dynamic, monkeypatch):
    monkeypatch.setattr("fusecl.inspection.lowered.built", Interpreted)
    compiled = fusecl.compile(program, dynamic=dynamic)
    with pytest.raises(error, match=rf"test_branches.py:\d+: .*{message}"):
        compiled(VECTORS[3])
    assert_same(compiled(VECTORS[0]), program(VECTORS[0]))


def test_a_step_may_read_what_only_an_earlier_step_assigns():
    def program(x):
        total = 0.0
        for i in range(len(x)):
            if i > 0:
                total += x[i] * previous  # noqa: F821
            previous = x[i]  # noqa: F841
        return total

    check(program, np.arange(40.0))


def test_an_error_that_no_path_avoids_comes_after_those_of_earlier_lines():
    def refuses(x, k):
        x[k] += 1
        raise KeyError("always")

    compiled = fusecl.compile(refuses)
    with pytest.raises(IndexError):
        compiled(np.zeros(3), np.int64(3))
    with pytest.raises(KeyError, match="always"):
        compiled(np.zeros(3), np.int64(2))


def which_array(x, y, k):
    own = np.zeros(3)
    chosen = x
    if k > 0:
        chosen = y if k > 2 else own if k > 1 else x + 1
    return chosen is x, y is chosen, chosen is not own, chosen is x * 1


def swapped_buffers(x, y, k):
    a, b = x, y
    for _ in range(int(k)):
        a, b = b, a + 1
    if a is not y:
        y[:] = a
    return y


@pytest.mark.parametrize("function", [which_array, swapped_buffers])
def test_is_tells_which_array_a_variable_holds(function):
    compiled = fusecl.compile(function)
    for k in map(np.int64, range(4)):
        assert_same(*(f(np.ones(3), np.arange(3.0), k) for f in (compiled, function)))


def test_is_of_two_variables_that_a_branch_assigns_is_refused():
    def function(x):
        a, b = x + 1, x + 2
        if x[0] > 0:
            a = b = x + 3
        return a is b

    with pytest.raises(fusecl.UnsupportedError, match="Keep a flag"):
        fusecl.compile(function)(np.ones(3))
