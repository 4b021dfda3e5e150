"""Random logic on masks, whose lanes pass between vectors and scalars. Drivers' optimisers trip on that."""

import os
import random

import numpy as np
from harness import assert_same

import fusecl

PROGRAMS = int(os.environ.get("FUSECL_FUZZ_PROGRAMS", "12"))
SEED = int(os.environ.get("FUSECL_FUZZ_SEED", "0"))

LEAVES = [
    "np.isnan(x)",
    "np.isnan(y)",
    "(x < y)",
    "(x > 2)",
    "(x == x.max(1, keepdims=True))",
    "(y == 0)",
    "m",
]
FORMS = [
    *("({} & {})", "({} | {})", "({} ^ {})", "({} < {})", "({} == {})", "(~{})", "np.where({}, {}, {})"),
    *("({}.any(1, keepdims=True) | {})", "({}.all(1, keepdims=True) ^ {})", "({}.sum(1, keepdims=True) > x)"),
    *("np.where({}.any(1, keepdims=True), {}, {})", "({}.astype('i4') + {} == 1)", "({} * x > {})"),
]
ENDINGS = ["{}", "{}.argmax(1)", "{}.argmin(1)", "{}.any(1)", "{}.all(0)", "{}.sum(1)", "np.where({}, x, y)"]


def mask(rng, depth):
    if not depth:
        return rng.choice(LEAVES)
    return rng.choice(FORMS).format(*(mask(rng, rng.randrange(depth)) for _ in range(3)))


def test_random_masks_match_numpy():
    rng, values = random.Random(SEED), np.random.default_rng(SEED)
    for _ in range(PROGRAMS):
        shape = 61, rng.choice([2, 4, 5, 7, 8, 9, 12, 19, 70])
        results = ", ".join(rng.choice(ENDINGS).format(mask(rng, 3)) for _ in range(3))
        function = eval(f"lambda x, y, m: ({results})", {"np": np})
        x, y = values.integers(0, 4, (2, *shape)).astype(rng.choice(["f4", "f4", "f8"]))
        x[values.random(shape) < 0.3 / shape[1]] = y[values.random(shape) < 0.3 / shape[1]] = np.nan
        try:
            assert_same(fusecl.compile(function)(x, y, x > 0), function(x, y, x > 0))
        except AssertionError as error:
            error.add_note(f"{results} on {x.dtype}{list(shape)}")
            raise
