"""Calls of ufuncs are in `functions.ufunc_calls`."""
