"""Reads what a model file points to, and trusts none of its paths and sizes."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecl.importers import fingerprint
from fusecl.importers.arrays import checked_shape
from fusecl.importers.errors import MissingFileError, ModelError
from fusecl.runtime import threads

MAX_FILE_BYTES = 2**31
"""For the file that describes the graph. It is also the most that Protocol Buffers can hold."""


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise MissingFileError(f"{what} does not exist") from error
    except OSError as error:
        raise ModelError(f"{what} cannot be read: {error.strerror}") from error


def read_description(path: Path) -> list[bytes]:
    """In pieces, which the cores read at once."""

    def piece(start: int) -> bytes:
        with path.open("rb") as file:
            file.seek(start)
            return file.read(fingerprint.PIECE_BYTES)

    with _reading("the file"):
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise ModelError(f"the file has {size:,} bytes, and the limit is 2 GiB. Store the weights apart")
        pieces = threads.mapped(piece, range(0, max(size, 1), fingerprint.PIECE_BYTES))
    fingerprint.note(*pieces)
    return pieces


def weights_path(model: Path, location: str) -> Path:
    """The file that `model` calls `location`."""
    folder = Path(os.path.abspath(model.parent))
    path = Path(os.path.abspath(folder / location))
    # Model caches link a model and its weights into one store, so the folder of the model's target counts.
    homes = os.path.realpath(folder), os.path.dirname(os.path.realpath(model))
    if not path.is_relative_to(folder) or not any(map(Path(os.path.realpath(path)).is_relative_to, homes)):
        raise ModelError(f"the weights file {location!r} is outside the model's folder. Copy it in there")
    return path


def read_weights(path: Path, offset: int, dtype: np.dtype[Any], shape: Sequence[int]) -> NDArray[Any]:
    """A little-endian tensor."""
    count = math.prod(checked_shape(shape, dtype))
    with _reading(f"the weights file {path}"):
        size, end = path.stat().st_size, offset + count * dtype.itemsize
        if offset < 0 or end > size:
            raise ModelError(
                f"it lies at bytes {offset:,} to {end:,} of {path}, which has {size:,}. That file is "
                "truncated, or belongs to another model"
            )
        values = np.fromfile(path, dtype.newbyteorder("<"), count, offset=offset)
    fingerprint.note(values.view(np.uint8).data)
    return values.astype(dtype, copy=False).reshape(shape)
