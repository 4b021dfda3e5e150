"""Runs a NumPy function on symbolic arrays, and records what it does as a graph."""

from fusecl.tracer import functions, ufuncs

__all__ = ["functions", "ufuncs"]
