"""NumPy's functions, as short compositions of primitives. Importing a module registers its functions."""
