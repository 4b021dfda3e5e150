"""The transposes of Fourier transforms. The matrix of a complex one is symmetric."""

import numpy as np

from fusecl.ir import build
from fusecl.ir.graph import Node
from fusecl.ir.primitives.fourier import Domain


def fft(node: Node, ct: Node, position: int) -> Node:
    axis, length, domain = (node.attrs[name] for name in ("axis", "length", "domain"))
    if domain is Domain.COMPLEX:
        share = build.make("fft", ct, **node.attrs)
    elif domain is Domain.TO_HALF:
        halved = _weighted(build.make("conjugate", ct), axis, length, 0.5)
        share = build.make("fft", halved, **{**node.attrs, "sign": 1, "domain": Domain.FROM_HALF})
    else:
        spectrum = build.make("fft", ct, **{**node.attrs, "sign": -1, "domain": Domain.TO_HALF})
        share = _weighted(build.make("conjugate", spectrum), axis, length, 2)
    return build.slice_axis(share, axis, 0, node.inputs[0].shape[axis])


def _weighted(half: Node, axis: int, length: int, weight: float) -> Node:
    """Scales the elements of a half spectrum that stand for their conjugates too."""
    weights = np.where(2 * np.arange(length // 2 + 1) % length, weight, 1)
    factor = build.constant(weights.reshape(-1, *[1] * (half.ndim - axis - 1)), np.finfo(half.dtype).dtype)
    parts = (build.make("multiply", build.make(part, half), factor) for part in ("real", "imag"))
    return build.make("complex", *parts)
