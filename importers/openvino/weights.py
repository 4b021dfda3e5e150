"""The `.bin` file."""

import functools
import glob
import math
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from fusecl.importers.arrays import Tensor, checked_shape
from fusecl.importers.errors import ModelError
from fusecl.importers.files import read_weights, weights_path
from fusecl.importers.openvino.document import required
from fusecl.importers.openvino.element_types import CODINGS, DTYPES

_MOST_PADDING_BYTES = 64


class Weights:
    def __init__(self, model: Path) -> None:
        # The suffix may be in any case, and lower case comes first.
        found = model.parent.glob(f"{glob.escape(model.stem)}.[bB][iI][nN]")
        self._model, self._name = model, max((path.name for path in found), default=f"{model.stem}.bin")
        self._read: dict[tuple[Any, ...], NDArray[Any]] = {}

    def constant(self, data: Element) -> tuple[NDArray[Any], Callable[[Tensor], Tensor] | None]:
        """What a `Const` layer with this `data` stores and, if that is in code, the function to decode it."""
        element_type = required(data, "element_type").lower()
        coding = CODINGS.get(element_type)
        dtype = coding.values.dtype if coding else DTYPES[element_type]
        shape = checked_shape([int(n) for n in required(data, "shape").split(",") if n.strip()], dtype)
        if not (count := math.prod(shape)):  # OpenVINO stores a byte for it.
            return np.zeros(shape, dtype), None
        offset, size = int(required(data, "offset")), int(required(data, "size"))
        if size != -(-count * (coding.bits if coding else 8 * dtype.itemsize) // 8):
            what = element_type if coding else dtype
            raise ModelError(f"it has {size} bytes, which is not {what} of shape {shape}")
        if coding:
            return self._array(offset, np.dtype(np.uint8), (size,)), functools.partial(coding.decoded, shape)
        return self._array(offset, dtype, shape), None

    def _array(self, *place: Any) -> NDArray[Any]:
        """Equal constants share their bytes, and so their array."""
        if place not in self._read:
            self._read[place] = read_weights(weights_path(self._model, self._name), *place)
        return self._read[place]

    def warn_if_too_long(self, root: Element) -> None:
        """Every constant of the file counts, whether it was needed or not."""
        if not self._read:
            return
        spans = [
            (x.get("offset", ""), x.get("size", "")) for x in root.iterfind(".//layer[@type='Const']/data")
        ]
        used = max((sum(map(int, span)) for span in spans if all(map(_is_count, span))), default=0)
        path = self._model.with_name(self._name)
        if (size := path.stat().st_size) > used + max(used // 10, _MOST_PADDING_BYTES):
            warnings.warn(
                f"{path} has {size:,} bytes, but the model uses only the first {used:,}. If that file "
                "belongs to another model, or to another precision of this one, the results are wrong",
                stacklevel=4,
            )


def _is_count(text: str) -> bool:
    return text.isdecimal() and len(text) < 20
