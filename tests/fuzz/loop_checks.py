"""Compares random loops with plain Python loops on NumPy, exactly, and shrinks those that differ."""

import contextlib
import dataclasses
import itertools
import random
import sys
import traceback
import types
from typing import NamedTuple
from unittest import mock

import numpy as np
from fuzz.loop_programs import MOST_STEPS, random_program

import fusecl
from fusecl.codegen.kernels.loop import crew, suspension
from fusecl.passes.loops import place_loops
from fusecl.runtime import replay

BATCH = 8
"""Programs in one compiled function, which share a build."""
_FILES = (f"random_loops_{k}.py" for k in itertools.count())
"""Checks on one line of one file share a flag, so each program has a file to itself."""
_LARGEST_FLOAT = 2**12
"""A few products and sums of such whole numbers are exact in float32, in any order."""
_HEADER = "import numpy as np\nfrom fusecl import cond, fori_loop, scan, vmap, while_loop\n\n\n"

REGIMES = {
    "usual": [],
    "outer loops on the host": [(place_loops, "LAUNCH_WORK", {"cpu": 8, "gpu": 8})],
    "interrupted": [
        (crew, "_WORK_OF_ONE_LAUNCH", {"cpu": 1, "gpu": 1}),
        (suspension, "_UNBROKEN_WORK", 0),
        (replay, "next_budget", lambda *_: 50),
    ],
}
"""Lowered thresholds, by which these small programs take the paths of large ones."""


class Inexact(Exception):
    pass


class Raised(NamedTuple):
    error: type
    line: int


def _own(carry):
    """A copy."""
    if type(carry) is tuple:
        return tuple(map(_own, carry))
    if carry.dtype.kind == "f" and not abs(carry).max() <= _LARGEST_FLOAT:
        raise Inexact
    return carry.copy()


def _fori_loop(lower, upper, body, carry):
    for i in range(lower, upper):
        carry = body(i, _own(carry))
    return _own(carry)


def _while_loop(going, body, carry):
    while going(carry):
        carry = body(_own(carry))
    return _own(carry)


def _scan(step, carry, xs, reverse):
    ys = [None] * len(xs[0])
    for i in range(len(ys))[:: -1 if reverse else 1]:
        carry, y = step(_own(carry), [x[i] for x in xs])
        ys[i] = _own(y)
    return _own(carry), np.stack(ys)


def _cond(condition, then, otherwise, carry):
    return _own((then if condition else otherwise)(_own(carry)))


def _vmap(member, in_axes):
    def mapped(*args):
        columns = [itertools.repeat(x) if axis is None else x for x, axis in zip(args, in_axes, strict=True)]
        return [np.stack(x) for x in zip(*map(member, *columns), strict=True)]

    return mapped


_PLAIN = {"fori_loop": _fori_loop, "while_loop": _while_loop, "scan": _scan, "cond": _cond, "vmap": _vmap}


