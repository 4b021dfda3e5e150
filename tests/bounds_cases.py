"""Small programs at ragged sizes, to run where a stray access shows. Each checks its own results."""

import contextlib
import dataclasses
import random
from unittest import mock

import numpy as np
import pyopencl as cl
import random_programs
from compaction import flagged_first
from fuzz.loop_checks import check_programs
from fuzz.program import execute, source_of
from fuzz.steps import random_program
from harness import assert_same
from loop_cases import CASES as LOOP_CASES
from targets import device_like

import fusecl
from fusecl import nn
from fusecl.ir.errors import UnsupportedError
from fusecl.runtime import executable, replay
from fusecl.runtime.pool import Pool


def _conv(**options):
    return lambda x, w: nn.relu(nn.conv2d(x, w, **options))


def _winograd(x):
    return nn.conv2d(x, whole_numbers("f4", (32, 32, 3, 3)), padding=1)


def _scattered(x, at):
    counts = np.zeros(5, np.float32)
    np.add.at(counts, at, x)
    return counts, x[at]


def _crowded(x, at):
    at = abs(at) * 7 + np.arange(len(at)) % 7
    last, sparse, peaks = x[:50] * 0, np.zeros((999, 2), x.dtype), np.zeros(9, x.dtype)
    last[at % 50], sparse[at] = x, x[:, None]
    np.maximum.at(peaks, at % 9, x)
    np.add.at(sums := np.zeros(40, x.dtype), at % 40, x)
    return last, sparse, peaks, np.bincount(at), sums


def _small_steps(x):
    """Slots pass from one dtype to another, and few rows and few columns are summed."""
    rows = x.sum(1)
    order = (rows[::-1] > rows).astype(np.int8) * np.arange(len(rows), dtype=np.int8)
    picked = x[order[::-1]].astype(np.int64) + x.argmax()
    picked[1] = picked.max(0)
    return picked[::-1] - picked.sum(1, keepdims=True), (x * rows[:, None]).T.sum(1)


SCHEDULES = {
    "matmul": (lambda a, b: a @ b + a[:, :1], "f4 f4", (37, 19), (19, 35)),
    "deep matmul": (lambda a, b: a.T @ b.T, "f4 f4", (261, 17), (18, 261)),
    "int8 matmul": (nn.linear, "u1 i1", (17, 23), (19, 23)),
    "conv": (_conv(padding=1), "f4 f4", (1, 5, 6, 7), (17, 5, 3, 3)),
    "strided conv": (_conv(padding=2, stride=2, groups=2), "f4 f4", (2, 6, 7, 5), (18, 3, 3, 2)),
    "depthwise conv": (_conv(padding=1, groups=5), "f4 f4", (1, 5, 4, 7), (5, 1, 3, 3)),
    "constant conv": (_winograd, "f4", (1, 32, 7, 7)),
    "pool": (lambda x: nn.max_pool2d(x, 3, 2, 1, ceil_mode=True), "f4", (1, 3, 8, 9)),
    "row reductions": (lambda x: (x - x.max(1, keepdims=True), x.sum(1), x.argmin(1)), "f4", (3, 517)),
    "column reductions": (lambda x: (x.sum(0), x.argmax(0)), "i4", (301, 7)),
    "whole reduction": (np.sum, "f4", (20_011,)),
    "scans": (lambda x: (x.cumsum(1), np.maximum.accumulate(x, 0)), "f4", (3, 601)),
    "long scan": (np.cumsum, "f4", (9001,)),
    "long column scans": (lambda x: x.cumsum(0), "f4", (601, 3)),
    "crowded scatters": (_crowded, "f4 i8", (1031,), (1031,)),
    "short rows": (lambda x: (x * x[:, :1], x[1:, 2] + x.ravel()[5::3], x[:, 0] * 1j), "f4", (67, 3)),
    "transposes": (lambda x: (x.mT + 1, x.transpose(2, 0, 1).copy()), "f4", (2, 67, 69)),
    "attention": (nn.scaled_dot_product_attention, "f4 f4 f4", (2, 19, 7), (2, 37, 7), (2, 37, 5)),
    "long attention": (nn.scaled_dot_product_attention, "f4 f4 f4", (17, 40), (70, 40), (70, 36)),
    "sorts": (lambda x: (np.sort(x, 0), np.argsort(x, 1, kind="stable")), "f4", (3, 301)),
    "merged sorts": (lambda x: (np.sort(-x), np.argsort(x, kind="stable")), "f4", (16_411,)),
    "radix sort": (lambda x: np.argsort(x, kind="stable"), "i1", (32_771,)),
    "compaction": (lambda x: flagged_first(x, x > 0), "f4", (16_411,)),
    "transforms": (lambda x: (np.fft.rfft(x), abs(np.fft.fft(x, 18, 0))), "f4", (9, 12)),
    "small steps": (_small_steps, "f4", (5, 41)),
    "few columns": (lambda x: (x * 2).sum(1), "f4", (3, 70, 19)),
    "points": (
        lambda x, m: (x @ m, x / np.sqrt(1 + (x * x).sum(1, keepdims=True))),
        "f4 f4",
        (2051, 3),
        (3, 3),
    ),
    "long filter": (lambda x, k: np.convolve(x, k), "f4 f4", (2115,), (66,)),
    "scatter": (_scattered, "f4 i4", (301,), (301,)),
}


