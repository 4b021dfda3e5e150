"""The benchmarks' programs with Python loops do what they do in plain Python."""

import copy
import sys
import time
from pathlib import Path

import pytest

import fusecl

sys.path.append(str(Path(__file__).parents[2]))

from benchmarks.case import Options
from benchmarks.python_loops import SCALAR, SLICE, table
from benchmarks.python_loops.program import effects


def check(program):
    ours = program.arguments(True)
    theirs = copy.deepcopy(ours)
    expected = effects(program.plain()(*theirs), theirs)
    program.check(effects(fusecl.compile(program.function)(*ours), ours), expected)


@pytest.mark.parametrize("program", SCALAR, ids=lambda program: program.name)
@pytest.mark.wide
def test_scalar_loops(program):
    check(program)


@pytest.mark.parametrize("program", SLICE, ids=lambda program: program.name)
@pytest.mark.wide
def test_slice_loops(program):
    check(program)


def test_a_peer_that_is_stopped_gives_a_lower_bound(monkeypatch, capsys):
    monkeypatch.setitem(table._PEERS, "cupy", lambda _: table.Runner(lambda *_: time.sleep(9), limit=0.01))
    assert table.compare(SLICE, Options(only="trisolv", tiny=True), "numpy", {"cupy": ["cupy"]}) == [True]
    printed = capsys.readouterr().out
    assert "10.000 ms   or more" in printed and "=> fusecl: at least" in printed
