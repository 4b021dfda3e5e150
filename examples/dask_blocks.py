"""An array larger than one machine: Dask cuts it into blocks, and each worker compiles for its own device."""

import dask.array as da
import numpy as np
from dask.distributed import Client

import fusecl

STEPS = 4


@fusecl.compile
def standardise_rows(block):
    centred = block - block.mean(axis=1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axis=1, keepdims=True))


@fusecl.compile
def diffuse(block):
    """Each step spoils one more cell at the rim, so blocks must overlap by `STEPS`."""
    u = block.copy()
    for _ in range(STEPS):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def smoothed(field):
    """`field` has whole rows in each block, and wraps around at its edges."""
    # Without `meta`, Dask would call the functions here on an empty array, to learn their dtype.
    meta = np.empty((0, 0), field.dtype)
    rows = field.map_blocks(standardise_rows, meta=meta)
    return rows.map_overlap(diffuse, depth=STEPS, boundary="periodic", meta=meta)


if __name__ == "__main__":
    # For a cluster, pass its scheduler's address.
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        noise = da.random.default_rng(0).random((8192, 2048), np.float32, chunks=(1024, -1))
        print(f"standard deviation after smoothing: {smoothed(noise).std().compute():.4f}")
