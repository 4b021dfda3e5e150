"""Model files as ordinary traceable functions."""
