"""Fusion makes one decision: which nodes get a buffer. All others are computed where they are used."""

from fusecl.passes.fusion.outline import fuse

__all__ = ["fuse"]
