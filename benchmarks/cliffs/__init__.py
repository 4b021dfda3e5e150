"""Finds the NumPy calls that are slow when compiled. Run `python -m benchmarks.cliffs --help`."""
