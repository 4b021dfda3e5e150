"""Lengths and integers that change between calls."""

import dataclasses
import math
import threading
import warnings

import numpy as np
import pytest
from harness import assert_same
from padding import Interpreted
from thresholds import around, threshold

import fusecl
from fusecl import Spec, compile, grad, nn, scan, vmap

WEIGHTS = np.random.default_rng(0).integers(-3, 4, (32, 40)).astype(np.float32)
FILTERS = np.random.default_rng(1).integers(-3, 4, (16, 16, 3, 3)).astype(np.float32)


def sample(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def check_calls(function, calls, **options):
    """Gives how often the function was traced and built."""
    compiled = compile(function, **options)
    for call in calls:
        ours, theirs = ([sample(*x) if type(x) is tuple else x for x in call] for _ in range(2))
        assert_same((compiled(*ours), ours), (function(*theirs), theirs))
    return compiled.cache_info()


def each(*shapes):
    return [[shape if type(shape) is tuple else (shape,)] for shape in shapes]


@pytest.fixture
def device():
    return fusecl.default_device()


@pytest.fixture
def interpreted(monkeypatch):
    monkeypatch.setattr("fusecl.inspection.lowered.built", Interpreted)
    monkeypatch.setattr("fusecl.passes.sizes.bounds._ROOMY", 2**13)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def smoothed_in_place(x):
    for i in range(1, len(x)):
        x[i] = (x[i] + x[i - 1]) / 2


def decayed(x):
    return scan(lambda total, value: (total / 2 + value, total), np.float32(0), x)[1]


VECTORS = each(7, 100, 1, 16, 17, 999)
MATRICES = each((5, 7), (9, 20), (1, 1), (33, 64), (2, 3))


@pytest.mark.parametrize(
    ("function", "calls"),
    [
        (
            lambda x: (x * 2 + 1, x.sum(), x.mean(), x.argmax(), x.cumsum(), x[::-1] + np.arange(len(x))),
            VECTORS,
        ),
        (lambda x: (softmax(x), x.sum(0), x.T * 2, x.ravel() + 1, x.argmin()), MATRICES),
        (lambda x: (x @ x.T, x.T @ x), MATRICES),
        (lambda x: np.maximum(x @ WEIGHTS, 0), each((2, 3, 32), (3, 50, 32), (1, 7, 32), (8, 1, 32))),
        (lambda q: softmax(q @ q.mT / 8) @ q, each((2, 5, 16), (2, 40, 16), (2, 1, 16), (2, 129, 16))),
        (
            lambda x: nn.max_pool2d(nn.conv2d(x, FILTERS, padding=1), 2),
            each((1, 16, 8, 8), (2, 16, 5, 9), (1, 16, 12, 2)),
        ),
        (lambda x: (np.sort(x), np.argsort(x, kind="stable"), x[x > 0]), VECTORS),
        (smoothed_in_place, VECTORS),
        (lambda x: (grad(lambda y: (decayed(y) ** 2).sum())(x), vmap(np.square)(x)), VECTORS),
        (lambda x: x.astype(np.complex64) * 1j + x.sum(), MATRICES),
    ],
)
@pytest.mark.wide
def test_after_the_first_shape_one_trace_and_one_plan_serve_all(function, calls):
    assert check_calls(function, calls) == (2, 2)


@pytest.mark.usefixtures("interpreted")
class TestPythonOnSizes:
    def test_the_modes(self):
        calls = each(3, 4, 5, 3)
        counts = [check_calls(np.negative, calls, dynamic=mode) for mode in ("auto", True, False)]
        assert counts == [(2, 2), (1, 1), (3, 3)]
        with pytest.raises(fusecl.ArgumentError, match="dynamic must be one of"):
            compile(np.negative, dynamic="yes")

    @pytest.mark.parametrize(("taps", "stride", "padding"), [(3, 2, 1), (2, 3, 0), (3, 1, 2), (3, 4, 1)])
    def test_convolutions_along_a_length_that_the_data_decide(self, taps, stride, padding):
        def stretched(x, keep):
            w = FILTERS[:2, :2, 0, :taps]
            return nn.conv1d(nn.conv_transpose1d(x[:, :, keep], w, None, stride, padding), w, padding=1)

        compiled, x = compile(stretched), sample(1, 2, 9)
        for keep in np.arange(9) > 5, np.arange(9) != 4, np.ones(9, bool):
            assert_same(compiled(x, keep), stretched(x, keep))
        with pytest.raises(fusecl.ShapeError):
            compiled(x, np.zeros(9, bool))

    def test_a_window_that_is_longer_than_a_count(self):
        compiled = compile(lambda x, keep: nn.conv1d(x[:, :, keep], FILTERS[:, :, 0]))
        with pytest.raises(fusecl.ShapeError, match="too short"):
            compiled(sample(1, 16, 5), np.arange(5) < 2)

    def test_a_transposed_convolution_takes_any_length(self):
        def doubled(x):
            return nn.conv_transpose1d(x, FILTERS[:, :, 0], stride=2, padding=1)

        assert check_calls(doubled, each((1, 16, 5), (1, 16, 8), (1, 16, 2)), dynamic=True).traces == 1

    def test_numbers_that_come_from_sizes(self):
        def numbers(x):
            n = len(x)
            return n // 2, x.size, x.shape, n / 4, math.sqrt(n), x[:-1].sum() / n, isinstance(n, int), type(n)

        compiled = compile(numbers, dynamic=True)
        for n in (6, 9, 4):
            result, expected = compiled(sample(n)), numbers(sample(n))
            assert result == expected and list(map(type, result)) == list(map(type, expected))
        assert compiled.cache_info().traces == 1

    def test_a_question_has_a_trace_for_each_answer(self):
        assert (
            check_calls(lambda x: x + 1 if len(x) % 3 else x[:2], each(*range(3, 20)), dynamic=True).traces
            == 2
        )

    def test_broadcasting_against_one_and_empty_arrays(self):
        calls = [[(n,), (m,)] for n, m in ((3, 3), (4, 4), (5, 1), (1, 6), (0, 1), (0, 0), (1, 1), (7, 7))]
        check_calls(lambda x, y: (x + y, (x * y).sum()), calls)

    def test_nothing_is_in_a_table_that_a_size_has_emptied(self):
        def absent(x, k):
            return np.isin(x * 0, np.arange(len(x), k, -2)), np.setdiff1d(x, x[k:])

        check_calls(absent, [[(5,), k] for k in (5, 0, 9, 5)], dynamic=True)

    def test_padding_adds_nothing_to_indexed_rows(self):
        def bumped(x):
            np.add.at(x, x.astype(int) % len(x), 1)

        check_calls(bumped, each((9, 5), (7, 3), (15, 15)), dynamic=True)

    def test_sizes_that_must_agree(self):
        compiled = compile(lambda x, y: x + y, dynamic=True)
        compiled(sample(3), sample(3))
        with pytest.raises(ValueError, match=r"shapes \(4,\) \(5,\)"):
            compiled(sample(4), sample(5))
        assert_same(compiled(sample(6), sample(6)), sample(6) * 2)
        assert compiled.cache_info().builds == 1

    def test_an_integer_that_changes(self):
        calls = [[(9,), k] for k in (1, 2, -3, 0, 10**12)]
        assert check_calls(lambda x, k: (x * k, k + 1), calls).traces == 2
        assert check_calls(lambda x, k: x * k, calls, static_argnums=1).traces == 5
        assert check_calls(lambda x, k: x[:k] * np.arange(k), [[(9,), k] for k in range(2, 9)]).traces == 2

    @pytest.mark.parametrize(
        "function",
        [
            lambda x, k: x * 2.0 ** -(k * 20) * 2 ** (k * 20),
            lambda x, k: x * math.prod(range(1, 5 * k)) / math.factorial(5 * k - 1),
            lambda x, k: np.stack([x + i for i in range(k)]),
            lambda x, k: (x * {n: n * n for n in range(9)}[k], f"{k:03}", [0] * k),
            lambda x, k: x.sum(k % 2),
        ],
    )
    def test_python_can_have_the_value(self, function):
        check_calls(function, [[(3, 2), k] for k in (1, 2, 5, 4)])

    def test_the_warning_names_the_line_that_asked(self):
        def labelled(x):
            label = f"{len(x)} items"
            return x + 1, label

        line = labelled.__code__.co_firstlineno + 1
        with pytest.warns(fusecl.RetracingWarning, match=rf"test_sizes.py:{line}, .* x.shape\[0\] == 8"):
            check_calls(labelled, each(*range(2, 12)))

    def test_a_view_of_an_argument_stays_one(self):
        compiled = compile(lambda x: x[len(x) // 2 :], dynamic=True)
        for x in (sample(4), sample(9)):
            assert np.shares_memory(compiled(x), x) and len(compiled(x)) == len(x) - len(x) // 2

    def test_state_that_changes_its_size(self):
        @dataclasses.dataclass
        class Swarm:
            places: np.ndarray
            count: int = 0

            def step(self):
                moved = self.places + 1
                self.places = np.concatenate([moved[moved < 9], self.places[:2] - 5])
                self.count = len(self.places)

        ours, theirs, step = Swarm(sample(20)), Swarm(sample(20)), compile(Swarm.step)
        for _ in range(30):
            step(ours), theirs.step()
            assert_same((ours.places, ours.count), (theirs.places, theirs.count))
        assert step.cache_info().builds <= 3


def test_a_spec_names_its_sizes():
    lowered = compile(lambda x, y: x @ WEIGHTS + y).lower(Spec(("batch", 32)), Spec(("batch", 40)))
    assert "f32[batch,40]" in lowered.ir("traced") and "f32[batch<=" in lowered.ir()
    assert Spec(("batch", 64)).shape == ("batch", 64) and lowered.kernels


def test_device_arrays_of_any_size_are_read_and_written(device):
    def step(x):
        x[:, 1:] += 1
        return x.T * 2, x[x > 2]

    compiled = compile(step, dynamic=True)
    for shape in ((4, 5), (3, 17), (40, 2)):
        expected, resident = sample(*shape), fusecl.to_device(sample(*shape), device)
        results = compiled(resident)
        assert_same([x.numpy() for x in (*results, resident)], [*step(expected), expected])


def test_a_call_that_outgrows_its_room_writes_once(device):
    def counted(x, total):
        total += 1
        return np.bincount(x)

    compiled, total = compile(counted), fusecl.to_device(np.zeros(1), device)
    for largest in (3, threshold("_ROOMY") // 4, 5):
        x = np.array([1, largest])
        assert_same(compiled(x, total).numpy(), np.bincount(x))
    assert total.numpy() == 3


def test_a_size_past_the_devices_memory_is_an_error_and_the_next_call_works():
    compiled = compile(lambda x, n: np.arange(n) + x.sum())
    compiled(sample(3), 2)
    with pytest.raises(fusecl.OutOfMemoryError):
        compiled(sample(3), 2**44)
    assert_same(compiled(sample(3), 5), np.arange(5) + sample(3).sum())
    with pytest.raises(fusecl.OutOfMemoryError):
        compile(np.bincount)(np.array([2**44]))


def test_each_side_of_a_bound():
    lengths = [n for edge in (2**12, threshold("_ROOMY") // 4) for n in around(edge)]
    assert check_calls(lambda x: (x + 1, x.sum()), each(*lengths, 3), dynamic=True) == (1, 2)


def test_memory_is_bounded_however_many_shapes_pass(device):
    compiled = compile(lambda x: x @ WEIGHTS, dynamic=True)
    compiled(sample(2, 32))
    before = device.memory_stats().in_use
    with warnings.catch_warnings(action="error"):
        for n in range(3, 400):
            compiled(np.ones((n, 32), np.float32))
    assert compiled.cache_info() == (1, 1) and device.memory_stats().in_use <= before


def test_threads_share_a_plan_at_different_sizes():
    compiled, wrong = compile(lambda x: x.cumsum(), dynamic=True), []

    def work(n):
        wrong.extend(n for _ in range(50) if compiled(np.ones(n))[-1] != n)

    threads = [threading.Thread(target=work, args=(n,)) for n in (5, 60, 700)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert not wrong


@pytest.mark.parametrize("rows", [(), (3,)])
@pytest.mark.parametrize(
    "dtype", ["f4", pytest.param("i8", marks=pytest.mark.heavy), pytest.param("u1", marks=pytest.mark.heavy)]
)
@pytest.mark.wide
def test_a_sort_stops_at_the_length_of_its_rows(rows, dtype):
    compiled = compile(lambda x: (np.sort(x), np.argsort(-x, kind="stable")), dynamic=True)
    for n in (70_000, 5, 1, 300, 4097, 33_000, 131_072, 100_001):
        x = (np.random.default_rng(n).random((*rows, n)) * 200).astype(dtype)
        assert_same(compiled(x), (np.sort(x), np.argsort(-x, kind="stable")))


@pytest.mark.parametrize("shape", [(50,), (3, 50)])
def test_sorted_values_are_not_gathered_by_their_order(shape):
    assert "gather" not in compile(lambda x: np.sort(x), dynamic=True).lower(sample(*shape)).ir()


def test_rows_that_end_at_and_beside_a_whole_vector():
    shapes = [(rows, n) for rows in (1, 3) for n in (100, 96, 97, 95, 65, 64, 33, 32, 17, 16, 15, 2)]
    check_calls(
        lambda x: (x - x.max(-1, keepdims=True), x.sum(0), x[:, 1:] * 2),
        each((40, 128), *shapes),
        dynamic=True,
    )
