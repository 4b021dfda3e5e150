"""ONNX's operators as NumPy functions. Each module registers its own when it is imported."""

from fusecl.importers.onnx.operators import (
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
