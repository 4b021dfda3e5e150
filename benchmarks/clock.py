import signal
import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_WARM_UP_SECONDS = 0.15
_TIMED_SECONDS = 0.6
_COMPARED_SECONDS = 3
_FEWEST_CALLS = 5


def median_seconds(
    call: Callable[[], object], brief: bool = False, prepare: Callable[[], object] = lambda: None
) -> float:
    """The median time of a call, after a warm-up. `brief` makes the fewest calls, however short they are.

    `prepare` runs before each call, and is not timed.
    """

    def times(seconds: float, fewest: int) -> list[float]:
        taken, deadline = [], time.perf_counter() + (0 if brief else seconds)
        while len(taken) < fewest or time.perf_counter() < deadline:
            prepare()
            start = time.perf_counter()
            call()
            taken.append(time.perf_counter() - start)
        return taken

    # The threads of the contender before this one spin for a while after their last call.
    time.sleep(0 if brief else 0.3)
    times(_WARM_UP_SECONDS, 2)
    return statistics.median(times(_TIMED_SECONDS, _FEWEST_CALLS))


def median_quotient(first: Callable[[], object], second: Callable[[], object], brief: bool = False) -> float:
    """The time of `first` over that of `second`. They take turns, so that a busy host slows both alike."""
    quotients: list[float] = []
    deadline = time.perf_counter() + (0 if brief else _COMPARED_SECONDS)
    while len(quotients) < _FEWEST_CALLS or time.perf_counter() < deadline:
        quotients.append(timeit.timeit(first, number=2) / timeit.timeit(second, number=2))
    return statistics.median(quotients)


class OutOfTime(BaseException):
    """It is no `Exception`, so that the code that it interrupts does not catch it."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Interrupts Python code that runs for longer. 0 sets no limit."""

    def stop(*_: object) -> None:
        raise OutOfTime(seconds)

    if not seconds:
        yield
        return
    previous = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
