"""`Array`s outside compiled functions. Each operation is a small compiled function, a view or a copy."""
