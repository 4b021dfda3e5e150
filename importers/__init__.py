"""Model files as ordinary functions of NumPy arrays, which `compile` can trace."""

import os
from collections.abc import Iterable
from pathlib import Path

from fusecl.importers import fingerprint
from fusecl.importers.errors import ModelError
from fusecl.importers.inputs import TensorInfo
from fusecl.importers.model import Model
from fusecl.ir.errors import ArgumentError, UnsupportedError

__all__ = ["Model", "ModelError", "TensorInfo", "load_model"]


def _names(outputs: str | Iterable[str]) -> tuple[str, ...]:
    names = tuple(outputs) if isinstance(outputs, Iterable) and not isinstance(outputs, str) else (outputs,)
    if not names or not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"outputs must be the names of one or more tensors, not {outputs!r}")
    return tuple(dict.fromkeys(names))


def load_model(path: str | os.PathLike[str], outputs: str | Iterable[str] | None = None) -> Model:
    """Read an `.onnx` file, or an OpenVINO `.xml` file with the `.bin` file beside it.

    outputs: any tensors of the file, to give in place of its outputs. What they do not need, inputs included,
        is neither checked nor run.
    """
    path, names = Path(path), None if outputs is None else _names(outputs)
    suffix = path.suffix.lower()
    if suffix == ".xml":
        from fusecl.importers.openvino import read
    elif suffix == ".onnx":
        from fusecl.importers.onnx.deferral import read
    else:
        raise ModelError(f"{path} is not named like a model. Give an .onnx file, or OpenVINO's .xml file")
    try:
        with fingerprint.fingerprinting():
            model = read(path, names)
            model._fingerprint = fingerprint.so_far()
    except (ArgumentError, ModelError, UnsupportedError) as error:
        raise type(error)(f"{path}: {error}") from error
    return model
