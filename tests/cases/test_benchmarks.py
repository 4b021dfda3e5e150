"""The benchmarks run, and check their results, at sizes that take no time."""

import re
import subprocess
import sys
from pathlib import Path

import pytest


def benchmarks(*arguments):
    command = [sys.executable, "-m", "benchmarks", "--tiny", *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, encoding="utf-8")


def test_every_array_program_matches_numpy():
    run = benchmarks("fusion", "dense", "--odd", "--peers", "numpy")
    assert run.returncode == 0, run.stdout + run.stderr
    assert len(re.findall(r"^  fusecl +[\d.]+ ms", run.stdout, re.MULTILINE)) == 11


@pytest.mark.heavy
@pytest.mark.parametrize("peers", ["none", "jax,jax.unroll"])
def test_every_loop_matches_plain_python(peers):
    run = benchmarks("loops", "--odd", "--peers", peers)
    assert run.returncode == 0 and not re.search("FAILED|WRONG|absent", run.stdout), run.stdout + run.stderr
    assert len(re.findall(r"^  fusecl +[\d.]+ [mµ]s", run.stdout, re.MULTILINE)) == 22


@pytest.mark.parametrize(
    ("group", "row", "peers"), [("scalar_loops", "Collatz", "none"), ("slice_loops", "Jacobi 1-D", "numpy")]
)
@pytest.mark.wide
def test_python_loops_are_checked_and_timed(group, row, peers):
    pytest.importorskip("numba")
    run = benchmarks(group, "--only", row, "--peers", peers)
    assert run.returncode == 0, run.stdout + run.stderr
    assert len(re.findall(r"^  fusecl +[\d.]+ ms +first call", run.stdout, re.MULTILINE)) == 1
    assert ("the speed of numpy" in run.stdout) == (peers == "numpy")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dense", "--only", "nothing"], "no row's name contains 'nothing'"),
        (["dense", "--peers", "blas"], "unknown peer 'blas'"),
        (["int8", "--dtype", "float16"], "do not apply to int8"),
    ],
)
def test_options_that_would_do_nothing_are_refused(arguments, message):
    run = benchmarks(*arguments)
    assert run.returncode and message in run.stderr


@pytest.mark.heavy
def test_every_sort_matches_numpy():
    run = benchmarks("order", "--odd")
    assert run.returncode == 0 and "WRONG" not in run.stdout, run.stdout + run.stderr


@pytest.mark.heavy
def test_changing_sizes_match_numpy_with_few_builds():
    run = benchmarks("sizes")
    assert run.returncode == 0 and "WRONG" not in run.stdout, run.stdout + run.stderr
    assert re.findall(r"^  (\d+) builds", run.stdout, re.MULTILINE) == ["2", "3"]


@pytest.mark.heavy
def test_every_fourier_transform_matches_numpy():
    run = benchmarks("fft", "--odd")
    assert run.returncode == 0 and "WRONG" not in run.stdout, run.stdout + run.stderr


@pytest.mark.heavy
def test_every_product_and_factorisation_matches_numpy():
    run = benchmarks("products", "solvers", "--odd", "--peers", "none")
    assert run.returncode == 0 and "WRONG" not in run.stdout, run.stdout + run.stderr


@pytest.mark.heavy
def test_every_call_of_scipy_matches():
    run = benchmarks("scipy", "--odd")
    assert run.returncode == 0 and "WRONG" not in run.stdout, run.stdout + run.stderr


@pytest.mark.heavy
def test_every_map_and_scatter_matches_numpy():
    run = benchmarks("maps", "scatter", "--odd", "--peers", "numpy")
    assert run.returncode == 0 and run.stdout.count("geometric mean") == 2, run.stdout + run.stderr


def cliffs(*arguments):
    command = [sys.executable, "-m", "benchmarks.cliffs", *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, encoding="utf-8")


def test_the_cliff_sweep_lists_the_worst_first():
    run = cliffs("--size", "5000", "--only", r"np\.(negative|cumsum)\(.*float32 5000$")
    speeds = [float(x) for x in re.findall(r"^ *([\d.]+)×", run.stdout, re.MULTILINE)]
    assert run.returncode == 0 and len(speeds) == 2 and speeds == sorted(speeds), run.stdout + run.stderr


@pytest.mark.heavy
def test_no_call_gives_large_work_to_few_work_items():
    run = cliffs("--gpu-plans", "--quick")
    assert run.returncode == 0 and "0 findings" in run.stdout, run.stdout
