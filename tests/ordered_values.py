"""Values that are hard to put in order."""

import numpy as np


def awkward(dtype, shape):
    """A third are ties: the extremes, and zeros and NaNs of both signs."""
    dtype, chance = np.dtype(dtype), np.random.default_rng(shape)
    if dtype.kind == "b":
        return chance.random(shape) < 0.5
    if dtype.kind == "f":
        x, ties = chance.normal(size=shape).astype(dtype), [0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1]
    else:
        limits = np.iinfo(dtype)
        x, ties = chance.integers(limits.min, limits.max, shape, dtype), [limits.min, limits.max, 0, 1]
    return np.where(chance.random(shape) < 1 / 3, chance.choice(np.array(ties, dtype), shape), x)


def bits_of(x):
    """A float16 passes through float32 in any kernel, and PoCL's conversion gives a NaN other bits."""
    return (np.where(np.isnan(x), np.nan, x) if x.dtype == np.float16 else x).tobytes()
