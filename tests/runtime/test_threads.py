"""Eight threads share compiled functions, the pool and the queue."""

import sys
import threading
from concurrent.futures import Future

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusecl

THREADS = 8
SECONDS_TO_HANG = 300


@pytest.fixture(autouse=True)
def _switching_often():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def together(work, count=THREADS):
    """The threads are daemons, so that a deadlock fails the test and does not keep the process alive."""
    start, futures = threading.Barrier(count), [Future() for _ in range(count)]

    def run(number):
        try:
            start.wait()
            futures[number].set_result(work(number))
        except BaseException as error:
            futures[number].set_exception(error)

    for number in range(count):
        threading.Thread(target=run, args=[number], daemon=True).start()
    return [future.result(SECONDS_TO_HANG) for future in futures]


def centred(x):
    return x * 2 - x.sum(axis=1, keepdims=True) + x.max(axis=0)


def rows(number, size=9):
    return np.random.default_rng(number).integers(9, size=(size, 33)).astype(np.float32)


def test_one_signature_is_built_once(builds):
    compiled = fusecl.compile(centred)
    for number, result in enumerate(together(lambda number: compiled(rows(number)))):
        assert_array_equal(result, centred(rows(number)))
    assert len(builds) == 1


def test_different_functions_and_signatures_compile_together():
    shared = fusecl.compile(centred)

    def work(number):
        def own(x):
            total = np.zeros(x.shape, np.float32)
            total[number:] += x[number:] * number
            return total

        x = rows(number, 9 + number % 2)
        assert_array_equal(fusecl.compile(own)(x), own(x), strict=True)
        assert_array_equal(shared(x), centred(x))

    together(work)


@pytest.mark.parametrize("size", [9, 300], ids=["copied", "shared"])
def test_calls_do_not_see_each_others_memory(device, size):
    compiled = fusecl.compile(centred, device=device)

    def work(number):
        x = rows(number, size)
        argument = fusecl.to_device(x, device) if number % 2 else x
        for result in [compiled(argument) for _ in range(50)]:
            assert_array_equal(np.asarray(result), centred(x))

    together(work)
    assert device.memory_stats().in_use == 0


def test_loops_driven_by_the_host_do_not_interleave():
    @fusecl.compile
    def count_to(limit):
        return fusecl.while_loop(lambda s: s[0] < limit, lambda s: (s[0] + 1, s[1] + s[0]), (limit * 0,) * 2)[
            1
        ]

    assert together(lambda number: count_to(np.int32(20 + number))) == [
        sum(range(20 + number)) for number in range(THREADS)
    ]


def test_numpy_is_itself_in_a_thread_that_does_not_trace():
    seen = []

    @fusecl.compile
    def traced(x):
        seen.extend(together(lambda _: type(np.zeros(3)), 1))
        return x + 1

    traced(rows(0))
    assert seen == [np.ndarray]


def test_methods_that_call_each_other_compile_together():
    both_tracing = threading.Barrier(2)

    class Model:
        @fusecl.compile
        def up(self, x, is_outer):
            if is_outer:
                both_tracing.wait()
            return self.down(x, False) if is_outer else x + 1

        @fusecl.compile
        def down(self, x, is_outer):
            if is_outer:
                both_tracing.wait()
            return self.up(x, False) if is_outer else x - 1

    methods, x = [Model().up, Model().down], rows(0)
    assert_array_equal(together(lambda number: methods[number](x, True), 2), [x - 1, x + 1])
