"""Runs a NumPy function on symbolic arrays, and records what it does as a graph."""

from fusecl.tracer import functions, scipy
from fusecl.tracer.arrays import methods, padded_functions, slices

__all__ = ["functions", "methods", "padded_functions", "scipy", "slices"]
