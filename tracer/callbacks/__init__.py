"""Calls of Python on the host, from inside a compiled function."""
