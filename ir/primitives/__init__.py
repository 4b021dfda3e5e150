"""The operations of the IR. Each has its type rule, its NumPy evaluation and its properties side by side."""

from fusecl.ir.primitives import (
    compaction,
    contraction,
    control,
    derivative,
    elementwise,
    fourier,
    indexing,
    movement,
    random,
    reduction,
    sizing,
)
from fusecl.ir.primitives.registry import (
    PRIMITIVES,
    Kind,
    Layouts,
    Placement,
    Primitive,
    kind_of,
    placement_of,
    primitive_of,
    shown_name,
)

__all__ = [
    "PRIMITIVES",
    "Kind",
    "Layouts",
    "Placement",
    "Primitive",
    "compaction",
    "contraction",
    "control",
    "derivative",
    "elementwise",
    "fourier",
    "indexing",
    "kind_of",
    "movement",
    "placement_of",
    "primitive_of",
    "random",
    "reduction",
    "shown_name",
    "sizing",
]
