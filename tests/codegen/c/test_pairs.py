"""Drivers miscompile some pairs of operations. `pytest -m heavy` tries them all, and the default a sample."""

import functools

import pytest
from pairs import DTYPES, Case, faults, operations, pairs_through

import fusecl

_PARTS = 8

scalars_and_vectors = pytest.mark.parametrize("is_vector", [False, True], ids=["scalar", "vector"])
_pairs = functools.cache(lambda dtype: list(pairs_through(dtype)))


def _width(is_vector, itemsize=4):
    """The lanes that a kernel over elements of this size gets."""
    target = fusecl.default_device()._target
    widest = min(16, 2 * target.vector_bytes // itemsize) if target.is_cpu else min(8, 16 // itemsize)
    return widest if is_vector else 1


@scalars_and_vectors
@pytest.mark.wide
def test_a_sample_of_pairs(is_vector):
    sample = [case for dtype in DTYPES for case in _pairs(dtype)][:: 599 if is_vector else 401]
    assert faults(sample, _width(is_vector)) == []


@pytest.mark.heavy
@scalars_and_vectors
def test_each_operation_alone(is_vector):
    assert faults([Case(operation) for operation in operations()], _width(is_vector)) == []


@pytest.mark.heavy
@scalars_and_vectors
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("part", range(_PARTS))
def test_all_pairs(part, dtype, is_vector):
    cases = _pairs(dtype)
    share = cases[part * len(cases) // _PARTS : (part + 1) * len(cases) // _PARTS]
    found = faults(share, _width(is_vector, dtype.itemsize))
    assert not found, "\n".join(found)
