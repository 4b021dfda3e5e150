"""Random programs, each called at several sizes in turn, against NumPy.

FUSECL_FUZZ_PROGRAMS says how many, and FUSECL_FUZZ_SEED which. `pytest -n` spreads a long run over the cores.
"""

import os
from random import Random

import pytest
from fuzz.program import execute
from fuzz.sized_programs import outcome, random_calls, random_program, source_of
from harness import assert_same
from padding import Interpreted

import fusecl

PROGRAMS = int(os.environ.get("FUSECL_FUZZ_PROGRAMS", "30"))
SEED = int(os.environ.get("FUSECL_FUZZ_SEED", "0"))
PART = 100
PARTS = pytest.mark.parametrize("first", range(0, PROGRAMS, PART))
DEVICE_STRIDE = 20
"""Building kernels is slow, so the device gets one program of so many."""
REFUSALS = ("may or may not have changed", "Sizes, steps and the length of a list are fixed")
"""A write to a reshape that may be a view, and a size that is computed from a traced integer."""

pytestmark = pytest.mark.filterwarnings("ignore::fusecl.RetracingWarning")


def check_calls(source, calls, dynamic):
    function = execute(source)["program"]
    compiled = fusecl.compile(function, dynamic=dynamic)
    for args in calls:
        shapes = [getattr(x, "shape", x) for x in args]
        expected = outcome(function, args)
        try:
            actual = outcome(compiled, args)
            if type(expected) is tuple:
                assert type(actual) is tuple, f"it raises {actual.__name__}"
                assert_same(actual, expected)
            else:
                assert type(actual) is not tuple, f"NumPy raises {expected.__name__}"
        except Exception as error:
            if isinstance(error, fusecl.Error) and any(x in str(error) for x in REFUSALS):
                continue
            error.add_note(f"at {shapes}")
            raise


def check_seed(seed):
    random = Random(seed)
    calls, dynamic = random_calls(random), random.choice(["auto", True])
    lines, results = random_program(random, calls)
    try:
        check_calls(source_of(lines, results), calls, dynamic)
    except Exception as error:
        error.add_note(f"in program {seed!r}, with dynamic={dynamic}:\n{source_of(lines, results)}")
        raise


def seeds(first):
    return [f"{SEED} {k}" for k in range(first, min(first + PART, PROGRAMS))]


@PARTS
def test_on_the_device(first):
    for seed in seeds(first)[::DEVICE_STRIDE]:
        check_seed(seed)


@PARTS
def test_as_padded(first, monkeypatch):
    monkeypatch.setattr("fusecl.inspection.lowered.built", Interpreted)
    monkeypatch.setattr("fusecl.passes.sizes.bounds._ROOMY", 2**11)
    for seed in seeds(first):
        check_seed(seed)
