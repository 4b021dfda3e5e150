"""Fourier transforms. A complex tensor has a last axis of two, which the numbers of axes do not count."""

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fusecl.importers import arrays, slicing
from fusecl.importers.arrays import Tensor, listed, single
from fusecl.importers.openvino.layers.registry import layer
from fusecl.importers.operators import signals


def _transformed(x: Tensor, axes: Any, lengths: Any, inverse: bool, is_real: bool) -> Tensor:
    """A real signal is transformed first along the last of `axes`, and restored last along it."""
    axes = normalize_axis_tuple(listed(axes), x.ndim - 1)
    steps = list(zip(axes, [-1] * len(axes) if lengths is None else listed(lengths), strict=True))
    for axis, length in steps if inverse else reversed(steps):
        arrays.checked_shape([*x.shape[:axis], max(length, 0), *x.shape[axis + 1 :]], x.dtype)
        is_half = is_real and axis == axes[-1]
        x = signals.dft(x, None if length == -1 else length, axis, inverse=inverse, onesided=is_half)
    return x


_transform = functools.partial(layer, static=["axes", "lengths"], widen=True)
_transform("DFT")(lambda x, axes, lengths=None: _transformed(x, axes, lengths, False, False))
_transform("IDFT")(lambda x, axes, lengths=None: _transformed(x, axes, lengths, True, False))
_transform("RDFT")(lambda x, axes, lengths=None: _transformed(x[..., None], axes, lengths, False, True))
_transform("IRDFT")(lambda x, axes, lengths=None: _transformed(x, axes, lengths, True, True)[..., 0])


@layer("STFT", static=["length", "step"], widen=True)
def stft(x: Tensor, window: Tensor, length: Any, step: Any, *, transpose_frames: bool) -> Tensor:
    """A window that is shorter than the frame lies in its middle."""
    spare = single(length) - window.shape[0]
    window = slicing.pad(window, [(spare // 2, spare - spare // 2)])
    spectra = signals.stft(x if x.ndim == 2 else x[None], step, window, length)
    spectra = np.swapaxes(spectra, 1, 2) if transpose_frames else spectra
    return spectra if x.ndim == 2 else spectra[0]
