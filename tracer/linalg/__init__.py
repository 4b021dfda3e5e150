"""Factorisations, written as loops over traced arrays. Outside `stacks`, a function takes one matrix."""
