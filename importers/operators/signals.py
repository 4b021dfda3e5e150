"""Fourier transforms. The last axis holds the real part, and the imaginary part if there is one."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusecl.importers.arrays import Tensor, checked_shape, single
from fusecl.importers.errors import ModelError
from fusecl.importers.narrow import converted
from fusecl.importers.operators.registry import operator
from fusecl.importers.slicing import sliced


@operator("DFT", since=20, static=["length", "axis"], widen=True)
def dft(x: Tensor, length: Any = None, axis: Any = None, *, inverse: int = 0, onesided: int = 0) -> Tensor:
    if x.shape[-1] not in (1, 2):
        raise ModelError(f"the last axis of shape {x.shape} must have extent 1 or 2")
    signal = x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]
    length, axis = single(length), normalize_axis_index(-2 if axis is None else single(axis), x.ndim)
    if inverse and onesided:
        return np.fft.irfft(signal, length, axis)[..., None]
    if onesided and x.shape[-1] == 1:
        spectrum = np.fft.rfft(signal, length, axis)
    else:
        spectrum = (np.fft.ifft if inverse else np.fft.fft)(signal, length, axis)
        spectrum = sliced(spectrum, 0, spectrum.shape[axis] // 2 + 1, axis) if onesided else spectrum
    return np.stack([spectrum.real, spectrum.imag], axis=-1)


@operator("DFT", static=["length"], widen=True)
def dft_17(x: Tensor, length: Any = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0) -> Tensor:
    return dft(x, length, axis, inverse=inverse, onesided=onesided)


@operator("STFT", static=["step", "length"], widen=True)
def stft(x: Tensor, step: Any, window: Tensor = None, length: Any = None, *, onesided: int = 1) -> Tensor:
    if x.ndim == 2:  # As PyTorch exports a real signal.
        x = x[..., None]
    if x.ndim != 3:
        raise ModelError(f"a signal is (batch, samples) or (batch, samples, 1 or 2), and not {x.shape}")
    if length is None:
        length = x.shape[1] if window is None else len(window)
    frames = np.lib.stride_tricks.sliding_window_view(x, single(length), axis=1)[:, :: single(step)]
    return dft((frames if window is None else frames * window).mT, onesided=onesided)


@operator("MelWeightMatrix", static=["bands", "length", "rate", "lowest", "highest"])
def mel_weight_matrix(
    bands: Any, length: Any, rate: Any, lowest: Any, highest: Any, *, output_datatype: Any = None
) -> Tensor:
    """A triangle over the spectrum's bins for each band. Their corners are evenly spaced in mels."""
    count, bands = checked_shape([single(length) // 2 + 1, single(bands)], np.float64)
    low, high = (np.log10(1 + single(hertz) / 700) for hertz in (lowest, highest))
    hertz = 700 * (10 ** np.linspace(low, high, bands + 2, endpoint=False) - 1)
    corners, bins = (single(length) + 1) * hertz // single(rate), np.arange(count)[:, None]
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    slopes = np.where(bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak))
    weights = np.where(bins == peak, 1, np.maximum(slopes, 0))
    return converted(weights, output_datatype or np.dtype(np.float32))
