"""OpenVINO's layers. Each maps its operands and attributes onto the operators that both formats share."""

from fusecl.importers.openvino.layers import (
    detection,
    elementwise,
    indexing,
    normalization,
    priors,
    products,
    recurrent,
    reductions,
    resampling,
    shapes,
    signals,
    single_shot,
    slicing,
    windows,
)
from fusecl.importers.openvino.layers.registry import find

__all__ = [
    "detection",
    "elementwise",
    "find",
    "indexing",
    "normalization",
    "priors",
    "products",
    "recurrent",
    "reductions",
    "resampling",
    "shapes",
    "signals",
    "single_shot",
    "slicing",
    "windows",
]
