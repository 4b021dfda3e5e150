"""Python's `for` and `while` on traced values."""

import itertools
import math

import numpy as np
import pytest
from harness import check, check_traced
from interpreted import run, traced
from python_checks import check_staged, collected, operations

import fusecl

RNG = np.random.default_rng(0)
X = RNG.normal(size=40)
A = RNG.normal(size=(12, 14))
OFFSETS = [(0, 1), (1, 0), (0, -1), (-1, 0)] * 3

LOOPS, UNROLLED = [], []
loop, unrolled = collected(LOOPS), collected(UNROLLED)


@loop
def sum_that_starts_as_an_int(x, a):
    total = 0
    for value in x.astype(np.float32):
        total += value
    return total


@loop
def every_kind_of_iterable(x, a):
    total = 0.0
    for i, (u, v) in enumerate(zip(x, reversed(x), strict=True), 3):
        total += i * u - v
    for row in a:
        total = total / 2 + row[2]
    for i, j in np.ndindex(a.shape):
        a[i, j] += i - j
    for i, j in itertools.product(range(1, 12), range(13, 0, -3)):
        a[i, j] *= a[i - 1, j]
    for k in reversed(range(2, 39, 3)):
        x[k] = x[k + 1] - total
    return total, i, j, k


@loop
def bounds_and_steps_from_the_data(x, a):
    count = 0
    for k in range(x.argmax(), -5, -(x.argmin() % 3) - 1):
        count += k
    for i in range(len(a)):
        for value in a[i, :i]:
            count += value > 0
    return count


@loop
def break_continue_and_else(x, a):
    found = []
    for limit in (1.0, 9.0):
        total = 0.0
        for i in range(len(x)):
            if x[i] < 0:
                continue
            if x[i] > limit:
                break
            total += x[i]
        else:
            total = -total
        found.append((i, total))
    return found


@loop
def return_from_a_nest(x, a):
    for i in range(len(a)):
        for j in range(a.shape[1]):
            if a[i, j] > 2:
                return i, j
            a[i, j] = 0
    return -1, -1


@loop
def endless_loops_that_return(x, a):
    for n in itertools.count(1):
        if n * n > 500 * abs(x[0]):
            break
    while True:
        n //= 2
        if n < 3:
            return n


@loop
def a_walrus_in_the_condition(x, a):
    k = 0
    while k < len(x) and (value := x[k]) < 1:
        k += 1 + (value < 0)
    return k


@loop
def the_last_value_of_a_variable_first_bound_inside(x, a):
    for i in range(len(x)):
        if x[i] > 1:
            last = i
    return last


@loop
def a_type_that_settles_after_the_first_step(x, a):
    total, previous = 0, None
    for step in range(300):
        row = a[step % 12] * step
        total = total + (row if previous is None else row - previous)
        previous = row
    return total


@loop
def a_scratch_array_that_is_read_before_it_is_written(x, a):
    state, counts = np.ones(2), np.zeros(3, int)
    for i in range(len(x)):
        x[i] += state[0]
        state[0] = state[1] - x[i] / 8
        counts[1] += 1
    return state, counts


@loop
def a_scratch_array_for_each_step(x, a):
    for i in range(len(a)):
        sums = np.zeros(2)
        for j in range(a.shape[1]):
            sums[j % 2] += a[i, j]
        x[i] = sums[0] * sums[1]


@loop
def swapped_buffers_of_which_one_is_an_argument(x, a):
    other = x.copy()
    for _ in range(201):
        other[1:-1] = (x[2:] + x[:-2]) / 2
        x, other = other, x
    x[0] = 7
    return x


@loop
def swapped_buffers_until_convergence(x, a):
    other = x.copy()
    for _ in range(1000):
        for i in range(1, len(x) - 1):
            other[i] = (x[i - 1] + x[i] + x[i + 1]) / 3
        if abs(other - x).max() < 0.01:
            break
        x, other = other, x
    return other


@loop
def an_argument_that_only_the_first_step_writes(x, a):
    for step in range(300):
        x[step % 5] = 1
        x = x / 2
    return x


@loop
def a_row_that_is_kept_for_the_next_step(x, a):
    previous = a[0]
    for i in range(1, len(a)):
        for _ in range(20):
            x[i] += previous[i]
        previous = a[i]