def whole_numbers(dtype, shape):
    low = 0 if np.dtype(dtype).kind == "u" else -3
    return np.random.default_rng(shape).integers(low, 4, shape).astype(dtype)


def schedule_case(name):
    function, dtypes, *shapes = SCHEDULES[name]
    return function, list(map(whole_numbers, dtypes.split(), shapes))


def check_schedule(name, kind):
    function, args = schedule_case(name)
    assert_same(fusecl.compile(function, device=device_like(kind))(*args), function(*args))


def check_network(seed, kind):
    function, x, stored, forced = random_programs.network(seed)
    placed = fusecl.to_device(x, device_like(kind), stored)
    results = fusecl.compile(function, layout=forced or "auto")(placed)
    assert_same([result.numpy() for result in results], list(function(x)))


def check_mutations(seed, kind):
    function, ours = random_programs.mutations(seed)
    theirs = [np.copy(x) for x in ours]
    assert_same(
        (fusecl.compile(function, device=device_like(kind))(*ours), ours), (function(*theirs), theirs)
    )


def check_fuzzed(seed, kind):
    program = random_program(random.Random(seed))
    source = source_of(program.arguments, program.lines, program.unused())
    with mock.patch("fusecl.compiled.choose_device", return_value=device_like(kind)):
        try:
            execute(source)
        except UnsupportedError as error:
            # A write to a reshape that may or may not be a view is rightly refused.
            assert "may or may not" in str(error), source
        except Exception as error:
            raise AssertionError(source) from error


def check_loops(seed, kind):
    check_programs(
        seed, 4, lambda function: fusecl.compile(function, device=device_like(kind)), most_steps=17
    )


def check_loop_case(name, kind):
    function, *arguments = LOOP_CASES[name]
    fusecl.testing.assert_matches_numpy(fusecl.compile(function, device=device_like(kind)), *arguments)


@contextlib.contextmanager
def poisoned_pool():
    """Every block is lent with all bits set, which is NaN in each float dtype."""
    take = Pool.take

    def take_poisoned(pool, nbytes):
        lease = take(pool, nbytes)
        cl.enqueue_fill_buffer(pool._queue, lease.block.buffer, np.uint8(255), 0, lease.block.buffer.size)
        return lease

    def new_poisoned(shape, dtype):
        return np.full(np.prod(shape, dtype=int) * dtype.itemsize, 255, np.uint8).view(dtype).reshape(shape)

    with mock.patch.object(Pool, "take", take_poisoned), mock.patch.object(executable, "empty", new_poisoned):
        yield


@contextlib.contextmanager
def edited_kernels(edit):
    """Plants a fault: `edit` maps each kernel's source to what is built in its place."""
    build = replay.built_program

    def build_edited(connection, plan):
        kernels = {name: edit(source) for name, source in plan.kernels.items()}
        assert kernels != plan.kernels, "the edit found nothing to change"
        return build(connection, dataclasses.replace(plan, kernels=kernels))

    with mock.patch.object(replay, "built_program", build_edited):
        yield
