"""Bad input is refused with the user's line, the cause and the cure."""

import math
import random
import warnings

import numpy as np
import pytest
from harness import check_traced
from interpreted import run, traced

from fusecl.ir.errors import Error, EscapedTracerError, TracedValueError, UnsupportedError
from fusecl.tracer.frontend.frozen_draws import FrozenRandomWarning

X = np.arange(6, dtype=np.float32).reshape(2, 3)
TABLE = np.arange(6.0)


def assert_refused(program, error, message):
    with pytest.raises(error, match=message) as caught:
        traced(program, X)
    assert isinstance(caught.value, Error)
    assert str(caught.value).startswith(f"test_errors.py:{program.__code__.co_firstlineno}: ")


@pytest.mark.parametrize(
    ("program", "error", "message"),
    [
        (lambda x: x + x.T, ValueError, r"shapes \(2, 3\) \(3, 2\)"),
        (lambda x: x @ x, ValueError, "is a transpose missing"),
        (lambda x: x.reshape(4, -1), ValueError, r"size 6 into shape \(4, -1\)"),
        (lambda x: np.concatenate([x, x.T]), ValueError, "all but axis 0 must match"),
        (lambda x: x.sum(axis=2), np.exceptions.AxisError, "axis 2 is out of bounds"),
        (lambda x: x[:0].max(), ValueError, "zero-size"),
        (lambda x: x & 1, TypeError, "bitwise_and"),
        (lambda x: x[x], IndexError, r"astype\(int\)"),
        (lambda x: x.astype(np.uint8) + 300, OverflowError, "300 out of bounds for uint8"),
        (lambda x: len(x.sum()), TypeError, "unsized"),
    ],
)
def test_mistakes_raise_what_numpy_raises(program, error, message):
    with pytest.raises(error):
        program(X)
    assert_refused(program, error, message)


@pytest.mark.parametrize(
    ("program", "cure"),
    [
        (lambda x: list(range(x.argmax())), "fusecl.fori_loop"),
        (lambda x: np.zeros(x.argmax()), "make the argument static"),
        (lambda x: x.tolist(), "outside the compiled function"),
        (lambda x: f"{x.sum():.2f}", "outside the compiled function"),
    ],
)
def test_python_cannot_read_a_traced_value(program, cure):
    assert_refused(program, TracedValueError, f"depends on the argument `x0`.*{cure}")


@pytest.mark.parametrize(
    "program",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: max(x[0, 0], 1) + x[0, 0],
        lambda x: math.sqrt(x[0, 1]),
        lambda x: sum(range(x.argmax())),
        lambda x: TABLE[x.argsort()],
    ],
)
def test_what_the_front_end_takes_from_python(program):
    check_traced(program, X)


def test_the_message_quotes_the_line_in_a_helper():
    def helper(y):
        return [y] * y.argmax()

    line = helper.__code__.co_firstlineno + 1
    with pytest.raises(
        TracedValueError, match=rf"test_errors.py:{line}: `return \[y\] \* y.argmax\(\)` .* argument `x1`\)"
    ):
        traced(lambda a, b: a + helper(b * 2), X, X)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda x: np.linalg.eig(x), "np.linalg.eig cannot be compiled. Call it outside"),
        (lambda x: x.strides, "ndarray.strides cannot be compiled. Use it outside"),
        (lambda x: np.sort(x, order="field"), "the argument `order`. Leave it out"),
        (lambda x: np.matmul(x, x, axes=[(0, 1), (1, 0), (0, 1)]), "the argument `axes`. Leave it out"),
        (lambda x: x.view(np.uint8), "shifts and masks"),
    ],
)
def test_unsupported_functions_and_arguments(program, message):
    assert_refused(program, UnsupportedError, message)


MASKED, MATRIX = np.ma.masked_less(X, 2), X.view(np.matrix)


@pytest.mark.parametrize(
    ("program", "cure"),
    [
        (lambda x: x + MASKED, r"\.filled\(\)"),
        (lambda x: MASKED + x, r"\.filled\(\)"),
        (lambda x: np.where(x > 0, x, MASKED), r"\.filled\(\)"),
        (lambda x: x.__setitem__(..., MASKED), r"\.filled\(\)"),
        (lambda x: x * MATRIX, "np.asarray"),
        (lambda x: MATRIX * x.T, "np.asarray"),
        (lambda x: x + X.astype(object), "dtype object.*use bool"),
        (lambda x: x.astype(str), "use bool"),
        (lambda x: x.astype(np.longdouble), "use bool"),
    ],
)
@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_other_kinds_of_array_are_not_misread(program, cure):
    assert_refused(program, TypeError, cure)


def test_an_escaped_array_names_where_it_was_made_and_used():
    kept = []
    traced(keep := lambda x: kept.append(x * 2), X)
    made = f"made at test_errors.py:{keep.__code__.co_firstlineno} .*Return it"
    assert_refused(lambda x: x + kept[0], EscapedTracerError, made)
    for use in (lambda x: x + 1, np.asarray, np.sum, bool, lambda x: x[0], lambda x: x.fill(0)):
        with pytest.raises(EscapedTracerError, match=made):
            use(kept[0])


def test_state_that_advances_with_each_call():
    class Simulation:
        def __init__(self):
            self.u, self.time = X.copy(), 0.0

        def move(self, x):
            self.u = self.u + x

        def wait(self, x):
            self.time += x.sum()

    total, state = X.copy(), {"u": X.copy()}

    def accumulate(x):
        nonlocal total
        total = total * 2

    simulation = Simulation()
    for program in (simulation.move, simulation.wait, accumulate, lambda x: state.update(u=state["u"] - x)):
        run(program, X)
        run(program, X)
    np.testing.assert_array_equal([simulation.u, total, state["u"]], [3 * X, 4 * X, -X])
    assert simulation.time == 30


def test_results_in_containers_that_cannot_be_rebuilt_are_refused():
    class Box:
        def __init__(self, content):
            self.content = content

    for program in (Box, lambda x: (row for row in x)):
        with pytest.raises(UnsupportedError, match="tuple, list, dict"):
            traced(program, X)


GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.hypergeometric(5, 5, 2),
        lambda: np.random.default_rng().hypergeometric(5, 5, 2),
        lambda: len(GENERATOR.choice(["one", "three"])),
        lambda: np.ones(GENERATOR.integers(1, 4)).sum(),
        lambda: random.random(),
    ],
)
def test_random_draws_are_warned_about(draw):
    with pytest.warns(FrozenRandomWarning, match="every call will reuse.*pass them as an argument"):
        traced(lambda x: x + draw(), X)


def test_a_generator_that_is_seeded_inside_gives_the_same_numbers_anyway():
    with warnings.catch_warnings(action="error"):
        result = run(lambda x: x + np.random.default_rng(1).random(3), X)
    np.testing.assert_array_equal(result, X + np.random.default_rng(1).random(3))
