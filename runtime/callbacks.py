"""Runs a plan's calls of Python: their operands come to the host, and their results go back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from fusecl.ir.layout import TensorDesc
from fusecl.ir.plan import Callback
from fusecl.ir.primitives.callback import stored_like
from fusecl.runtime import transfers
from fusecl.runtime.device import Connection


def _bytes_of(memory: cl.SVM, count: int) -> NDArray[np.uint8]:
    return np.asarray(memory.mem).reshape(-1).view(np.uint8)[:count]


def _fetched(connection: Connection, place: Any, desc: TensorDesc) -> NDArray[Any]:
    if isinstance(place, np.generic):
        return np.array(place, desc.dtype)
    array = np.empty(desc.dims, desc.dtype)
    if isinstance(place, cl.Buffer):
        transfers.read_into(connection, place, array)
    elif array.size:
        array.reshape(-1).view(np.uint8)[:] = _bytes_of(place, array.nbytes)
    return array


def run_callback(connection: Connection, step: Callback, places: Mapping[int, Any]) -> None:
    """The queue is idle. The caller holds the connection's lock, which the function's threads may need."""
    operands = [_fetched(connection, places[slot], desc) for slot, desc in step.operands]
    connection.lock.release()
    try:
        results = step.function(operands)
    finally:
        connection.lock.acquire()
    for result, (slot, desc) in zip(results, step.results, strict=True):
        if slot is not None and result.size:
            stored = stored_like(result, desc.dtype, desc.dims)
            if isinstance(places[slot], cl.Buffer):
                transfers.write_from(connection, places[slot], stored)
            else:
                _bytes_of(places[slot], stored.nbytes)[:] = stored.reshape(-1).view(np.uint8)
    connection.queue.finish()
