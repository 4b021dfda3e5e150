"""Single operations on `Array`s, outside a compiled function, beside NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fusecl
from benchmarks.calls import normal, titled
from benchmarks.case import Options, Shape
from benchmarks.clock import median_seconds

PROGRAMS: dict[str, Callable[[Any, Any], Any]] = {
    "add": lambda a, b: a + b,
    "scale": lambda a, b: a * 0.5,
    "add a row": lambda a, b: a + b[0],
    "add strided views": lambda a, b: a[:, 1:] + b[:, :-1],
    "transposed copy": lambda a, b: a.T.copy(),
    "row sums": lambda a, b: a.sum(1),
    "mask": lambda a, b: a[b > 0],
    "product": lambda a, b: a.T @ b,
    "one element": lambda a, b: a[1, 1],
}


def _is_right(name: str, shape: Shape, options: Options) -> bool:
    program, arrays = PROGRAMS[name], [normal(shape, "float32", seed=k) for k in range(2)]
    resident, title = fusecl.to_device(arrays), titled(name, shape, "float32")
    if not np.allclose(program(*resident), program(*arrays), atol=1e-3):
        print(f"  {title:40}WRONG")
        return False
    ours = median_seconds(lambda: program(*resident).block_until_ready(), options.tiny)
    theirs = median_seconds(lambda: program(*arrays), options.tiny)
    print(f"  {title:40}fusecl {ours * 1e3:8.3f} ms   numpy {theirs * 1e3:8.3f} ms {theirs / ours:5.2f}×")
    return True


def run(options: Options) -> list[bool]:
    shapes = (4, 4), options.shape((2048, 2048), (4096, 4096))
    return [_is_right(name, shape, options) for shape in shapes for name in PROGRAMS if options.wants(name)]
