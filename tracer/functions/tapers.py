"""The windows that taper a signal, for a length that the data decide."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir.sizes import greatest, is_counted, on_device
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import Array, integer, positions


def _register(function: Any, height: Callable[[Array], Array]) -> None:
    """`height` takes places from -1 to 1."""

    @implements(function)
    def taper(M: Any) -> Array:
        if not is_counted(M := integer(M)):
            return function(int(M))  # The transform that follows needs the value too.
        gaps = on_device((length := greatest(M, 0)) - 1)
        places = (2 * positions((length,), 0) - gaps) / np.maximum(gaps, 1)
        return np.where(gaps == 0, 1.0, height(places))


_register(np.bartlett, lambda t: 1 - abs(t))
_register(np.hanning, lambda t: 0.5 + 0.5 * np.cos(np.pi * t))
_register(np.hamming, lambda t: 0.54 + 0.46 * np.cos(np.pi * t))
_register(np.blackman, lambda t: 0.42 + 0.5 * np.cos(np.pi * t) + 0.08 * np.cos(2 * np.pi * t))
