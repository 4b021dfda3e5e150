"""`to_device`."""

from typing import Any

import numpy as np

from fusecl.ir.layout import BlockingDesc
from fusecl.runtime.array import Array, array_from
from fusecl.runtime.device import Device, choose_device
from fusecl.tracer import constants, trees


def to_device(
    tree: Any, device: Device | str | int | None = None, layout: str | BlockingDesc | None = None
) -> Any:
    """A copy of `tree` with each array as an `Array`. Python numbers, strings and None stay as they are.

    An `Array` keeps its device and its layout, unless others are given.
    """

    def place(leaf: Any) -> Any:
        if type(leaf) is Array:
            if device is None and layout is None:
                return leaf
            chosen = leaf.device if device is None else choose_device(device)
            return array_from(leaf.numpy(), chosen, leaf.desc.blocking if layout is None else layout)
        if not hasattr(leaf, "__array__") or isinstance(leaf, str | type):
            return leaf
        constants.refuse_subclass(leaf)
        values = np.asarray(leaf)
        constants.checked_dtype(values.dtype)
        return array_from(values, choose_device(device), layout)

    return trees.map_leaves(place, tree)
