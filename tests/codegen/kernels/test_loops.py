"""Loops inside kernels, on each kind of device, run through and stopped after nearly every step."""

import copy

import numpy as np
import pytest
from harness import assert_same
from loop_cases import CASES
from targets import device_like

import fusecl
from fusecl.codegen.kernels.loop import crew, suspension
from fusecl.runtime import replay


def check(name, kind):
    function, *arguments = CASES[name]
    compiled = fusecl.compile(function, device=device_like(kind))
    assert "on the host" not in compiled.lower(*arguments).explain()
    assert_same(compiled(*arguments), function(*copy.deepcopy(arguments)))


@pytest.mark.parametrize("kind", ["native", pytest.param("gpu", marks=pytest.mark.heavy)])
@pytest.mark.parametrize("name", CASES)
def test_a_loop_in_a_kernel(name, kind):
    check(name, kind)


@pytest.mark.parametrize("kind", [pytest.param("avx2", marks=pytest.mark.heavy), "gpu"])
@pytest.mark.parametrize("name", [name for name in CASES if name not in ("triple loop", "no steps")])
@pytest.mark.wide
def test_a_loop_goes_on_where_it_stopped(name, kind, monkeypatch):
    resumed = []
    monkeypatch.setattr(crew, "_WORK_OF_ONE_LAUNCH", {"cpu": 1, "gpu": 1})
    monkeypatch.setattr(suspension, "_UNBROKEN_WORK", 0)
    monkeypatch.setattr(replay, "next_budget", lambda budget, _: resumed.append(budget) or 20)
    check(name, kind)
    assert resumed


@pytest.mark.wide
def test_what_a_short_loop_gave_outlasts_a_stop_in_a_later_one(monkeypatch):
    resumed = []
    monkeypatch.setattr(crew, "_WORK_OF_ONE_LAUNCH", {"cpu": 1, "gpu": 1})
    monkeypatch.setattr(replay, "next_budget", lambda budget, _: resumed.append(budget) or 2000)
    a = np.random.default_rng(0).normal(size=(64, 4, 4)).astype(np.float32)
    u, s, vh = fusecl.compile(np.linalg.svd)(a)
    np.testing.assert_allclose(u * s[:, None] @ vh, a, atol=1e-4)
    assert resumed


@pytest.mark.parametrize(("shape", "is_shared"), [((3, 700), True), ((300, 40), False)])
def test_a_work_group_shares_a_sum_only_if_there_are_few(shape, is_shared):
    def decay(a):
        return fusecl.fori_loop(0, 20, lambda _, x: (a * x[::-1, None]).sum(axis=1), a[:, 0])

    *_, kernel = fusecl.compile(decay, device=device_like("gpu")).lower(fusecl.Spec(shape)).kernels
    assert kernel.local_size[0] >= 256 and ("shared" in kernel.source) == is_shared


def test_a_work_group_shares_sums_of_rows_that_the_counter_picks():
    def chain(a):
        return fusecl.fori_loop(0, 20, lambda t, x: np.tanh((a[t] * x).sum(axis=1)), a[0, 0])

    lowered = fusecl.compile(chain, device=device_like("large")).lower(fusecl.Spec((20, 64, 64)))
    assert "shared" in lowered.kernels[-1].source
