"""The constants on a device. Those with equal contents are one copy, whichever plans they belong to."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecl.runtime import transfers
from fusecl.runtime.device import Connection
from fusecl.runtime.pool import Lease


def bytes_of(stored: NDArray[Any]) -> memoryview:
    return stored.reshape(-1).view(np.uint8).data


def digest_of(stored: NDArray[Any]) -> str:
    """One that cannot collide, since the host keeps no copy to compare with."""
    return hashlib.sha256(bytes_of(stored)).hexdigest()


def shared_copy(connection: Connection, stored: NDArray[Any], digest: str | None = None) -> Lease:
    """Of a C-contiguous array. No plan writes to a constant's slot, or hands it out as a result."""
    key = stored.dtype, digest or digest_of(stored)
    with connection.constants_lock:
        if (lease := connection.constants.get(key)) is None:
            lease = connection.constants[key] = transfers.upload(connection, stored)
        return lease
