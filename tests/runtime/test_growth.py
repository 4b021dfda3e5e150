"""Ten times the tensor or the graph costs no more than ten times as much. Work is counted, not timed."""

import sys
import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest
from targets import device_like

import fusecl
from fusecl import Spec, nn
from fusecl.ir.plan import launches


def calls_made_by(work):
    count = 0

    def counting(*_):
        nonlocal count
        count += 1

    sys.settrace(counting)
    try:
        work()
    finally:
        sys.settrace(None)
    return count


def peak_bytes_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


class Cost(NamedTuple):
    compiler_calls: int
    source: int
    launches: int
    flops: int
    traffic: int
    planned_bytes: int


def cost_of(kind, function, *args):
    lowered, compiled = [], fusecl.compile(function, device=device_like(kind))
    calls = calls_made_by(lambda: lowered.append(compiled.lower(*args)))
    plan = lowered[0]._plan
    steps = list(launches(plan.steps))
    flops, traffic = sum(x.flops for x in steps), sum(x.traffic for x in steps)
    return Cost(calls, len(plan.source), len(steps), flops, traffic, lowered[0].planned_bytes)


def chain(x, _, length):
    for _ in range(length):
        x = np.tanh(x) * x + 1
    return x


def stencil(x, _, length):
    x = x.copy()
    for _ in range(length):
        x[1:-1] = (x[:-2] + x[2:]) / 2
    return x


def layers(x, w, length):
    for _ in range(length):
        x = x + nn.softmax(x @ w, -1)
    return x


def assignments(x, _, length):
    x = x.copy()
    for row in range(length):
        x[row + 1] += x[row] * 2
    return x


def gradient(x, w, length):
    return fusecl.grad(lambda x: chain(x, w, length).sum())(x)


SLACK = 1.2
"""The ends of a short program fuse better than its middle, and tiles are padded."""


def growth(program, kind, *sizes):
    """By what factor each cost grows between two pairs of a row count and a length."""
    w = Spec((64, 64))
    fusecl.compile(program, device=device_like(kind)).lower(Spec((2000, 64)), w, 2)  # Loads the templates.
    usual, larger = (cost_of(kind, program, Spec((n, 64)), w, k) for n, k in sizes)
    return Cost(*(big / max(small, 1) for big, small in zip(larger, usual, strict=True)))


@pytest.mark.parametrize("kind", ["avx2", "gpu"])
@pytest.mark.parametrize("program", [stencil, layers])
def test_ten_times_the_tensor(program, kind):
    factors = growth(program, kind, (2000, 2), (20_000, 2))
    assert max(factors) <= 10 * SLACK, factors
    assert max(factors.compiler_calls, factors.source, factors.launches) <= 3, factors


@pytest.mark.parametrize("length", [4, pytest.param(40, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("program", [chain, stencil, layers, assignments])
def test_ten_times_the_graph(program, length):
    factors = growth(program, "avx2", (2000, length), (2000, 10 * length))
    assert max(factors) <= 10 * SLACK, factors
    assert factors.planned_bytes <= 2, factors


@pytest.mark.parametrize("length", [6, pytest.param(40, marks=pytest.mark.heavy)])
def test_ten_times_the_graph_of_a_gradient(length):
    """A short one is a single kernel that stores nothing, so memory is held against the steps themselves."""
    x, steps = Spec((2000, 64)), 10 * length
    usual, longer = (cost_of("avx2", gradient, x, None, k) for k in (length, steps))
    assert longer.compiler_calls <= 10 * SLACK * usual.compiler_calls
    assert longer.flops <= 10 * SLACK * usual.flops
    # Each step has two values that the backward pass needs. Each is written, and read by both passes.
    saved_bytes = 2 * steps * 2000 * 64 * 4
    assert longer.planned_bytes <= saved_bytes and longer.traffic <= 3 * saved_bytes


def test_the_compiler_holds_memory_for_the_graph_and_none_for_the_tensors():
    def peak(rows, length):
        compiled = fusecl.compile(stencil)
        return peak_bytes_of(lambda: compiled.lower(Spec((rows, 64)), None, length))

    peak(2000, 2)
    usual = peak(2000, 2)
    assert peak(20_000, 2) <= 2 * usual and peak(2000, 20) <= 10 * usual


def test_a_call_takes_the_planned_memory_and_walks_only_its_launches(device):
    compiled, calls = fusecl.compile(stencil), []
    for rows, length in ((2000, 2), (20_000, 2), (2000, 20)):
        x = fusecl.to_device(np.ones((rows, 64), np.float32), device)
        assert np.all(compiled(x, None, length).numpy() == 1)
        device.release_memory()
        compiled(x, None, length)
        assert device.memory_stats().peak == compiled.lower(x, None, length).planned_bytes
        calls.append(calls_made_by(lambda x=x, length=length: compiled(x, None, length)))
    assert calls[1] <= calls[0] and calls[2] <= 10 * calls[0]
