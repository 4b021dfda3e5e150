"""Seeded samples of ONNX's own tests. node_tests.py runs them all."""

import collections
import random

import pytest

from fusecl.importers.onnx.backend import from_carrier, to_carrier
from fusecl.importers.onnx.reader import from_proto

from .models import on_interpreter
from .node_tests import all_cases, on_device, outcome


@pytest.fixture(scope="module")
def cases():
    return all_cases()


def interpreting(proto):
    model = from_proto(proto)
    return lambda inputs: map(
        from_carrier, on_interpreter(model, *map(to_carrier, inputs)).values(), proto.graph.output
    )


def assert_conforms(cases, prepare, least_share):
    names = collections.defaultdict(list)
    for case in cases:
        grade, error = outcome(case, prepare)
        names[grade].append(f"{case.name} {error}")
    assert not names["wrong"]
    assert not names["failed"]
    assert len(names["passed"]) >= least_share * len(cases)


def test_a_sample_on_the_device(cases):
    assert_conforms(random.Random(0).sample(cases, 60), on_device, 0.7)


def test_two_of_each_operator_on_the_interpreter(cases):
    by_operator = collections.defaultdict(list)
    for case in random.Random(1).sample(cases, len(cases)):
        by_operator[case.model.graph.node[-1].op_type].append(case)
    assert_conforms([case for group in by_operator.values() for case in group[:2]], interpreting, 0.8)


@pytest.mark.heavy
def test_all_on_the_interpreter(cases):
    assert_conforms(cases, interpreting, 0.94)
