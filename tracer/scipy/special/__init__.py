"""`scipy.special`. The formulas are written on terms, and `ufuncs.py` gives them SciPy's types."""
