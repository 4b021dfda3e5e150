"""A file that has loaded before is parsed only when its graph is needed, and a stored plan needs none.

Importing `onnx` and parsing take longer than all the rest of a start.
"""

import dataclasses
import functools
import importlib.util
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fusecl.importers import fingerprint
from fusecl.importers.files import read_description
from fusecl.importers.graph import Graph
from fusecl.importers.inputs import TensorInfo
from fusecl.importers.model import Model, deferred
from fusecl.ir.errors import UnsupportedError
from fusecl.runtime import disk_cache
from fusecl.stored.release import release


def read(path: Path, outputs: Sequence[str] | None = None) -> Model:
    if not ((package := importlib.util.find_spec("onnx")) and package.origin):
        raise UnsupportedError("reading ONNX needs `pip install 'fusecl[onnx]'`")
    # Another install of it may define other operators as functions.
    fingerprint.note(str(os.stat(package.origin).st_mtime_ns).encode())
    pieces = read_description(path)
    key = disk_cache.key_of(whole := fingerprint.so_far(), outputs, release())
    if text := disk_cache.read(key, disk_cache.PLANS):
        *infos, static = json.loads(text)
        inputs, results = ([_info(**fields) for fields in side] for side in infos)
        return deferred(path.stem, inputs, results, static, functools.partial(_graph, pieces, path, outputs))
    model = _parsed(pieces, path, outputs)
    if fingerprint.so_far() == whole:  # Else its weights are in other files, which only parsing finds.
        infos = [list(map(dataclasses.asdict, side)) for side in (model.inputs, model.outputs)]
        disk_cache.write(
            key, json.dumps([*infos, model.static_argnums], default=str).encode(), disk_cache.PLANS
        )
    return model


def _info(dtype: str | None, shape: list[Any] | None, **others: Any) -> TensorInfo:
    return TensorInfo(
        dtype=np.dtype(dtype) if dtype else None, shape=None if shape is None else tuple(shape), **others
    )


def _parsed(pieces: list[bytes], path: Path, outputs: Sequence[str] | None) -> Model:
    from fusecl.importers.onnx.reader import parse

    return parse(b"".join(pieces), path, outputs)


def _graph(pieces: list[bytes], path: Path, outputs: Sequence[str] | None) -> Graph:
    return _parsed(pieces, path, outputs)._graph
