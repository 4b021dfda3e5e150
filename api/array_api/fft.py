"""The standard's Fourier transform extension."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fusecl.array_api._calls import call
from fusecl.array_api._creation import from_host
from fusecl.array_api._data_types import DType
from fusecl.runtime.device import Device

__all__ = [
    *("fft", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifftn", "ifftshift", "ihfft", "irfft", "irfftn"),
    *("rfft", "rfftfreq", "rfftn"),
]

Integers = Sequence[int] | None


def fft(x: Any, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Any:
    return call(np.fft.fft, x, n=n, axis=axis, norm=norm)


def ifft(x: Any, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Any:
    return call(np.fft.ifft, x, n=n, axis=axis, norm=norm)


def rfft(x: Any, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Any:
    return call(np.fft.rfft, x, n=n, axis=axis, norm=norm)


def irfft(x: Any, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Any:
    return call(np.fft.irfft, x, n=n, axis=axis, norm=norm)


def hfft(x: Any, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Any:
    return call(np.fft.hfft, x, n=n, axis=axis, norm=norm)


def ihfft(x: Any, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Any:
    return call(np.fft.ihfft, x, n=n, axis=axis, norm=norm)


def fftn(x: Any, /, *, s: Integers = None, axes: Integers = None, norm: str = "backward") -> Any:
    return call(np.fft.fftn, x, s=s, axes=axes, norm=norm)


def ifftn(x: Any, /, *, s: Integers = None, axes: Integers = None, norm: str = "backward") -> Any:
    return call(np.fft.ifftn, x, s=s, axes=axes, norm=norm)


def rfftn(x: Any, /, *, s: Integers = None, axes: Integers = None, norm: str = "backward") -> Any:
    return call(np.fft.rfftn, x, s=s, axes=axes, norm=norm)


def irfftn(x: Any, /, *, s: Integers = None, axes: Integers = None, norm: str = "backward") -> Any:
    return call(np.fft.irfftn, x, s=s, axes=axes, norm=norm)


def _frequencies(n: int, d: float, is_real: bool, dtype: DType | None = None) -> Any:
    return np.asarray(np.fft.rfftfreq(n, d) if is_real else np.fft.fftfreq(n, d), dtype)


def fftfreq(n: int, /, *, d: float = 1.0, dtype: DType | None = None, device: Device | None = None) -> Any:
    return from_host(_frequencies, n, d, False, dtype=dtype, device=device)


def rfftfreq(n: int, /, *, d: float = 1.0, dtype: DType | None = None, device: Device | None = None) -> Any:
    return from_host(_frequencies, n, d, True, dtype=dtype, device=device)


def _shifted(x: Any, axes: int | Integers, direction: int) -> Any:
    axes = normalize_axis_tuple(range(x.ndim) if axes is None else axes, x.ndim, allow_duplicate=True)
    return call(np.roll, x, [direction * (x.shape[k] // 2) for k in axes], axis=axes) if axes else x.copy()


def fftshift(x: Any, /, *, axes: int | Integers = None) -> Any:
    return _shifted(x, axes, 1)


def ifftshift(x: Any, /, *, axes: int | Integers = None) -> Any:
    return _shifted(x, axes, -1)
