"""Python loops around array slices, beside NumPy and Numba or, with inputs resident on a GPU, CuPy."""

from benchmarks.case import Options
from benchmarks.python_loops import SLICE
from benchmarks.python_loops.table import compare


def run(options: Options) -> list[bool]:
    baselines = {"cupy": ["cupy"]} if options.on_gpu else {}
    if options.peers or not options.on_gpu:
        baselines["the faster of numpy and numba"] = ["numpy", "numba"]
    return compare(SLICE, options, "numpy", baselines, is_resident=options.on_gpu)