@loop
def lists_and_dicts_of_numbers(x, a):
    counts, sums = [0] * 4, {"low": 0.0, "high": 0.0}
    for i in range(len(x)):
        counts[int(abs(x[i]) * 9) % 4] += 1
        if x[i] < 0:
            sums["low"] += x[i]
    for k in range(len(OFFSETS)):
        down, right = OFFSETS[k]
        sums["high"] += a[5 + down, 5 + right] * k
    return counts, sums


@loop
def a_closure_that_counts(x, a):
    calls = 0

    def visit(value):
        nonlocal calls
        if value > 0:
            calls += 1

    for value in x:
        visit(value)
    return calls


@loop
def comprehensions_as_arguments(x, a):
    return (
        sum(v * v for v in x if v > 0),
        max(abs(a[i, j]) for i in range(12) for j in range(i) if a[i, j] < 1),
        min((v for v in x if v > 9), default=-1.0),
        max(range(len(x)), key=lambda i: x[i]),
        any(v > 1 for v in x),
        all([v > -9 for v in x]),  # noqa: C419
        math.prod(1 + v / 9 for v in x),
        np.array([[x[i % 40] * j for j in range(3)] for i in range(100)]),
    )


@loop
def a_hash_that_keeps_its_low_bits(x, a):
    h = 2166136261
    for value in x:
        h ^= int(abs(value) * 99)
        h *= 0xFFFFFFFB
        h &= 0xFFFFFFFF
    return h


@loop
def a_long_loop_on_plain_values(x, a):
    table = np.zeros(8)
    for i in range(21_000):
        table[i % 8] = math.sqrt(i)
    return table[-1] * x


@pytest.mark.parametrize("program", LOOPS, ids=lambda x: x.__name__)
def test_it_stays_a_loop_and_agrees_with_python(program):
    check_staged(program, X, A)


@unrolled
def a_short_loop(x, a):
    for i in range(8):
        x[i] += x[i + 1]


@unrolled
def a_list_that_grows(x, a):
    values = []
    for i in range(20):
        values.append(x[i] * i)
    return np.array(values)


@unrolled
def a_list_of_layers(x, a):
    layers = [np.sin, np.tanh] * 6
    for k in range(len(layers)):
        x = layers[k](x)
    return x


@unrolled
def names_made_from_the_counter(x, a):
    weights = {"w3": 2.0, "w11": 3.0}
    for i in range(20):
        x[0] *= weights.get(f"w{i}", 1.0)


@unrolled
def shapes_that_change(x, a):
    n = 32
    while n > 1:
        n //= 2
        x = x[:n] + x[n : 2 * n]
    return x


@unrolled
def a_plain_loop_that_gives_a_size(x, a):
    size = 1
    while size < len(x):
        size *= 2
    return np.zeros(size) + x[0]


@unrolled
def a_count_that_python_needs_afterwards(x, a):
    count = 0
    for i in range(20):
        count += i % 2
        x[i] += 1
    return np.ones(count) * x[0]


@unrolled
def integers_past_64_bits(x, a):
    factorial, total = 1, 0.0
    for k in range(1, 30):
        factorial *= k
        total += x[0] ** k / factorial
    return total


@unrolled
def an_exception_that_is_caught(x, a):
    for i in range(60):
        try:
            x[i] += 1
        except IndexError:
            break
    return i


@unrolled
def an_iterator_from_outside(x, a):
    weights = iter(range(100))
    for i in range(20):
        x[i] *= next(weights)


@unrolled
def some_steps_on_whole_arrays(x, a):
    for _ in range(20):
        x = np.sin(x) + 1
    return x


@pytest.mark.parametrize("program", UNROLLED, ids=lambda x: x.__name__)
def test_it_is_unrolled_and_agrees_with_python(program):
    assert not {"for", "while"} & set(operations(program, X, A))
    check_traced(program, X, A)


def test_the_trace_is_the_same_for_ten_steps_and_a_million():
    def program(steps):
        def smooth(x):
            for i in range(steps):
                x[i % 40] += x[(i + 1) % 40] / 2

        return smooth

    assert operations(program(10), X) == operations(program(10**6), X)


def test_an_effect_happens_once_for_each_step(capsys):
    def program(x):
        for i in range(12):
            x[i] += 1
            print(i)

    traced(program, X)
    assert capsys.readouterr().out.split() == list(map(str, range(12)))


