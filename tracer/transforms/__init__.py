"""Differentiation and batching, as rules on the IR."""
