"""The constants on a device. Those with equal contents are one copy, whichever plans they belong to."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecl.runtime import transfers
from fusecl.runtime.device import Connection
from fusecl.runtime.pool import Lease


def shared_copy(connection: Connection, stored: NDArray[Any]) -> Lease:
    """Of a C-contiguous array. No plan writes to a constant's slot, or hands it out as a result."""
    # A digest that cannot collide, since the host keeps no copy to compare with.
    key = stored.dtype, hashlib.sha256(stored.reshape(-1).view(np.uint8).data).digest()
    with connection.constants_lock:
        if (lease := connection.constants.get(key)) is None:
            lease = connection.constants[key] = transfers.upload(connection, stored)
        return lease