def test_a_variable_that_no_step_assigned_is_unbound():
    with pytest.raises(UnboundLocalError, match="`last`"):
        run(the_last_value_of_a_variable_first_bound_inside, -abs(X), A)


@pytest.mark.parametrize("looping", [lambda f: [f(i) for i in range(300)][-1], lambda f: last_of(f)])
def test_a_power_of_a_counter_is_exact_or_an_error(looping):
    try:
        assert fusecl.compile(lambda x: looping(lambda i: x[0] + i**8))(np.zeros(1)) == float(299**8)
    except OverflowError as error:
        assert "64 bits" in str(error)


def last_of(function):
    return fusecl.fori_loop(0, 300, lambda i, _: function(i), np.float64(0))


def test_a_sum_of_counters_that_outgrows_64_bits_is_an_error():
    def program(x):
        total = 0
        for i in range(4_000_000):
            total += i * i
        return total

    with pytest.raises(OverflowError, match="64 bits"):
        fusecl.compile(program)(X)


def growing_list(x):
    kept = []
    for value in x:
        if value > 0:
            kept.append(value)
    return kept


def changing_text(x):
    label = "none"
    while x[0] < 9:
        x[0] += 1
        label = "some"
    return label


def changing_shape(x):
    while x.sum() < 99:
        x = np.concatenate([x, x + 1])
    return x


def recursion(x):
    return 0 if x[0] > 9 else 1 + recursion(x + 1)


@pytest.mark.parametrize(
    ("program", "line", "message"),
    [
        (growing_list, 4, r"`kept.append\(value\)` changes a list.*array of fixed size"),
        (changing_text, 5, "`label` may be 'none' or 'some'"),
        (changing_shape, 2, r"`x` may be a float64 array of shape \(40,\) or .*\(80,\)"),
        (recursion, 1, "recursion.*`while` loop"),
    ],
)
def test_what_cannot_run_on_the_device_names_the_line_and_the_cure(program, line, message):
    with pytest.raises(
        fusecl.Error, match=rf"test_loops.py:{program.__code__.co_firstlineno + line}: .*{message}"
    ):
        traced(program, X)


@pytest.mark.wide
def test_gradients_and_batches_pass_through():
    def energy(x):
        total = 0.0
        for i in range(1, len(x)):
            if x[i] > 1.5:
                break
            total += math.sqrt(x[i]) * x[i - 1] if x[i] > 0 else x[i] ** 2
        steps = 0
        while steps < 12:
            total, steps = total * 0.9 + x[steps], steps + 1
        return total

    shifts = np.eye(len(X)) * 1e-6
    slopes = [(energy(X + shift) - energy(X - shift)) / 2e-6 for shift in shifts]
    np.testing.assert_allclose(fusecl.grad(energy)(X), slopes, atol=1e-6)
    batch = RNG.normal(size=(20, 40))
    np.testing.assert_allclose(fusecl.vmap(energy)(batch), list(map(energy, batch)))


def test_a_gradient_through_a_loop_of_unknown_length_says_why_not():
    def halve(x):
        while x[0] > 1e-3:
            x = x / 2
        return x.sum()

    with pytest.raises(fusecl.UnsupportedError, match=r"test_loops.py:\d+: a gradient cannot pass.*`break`"):
        fusecl.grad(halve)(abs(X))


def test_a_generator_that_is_seeded_inside_draws_anew_in_each_step():
    def walk(x):
        rng = np.random.default_rng(0)
        return fusecl.fori_loop(0, 1000, lambda i, x: x + rng.normal(size=400), x)

    assert 28 < check(walk, np.zeros(400)).std() < 35


def test_a_step_that_always_fails_ends_the_function():
    def program(x, n):
        for n in range(n % 9, 9):  # noqa: B007, B020
            x[0] += 1 // 0
        return x[n % 2]

    with pytest.raises(ZeroDivisionError):
        fusecl.compile(program)(np.zeros(2), np.int64(1))


def test_a_variable_that_a_block_reads_too_early_is_an_unbound_local():
    def program(x):
        for _ in range(2):
            total = total + x  # noqa: F821
        return total

    with pytest.raises(UnboundLocalError, match="total"):
        fusecl.compile(program)(np.zeros(2))
