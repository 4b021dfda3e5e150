"""Kernels touch only their own memory, read nothing that was not written, and do not race."""

import os
import re
import shutil
from pathlib import Path

import bounds_cases
import child_process
import numpy as np
import pytest

import fusecl
from fusecl.runtime.replay import Replay

RANDOM = {"check_network": range(6), "check_mutations": range(0, 4, 2), "check_fuzzed": range(12)}
RANDOM["check_loops"] = range(2)


@pytest.mark.parametrize(
    ("check", "seed"), [(check, seed) for check, seeds in RANDOM.items() for seed in seeds[::2]]
)
def test_random_programs_on_a_poisoned_pool(check, seed):
    with bounds_cases.poisoned_pool():
        getattr(bounds_cases, check)(seed, "native")


def test_the_poison_shows_a_result_that_was_never_written(monkeypatch):
    compiled, x = fusecl.compile(np.negative), np.ones(5, np.float32)
    assert np.all(compiled(x) == -1)
    monkeypatch.setattr(Replay, "run", lambda *_: None)
    with bounds_cases.poisoned_pool():
        assert np.isnan(compiled(x)).all()


@pytest.fixture
def oclgrind(tmp_path):
    """Runs Python on the simulator, with a poisoned pool, and returns the simulator's reports."""
    program = shutil.which("oclgrind")
    assert program, "Oclgrind is not installed"
    library = next(Path(program).resolve().parents[1].glob("lib*/**/liboclgrind-rt-icd.so"))
    (tmp_path / "oclgrind.icd").write_text(str(library))

    def reports_of(source):
        log = tmp_path / "log"
        child_process.run(
            f"from bounds_cases import *\nwith poisoned_pool():\n    {source}",
            FUSECL_DEVICE="oclgrind",
            FUSECL_CACHE_DIR=tmp_path,
            OCL_ICD_VENDORS=tmp_path,
            OCLGRIND_DATA_RACES=1,
            OCLGRIND_MAX_ERRORS=20,
            OCLGRIND_LOG=log,
            # The simulator gets some optimised vector code wrong, and an optimiser may drop a stray load.
            OCLGRIND_BUILD_OPTIONS="-cl-opt-disable",
        )
        return log.read_text()

    return reports_of


@pytest.mark.oclgrind
@pytest.mark.parametrize("kind", ["gpu", "avx2"])
def test_each_schedule_under_oclgrind(oclgrind, kind):
    assert oclgrind(f"for name in SCHEDULES: check_schedule(name, {kind!r})") == ""


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    "name", ["few long rows", "long columns", "sums of the counter's column", "rows of run-time length"]
)
def test_rows_that_a_work_group_shares_under_oclgrind(oclgrind, name):
    assert oclgrind(f"check_loop_case({name!r}, 'gpu')") == ""


@pytest.mark.oclgrind
@pytest.mark.parametrize("check", RANDOM)
def test_random_programs_under_oclgrind(oclgrind, check):
    cases = [(seed, kind) for seed in RANDOM[check] for kind in ("gpu", "avx2")]
    assert oclgrind(f"for case in {cases}: {check}(*case)") == ""


@pytest.mark.oclgrind
@pytest.mark.parametrize("first", range(0, int(os.getenv("FUSECL_FUZZ_PROGRAMS", "40")), 20))
def test_random_steps_of_a_work_group_under_oclgrind(oclgrind, first):
    """Only here, since both CPU drivers miscompile a few of these loops, which no CPU gets."""
    seed = os.getenv("FUSECL_FUZZ_SEED", "0")
    check = f"[check_team_program({seed}, number) for number in range({first}, {first + 20})]"
    assert oclgrind(f"from fuzz.team_programs import check_team_program; {check}") == ""


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    ("function", "pattern", "replacement", "report"),
    [
        ("np.negative", r"if \(get_global_id\(0\) >= \d+\) return;", "", "Invalid write"),
        ("np.sum", r"barrier\([^)]+\);", "", "data race"),
    ],
    ids=["no guard", "no barrier"],
)
def test_oclgrind_reports_a_planted_fault(oclgrind, function, pattern, replacement, report):
    edit = f"lambda source: __import__('re').sub({pattern!r}, {replacement!r}, source)"
    call = f"fusecl.compile({function}, device=device_like('gpu'))(np.ones(1001, np.float32))"
    assert re.search(report, oclgrind(f"with edited_kernels({edit}): {call}"))
