"""Random graphs on the device, over every pair of a layout and a dtype, at ragged sizes."""

import numpy as np
import pytest
import random_programs
from numpy.testing import assert_array_equal

import fusecl

PAIRS = len(random_programs.LAYOUTS) * len(random_programs.DTYPES)


@pytest.mark.parametrize("seed", range(PAIRS))
def test_networks(seed):
    function, x, stored, forced = random_programs.network(seed)
    disable = ["fold_reorders"] if seed % 5 == 0 else []
    results = fusecl.compile(function, layout=forced or "auto", disable=disable)(
        fusecl.to_device(x, layout=stored)
    )
    for result, expected in zip(results, function(x), strict=True):
        assert_array_equal(result.numpy(), expected, strict=True)
        offsets = [result.desc.offset(k) for k in range(0, expected.size, 7)]
        assert_array_equal(result.raw()[offsets], expected.ravel()[::7])


@pytest.mark.parametrize("seed", range(12))
def test_mutations(seed):
    function, ours = random_programs.mutations(seed)
    theirs = [np.copy(x) for x in ours]
    for result, expected in zip(
        (*fusecl.compile(function)(*ours), *ours), (*function(*theirs), *theirs), strict=True
    ):
        assert_array_equal(result, expected, strict=True)