def on_numpy(function, args):
    plain = types.FunctionType(function.__code__, function.__globals__ | _PLAIN)
    try:
        with np.errstate(all="ignore"):
            return plain(*_own(tuple(args)))
    except (IndexError, ValueError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        return Raised(type(error), [x.lineno for x in frames if x.filename == plain.__code__.co_filename][-1])


class Case:
    """A function, with lists of arguments and what NumPy makes of each."""

    def __init__(self, function, *arguments):
        self.function = function
        self.runs = [(args, on_numpy(function, args)) for args in arguments]
        self.returning = [run for run in self.runs if type(run[1]) is not Raised]
        self.raising = [run for run in self.runs if type(run[1]) is Raised]


def _require_error(call, case, raised):
    try:
        call()
    except (IndexError, ValueError) as error:
        if hasattr(error, "source"):
            raise
        # NumPy finishes one member of a batch before the next, and a compiled function need not.
        if "vmap" not in case.function.__code__.co_names:
            assert f".py:{raised.line}: " in str(error), f"NumPy raises {raised}, but we raise {error!r}"
            assert isinstance(error, raised.error) or "; or " in str(error) or raised.error is not IndexError
        return
    raise AssertionError(f"NumPy raises {raised}, but we raise nothing")


@contextlib.contextmanager
def under(regime):
    with contextlib.ExitStack() as stack:
        for patch in REGIMES[regime]:
            stack.enter_context(mock.patch.object(*patch))
        yield


def _fresh(groups):
    """A program may write to its arguments."""
    return [[x.copy() for x in args] for args in groups]


def verify(*cases, runner=fusecl.compile):
    """In one compiled function. A case that always raises must be alone."""
    compiled = runner(lambda groups: [x.function(*args) for x, args in zip(cases, groups, strict=True)])
    for turn in range(max(len(x.returning) for x in cases)):
        runs = [x.returning[turn % len(x.returning)] for x in cases]
        for results, (_, expected) in zip(compiled(_fresh(args for args, _ in runs)), runs, strict=True):
            for got, want in zip(results, expected, strict=True):
                np.testing.assert_array_equal(np.asarray(got), np.asarray(want), strict=True)
    for case in cases:
        for args, raised in case.raising:
            groups = [args if x is case else x.returning[0][0] for x in cases]
            _require_error(lambda groups=groups: compiled(_fresh(groups)), case, raised)


def case_of(program):
    """None if the program shows nothing, as when its floats would be rounded."""
    scope = {}
    exec(compile(_HEADER + program.source("program"), next(_FILES), "exec"), scope)
    try:
        return Case(scope["program"], program.arguments(), program.arguments(is_wild=True))
    except Inexact:
        return None


def programs(seed, count, most_steps):
    """Pairs of a program and its case."""
    rng = random.Random(seed)
    while count:
        program = random_program(rng, most_steps)
        case = case_of(program) or case_of(program := dataclasses.replace(program, dtype="int32"))
        if case.returning or rng.random() < 0.2:
            count -= 1
            yield program, case


def _completes(case, line):
    """Whether NumPy gets through that line."""
    reached = set()

    def note(frame, event, _):
        if frame.f_code.co_filename == case.function.__code__.co_filename:
            reached.add(frame.f_lineno)
            return note

    previous = sys.gettrace()
    sys.settrace(note)
    try:
        for args, outcome in case.runs:
            if type(outcome) is not Raised or outcome.line != line:
                on_numpy(case.function, args)
    finally:
        sys.settrace(previous)
    return line in reached


def _failure(cases, runner):
    try:
        verify(*cases, runner=runner)
    except Exception as error:
        # A line that can only fail is refused while tracing, even if it would never run.
        is_refusal = isinstance(error, IndexError | ValueError) and hasattr(error, "source")
        if not (is_refusal and len(cases) == 1 and not _completes(cases[0], error.source.line)):
            return error
    return None


def _shrunk(program, error, runner):
    for smaller in program.smaller():
        try:
            case = smaller.parameters() and case_of(smaller)
        except NameError:
            continue
        if case and type(found := _failure([case], runner)) is type(error):
            return _shrunk(smaller, found, runner)
    return program, error


def script_of(listed, regime):
    """It repeats the check of these programs, if it is run with tests/ on PYTHONPATH."""
    text = "from fuzz.loop_checks import Case, under, verify\n" + _HEADER
    text += "\n\n".join(x.source(f"program{k}") for k, x in enumerate(listed)) + "\n\ncases = [\n"
    for k, program in enumerate(listed):
        text += f"    Case(\n        program{k},\n"
        for is_wild in (False, True):
            arrays = (f"np.{x.dtype}({x.tolist()})" for x in program.arguments(is_wild))
            text += f"        [{', '.join(arrays)}],\n"
        text += "    ),\n"
    return text + f"]\nwith under({regime!r}):\n    verify(*cases)\n"


def _check_batch(batch, runner, regime):
    if (error := _failure([case for _, case in batch], runner)) is None:
        return
    for program, case in batch:
        if found := _failure([case], runner):
            program, found = _shrunk(program, found, runner)
            raise AssertionError(f"this does not match NumPy:\n\n{script_of([program], regime)}") from found
    if not hasattr(error, "source"):
        script = script_of([program for program, _ in batch], regime)
        raise AssertionError(f"each matches NumPy alone, but not together:\n\n{script}") from error


def check_programs(seed, count, runner=fusecl.compile, most_steps=MOST_STEPS):
    """`runner` compiles a function. A failure is reported as a short script that shows it."""
    pairs = list(programs(seed, count, most_steps))
    together = [pair for pair in pairs if pair[1].returning]
    batches = [together[k : k + BATCH] for k in range(0, len(together), BATCH)]
    batches += [[pair] for pair in pairs if not pair[1].returning]
    for batch, regime in zip(batches, itertools.cycle([*REGIMES, "usual"])):
        with under(regime):
            _check_batch(batch, runner, regime)
