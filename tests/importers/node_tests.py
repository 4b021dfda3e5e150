"""Runs the node tests that the onnx package generates, and prints the counts.

    python tests/importers/node_tests.py

It exits with 1 if a test gives a wrong value, or fails other than by a refusal.
"""

import argparse
import collections
import re
import sys
import warnings

import ml_dtypes
import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from tqdm import tqdm

from fusecl.importers.onnx import backend
from fusecl.ir.errors import UnsupportedError

OUTCOMES = {
    "passed": "within the test's own tolerance",
    "rounding": "outside it, but by at most two rounding steps at the size of the largest result, or of 1",
    "random": "the expected values are one draw of NumPy's, so only dtypes and shapes are compared",
    "refused": "UnsupportedError",
    "wrong": "any other value, dtype or shape",
    "failed": "any other error",
}


def all_cases():
    with warnings.catch_warnings(action="ignore"):
        return sorted(collect_testcases(None), key=lambda case: case.name)


def _array(value):
    if value is None or isinstance(value, list):
        return value and list(map(_array, value))
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def _worst(grades):
    return max(grades, key=list(OUTCOMES).index, default="passed")


def _is_random(case):
    def draws(node):
        is_training = node.op_type == "Dropout" and len(node.input) == 3 and case.data_sets[0][0][1] > 0
        return is_training or node.op_type.startswith(("Random", "Bernoulli"))

    return any(map(draws, case.model.graph.node))


def _grade(got, want, case):
    if want is None or isinstance(want, list):
        if type(got) is not type(want) or len(got or ()) != len(want or ()):
            return "wrong"
        return _worst(_grade(*pair, case) for pair in zip(got or (), want or (), strict=True))
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return "wrong"
    if _is_random(case):
        return "random"
    if "float" not in want.dtype.name and want.dtype.kind != "c":
        return "passed" if np.array_equal(got, want) else "wrong"
    dtype, (got, want) = want.dtype, map(backend.to_carrier, (got, want))
    if np.allclose(got, want, case.rtol, case.atol, equal_nan=True):
        return "passed"
    if dtype.itemsize == 1:
        return "wrong"  # Two steps of an 8-bit float are no small error.
    step = float(ml_dtypes.finfo(dtype).eps) * np.abs(want[np.isfinite(want)]).max(initial=1)
    return "rounding" if np.allclose(got, want, 0, 2 * step, equal_nan=True) else "wrong"


def on_device(model):
    return backend.prepare(model).run


def outcome(case, prepare=on_device):
    """One of `OUTCOMES`, and the error if there is one."""
    try:
        run = prepare(case.model)
        grades = [
            _grade(_array(got), _array(want), case)
            for inputs, outputs in case.data_sets
            for got, want in zip(run(list(map(_array, inputs))), outputs, strict=True)
        ]
    except Exception as error:
        return "refused" if isinstance(error, UnsupportedError) else "failed", repr(error)
    return _worst(grades), ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="run only the tests whose name matches")
    parser.add_argument("--refusals", action="store_true", help="print each refusal too")
    options, counts = parser.parse_args(), collections.Counter()
    for case in tqdm([x for x in all_cases() if re.search(options.pattern, x.name)], disable=None):
        grade, error = outcome(case)
        counts[grade] += 1
        if grade != "passed" and (grade != "refused" or options.refusals):
            tqdm.write(f"{grade:9}{case.name} {error}")
    for grade, meaning in OUTCOMES.items():
        print(f"{counts[grade]:6} {grade:9}{meaning}")
    return int(counts["wrong"] + counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
