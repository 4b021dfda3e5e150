"""The methods of NumPy's random generators, as functions of a `Stream`."""

from fusecl.tracer.random import distributions, sampling, vectors

__all__ = ["distributions", "sampling", "vectors"]
