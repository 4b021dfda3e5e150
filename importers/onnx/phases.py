"""Gives an empty bin of a spectrum the phase 0.

ONNX has no `atan2`, so exporters write a phase as `Atan(imaginary / real)`, which is NaN for an empty bin.
Such models run elsewhere only because a transform's rounding errors leave no bin exactly empty. Ours may.
"""

from collections.abc import Iterable

import numpy as np
from onnx import NodeProto

from fusecl.importers.arrays import Tensor
from fusecl.importers.narrow import carried, converted

_TRANSFORMS = ("DFT", "STFT")
_MOVES = ("Cast", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze")


def find_phases(nodes: Iterable[NodeProto]) -> dict[str, list[str]]:
    """By the output of each such `Atan`, the imaginary and the real part."""
    spectra, quotients, phases = set[str](), {}, {}
    for node in (node for node in nodes if node.input and node.output):
        if node.op_type in _TRANSFORMS or (node.op_type in _MOVES and node.input[0] in spectra):
            spectra.update(node.output)
        elif node.op_type == "Div" and spectra.issuperset(node.input):
            quotients[node.output[0]] = list(node.input)
        elif node.op_type == "Atan" and node.input[0] in quotients:
            phases[node.output[0]] = quotients[node.input[0]]
    return phases


def phase(imaginary: Tensor, real: Tensor) -> list[Tensor]:
    y, x = carried(imaginary), carried(real)
    return [converted(np.arctan(np.where((y == 0) & (x == 0), 0, y / x))[...], real.dtype)]
