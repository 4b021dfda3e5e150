"""The operators of both formats, as NumPy functions with ONNX's names. Each module registers its own."""

from fusecl.importers.operators import (
    contributed,
    control,
    elementwise,
    indexing,
    layers,
    normalization,
    quantization,
    recurrent,
    reductions,
    resampling,
    selection,
    shapes,
    signals,
)

__all__ = [
    "contributed",
    "control",
    "elementwise",
    "indexing",
    "layers",
    "normalization",
    "quantization",
    "recurrent",
    "reductions",
    "resampling",
    "selection",
    "shapes",
    "signals",
]
