"""`fusecl check`."""

import json
import multiprocessing
import re

import faulty_driver
import numpy as np
import pytest
from targets import device_like

import fusecl
from fusecl.cli import main
from fusecl.cli.check import trial, worker
from fusecl.cli.check.programs import PROGRAMS


@pytest.fixture
def _faults(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSECL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(worker, "serve", faulty_driver.serve)


@pytest.mark.heavy
def test_this_device_passes(capsys):
    status = main(["check", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert [x for x in report["checks"] if x["status"] != "ok"] == []
    assert status == 0 and report["passed"]
    assert [x["name"] for x in report["checks"]] == list(PROGRAMS)
    assert all(x["gbps"] > 0 for x in report["checks"])
    assert report["device"]["driver"] == fusecl.default_device().driver
    assert report["system"]["fusecl"] == fusecl.__version__


@pytest.mark.usefixtures("_faults")
@pytest.mark.wide
def test_it_reports_a_wrong_kernel_a_failed_build_and_a_crash_and_goes_on(capsys):
    names = ["functions-float32", "transpose", "reduce-all", "softmax"]
    assert main(["check", *(f"--only={name}" for name in names)]) == 1
    text = capsys.readouterr().out
    assert fusecl.default_device().driver in text
    assert re.findall(r"^(\S+) +(ok|wrong|failed)\b(?!,)", text, re.M) == list(
        zip(names, ["wrong", "failed", "failed", "ok"], strict=True)
    )
    for words in ("where NumPy gives", "could not build", "Aborted", "1 wrong, 2 failed, 1 ok"):
        assert words in text


@pytest.mark.usefixtures("_faults")
def test_falling_back_to_simpler_kernels_is_a_failure(capsys):
    assert main(["check", "--only", "matmul-float32"]) == 1
    assert "runs on simpler kernels" in capsys.readouterr().out


@pytest.mark.usefixtures("_faults")
def test_a_driver_that_hangs_is_stopped(monkeypatch, capsys):
    monkeypatch.setattr(worker, "SECONDS_TO_HANG", 1)
    before = multiprocessing.active_children()
    assert main(["check", "--only", "gather", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["checks"][0]["detail"] == "it did not end in 1 s"
    assert multiprocessing.active_children() == before


@pytest.mark.parametrize(
    ("dtype", "value"), [("f4", 1.001), ("f4", np.nan), ("f2", 1.02), ("f8", 1 + 1e-9), ("c8", 1j), ("i1", 2)]
)
def test_one_wrong_element_is_found(dtype, value):
    got, want = np.ones((2, 30, 40), dtype)
    assert trial._compared(got, want, "highest") == (0, "")
    got[29, 3] = value
    assert re.match(r"1 of 1200 .* at \[29, 3\]", trial._compared(got, want, "highest")[1])


def test_float64_is_skipped_on_a_device_without_it():
    assert trial.trial("functions-float64", device_like("small")).status == "skipped"


def test_an_unknown_name_is_refused_with_the_list(capsys):
    assert main(["check", "--only", "matmull"]) == 1
    assert "matmul-int8" in capsys.readouterr().err
