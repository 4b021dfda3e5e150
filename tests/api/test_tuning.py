"""`tune=True`. The kernels run, but their times are dictated, so that the winner is known."""

import json

import numpy as np
import pytest
from harness import assert_same

from fusecl import compile, tuning
from fusecl.runtime import tuning_file
from fusecl.tuning import Tuner

A, B = np.random.default_rng(0).normal(size=(2, 48, 48)).astype(np.float32)


def layer(a):
    return np.tanh(a @ B)


@pytest.fixture
def tried(monkeypatch, tmp_path):
    """The schedules that were run. Only two are offered, and the second is the faster."""
    names, run, timings = [], Tuner._run, Tuner.timings

    def dictated(self, graph, name, operands):
        names.append(name)
        return run(self, graph, name, operands)[0], 1 / len(names)

    monkeypatch.setenv("FUSECL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(Tuner, "_run", dictated)
    monkeypatch.setattr(Tuner, "timings", lambda self, graph, offered: timings(self, graph, offered[:3:2]))
    return names


def winners():
    return [
        x for path in tuning_file.folder().glob("*") for x in json.loads(path.read_text())["winners"].values()
    ]


def source(**options):
    return compile(layer, **options).lower(A).kernels[-1].source


def test_the_winner_is_stored_and_reused(tried):
    assert source(tune=True) == source() and not tried, "lower runs nothing"
    assert_same(compile(layer, tune=True)(A), layer(A))
    assert winners() == [tried[1]]
    assert_same(compile(lambda other: np.tanh(other @ B), tune=True)(A), layer(A))
    assert source(tune=True) != source()
    assert len(tried) == 2


def test_a_faster_schedule_with_a_wrong_result_is_rejected(tried, monkeypatch):
    run = Tuner._run

    def wrong(self, graph, name, operands):
        result, seconds = run(self, graph, name, operands)
        result.flat[-1] += len(tried) - 1
        return result, seconds

    monkeypatch.setattr(Tuner, "_run", wrong)
    assert_same(compile(layer, tune=True)(A), layer(A))
    assert len(tried) == 2 and winners() == [tried[0]]


def test_a_damaged_file_only_means_tuning_again(tried):
    compile(layer, tune=True)(A)
    (path,) = tuning_file.folder().glob("*")
    good = path.read_bytes()
    (key,) = json.loads(good)["winners"]
    stale = [json.dumps({"winners": {key: winner}}).encode() for winner in ("Gone(rows=3)", ["a", "list"])]
    for content in (good[:40], b"\xff\0", b"[1]", *stale):
        path.write_bytes(content)
        tried.clear()
        assert_same(compile(layer, tune=True)(A), layer(A))
        assert winners() == [tried[1]]


def test_kernels_with_scalars_several_results_or_updates_can_be_tuned(tried):
    def mixed(total, a, scale):
        total += a @ np.abs(B)
        product = total @ np.abs(B) * scale
        return product, np.maximum(product, 600)

    ours, theirs, a = np.abs(A), np.abs(A), np.abs(A)
    assert_same((compile(mixed, tune=True)(ours, a, 0.5), ours), (mixed(theirs, a, 0.5), theirs))
    assert len(winners()) == 2


def test_real_timings_stop_at_the_time_limit(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSECL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(tuning, "SECONDS_PER_KERNEL", 0)
    assert_same(compile(layer, tune=True)(A), layer(A))
    assert len(winners()) == 1 and source(tune=True) == source()
