"""The operations of the IR. Each has its type rule and its NumPy evaluation side by side."""

from fusecl.ir.primitives import contraction, control, elementwise, indexing, movement, reduction
from fusecl.ir.primitives.registry import PRIMITIVES, Kind, Primitive, kind_of

__all__ = [
    "PRIMITIVES",
    "Kind",
    "Primitive",
    "contraction",
    "control",
    "elementwise",
    "indexing",
    "kind_of",
    "movement",
    "reduction",
]
